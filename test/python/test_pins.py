"""Pins and thinning keep their snapshots as they are, and hold back nothing else."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import duckdb
import pytest
from parcels import executed
from upkept import AT_ONCE, INLINING, NOW, catalog_rows, maintain, of_step

import lake_compactor
from harness import unchanged

pytest_plugins = ["commands"]

ALL_DUE = {"policy": "bin_pack", **AT_ONCE}


def pin(lake, name, **named):
    (row,) = lake.call("pin_snapshot", name, **named)
    return row


def rows_at(lake, snapshot, table="t"):
    return lake.sql(f"SELECT rowid, snapshot_id, * FROM lake.{table} AT (VERSION => {snapshot}) ORDER BY ALL")


def test_a_pinned_snapshot_reads_the_same_until_it_is_unpinned(open_lake, catalog_kind):
    lake = open_lake(catalog_kind, **INLINING)
    lake.fill(files=2)
    lake.fill(files=1, rows=3, start=200)
    lake.fill("dropped", files=1, rows=3)
    lake.sql("CREATE VIEW lake.v AS SELECT 7")
    name = "it's $1 {lake} \\ é"
    assert (pin(lake, name, dry_run=True)["status"], lake.call("snapshot_pins")) == ("planned", [])
    pinned = pin(lake, name)["snapshot_id"]
    before = rows_at(lake, pinned), rows_at(lake, pinned, "dropped")
    lake.sql("UPDATE lake.t SET label = 'new'; DELETE FROM lake.t WHERE id % 2 = 0; ALTER TABLE lake.t ADD c DATE")
    lake.sql("DROP TABLE lake.dropped; DROP VIEW lake.v")
    maintain(lake, **ALL_DUE)
    (row,) = of_step(maintain(lake, **ALL_DUE), "expire")
    assert f"kept by pin '{name}' on snapshot {pinned}" in row["reason"]
    assert lake.snapshots()[:-1] == [pinned]
    assert (rows_at(lake, pinned), rows_at(lake, pinned, "dropped")) == before
    assert lake.sql(f"FROM lake.v AT (VERSION => {pinned})") == [(7,)]
    held = {row["held_by"]: row["files"] for row in lake.call("lake_storage")}
    assert (held["pins"] > 0, held["snapshots"]) == (True, 0)

    assert [row["status"] for row in lake.call("unpin_snapshot", name.upper())] == ["unpinned"]
    maintain(lake, **ALL_DUE)
    assert (len(lake.snapshots()), lake.stored_files()) == (1, set(lake.files()))


def test_a_pin_is_set_by_id_or_time_and_keeps_its_kind_when_it_moves(lake):
    lake.fill()
    time = lake.value("SELECT snapshot_time::VARCHAR FROM lake.snapshots() WHERE snapshot_id = 3")
    assert pin(lake, "reader", snapshot_time=time, changes=True, expires_after="1 day")["snapshot_id"] == 3
    moved = pin(lake, "Reader", snapshot_id=4)
    assert (moved["changes"], moved["expires_at"] - moved["pinned_at"]) == (True, timedelta(days=1))
    assert lake.call("snapshot_pins") == [moved]
    for never in (None, "Never"):
        assert pin(lake, "reader", expires_after="1 day")["expires_at"]
        assert pin(lake, "reader", expires_after=never)["expires_at"] is None

    lake.expire(3)
    for arguments, complaint in [
        ({"snapshot_id": 3}, "has no snapshot 3;"),
        ({"snapshot_id": 2, "changes": True}, "no snapshot 3, which the change feed needs"),
        ({"snapshot_id": 2.5}, "snapshot_id: it must be a whole number"),
        ({"snapshot_time": "1999-01-01"}, "no snapshot from 199"),
        ({"snapshot_id": 2, "snapshot_time": time}, "either"),
        ({"expires_after": 7}, "expires_after: .* unit"),
    ]:
        with pytest.raises(duckdb.Error, match=complaint):
            pin(lake, "other", **arguments)
    with pytest.raises(duckdb.Error, match="has no pin 'other'"):
        lake.call("unpin_snapshot", "other")


@pytest.mark.parametrize("catalog", ["duckdb", "postgres"])
def test_a_pin_that_races_an_expiry_holds_or_fails(open_lake, catalog):
    lake = open_lake(catalog)
    lake.fill(files=1)
    other = lake.cursor()
    with ThreadPoolExecutor() as threads:
        for round in range(6):
            lake.fill(files=1, rows=1)
            older = lake.snapshots()[-2]
            expiry = threads.submit(maintain, other, expire_older_than=NOW, longest_transaction=NOW, min_input_files=99)
            with suppress(duckdb.InvalidInputException):
                while not expiry.done():
                    pin(lake, f"p{round}", snapshot_id=older)
                    if round % 2:
                        break
                    lake.call("unpin_snapshot", f"p{round}")
            expiry.result()
    assert {row["status"] for row in lake.call("snapshot_pins")} == {"pinned"}


def test_rows_that_a_reader_has_not_read_stay_where_they_are(open_lake, catalog_kind):
    lake = open_lake(catalog_kind, **INLINING)
    lake.fill(files=2)
    lake.fill(files=1, rows=3, start=200)
    read = pin(lake, "replica", changes=True)["snapshot_id"]
    lake.fill(files=2, start=300)
    lake.fill(files=1, rows=3, start=500)
    lake.sql("UPDATE lake.t SET label = 'new' WHERE id = 201")
    unread = lake.files()[2:]
    feed = f"FROM ducklake_table_changes('lake', 'main', 't', {read + 1}, {lake.snapshots()[-1]}) ORDER BY ALL"
    before = lake.sql(feed)

    reasons = [row["reason"] for row in maintain(lake, dry_run=True, flush_threshold=1, **ALL_DUE)]
    assert sum("pin 'replica'" in reason for reason in reasons) == 4
    assert "pin 'replica'" in lake.call("compaction_status")[0]["reason"]
    maintain(lake, flush_threshold=1, **ALL_DUE)
    assert (lake.snapshots()[0], len(lake.files()), lake.sql(feed)) == (read, 3, before)
    assert set(unread) < set(lake.files())
    assert lake.call("compaction_status")[0]["inlined_rows"] == 4

    pin(lake, "replica")
    for _ in range(2):
        maintain(lake, flush_threshold=1, **ALL_DUE)
    pin(lake, "replica", expires_after="1 microsecond")
    maintain(lake, flush_threshold=1, **ALL_DUE)
    assert (len(lake.files()), len(lake.snapshots()), lake.call("snapshot_pins")[0]["status"]) == (1, 1, "lapsed")


def test_a_merge_that_was_planned_before_a_readers_pin_does_not_commit(lake):
    lake.fill()
    results = executed(lake)
    pin(lake, "replica", snapshot_id=3, changes=True)
    (row,) = lake.call("commit_compaction", results)
    assert (row["status"], "pin 'replica'" in row["reason"], len(lake.files())) == ("conflict", True, 4)


def test_the_compactor_keeps_to_pins_and_looks_again_when_one_moves(lake):
    lake.fill()
    lake.call("set_compaction_policy", keep_last=2, small_file_threshold=2, **AT_ONCE)
    pin(lake, "replica", snapshot_id=1, changes=True)
    pin(lake, "audit", snapshot_id=2)
    for _ in range(2):
        assert lake.call("run_compactor") == []
    pin(lake, "replica")
    lake.call("run_compactor")
    assert (len(lake.files()), lake.snapshots()) == (1, [2, 5, 6])


@pytest.mark.damages_lake
def test_check_lake_reports_a_pin_whose_snapshot_has_expired(lake):
    lake.fill()
    pin(lake, "audit", snapshot_id=2)
    pin(lake, "replica", snapshot_id=3, changes=True)
    assert lake.call("check_lake") == []
    lake.expire(2, 4)
    assert [(row["severity"], row["problem"].split(",")[0]) for row in lake.call("check_lake")] == [
        ("error", "pin 'audit' on snapshot 2 is to keep snapshot 2"),
        ("error", "pin 'replica' on snapshot 3 is to keep snapshot 4"),
    ]
    assert [row["status"] for row in lake.call("snapshot_pins")] == ["lost", "lost"]


@pytest.mark.parametrize(("catalog", "rows"), [("duckdb", 3), ("duckdb", 100), ("postgres", 3), ("sqlite", 100)])
def test_a_purge_names_the_pin_that_retains_a_value(open_lake, catalog, rows):
    lake = open_lake(catalog, **INLINING)
    pin(lake, "earlier")
    lake.fill(files=1, rows=rows)
    pin(lake, "audit")
    lake.sql("UPDATE lake.t SET label = 'erased' WHERE id = 1")

    def retained():
        return [row["reason"] for row in maintain(lake, purge=True, **AT_ONCE) if row["status"] == "retained"]

    (reason,) = [reason for reason in retained() if "pin" in reason]
    assert "pin 'audit'" in reason
    lake.call("unpin_snapshot", "audit")
    retained()
    assert retained() == []


def test_thinning_keeps_the_last_snapshots_of_days_and_months_in_utc(any_lake):
    lake = any_lake
    lake.fill(files=8, rows=1)
    dates = ["2020-01-05", "2020-01-31 23:30", "2020-02-01 00:30", "2020-02-20", "2021-02-03 10:00", "2021-02-03 23:59"]
    dates += ["2021-02-09 00:00", "2021-02-09 01:00", "2021-02-09 02:00", "2021-02-09 03:00"]
    for snapshot, date in enumerate(dates):
        time = f"'{date}'::TIMESTAMP AT TIME ZONE 'UTC'"
        lake.sql(f"UPDATE {lake.metadata}.ducklake_snapshot SET snapshot_time = {time} WHERE snapshot_id = {snapshot}")
    lake.sql("SET TimeZone = 'Pacific/Kiritimati'")
    lake.call("set_compaction_policy", expire_older_than="1 day", keep_daily=2, keep_monthly=3, min_input_files=99)
    (planned,) = of_step(maintain(lake, keep_last=2, dry_run=True), "expire")
    assert (planned["snapshots_expired"], len(lake.snapshots())) == (5, 10)
    assert planned["reason"].endswith("kept by keep_last, keep_daily, keep_monthly")
    maintain(lake, keep_last=2)
    assert lake.snapshots() == [1, 3, 5, 8, 9]
    maintain(lake, keep_daily=0, keep_monthly=2)
    assert lake.snapshots() == [3, 9]


@pytest.mark.parametrize(("inlining", "major"), [(0, False), (10, True)])
def test_one_old_pin_stalls_no_table_under_updates_and_alters(open_lake, inlining, major):
    lake = open_lake(data_inlining_row_limit=inlining)
    lake.fill(files=2)
    pinned = pin(lake, "audit")["snapshot_id"]
    before = rows_at(lake, pinned)
    levels = []
    for round in range(12):
        if round % 4 == 1:
            lake.sql(f"ALTER TABLE lake.t ADD COLUMN c{round} INTEGER DEFAULT 7")
        if round % 4 == 2:
            lake.sql(f"ALTER TABLE lake.t DROP COLUMN c{round - 1}")
        for rows in ("id < 30", "id BETWEEN 20 AND 60", "id = 7"):
            lake.sql(f"UPDATE lake.t SET label = 'round {round:02}' WHERE {rows}")
        maintain(lake, major=major, flush_threshold=1, **ALL_DUE)
        if round % 4 == 3:
            stored = lake.value("SELECT sum(size) FROM read_blob(?)", sorted(lake.stored_files()))
            levels.append((len(lake.stored_files()), stored, catalog_rows(lake)))
    for early, late in zip(levels[0], levels[-1], strict=True):
        assert late <= 1.15 * early, levels
    assert rows_at(lake, pinned) == before


def test_the_engine_drops_from_each_file_only_the_rows_that_no_pin_sees(lake):
    lake.sql("CREATE TABLE lake.t (id BIGINT, label VARCHAR); ALTER TABLE lake.t SET SORTED BY (lower(label))")
    lake.fill(files=1)
    pinned = pin(lake, "audit")["snapshot_id"]
    lake.fill(files=2, start=100)
    lake.sql("DELETE FROM lake.t WHERE id % 10 = 0; UPDATE lake.t SET label = 'new' WHERE id = 155")
    lake.fill("later", files=1)
    maintain(lake, min_input_files=99, **AT_ONCE)
    with unchanged(lake, across_holes=False):
        assert [row["row_count"] for row in lake.merge(verify=True)] == [280]
    assert len(rows_at(lake, pinned)) == 100


def test_files_after_a_pin_merge_across_an_alter(lake):
    lake.sql("CREATE TABLE lake.t (id INTEGER, gone INTEGER); INSERT INTO lake.t VALUES (0, 0)")
    pinned = pin(lake, "audit")["snapshot_id"]
    lake.sql("INSERT INTO lake.t VALUES (1, 1); ALTER TABLE lake.t DROP gone; INSERT INTO lake.t VALUES (2)")
    lake.sql("ALTER TABLE lake.t ALTER id TYPE BIGINT; INSERT INTO lake.t VALUES (3)")
    lake.sql("ALTER TABLE lake.t ADD added INTEGER DEFAULT 7; INSERT INTO lake.t VALUES (4, 4)")
    before = rows_at(lake, pinned), lake.sql("SELECT rowid, snapshot_id, * FROM lake.t ORDER BY ALL")
    maintain(lake, min_input_files=99, **AT_ONCE)
    assert [row["files_processed"] for row in lake.merge(verify=True)] == [3]
    assert (rows_at(lake, pinned), lake.sql("SELECT rowid, snapshot_id, * FROM lake.t ORDER BY ALL")) == before


def test_python_and_the_command_set_show_and_remove_pins(run, lake, tmp_path):
    lake.fill(files=2)
    assert lake_compactor.pin_snapshot(lake.con, "lake", "audit", snapshot_id=2).snapshot_id == 2
    assert "1; the oldest is 'audit', on snapshot 2 of" in repr(lake_compactor.report(lake.con, "lake"))
    run("pin", lake, "replica", "--snapshot-id", "3", "--changes", "--expires-after", "1 day")
    run("unpin", lake, "audit", "--metrics-file", f"{tmp_path}/lake.prom")
    assert 'lake_compactor_pins{lake="lake"} 1.0' in (tmp_path / "lake.prom").read_text()
    (row,) = run("pins", lake, "--json").rows
    assert (row["name"], row["snapshot_id"], row["changes"]) == ("replica", 3, True)
    assert lake_compactor.unpin_snapshot(lake.con, "lake", "replica").status == "unpinned"
    assert lake_compactor.snapshot_pins(lake.con, "lake") == []
