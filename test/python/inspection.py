"""What tests ask about a lake's files and statistics."""


def methods(rows):
    return {row["method"] for row in rows}


def reasons(rows):
    """Why a dry run leaves files alone."""
    return [row["reason"] for row in rows if row["status"] == "skipped"]


def live(lake, name):
    """The live rows of `ducklake_data_file` or `ducklake_delete_file`."""
    return lake.records(f"FROM {lake.metadata}.ducklake_{name}_file WHERE end_snapshot IS NULL ORDER BY ALL")


def chunks(lake, table="t"):
    """The column chunks of a table's live files."""
    return lake.records("FROM parquet_metadata(?)", lake.files(table))


def statistics(lake, table="t"):
    """The catalog's statistics of a table's only file, by field."""
    rows = lake.sql(
        f"""SELECT column_id, value_count, null_count, min_value, max_value, contains_nan, extra_stats
            FROM {lake.metadata}.ducklake_file_column_stats JOIN {lake.metadata}.ducklake_table USING (table_id)
            WHERE table_name = ?""",
        table,
    )
    assert len(rows) == len({row[0] for row in rows})
    return {field: tuple(rest) for field, *rest in rows}
