"""`purge => true`: a deleted value leaves every file and every catalog table."""

from datetime import timedelta
from pathlib import Path

import duckdb
import pytest
from upkept import AT_ONCE, INLINING, NOW, backdate_files, backdate_snapshots, catalog_tables, maintain, of_step

from harness import catalog_faults, differences, history
from harness.database import OTHER_DUCKDB

SECRET = "zzsecret"


def places_of(lake, text):
    """The files must be uncompressed, so that a dictionary or a footer that keeps the text shows it."""
    files = [path for path in lake.stored_files() if text.encode() in Path(path).read_bytes()]
    return files + [table for table in catalog_tables(lake) if text in str(lake.sql(f"FROM {table}"))]


def plain_lake(open_lake, catalog="duckdb"):
    lake = open_lake(catalog, **INLINING)
    lake.sql("CALL lake.set_option('parquet_compression', 'uncompressed')")
    return lake


def needs_table_bounds(lake):
    if OTHER_DUCKDB and not lake.sql(f"FROM {lake.metadata}.ducklake_table_column_stats"):
        pytest.skip("this DuckLake removes a table's bounds by itself when a DELETE drops a whole file")


def test_a_deleted_value_is_nowhere_once_the_retention_has_passed(open_lake, catalog_kind):
    lake = plain_lake(open_lake, catalog_kind)
    lake.sql(
        f"""CREATE TABLE lake.t AS SELECT i AS id, if(i IN (7, 9), '{SECRET}' || i, 'kind ' || i % 3) AS label,
                                          {{'notes': [label]}} AS nested FROM range(20000) r(i);
            INSERT INTO lake.t VALUES (987654321, '{SECRET} inlined', NULL), (-5, 'a', NULL);
            DELETE FROM lake.t WHERE id IN (7, 987654321);
            UPDATE lake.t SET label = 'gone', nested = NULL WHERE id = 9"""
    )
    rows = lake.sql("SELECT rowid, * FROM lake.t ORDER BY ALL")
    maintain(lake, **AT_ONCE)
    assert places_of(lake, SECRET)
    assert [row for row in maintain(lake, purge=True, **AT_ONCE) if row["status"] == "retained"] == []
    assert places_of(lake, SECRET) == places_of(lake, "987654321") == []
    assert lake.sql("SELECT rowid, * FROM lake.t ORDER BY ALL") == rows
    assert lake.sql("SELECT min(id), max(id) FROM lake.t WHERE id < 0 OR id > 19998") == [(-5, 19999)]
    assert catalog_faults(lake) == []
    assert {row["status"] for row in maintain(lake, purge=True, **AT_ONCE)} <= {"skipped", "expired"}


def test_the_result_says_what_is_retained_and_until_when(open_lake):
    lake = plain_lake(open_lake)
    lake.fill(files=1)
    lake.sql(f"INSERT INTO lake.t VALUES (100, '{SECRET}'); DELETE FROM lake.t WHERE id = 100")
    (row,) = of_step(maintain(lake, purge=True), "expire", "retained")
    assert (row["table_name"], row["retained_until"]) == ("t", None)
    assert "until expire_older_than is set" in row["reason"]

    retention = {"purge": True, "expire_older_than": "7 days", "delete_older_than": "1 day"}
    for step, days in [("expire", 8), ("cleanup", 1)]:
        (row,) = of_step(maintain(lake, **retention), step, "retained")
        assert abs(row["retained_until"] - lake.value("SELECT now()") - timedelta(days=days)) < timedelta(minutes=10)
        assert places_of(lake, SECRET)
        backdate_snapshots(lake, "8 days")
    maintain(lake, **retention | {"delete_older_than": NOW})
    assert places_of(lake, SECRET) == []


