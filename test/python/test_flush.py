"""Our own flush: it keeps a merge's promise for inlined rows and deletes."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest
from compactors import holding
from test_types import VALUES
from upkept import AT_ONCE, maintain, of_step

from harness import catalog_faults, literal, unchanged

INLINING = {"data_inlining_row_limit": 50}
WAL = {"meta_journal_mode": "WAL"}


@pytest.fixture
def lake(open_lake):
    return open_lake(**INLINING)


@pytest.fixture
def any_lake(open_lake, catalog_kind):
    return open_lake(catalog_kind, **INLINING)


def flush(lake, *table, **named):
    """The rows of the flush step. No compaction is due, unless the arguments say so."""
    arguments = {"flush_threshold": 1, "major": False, "min_input_files": 1000, "verify": True}
    return of_step(maintain(lake, *table, **arguments | named), "flush")


def statuses(rows):
    return [row["status"] for row in rows]


def inlined(lake, condition="true"):
    names = lake.column(f"SELECT table_name FROM {lake.metadata}.ducklake_inlined_data_tables")
    return sum(lake.value(f"SELECT count(*) FROM {lake.metadata}.{name} WHERE {condition}") for name in names)


def assert_flushed_unseen(lake):
    with unchanged(lake):
        assert set(statuses(flush(lake))) == {"flushed"}
    assert inlined(lake, "end_snapshot IS NULL") == 0


@pytest.mark.parametrize(("kind", "values"), [("BIGINT", [7, 7, None, -9]), ("VARCHAR", ["a", "b", "3", "b"])])
def test_a_column_named_rowid_is_flushed_as_any_other(any_lake, kind, values):
    rows = list(enumerate(values))
    any_lake.sql(f"CREATE TABLE lake.t (id INTEGER, rowid {kind})")
    any_lake.sql(f"INSERT INTO lake.t SELECT unnest(range(4)), unnest(?::{kind}[])", values)
    assert statuses(flush(any_lake)) == ["flushed"]
    assert any_lake.sql("FROM lake.t ORDER BY id") == rows


def test_every_type_reads_and_filters_the_same(any_lake, catalog_kind):
    # DuckLake inlines no geometry, and variants only in DuckDB.
    kinds = [kind for kind in VALUES if kind != "GEOMETRY" and (kind != "VARIANT" or catalog_kind == "duckdb")]
    values = VALUES | {"HUGEINT": ["-12345678901234567890123", "5"], "VARCHAR": ["", "it''s", "é", "a\\b", "NULL"]}
    listed = {kind: [f"'{value}'" for value in values[kind]] + ["NULL"] for kind in kinds}
    columns = [f"[{', '.join(items)}][i % {len(items)} + 1]::{kind}" for kind, items in listed.items()]
    select = "SELECT " + ", ".join(f"{column} AS c{number}" for number, column in enumerate(columns))
    any_lake.sql(f"CREATE TABLE lake.t AS {select} FROM range(6) r(i)")
    assert inlined(any_lake) == 6
    assert_flushed_unseen(any_lake)


@pytest.mark.parametrize(
    ("kind", "fits", "does_not"),
    [
        ("TIMETZ", "10:00:00+00", "10:00:00+02"),
        ("INTERVAL", "1 day", "1 microsecond"),
        ("INTERVAL", "1 day", "-1 day"),
        ("HUGEINT", "7", str(2**127 - 1)),
        ("STRUCT(took INTERVAL[])", "{took: [1 day, NULL]}", "{took: [1 day, 5 microseconds]}"),
        ("MAP(VARCHAR, UHUGEINT)", "{a=1}", f"{{a={2**128 - 1}}}"),
    ],
)
def test_a_row_that_parquet_would_change_stays_inlined(lake, kind, fits, does_not):
    lake.sql(f"CREATE TABLE lake.t (id INTEGER, v {kind})")
    lake.sql(f"INSERT INTO lake.t VALUES (1, {literal(fits)}), (2, {literal(does_not)}), (3, NULL)")
    with unchanged(lake):
        flushed, skipped = flush(lake)
    assert (flushed["row_count"], inlined(lake)) == (2, 1)
    assert skipped["reason"].startswith("1 row(s) stay inlined: Parquet cannot hold")


def test_a_table_that_duckdb_cannot_write_stays_inlined(lake):
    lake.sql("CREATE TABLE lake.t AS SELECT '10:00:00.000000001'::TIME_NS AS v")
    (skipped,) = flush(lake)
    assert skipped["status"] == "skipped"
    assert "TIME_NS" in skipped["reason"]


def test_a_variant_keeps_its_value_or_stays_inlined(lake):
    fitting = ["{'a': 1, 'b': [1.5, NULL]}", "TIMESTAMPTZ '2026-01-01 10:00:00+02'", "255::UTINYINT", "true", "NULL"]
    others = ["1::HUGEINT << 126", "{'took': INTERVAL 5 MICROSECONDS}", "'10:00:00+02'::TIMETZ"]
    lake.sql("CREATE TABLE lake.t (v VARIANT)")
    for value in fitting + others:
        lake.sql(f"INSERT INTO lake.t SELECT ({value})::VARIANT")
    with unchanged(lake):
        assert statuses(flush(lake)) == ["flushed", "skipped"]
    assert inlined(lake) == len(others)


@pytest.mark.parametrize(
    "layout",
    [
        "SET SORTED BY (price DESC)",
        "SET SORTED BY (lower(city), id)",
        "SET PARTITIONED BY (city)",
        "SET PARTITIONED BY (bucket(3, id), month(day))",
    ],
)
def test_deletes_keep_their_rows_under_any_layout(any_lake, layout):
    any_lake.sql(
        f"CREATE TABLE lake.t (id INTEGER, price DECIMAL(9, 2), city VARCHAR, day DATE); ALTER TABLE lake.t {layout}"
    )
    any_lake.sql(
        """INSERT INTO lake.t SELECT i, i * 1.25, ['Zürich', 'O''Hare', 'a/b=c', 'NULL', '', NULL][i % 6 + 1],
                                     DATE '2026-01-25' + i::INTEGER FROM range(12) r(i)"""
    )
    any_lake.sql("DELETE FROM lake.t WHERE id IN (1, 6, 8)")
    assert_flushed_unseen(any_lake)
    assert inlined(any_lake) == 0


def test_flushed_rows_join_the_partitions_of_ducklakes_own_files(lake):
    lake.sql("CREATE TABLE lake.t (id INTEGER, city VARCHAR); ALTER TABLE lake.t SET PARTITIONED BY (city)")
    for rows in (90, 90, 9):
        lake.sql(f"INSERT INTO lake.t SELECT i, ['Zürich', 'a/b', NULL][i % 3 + 1] FROM range({rows}) r(i)")
    before = lake.stored_files()
    with unchanged(lake):
        rows = maintain(lake, policy="bin_pack", flush_threshold=1)
    assert [(row["row_count"], row["files_created"]) for row in of_step(rows, "flush")] == [(9, 0)]
    assert [(row["files_processed"], row["row_count"]) for row in of_step(rows, "compact")] == [(2, 63)] * 3
    assert lake.stored_files() - before == set(lake.files()), "the rows went straight into the merges' outputs"
    assert {Path(path).parent for path in lake.files()} == {Path(path).parent for path in before}


@pytest.mark.drops_checks("widened column")
@pytest.mark.parametrize(
    "change",
    [
        "ALTER note DROP NOT NULL",
        "ALTER id TYPE BIGINT",
        "RENAME note TO remark",
        "DROP COLUMN s.b",
        "ADD COLUMN c INTEGER DEFAULT 7; ALTER TABLE lake.t SET SORTED BY (c, id DESC)",
        "ADD COLUMN c INTEGER DEFAULT 7; ALTER TABLE lake.t SET PARTITIONED BY (bucket(4, c))",
        "DROP COLUMN note; ALTER TABLE lake.t ADD COLUMN note INTEGER",
    ],
)
def test_rows_from_before_and_after_an_alter_read_the_same(any_lake, change):
    any_lake.sql("CREATE TABLE lake.t (id INTEGER, note VARCHAR NOT NULL, s STRUCT(a INTEGER, b VARCHAR))")
    any_lake.sql("INSERT INTO lake.t VALUES (1, '5', {a: 1, b: 'x'}), (2, '6', NULL)")
    any_lake.sql(f"ALTER TABLE lake.t {change}; INSERT INTO lake.t FROM lake.t")
    assert_flushed_unseen(any_lake)


def test_rows_of_a_schema_that_has_expired_are_flushed(any_lake):
    any_lake.sql("CREATE TABLE lake.t AS SELECT 1 AS id, 'x' AS gone, {a: 1, b: 'x'} AS s")
    any_lake.sql(
        "ALTER TABLE lake.t DROP COLUMN gone; ALTER TABLE lake.t DROP COLUMN s.b; INSERT INTO lake.t FROM lake.t"
    )
    any_lake.expire()
    assert_flushed_unseen(any_lake)


def test_rows_stay_while_a_snapshot_looks_for_them_in_older_buckets(lake):
    lake.sql("CREATE TABLE lake.t (id INTEGER); ALTER TABLE lake.t SET PARTITIONED BY (bucket(4, id))")
    lake.sql("INSERT INTO lake.t FROM range(8)")
    lookup = f"FROM lake.t AT (VERSION => {lake.snapshots()[-1]}) WHERE id = 5"
    lake.sql("ALTER TABLE lake.t SET PARTITIONED BY (bucket(3, id)); INSERT INTO lake.t VALUES (9)")
    assert statuses(flush(lake)) == ["flushed", "skipped"]
    assert lake.sql(lookup) == [(5,)]
    lake.expire()
    assert_flushed_unseen(lake)


def test_the_tables_bounds_and_row_count_stay_right(lake):
    lake.sql("CREATE TABLE lake.t AS SELECT i::INTEGER AS v FROM range(100) r(i); INSERT INTO lake.t VALUES (50), (60)")
    lake.sql("ALTER TABLE lake.t ALTER v TYPE BIGINT; INSERT INTO lake.t FROM range(10000000000, 10000000100)")
    flush(lake)
    lake.sql("INSERT INTO lake.t FROM range(500, 600)")
    assert lake.sql("FROM lake.t WHERE v IN (6, 10000000005) ORDER BY v") == [(6,), (10_000_000_005,)]
    size = sum(Path(path).stat().st_size for path in lake.files())
    assert lake.sql(f"SELECT record_count, file_size_bytes FROM {lake.metadata}.ducklake_table_stats") == [(302, size)]


def test_superseded_versions_stay_until_no_snapshot_sees_them(any_lake):
    any_lake.sql("CREATE TABLE lake.t AS SELECT i AS id, 9 AS stock FROM range(5) r(i)")
    any_lake.sql("UPDATE lake.t SET stock = stock - 1 WHERE id = 3;" * 3 + "DELETE FROM lake.t WHERE id = 3")
    assert_flushed_unseen(any_lake)
    assert inlined(any_lake) == 3
    any_lake.sql("INSERT INTO lake.t VALUES (5, 9)")
    assert statuses(flush(any_lake, flush_threshold=2)) == ["skipped"], "they do not count towards the threshold"
    any_lake.expire()
    with unchanged(any_lake):
        flush(any_lake, flush_threshold=2)
    assert inlined(any_lake) == 1


def test_tables_with_the_same_columns_keep_their_own_rows_and_deletes(any_lake):
    for number, table in enumerate("abc"):
        any_lake.fill(table, files=2, rows=60)
        any_lake.sql(f"DELETE FROM lake.{table} WHERE id % 60 <= {number}")
        any_lake.fill(table, files=1, rows=number + 1, start=200)
    assert [row["inlined_rows"] for row in any_lake.call("compaction_status")] == [1, 2, 3]
    with unchanged(any_lake):
        any_lake.merge()
        assert [row["row_count"] for row in flush(any_lake)] == [1, 2, 3]


def test_inlined_deletes_fold_into_a_delete_file_and_leave_the_data_file(any_lake):
    any_lake.fill(files=1, rows=200)
    any_lake.sql("DELETE FROM lake.t WHERE id < 60; DELETE FROM lake.t WHERE id = 70; DELETE FROM lake.t WHERE id = 80")
    files = any_lake.files()
    assert_flushed_unseen(any_lake)
    assert any_lake.files() == files
    assert any_lake.value(f"SELECT count(*) FROM {any_lake.metadata}.ducklake_inlined_delete_1") == 0


def test_a_major_compaction_follows_the_flush_in_the_same_call(lake):
    lake.fill(files=1, rows=40)
    lake.sql("DELETE FROM lake.t WHERE id < 39")
    with unchanged(lake):
        rows = maintain(lake, flush_threshold=1)
    assert statuses(rows)[:2] == ["flushed", "rewritten"]


def test_a_dry_run_says_what_the_flush_does_and_writes_nothing(lake):
    lake.fill(files=3, rows=10)
    (planned,) = flush(lake, dry_run=True)
    assert lake.stored_files() == set()
    (flushed,) = flush(lake)
    assert [(row["row_count"], row["files_created"]) for row in (planned, flushed)] == [(30, 1)] * 2


def test_no_budget_or_partition_filter_holds_a_flush_back(lake):
    lake.sql("CREATE TABLE lake.t (id INTEGER, p INTEGER); ALTER TABLE lake.t SET PARTITIONED BY (p)")
    lake.sql("INSERT INTO lake.t SELECT i, i % 2 FROM range(200) r(i); INSERT INTO lake.t VALUES (1, 0), (1, 1)")
    flush(lake, policy="bin_pack", min_input_files=2, partition="p=0", max_bytes=10)
    assert (inlined(lake), len(lake.files())) == (0, 4)


@pytest.mark.damages_lake
def test_a_damaged_file_holds_back_no_flush(lake):
    lake.fill(files=1, rows=100)
    Path(lake.files()[0]).write_bytes(b"damaged")
    lake.fill(files=1, rows=5, start=100)
    assert statuses(flush(lake, policy="bin_pack", min_input_files=2, on_error="report")) == ["flushed"]
    assert inlined(lake) == 0


def test_an_encrypted_lake_gets_encrypted_files(open_lake):
    lake = open_lake(encrypted=True, **INLINING)
    lake.sql("CREATE TABLE lake.t (id INTEGER, p INTEGER, note VARCHAR); ALTER TABLE lake.t SET PARTITIONED BY (p)")
    lake.sql("INSERT INTO lake.t SELECT i, i % 2, 'top secret' FROM range(9) r(i); DELETE FROM lake.t WHERE id = 3")
    assert_flushed_unseen(lake)
    assert [b"top secret" in Path(path).read_bytes() for path in lake.stored_files()] == [False] * 3


def test_deletion_vectors_get_no_deletes_whose_history_they_would_lose(lake):
    lake.sql("CALL lake.set_option('write_deletion_vectors', true)")
    lake.fill(files=1, rows=200)
    lake.fill(files=4, rows=50, start=200)
    lake.sql("DELETE FROM lake.t WHERE id IN (1, 201)")
    with unchanged(lake, present=False):
        flush(lake)
        lake.sql("DELETE FROM lake.t WHERE id % 2 = 0")


@pytest.mark.parametrize("catalog", ["postgres", "sqlite"])
def test_another_duckdb_reads_on_after_an_alter_and_a_flush(open_lake, catalog):
    lake = open_lake(catalog, **INLINING)
    lake.sql("CREATE TABLE lake.t AS SELECT 1 AS id")
    lake.sql("ALTER TABLE lake.t ADD COLUMN c INTEGER; INSERT INTO lake.t VALUES (2, 2)")
    with lake.twin() as reader, unchanged(reader):
        assert statuses(flush(lake)) == ["flushed"]


@pytest.mark.parametrize("catalog", ["duckdb", "postgres"])
@pytest.mark.parametrize(
    ("meanwhile", "ids"),
    [
        ("DELETE FROM lake.t WHERE id = 1", [0, 2]),
        ("UPDATE lake.t SET id = 7 WHERE id = 1; INSERT INTO lake.t VALUES (8, '')", [0, 2, 7, 8]),
        ("CREATE OR REPLACE TABLE lake.t (id BIGINT)", []),
    ],
)
def test_what_is_committed_during_a_flush_holds(open_lake, s3, proxy, catalog, meanwhile, ids):
    lake = open_lake(catalog, s3.store(port=proxy.port), **INLINING)
    lake.fill(files=1, rows=3)
    with ThreadPoolExecutor() as threads:
        with holding(proxy) as uploading:
            call = threads.submit(flush, lake.cursor())
            assert uploading.wait(60)
            lake.sql(meanwhile)
        assert "failed" not in statuses(call.result())
    assert lake.column("SELECT id FROM lake.t ORDER BY id") == ids
    assert lake.value("SELECT count(*) FROM lake.t") == len(ids)
    assert catalog_faults(lake) == []
    maintain(lake, **AT_ONCE)
    assert lake.column("SELECT id FROM lake.t ORDER BY id") == ids


@pytest.mark.parametrize(
    "rival", ["maintain_lake('lake', flush_threshold => 1)", "ducklake_flush_inlined_data('lake')"]
)
def test_of_two_flushes_only_one_takes_the_rows(open_lake, s3, proxy, rival):
    lake = open_lake("postgres", s3.store(port=proxy.port), **INLINING)
    lake.fill(files=1, rows=3)
    lake.sql("UPDATE lake.t SET label = 'new' WHERE id = 1; ALTER TABLE lake.t ADD COLUMN c INTEGER")
    other = open_lake(lake.catalog, s3.store(lake.store.path), **INLINING)
    with unchanged(other), ThreadPoolExecutor() as threads:
        with holding(proxy) as uploading:
            call = threads.submit(flush, lake)
            assert uploading.wait(60)
            other.sql(f"CALL {rival}")
        assert statuses(call.result()) == ["skipped"]


@pytest.mark.parametrize("catalog", ["duckdb", "postgres"])
def test_an_open_insert_commits_and_an_open_delete_is_told_that_it_failed(open_lake, catalog):
    lake = open_lake(catalog, **INLINING)
    lake.fill(files=1)
    lake.fill(files=1, rows=5, start=100)
    lake.sql("DELETE FROM lake.t WHERE id = 0")
    inserter, deleter = lake.cursor(), lake.cursor()
    inserter.sql("BEGIN; INSERT INTO lake.t VALUES (200, '')")
    deleter.sql("BEGIN; DELETE FROM lake.t WHERE id = 101")
    assert statuses(flush(lake)) == ["flushed"]
    with pytest.raises(duckdb.TransactionException, match="flushed the inlined data"):
        deleter.sql("COMMIT")
    inserter.sql("COMMIT")
    assert lake.value("SELECT count(label) FROM lake.t") == 105


@pytest.mark.parametrize("catalog", ["duckdb", "postgres"])
def test_a_flush_commits_beside_writers_that_never_pause(open_lake, catalog):
    lake = open_lake(catalog, **INLINING)
    lake.sql("CREATE TABLE lake.t (id INTEGER); CREATE TABLE lake.other (id INTEGER); INSERT INTO lake.t VALUES (0)")
    stop = threading.Event()

    def write(table):
        writer, commits = lake.cursor(), 0
        writer.sql("SET ducklake_max_retry_count = 100")
        while not stop.is_set():
            writer.sql(f"INSERT INTO lake.{table} VALUES (1)")
            commits += 1
        return commits

    with ThreadPoolExecutor() as threads:
        writers = [threads.submit(write, table) for table in ("t", "other")]
        try:
            flushes = [statuses(flush(lake, "t")) for _ in range(4)]
        finally:
            stop.set()
        assert lake.value("SELECT count(id) FROM lake.t") <= 1 + writers[0].result()
    assert flushes[0] == ["flushed"]
    assert {status for (status,) in flushes} <= {"flushed", "skipped"}
    assert [lake.value(f"SELECT count(id) FROM lake.{table}") for table in ("t", "other")] == [
        1 + writers[0].result(),
        writers[1].result(),
    ]


@pytest.mark.parametrize("call", ["maintain_lake", "system.merge_adjacent_files"])
def test_under_sqlites_wal_a_commit_waits_for_an_open_transaction(open_lake, call):
    """DuckDB scans SQLite outside the transaction, which would see our inputs gone and none of our outputs."""
    lake = open_lake("sqlite", **INLINING | WAL)
    lake.fill(files=2)
    lake.fill(files=3, rows=40, start=200)
    stored = lake.stored_files()
    with lake.twin() as compactor, ThreadPoolExecutor() as threads:
        lake.sql("BEGIN; FROM lake.t")
        running = threads.submit(compactor.call, call)
        while lake.stored_files() == stored:
            assert not running.done()
        with pytest.raises(TimeoutError):
            running.result(timeout=1)
        assert lake.value("SELECT count(label) FROM lake.t") == 320
        assert lake.value("DELETE FROM lake.t WHERE id IN (5, 205)") == 2
        lake.sql("COMMIT")
        assert statuses(running.result())[0] in ("flushed", "merged")
    assert lake.value("SELECT count(label) FROM lake.t") == 318
