"""Row retention: `expire_rows_by` and `expire_rows_after`."""

import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest
from compactors import holding
from upkept import AT_ONCE, INLINING, maintain, of_step

from harness import catalog_faults

RETENTION = {"expire_rows_by": "seen", "expire_rows_after": "90 days"}
NO_COMPACTION = {"major": False, "min_input_files": 1000}


def create(lake, kind="TIMESTAMPTZ", **policy):
    lake.sql(f"SET TimeZone = 'UTC'; CREATE TABLE lake.t (id INTEGER, seen {kind})")
    lake.call("set_compaction_policy", "t", **RETENTION | policy)


def insert(lake, first, end, seen="now() - to_days(i::INTEGER) - INTERVAL 1 HOUR"):
    """A row's id is its age in whole days, unless `seen` says otherwise."""
    lake.sql(f"INSERT INTO lake.t SELECT i, {seen} FROM range({first}, {end}) r(i)")


def expire(lake, **named):
    rows = of_step(maintain(lake, **NO_COMPACTION | named), "expire_rows")
    return [(row["status"], row["row_count"]) for row in rows]


def ids(lake, at=""):
    return lake.column(f"SELECT id FROM lake.t {at} ORDER BY id")


def deletions(lake, first):
    feed = f"ducklake_table_deletions('lake', 'main', 't', {first}, {lake.snapshots()[-1]})"
    return lake.sql(f"SELECT id, snapshot_id FROM {feed} ORDER BY ALL")


def assert_expires_as_a_delete_would(lake):
    before = {at: ids(lake, f"AT (VERSION => {at})") for at in lake.snapshots()[1:]}
    kept = lake.sql("SELECT rowid, snapshot_id, id FROM lake.t WHERE (seen < now() - INTERVAL 90 DAYS) IS NOT TRUE")
    kept_ids = sorted(row[2] for row in kept)
    gone = sorted(set(ids(lake)) - set(kept_ids))
    earlier_deletes = {row[0] for row in deletions(lake, 1)}
    assert expire(lake, dry_run=True) == [("planned" if gone else "skipped", len(gone))]
    assert expire(lake) == [("expired" if gone else "skipped", len(gone))]
    assert expire(lake) == [("skipped", 0)]

    assert sorted(lake.sql("SELECT rowid, snapshot_id, id FROM lake.t")) == sorted(kept)
    for aggregate in (len, min, max):
        query = "count(*)" if aggregate is len else f"{aggregate.__name__}(id)"
        assert lake.value(f"SELECT {query} FROM lake.t") == aggregate(kept_ids)
    assert {at: ids(lake, f"AT (VERSION => {at})") for at in before} == before
    for first in (1, max(before)):
        new = [row for row in deletions(lake, first) if row[0] not in earlier_deletes]
        assert [row[0] for row in new] == gone
        assert all(at > max(before) for _, at in new)
    assert catalog_faults(lake) == []


@pytest.mark.parametrize("merged", [False, True])
def test_old_rows_go_from_files_and_from_the_catalog(open_lake, catalog_kind, merged):
    lake = open_lake(catalog_kind, **INLINING)
    create(lake)
    for first in (200, 220):
        insert(lake, first, first + 20)
    if merged:
        lake.merge()
    for first in (0, 80):
        insert(lake, first, first + 30)
    insert(lake, 300, 320, "CASE WHEN i % 2 = 0 THEN TIMESTAMPTZ '2001-01-01' END")
    if merged:
        lake.merge(max_file_size=max(Path(path).stat().st_size for path in lake.files()), min_growth=1)
    insert(lake, 400, 403)
    insert(lake, 50, 53)
    lake.sql("DELETE FROM lake.t WHERE id IN (81, 100, 201); DELETE FROM lake.t WHERE id BETWEEN 225 AND 237")
    assert_expires_as_a_delete_would(lake)


@pytest.mark.parametrize("seed", range(4))
def test_random_writes_and_compactions_between_expiries(open_lake, seed):
    lake = open_lake(**INLINING)
    create(lake)
    insert(lake, 0, 1)
    choose = random.Random(seed)
    for first in range(100, 700, 100):
        spread = choose.choice(["hash(i) % 180", "100 + i % 7", "i % 80"])
        seen = f"now() - to_days(({spread})::INTEGER) - INTERVAL 1 HOUR"
        insert(lake, first, first + choose.choice([5, 40]), seen)
        lake.sql(f"DELETE FROM lake.t WHERE id > 0 AND id % {choose.choice([2, 17])} = 1")
        if choose.random() < 0.5:
            lake.merge(min_growth=1)
        if choose.random() < 0.4 or first == 600:
            assert_expires_as_a_delete_would(lake)