@pytest.mark.parametrize(
    ("kind", "kept", "deleted"),
    [
        ("BIGINT", ["9", "10", "-20", None], "31337"),
        ("DECIMAL(9, 2)", ["9.5", "10.5", None], "-3133.7"),
        ("DOUBLE", ["9.5", "1e10", None], "-31337.5"),
        ("DATE", ["0900-01-01", "10000-01-01", None], "0313-03-07"),
        ("TIMESTAMPTZ", ["2020-01-01 00:00:00+05", "2019-12-31 23:00:00+00", None], "3133-07-01 00:00:00+00"),
        ("VARCHAR", [None], "31337"),
        ("VARIANT", ["a", "b"], "z31337"),
        ("GEOMETRY", ["POINT (1 2)", "POINT (3 -4)", None], "POINT (31337 0)"),
    ],
)
@pytest.mark.parametrize("shares_a_file", [False, True])
def test_narrowed_bounds_lose_no_row_now_or_after_the_next_write(open_lake, kind, kept, deleted, shares_a_file):
    lake = open_lake()
    lake.sql(f"CREATE TABLE lake.t (id BIGINT, v {kind})")
    first_file = [deleted, kept[0]] if shares_a_file else [deleted]
    lake.sql(f"INSERT INTO lake.t SELECT id - 1, v::{kind} FROM unnest(?) WITH ORDINALITY u(v, id)", first_file)
    for number, value in enumerate(kept, start=2):
        lake.sql(f"INSERT INTO lake.t VALUES ({number}, ?::VARCHAR::{kind})", value)
    lake.sql("DELETE FROM lake.t WHERE id = 0")
    needs_table_bounds(lake)
    bounds = f"SELECT concat(min_value, max_value, extra_stats) FROM {lake.metadata}.ducklake_table_column_stats"
    assert "313" in str(lake.sql(bounds))
    answers = {query: rows for query, rows in history(lake).items() if "=>" not in query and "changes" not in query}
    maintain(lake, purge=True, min_input_files=100, **AT_ONCE)
    assert "313" not in str(lake.sql(bounds))
    assert differences(answers, lake) == []
    lake.sql(f"INSERT INTO lake.t VALUES (7, ?::VARCHAR::{kind})", deleted)
    assert [row for row in lake.call("check_lake", deep=True) if row["severity"] == "error"] == []


def test_a_writer_that_was_open_across_a_purge_does_not_bring_the_bound_back(open_lake):
    lake = open_lake()
    lake.fill(files=1)
    lake.sql(f"INSERT INTO lake.t VALUES (100, '{SECRET}'); DELETE FROM lake.t WHERE id = 100")
    needs_table_bounds(lake)
    lake.expire()
    writer = lake.cursor()
    writer.sql("BEGIN; INSERT INTO lake.t VALUES (500, 'a')")
    maintain(lake, purge=True)
    writer.sql("COMMIT")
    bounds = f"SELECT min_value, max_value FROM {lake.metadata}.ducklake_table_column_stats ORDER BY column_id"
    assert lake.sql(bounds) == [("0", "500"), ("a", "row 99")]


def test_bounds_stay_where_a_file_has_no_statistics_and_the_result_says_so(lake):
    lake.fill(files=2)
    lake.sql("DELETE FROM lake.t WHERE id >= 100")
    needs_table_bounds(lake)
    lake.sql(f"DELETE FROM {lake.metadata}.ducklake_file_column_stats WHERE column_id = 1")
    (row,) = of_step(maintain(lake, purge=True, **AT_ONCE), "expire", "retained")
    assert "column 'id'" in row["reason"]
    assert lake.value("SELECT count(*) FROM lake.t WHERE id = 99") == 1


def test_the_compactor_purges_where_the_stored_policy_says_so(open_lake):
    lake = plain_lake(open_lake)
    for table in ("t", "other"):
        lake.sql(f"CREATE TABLE lake.{table} AS SELECT if(i = 0, '{SECRET} {table}', 'a') v FROM range(1000) r(i)")
        lake.sql(f"DELETE FROM lake.{table} WHERE v <> 'a'")
    lake.call("set_compaction_policy", **AT_ONCE)
    lake.call("set_compaction_policy", "t", purge=True)
    lake.call("run_compactor")
    assert places_of(lake, f"{SECRET} t") == []
    assert places_of(lake, f"{SECRET} other")


def retained(lake, **named):
    return [row["reason"] for row in maintain(lake, purge=True, **AT_ONCE | named) if row["status"] == "retained"]


def test_a_partitions_value_leaves_the_queue_and_the_record_of_failures(open_lake):
    lake = plain_lake(open_lake, "postgres")
    lake.sql("CREATE TABLE lake.t (id BIGINT, who VARCHAR); ALTER TABLE lake.t SET PARTITIONED BY (who)")
    lake.sql(f"INSERT INTO lake.t SELECT i, ['a', '{SECRET}'][1 + i % 2] FROM range(100) r(i);" * 3)
    damaged = Path(next(path for path in lake.files() if SECRET in path))
    content = damaged.read_bytes()
    damaged.write_bytes(b"")
    lake.call("request_compaction", "t", partition=f"who={SECRET}")
    lake.call("run_compactor", on_error="report")
    damaged.write_bytes(content)
    lake.call("request_compaction", "t", partition=f"who={SECRET}")
    lake.sql("DROP TABLE lake.t")
    own = f"SELECT details FROM {lake.metadata}.lake_compactor_request"
    own += f" UNION ALL SELECT reason FROM {lake.metadata}.lake_compactor_failure"
    assert [SECRET in text for text in lake.column(own)] == [True] * 3

    (reason,) = retained(lake)
    assert "until its queued requests have ended" in reason
    lake.call("abort_compaction", 2)
    assert "on record" in retained(lake, expire_older_than="1 day")[0]
    assert retained(lake) == []
    assert SECRET not in str(lake.sql(own))
    assert places_of(lake, SECRET) == []


