"""Inlines many rows at once. DuckLake would take minutes for a million."""

from harness.lake import Lake


def inline_in_bulk(lake: Lake, rows: int, layout: str = "", note_bytes: int = 32) -> None:
    """Creates `lake.t`, in a lake that inlines. A first write with the extreme values gives the table true bounds."""
    lake.sql("CREATE TABLE lake.t (id BIGINT, seen TIMESTAMP, shop INTEGER, price DECIMAL(9, 2), note VARCHAR)")
    if layout:
        lake.sql(f"ALTER TABLE lake.t {layout}")
    lake.sql(f"INSERT INTO lake.t VALUES (0, '2026-01-01', 0, 0, '0'), ({rows}, '2100-01-01', 99, 100, 'g')")
    meta = lake.metadata
    name = lake.value(f"SELECT arg_max(table_name, schema_version) FROM {meta}.ducklake_inlined_data_tables")
    note = f"list_reduce([md5(i || '.' || n) FOR n IN range({note_bytes // 32})], lambda all_, one: all_ || one)"
    lake.sql(
        f"""INSERT INTO {meta}.{name}
            SELECT i, {lake.snapshots()[-1]}, NULL, i - 1, TIMESTAMP '2026-01-01' + to_seconds(i), hash(i) % 100,
                   (hash(i, 1) % 10000 / 100)::DECIMAL(9, 2), {note}
            FROM range(2, {rows}) r(i)"""
    )
    lake.sql(f"UPDATE {meta}.ducklake_table_stats SET record_count = {rows}, next_row_id = {rows}")
