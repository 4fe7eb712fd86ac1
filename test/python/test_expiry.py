"""Expiry frees what DuckLake's own does, in whole batches, and no open transaction misses a conflict through it."""

import sqlite3
from contextlib import closing

import duckdb
import pytest
from upkept import INLINING, NOW, maintain, of_step, total

from harness import bulk, catalog_faults, differences, history

#: Expires all but the latest snapshot, and leaves the other steps nothing to do.
ONLY_EXPIRY = {"expire_older_than": NOW, "longest_transaction": NOW, "min_input_files": 100, "major": False}


def expire(lake, **named):
    return total(maintain(lake, **ONLY_EXPIRY | named), "expire", "snapshots_expired")


def add_snapshots(lake, count):
    """Empty ones, in one transaction."""
    meta, first = lake.metadata, lake.snapshots()[-1] + 1
    lake.sql(
        f"""INSERT INTO {meta}.ducklake_snapshot SELECT s.* REPLACE (i AS snapshot_id)
                FROM {meta}.ducklake_snapshot s, range({first}, {first + count}) r(i) WHERE snapshot_id = {first - 1};
            INSERT INTO {meta}.ducklake_snapshot_changes (snapshot_id, changes_made)
                SELECT i, 'altered_view:999' FROM range({first}, {first + count}) r(i)"""
    )


def rows_of(lake, table):
    return lake.value(f"SELECT count(*) FROM {lake.metadata}.{table}")


@pytest.mark.parametrize("catalog", ["duckdb", "postgres"])
def test_a_write_that_is_open_across_an_expiry_fails_or_holds(open_lake, catalog):
    lake = open_lake(catalog, **INLINING)
    lake.fill()
    lake.fill("other", files=1)
    lake.sql("DELETE FROM lake.other WHERE id < 50")
    writers = []
    for statement in ["DELETE FROM lake.t WHERE id < 20", "DELETE FROM lake.t WHERE id = 7", "DELETE FROM lake.t"]:
        writers.append(lake.cursor())
        writers[-1].sql(f"BEGIN; {statement}")
    inserter = lake.cursor()
    inserter.sql("BEGIN; INSERT INTO lake.other FROM lake.other")
    lake.sql("CREATE TABLE lake.first (i INTEGER)")
    lake.merge("t")
    for _ in range(2):
        add_snapshots(lake, 40)
        assert expire(lake) > 0
    (latest,) = lake.snapshots()

    for writer in writers:
        with pytest.raises(duckdb.TransactionException):
            writer.sql("COMMIT")
    assert (lake.value("SELECT count(label) FROM lake.t"), lake.snapshots()) == (400, [latest])
    inserter.sql("COMMIT")
    assert (lake.value("SELECT count(label) FROM lake.other"), lake.snapshots()) == (100, [latest, latest + 1])


def test_the_changes_of_expired_snapshots_are_folded_into_few_rows(any_lake):
    lake = any_lake
    lake.sql("""CREATE TABLE lake."it's, odd" (i INTEGER)""")
    lake.fill()
    lake.merge()
    for _ in range(3):
        add_snapshots(lake, 200)
        expire(lake)
    changes = lake.column(f"SELECT changes_made FROM {lake.metadata}.ducklake_snapshot_changes")
    assert len(changes) <= 8
    for entry in ["merge_adjacent:2", "inline_flush:2", '''created_table:"main"."it's, odd"''']:
        assert ",".join(changes).count(entry) == 1
    lake.fill(files=1)
    lake.reopen()
    assert len(lake.sql("FROM lake.snapshots()")) == 2


def fill_with_all_that_can_end(lake, imported):
    lake.sql(
        f"""CREATE SCHEMA lake.s; CREATE TABLE lake.s.a (id BIGINT, label VARCHAR);
            CALL ducklake_add_data_files('lake', 'a', '{imported}', schema => 's');
            ALTER TABLE lake.s.a SET PARTITIONED BY (label); ALTER TABLE lake.s.a SET SORTED BY (id);
            INSERT INTO lake.s.a SELECT i, i % 2 FROM range(99) r(i); INSERT INTO lake.s.a VALUES (1, 'inlined');
            DELETE FROM lake.s.a WHERE id > 50; DELETE FROM lake.s.a WHERE id = 3;
            COMMENT ON TABLE lake.s.a IS 'a'; COMMENT ON COLUMN lake.s.a.id IS 'id';
            ALTER TABLE lake.s.a RENAME TO b; CREATE VIEW lake.s.v AS SELECT 1; CREATE MACRO lake.s.m(x) AS x"""
    )
    lake.fill()
    lake.sql(
        """DELETE FROM lake.t WHERE id < 50; DELETE FROM lake.t WHERE id IN (60, 250);
           CALL ducklake_rewrite_data_files('lake', 't', delete_threshold => 0.3);
           ALTER TABLE lake.t RENAME TO renamed; CREATE VIEW lake.stays AS SELECT 1;
           DROP VIEW lake.s.v; DROP MACRO lake.s.m; DROP TABLE lake.s.b; DROP SCHEMA lake.s"""
    )