def test_the_output_of_a_dead_task_is_retained_until_it_is_removed(open_lake):
    lake = plain_lake(open_lake)
    lake.fill(files=2)
    lake.sql(f"INSERT INTO lake.t SELECT i, '{SECRET}' FROM range(200, 300) r(i)")
    lake.value("FROM execute_compaction(?)", lake.call("plan_compaction", policy="bin_pack")[0]["task"])
    lake.sql("DELETE FROM lake.t WHERE id >= 200")
    (reason,) = retained(lake, min_input_files=100)
    (output,) = places_of(lake, SECRET)
    assert output in reason
    backdate_files([output], hours=8 * 24)
    assert retained(lake, min_input_files=100) == places_of(lake, SECRET) == []


def test_the_inlined_rows_of_a_dropped_table_are_retained_until_it_expires(open_lake, catalog_kind):
    lake = plain_lake(open_lake, catalog_kind)
    lake.sql(f"CREATE TABLE lake.t (v VARCHAR); INSERT INTO lake.t VALUES ('{SECRET}'); DROP TABLE lake.t")
    inlined = catalog_tables(lake)[-1]
    (reason,) = retained(lake, expire_older_than="1 day")
    assert "1 dropped table" in reason
    assert inlined in places_of(lake, SECRET)
    assert retained(lake) == places_of(lake, SECRET) == []
    with pytest.raises(duckdb.Error, match="does not exist"):
        lake.sql(f"FROM {inlined}")


@pytest.mark.parametrize("rows", [5, 500])
@pytest.mark.parametrize(
    ("column", "dropped"), [(f"'{SECRET}'", "v"), (f"['{SECRET}']", "v"), (f"{{'a': 1, 'b': '{SECRET}'}}", "v.b")]
)
def test_a_purge_erases_a_dropped_column_and_then_has_nothing_to_do(open_lake, column, dropped, rows):
    lake = plain_lake(open_lake)
    lake.sql(f"CREATE TABLE lake.t AS SELECT i AS id, {column} AS v FROM range({rows}) r(i)")
    lake.sql(f"ALTER TABLE lake.t DROP COLUMN {dropped}")
    before = lake.sql("SELECT rowid, * FROM lake.t ORDER BY ALL")
    assert retained(lake, dry_run=True)
    if retained(lake):
        assert retained(lake) == []
    assert places_of(lake, SECRET) == []
    assert lake.sql("SELECT rowid, * FROM lake.t ORDER BY ALL") == before
    assert {row["status"] for row in maintain(lake, purge=True, **AT_ONCE)} <= {"skipped", "expired"}


@pytest.mark.parametrize("store", ["local", "s3"])
def test_an_imported_file_is_retained_for_as_long_as_it_is_there(open_lake, s3, store):
    lake = open_lake(store=store)
    lake.fill(files=1)
    paths = [f"{lake.store.path}{SECRET}-{number}.parquet" for number in range(2)]
    for path in paths:
        lake.sql(f"COPY (SELECT 500 AS id, 'a' AS label) TO '{path}'")
        lake.call("ducklake_add_data_files", "t", path)
    lake.merge()
    lake.sql("DELETE FROM lake.t WHERE id = 500")
    for _ in range(2):
        (reason,) = retained(lake)
        assert "2 imported file(s)" in reason
    Path(paths[0]).unlink() if store == "local" else s3.files.delete_file(paths[0].removeprefix("s3://"))
    assert "1 imported file(s)" in retained(lake)[0]
    assert retained(lake, keep_imported_files=False) == lake.sql(f"FROM {lake.metadata}.lake_compactor_import") == []
    assert lake.stored_files() == set(lake.files())


def test_the_folder_that_is_named_after_a_deleted_value_goes_too(lake):
    lake.sql("CREATE TABLE lake.t (id INTEGER, label VARCHAR); ALTER TABLE lake.t SET PARTITIONED BY (label, id)")
    lake.sql(f"INSERT INTO lake.t VALUES (1, '{SECRET}'), (2, 'kept'); DELETE FROM lake.t WHERE id = 1")
    assert of_step(maintain(lake, purge=True, **AT_ONCE), "cleanup", "retained") == []
    assert [path.name for path in Path(lake.store.path).rglob("*=*")] == ["label=kept", "id=2"]