@pytest.mark.parametrize("kind", ["DATE", "TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS", "TIMESTAMPTZ"])
def test_each_type_expires_alike_in_any_zone(lake, kind):
    create(lake, kind)
    # A date stays until all of its day is too old.
    insert(lake, 85, 95, "now()::TIMESTAMP - to_days(i::INTEGER) + INTERVAL 10 MINUTES")
    lake.sql("SET TimeZone = 'Pacific/Kiritimati'")
    assert expire(lake) == [("expired", 4)]
    assert ids(lake) == [*range(85, 91)]


@pytest.mark.damages_lake
def test_a_file_that_is_wholly_too_old_or_too_young_is_not_opened(lake):
    create(lake)
    insert(lake, 0, 10)
    insert(lake, 100, 110)
    for path in lake.stored_files():
        Path(path).write_bytes(b"")
    assert expire(lake) == [("expired", 10)]


@pytest.mark.damages_lake
def test_a_damaged_file_holds_back_no_other(lake):
    create(lake)
    insert(lake, 80, 100)
    (damaged,) = lake.stored_files()
    insert(lake, 85, 95)
    Path(damaged).write_bytes(b"")
    assert expire(lake, on_error="report") == [("failed", 0), ("expired", 5)]


def test_an_imported_file_loses_its_old_rows_and_stays_in_storage(lake, tmp_path):
    create(lake, "DATE")
    for day in ("2001-01-01", "2999-01-01"):
        row = f"SELECT {day[:4]} AS id, DATE '{day}' AS seen"
        lake.sql(f"COPY ({row}) TO '{tmp_path}/in' (PARTITION_BY seen, APPEND, FORMAT parquet)")
    lake.sql(f"CALL ducklake_add_data_files('lake', 't', '{tmp_path}/in/*/*.parquet', hive_partitioning => true)")
    assert expire(lake, **AT_ONCE) == [("expired", 1)]
    assert (ids(lake), len(list(tmp_path.glob("in/*/*.parquet")))) == ([2999], 2)


def test_the_setting_follows_its_column_and_no_other(any_lake):
    lake = any_lake
    create(lake)
    insert(lake, 89, 91)
    lake.sql("ALTER TABLE lake.t RENAME seen TO arrived; ALTER TABLE lake.t ADD seen DATE DEFAULT '2001-01-01'")
    assert expire(lake, **AT_ONCE) == [("expired", 1)]
    assert [row["expire_rows_by"] for row in lake.call("compaction_policies")] == ["arrived"]

    lake.sql("ALTER TABLE lake.t DROP arrived; ALTER TABLE lake.t RENAME seen TO arrived")
    for _ in range(2):
        with pytest.raises(duckdb.Error, match=r"has no column 'arrived \(dropped\)'"):
            expire(lake)
    assert ids(lake) == [89]
    lake.call("set_compaction_policy", "t", expire_rows_by='"ARRIVED"')
    assert expire(lake) == [("expired", 1)]


def test_a_table_that_takes_the_name_loses_no_row_by_a_column_of_another_type(lake):
    create(lake)
    lake.sql("CREATE OR REPLACE TABLE lake.t AS SELECT 1 AS id, '2001-01-01' AS seen")
    with pytest.raises(duckdb.Error, match=r"'seen' of .* has the type varchar"):
        expire(lake)
    assert ids(lake) == [1]


@pytest.mark.parametrize(
    ("table", "policy", "message"),
    [
        (["t"], {"expire_rows_by": "sen"}, r"no column 'sen'; name a date or timestamp column \(seen\)"),
        (["t"], {"expire_rows_by": "id"}, "has the type int32"),
        (["t"], {"expire_rows_after": "90"}, "unit"),
        ([], RETENTION, "name that table"),
    ],
)
def test_a_bad_retention_is_refused_when_it_is_stored(lake, table, policy, message):
    create(lake)
    with pytest.raises(duckdb.Error, match=message):
        lake.call("set_compaction_policy", *table, **policy)


def test_half_a_retention_deletes_nothing_and_says_so(lake):
    create(lake, expire_rows_after=None)
    insert(lake, 100, 110)
    assert [row["reason"] for row in of_step(maintain(lake), "expire_rows")] == [
        "no row expires without expire_rows_after"
    ]
    assert expire(lake, expire_rows_after="105 days") == [("expired", 5)]


def test_the_compactor_expires_rows(lake):
    create(lake)
    insert(lake, 88, 90)
    insert(lake, 80, 100, "now() - to_days(i::INTEGER) - INTERVAL 2 HOURS")
    lake.call("run_compactor")
    assert ids(lake) == sorted([88, 89, *range(80, 90)])