CATALOG_TABLES = """column column_mapping column_tag data_file delete_file file_column_stats file_partition_value
    inlined_data_tables macro macro_impl macro_parameters name_mapping partition_column
    partition_info schema schema_versions snapshot sort_expression sort_info table table_column_stats table_stats tag
    view"""


def test_an_expiry_leaves_the_rows_that_ducklakes_own_does(open_lake, catalog_kind, tmp_path):
    ours, theirs = open_lake(catalog_kind, **INLINING), open_lake(**INLINING)
    ours.sql(f"COPY (SELECT 1::BIGINT AS id, 'a' AS label) TO '{tmp_path}/a.parquet'")
    for lake in (ours, theirs):
        fill_with_all_that_can_end(lake, tmp_path / "a.parquet")
    rows = ours.sql("FROM lake.renamed ORDER BY ALL")
    assert expire(ours, dry_run=True) == expire(ours) == len(theirs.snapshots()) - 1
    theirs.expire()

    for table in CATALOG_TABLES.split():
        assert rows_of(ours, f"ducklake_{table}") == rows_of(theirs, f"ducklake_{table}"), table
    assert ours.sql(f"SELECT row_id FROM {ours.metadata}.ducklake_inlined_delete_7") == [(50,)]
    scheduled = set(ours.column("FROM ducklake_cleanup_old_files('lake', cleanup_all => true, dry_run => true)"))
    # DuckLake's own expiry schedules the imported file too.
    assert scheduled == ours.stored_files() - set(ours.files("renamed"))
    assert rows_of(theirs, "ducklake_files_scheduled_for_deletion") == len(scheduled) + 1
    ours.reopen()
    assert ours.sql("FROM lake.renamed ORDER BY ALL") == rows
    with pytest.raises(duckdb.CatalogException):
        rows_of(ours, "ducklake_inlined_delete_2")


def test_inlined_rows_go_once_no_snapshot_or_change_feed_has_them(any_lake, catalog_kind):
    lake = any_lake
    lake.sql("CALL lake.set_option('data_inlining_row_limit', 10); CREATE TABLE lake.t (rowid BIGINT, version INTEGER)")
    lake.sql("CALL lake.set_option('auto_compact', false)")
    lake.sql("".join(f"INSERT INTO lake.t VALUES (7, {version});" for version in range(4)))
    inlined = lake.value(f"SELECT table_name FROM {lake.metadata}.ducklake_inlined_data_tables")
    # On SQLite, DuckDB cannot update a table that has a column of that name.
    statement = f"UPDATE {inlined} SET end_snapshot = begin_snapshot + 1 WHERE version < 3"
    if catalog_kind == "sqlite":
        with closing(sqlite3.connect(lake.catalog.address.removeprefix("sqlite:"))) as database:
            database.executescript(statement)
    else:
        lake.cursor().sql(f"USE {lake.metadata}; {statement}")
    expire(lake)
    assert lake.column(f"SELECT version FROM {lake.metadata}.{inlined} ORDER BY ALL") == [2, 3]


def test_postgres_expires_many_dropped_tables_in_whole_batches(open_lake, postgres):
    database = postgres.database()
    lake = open_lake(postgres.catalog(database))
    lake.fill(files=1)
    with postgres.connect(database) as server:
        for statement in bulk.dropped_tables(1000, per_snapshot=250):
            server.execute(statement)
        # A view keeps one table of the third snapshot's from being dropped.
        server.execute("CREATE VIEW in_the_way AS SELECT * FROM ducklake_inlined_data_502_7")
        (row,) = of_step(maintain(lake, **ONLY_EXPIRY, on_error="report"), "expire")
        assert (row["status"], lake.snapshots()[0]) == ("failed", 6)
        server.execute("DROP VIEW in_the_way")
        assert expire(lake) == 4
        assert server.execute("SELECT count(*) FROM pg_tables WHERE tablename ~ 'inlined_data_\\d'").fetchone() == (0,)
    assert (rows_of(lake, "ducklake_table"), rows_of(lake, "ducklake_column")) == (1, 2)


def test_a_call_frees_what_a_stopped_one_has_left(lake):
    lake.fill("dropped")
    lake.fill(files=1)
    lake.sql(f"DROP TABLE lake.dropped; DELETE FROM {lake.metadata}.ducklake_snapshot WHERE snapshot_id < 8")
    before = history(lake)
    assert expire(lake) == 0
    assert rows_of(lake, "ducklake_files_scheduled_for_deletion") == 4
    assert differences(before, lake) + catalog_faults(lake) == []
