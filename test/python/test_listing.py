"""A whole lake is listed at once."""

import pytest

from harness.proxy import TcpProxy


def add_tables(lake, first, count):
    """Each has partitions, a sort key, a delete file and an inlined delete, and nothing that is due."""
    names = [f"lake.t{number}" for number in range(first, first + count)]
    for statement in [
        "CREATE TABLE {0} (id BIGINT, part INTEGER); ALTER TABLE {0} SET PARTITIONED BY (part); "
        "ALTER TABLE {0} SET SORTED BY (id)",
        "INSERT INTO {} SELECT i, i % 2 FROM range(200) r(i)",
        "DELETE FROM {} WHERE id < 12 AND part = 0",
        "DELETE FROM {} WHERE id = 1",
    ]:
        lake.sql(f"BEGIN; {'; '.join(statement.format(name) for name in names)}; COMMIT")


def test_round_trips_do_not_grow_with_the_tables(open_lake, postgres):
    with TcpProxy(postgres.port) as proxy:
        lake = open_lake(postgres.catalog(port=proxy.port), data_inlining_row_limit=3)

        def round_trips():
            counts = {}
            for function in ["system.merge_adjacent_files", "compact_lake", "compaction_status"]:
                # The first call fills DuckDB's caches.
                lake.call(function)
                before = len(proxy.requests)
                lake.call(function)
                counts[function] = len(proxy.requests) - before
            return counts

        add_tables(lake, 0, 2)
        few = round_trips()
        add_tables(lake, 2, 6)
        assert round_trips() == few


def test_a_table_is_listed_the_same_alone_and_among_others(open_lake, catalog_kind):
    lake = open_lake(catalog_kind, data_inlining_row_limit=3)
    add_tables(lake, 0, 3)
    lake.sql("DELETE FROM lake.t1 WHERE id = 3; INSERT INTO lake.t2 SELECT i, 7 FROM range(10) r(i)")
    status = 'SELECT table_name, "partition", files, bytes, deleted_share, last_write FROM compaction_status'
    together = lake.sql(f"{status}('lake')")
    assert together == [row for number in range(3) for row in lake.sql(f"{status}('lake', 't{number}')")]
    assert [row[4] for row in together] == [0.06, 0.01, 0.06, 0.02, 0.06, 0.01, 0]


@pytest.mark.damages_lake
def test_more_tables_of_inlined_deletes_than_one_chain_of_selects_can_hold(open_lake, catalog_kind):
    lake = open_lake(catalog_kind)
    lake.fill(files=2)
    # On PostgreSQL they are also more than one query takes.
    copies = range(1000, 3100 if catalog_kind == "postgres" else 2100)
    lake.sql(
        f"""INSERT INTO {lake.metadata}.ducklake_table
            SELECT t.* REPLACE (i AS table_id, 'copy' || i AS table_name)
            FROM {lake.metadata}.ducklake_table t, range({copies.start}, {copies.stop}) r(i)"""
    )
    schema = "" if catalog_kind == "postgres" else f"{lake.metadata}."
    columns = "file_id BIGINT, row_id BIGINT, begin_snapshot BIGINT"
    script = "".join(f"CREATE TABLE {schema}ducklake_inlined_delete_{number} ({columns});" for number in copies)
    if catalog_kind == "postgres":
        lake.sql(f"CALL postgres_execute('{lake.metadata}', '{script}')")
    else:
        lake.sql(f"BEGIN; {script} COMMIT")
    assert [(group["table_name"], group["status"]) for group in lake.merge()] == [("t", "merged")]


@pytest.mark.damages_lake
def test_a_damaged_catalog_row_fails_its_own_table_only(lake):
    lake.fill("bad", files=2)
    lake.fill("good", files=2)
    lake.sql(f"UPDATE {lake.metadata}.ducklake_data_file SET record_count = NULL WHERE data_file_id = 0")
    groups = lake.merge(on_error="report")
    assert [(group["table_name"], group["status"]) for group in groups] == [("bad", "failed"), ("good", "merged")]