@pytest.mark.parametrize("catalog", ["duckdb", "postgres"])
def test_an_open_insert_commits_and_an_open_delete_is_told_that_it_failed(open_lake, catalog):
    lake = open_lake(catalog, **INLINING)
    create(lake)
    insert(lake, 80, 100)
    insert(lake, 100, 120)
    statements = ["INSERT INTO lake.t SELECT i, now() FROM range(20) r(i)", "INSERT INTO lake.t VALUES (20, now())"]
    statements += ["DELETE FROM lake.t WHERE id = 80", "DELETE FROM lake.t WHERE id < 95"]
    writers = [lake.cursor() for _ in statements]
    for writer, statement in zip(writers, statements, strict=True):
        writer.sql(f"BEGIN; {statement}")
    assert expire(lake) == [("expired", 30)]
    for writer in writers[:2]:
        writer.sql("COMMIT")
    for writer in writers[2:]:
        with pytest.raises(duckdb.TransactionException):
            writer.sql("COMMIT")
    assert ids(lake) == [*range(21), *range(80, 90)]


@pytest.mark.parametrize("deleted", [range(89, 91), range(70, 95), range(70, 100)])
def test_a_delete_that_commits_meanwhile_holds(open_lake, s3, proxy, deleted):
    lake = open_lake("postgres", s3.store(port=proxy.port), data_inlining_row_limit=25)
    create(lake)
    insert(lake, 70, 100)
    with ThreadPoolExecutor() as threads:
        with holding(proxy) as uploading:
            call = threads.submit(expire, lake.cursor())
            assert uploading.wait(60)
            lake.sql(f"DELETE FROM lake.t WHERE id BETWEEN {deleted[0]} AND {deleted[-1]}")
        call.result()
    kept = [i for i in range(70, 90) if i not in deleted]
    assert (ids(lake), lake.value("SELECT count(*) FROM lake.t")) == (kept, len(kept))
    assert catalog_faults(lake) == []


@pytest.mark.parametrize("cause", ["a reader's pin", "a value that Parquet cannot hold"])
def test_inlined_rows_that_no_flush_takes_expire_in_the_catalog(open_lake, catalog_kind, cause):
    lake = open_lake(catalog_kind, **INLINING)
    create(lake)
    if cause == "a reader's pin":
        lake.call("pin_snapshot", "replica", changes=True)
    else:
        lake.sql("ALTER TABLE lake.t ADD COLUMN took INTERVAL")
    took = "" if cause == "a reader's pin" else ", INTERVAL '-1 day'"
    insert(lake, 87, 93, f"now() - to_days(i::INTEGER) - INTERVAL 1 HOUR{took}")
    if not took:
        assert "pin 'replica'" in lake.call("compaction_status")[0]["reason"]
    writer = lake.cursor()
    if catalog_kind != "sqlite":
        writer.sql("BEGIN; INSERT INTO lake.t (id) VALUES (0)")
    assert_expires_as_a_delete_would(lake)
    assert ids(lake) == [87, 88, 89]
    if catalog_kind != "sqlite":
        writer.sql("COMMIT")


def test_inlined_rows_expire_one_by_one_beside_a_column_named_rowid(open_lake, catalog_kind):
    lake = open_lake(catalog_kind, **INLINING)
    create(lake)
    lake.sql("ALTER TABLE lake.t ADD COLUMN rowid BIGINT")
    lake.call("pin_snapshot", "replica", changes=True)
    insert(lake, 87, 93, "now() - to_days(i::INTEGER) - INTERVAL 1 HOUR, 7")
    assert expire(lake) == [("expired", 3)]
    assert ids(lake) == [87, 88, 89]


@pytest.mark.parametrize("kept", [{}, {"keep_monthly": 12}, {"keep_last": 2}, "an earlier pin", "a later pin"])
def test_a_dry_run_forecasts_the_files_that_expired_rows_free(lake, kept):
    create(lake)
    if kept == "an earlier pin":
        lake.call("pin_snapshot", "audit")
    for first in range(100, 140, 10):
        insert(lake, first, first + 10)
    if kept == "a later pin":
        lake.call("pin_snapshot", "audit", snapshot_id=lake.snapshots()[-2])

    def freed(**named):
        rows = maintain(lake, policy="bin_pack", **AT_ONCE | named | (kept if isinstance(kept, dict) else {}))
        return [sum(row[column] for row in rows) for column in ("files_created", "files_removed", "bytes_removed")]

    forecast = freed(dry_run=True)
    assert forecast == freed()
    assert forecast[1] == (0 if kept == {"keep_last": 2} else 1 if kept == "a later pin" else 4)
    assert kept != "a later pin" or lake.call("compaction_status")[0]["freeable_bytes"] == 0
