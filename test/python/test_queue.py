"""Requests by hand, the initiator, and what `show_compactions` and the log say of them."""

from pathlib import Path

import duckdb
import pytest
from compactors import NOW, eager, fill_partitions, request, states, work

from harness import unchanged


def test_a_request_goes_through_its_states(any_lake):
    lake = any_lake
    lake.fill()
    size = sum(Path(path).stat().st_size for path in lake.files())
    assert states(lake) == []
    with unchanged(lake):
        assert request(lake) == request(lake) == 1
        assert states(lake) == ["initiated"]
        (row,) = work(lake)
        assert [row] == lake.call("show_compactions")
        assert (row["schema_name"], row["table_name"], row["type"]) == ("main", "t", "minor")
        assert (row["state"], row["error"]) == ("ready for cleaning", None)
        assert (row["files_processed"], row["files_created"], row["bytes_read"]) == (4, 1, size)
        assert row["bytes_written"] == Path(lake.files()[0]).stat().st_size
        assert row["worker"]
        assert row["queued_at"] <= row["started_at"] <= row["ended_at"]
        assert work(lake, cleaner_retention=NOW) == []
    assert states(lake) == ["succeeded"]
    assert lake.stored_files() == set(lake.files())


def test_a_major_request_drops_every_deleted_row(any_lake):
    any_lake.fill()
    any_lake.sql("DELETE FROM lake.t WHERE id = 7")
    with unchanged(any_lake):
        request(any_lake, type="MAJOR")
        assert [(row["type"], row["state"]) for row in work(any_lake)] == [("major", "succeeded")]
    assert any_lake.value("SELECT count(*) FROM read_parquet(?)", any_lake.files()) == 399


def test_an_aborted_request_is_not_done(any_lake):
    any_lake.fill()
    number = request(any_lake)
    assert [row["state"] for row in any_lake.call("abort_compaction", number)] == ["aborted"]
    assert work(any_lake) == []
    assert len(any_lake.files()) == 4
    with pytest.raises(duckdb.Error, match="request 1 has already ended"):
        any_lake.call("abort_compaction", number)


def test_a_request_takes_only_its_partition(lake):
    fill_partitions(lake, 3)
    request(lake, partition="part=1")
    assert [(row["partition"], row["files_processed"]) for row in work(lake)] == [("part=1", 3)]
    assert len(lake.files()) == 7


def test_a_request_follows_a_rename_and_fails_on_a_drop(lake):
    for table in "tu":
        lake.fill(table)
        request(lake, table)
    lake.sql("ALTER TABLE lake.t RENAME TO renamed; DROP TABLE lake.u")
    assert [row["error"] for row in work(lake)] == [None, "table main.u has been dropped"]
    assert len(lake.files("renamed")) == 1


def test_odd_names_stay_text(any_lake):
    name, pool = "it's $1 {lake}\\", "'); DROP TABLE x; -- $2 \\"
    any_lake.fill(f'"{name}"')
    request(any_lake, name, pool=pool)
    assert [(row["table_name"], row["pool"]) for row in work(any_lake, pool=pool)] == [(name, pool)]


def test_pools_keep_tables_on_their_own_workers(lake):
    for table in ("light", "heavy", "named"):
        lake.fill(table, files=2)
    eager(lake)
    eager(lake, "heavy", pool="big")
    request(lake, "named", pool="other")
    for pool, table in (({}, "light"), ({"pool": "big"}, "heavy"), ({"pool": "other"}, "named")):
        assert [row["table_name"] for row in lake.call("run_compactor", **pool)] == [table]


def test_one_pass_initiates_works_and_cleans(any_lake):
    lake = any_lake
    lake.fill("small")
    lake.fill("deleted", files=1)
    lake.fill("healthy", files=1)
    lake.sql("DELETE FROM lake.deleted WHERE id < 50")
    eager(lake)
    with unchanged(lake):
        rows = lake.call("run_compactor", workers=2, cleaner_retention=NOW)
    found = [(row["table_name"], row["type"], row["state"]) for row in rows]
    assert found == [("deleted", "major", "succeeded"), ("small", "minor", "succeeded")]
    assert "delete_threshold" in rows[0]["reason"]
    assert lake.call("run_compactor") == []


@pytest.mark.parametrize(("partitions", "queued"), [(2, ["part=0", "part=1"]), (9, [None])])
def test_the_initiator_queues_each_piece_of_work_once(lake, partitions, queued):
    fill_partitions(lake, partitions, files=2)
    eager(lake)
    for _ in range(2):
        lake.call("run_compactor", workers=0)
    assert [row["partition"] for row in lake.call("show_compactions")] == queued
    work(lake, workers=2)
    assert len(lake.files()) == partitions


def test_the_initiator_follows_thresholds_and_switches(lake):
    for table in ("lakes", "own", "off", "manual", "deleted"):
        lake.fill(table, files=3)
    lake.sql(
        "DELETE FROM lake.deleted WHERE id < 10; CALL lake.set_option('auto_compact', false, table_name => 'manual')"
    )
    lake.call("set_compaction_policy", small_file_threshold=4)
    lake.call("set_compaction_policy", "deleted", delete_threshold=0.05)
    for table in ("own", "off", "manual"):
        lake.call("set_compaction_policy", table, small_file_threshold=3, enabled=table != "off")
    assert [row["table_name"] for row in lake.call("run_compactor")] == ["deleted", "own"]
    lake.call("set_compaction_policy", small_file_threshold=2, enabled=False)
    assert lake.call("run_compactor") == []


def test_the_initiator_backs_off_from_a_table_that_keeps_failing(lake):
    lake.fill()
    eager(lake)
    damaged = Path(lake.files()[0])
    content = damaged.read_bytes()
    damaged.write_bytes(bytes(len(content)))
    for _ in range(4):
        lake.call("run_compactor")
    assert states(lake) == ["failed"] * 2
    assert all(damaged.name in row["error"] for row in lake.call("show_compactions"))
    damaged.write_bytes(content)
    request(lake)
    assert [row["state"] for row in work(lake)] == ["ready for cleaning"]


def test_history_is_trimmed_and_ids_are_not_used_again(lake):
    lake.fill(files=1)
    for _ in range(102):
        lake.call("abort_compaction", request(lake))
    work(lake)
    assert [row["id"] for row in lake.call("show_compactions")] == list(range(3, 103))
    assert request(lake) == 103


def test_run_for_keeps_going_and_ends(lake):
    lake.fill()
    eager(lake)
    rows = lake.records("CALL run_compactor('lake', run_for => INTERVAL 1 SECOND, check_interval => '100 ms')")
    assert [row["state"] for row in rows] == ["ready for cleaning"]


def test_events_reach_the_log(lake):
    lake.fill()
    lake.fill("plain")
    lake.sql("CALL enable_logging(storage = 'memory')")
    request(lake)
    work(lake, cleaner_retention=NOW)
    lake.merge("plain")
    messages = lake.column("SELECT message FROM duckdb_logs WHERE type = 'lake_compactor' ORDER BY timestamp")
    words = ["initiated", "working", "main.t: merged 4", "ready for", "removed 4", "succeeded", "main.plain: merged 4"]
    assert len(messages) == len(words)
    assert [message for word, message in zip(words, messages, strict=True) if word not in message] == []


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("request_compaction('lake')", "table_name: it must be given"),
        ("request_compaction('lake', 'u')", "has no table 'u'"),
        ("request_compaction('lake', 't', type => 'huge')", "'minor' or 'major', not 'huge'"),
        ("request_compaction('lake', 't', partition => 'part=1')", "has no files in 'part=1'"),
        ("request_compaction('lake', 't', pool => '')", "pool: must not be empty"),
        ("abort_compaction('lake', 7)", "there is no request 7"),
        ("abort_compaction('lake', NULL)", "id: it must not be NULL"),
        ("run_compactor('lake', workers => -1)", "workers: it must be a whole number"),
        ("run_compactor('lake', run_for => 'soon')", "run_for: it must be an interval"),
        ("run_compactor('lake', cleaner_retention => INTERVAL '-1 day')", "cleaner_retention: it must not be negative"),
        ("start_compactor('lake', check_interval => INTERVAL 0 SECONDS)", "check_interval: .* more than zero"),
        ("start_compactor('lake', worker_timeout => '1 ms')", "at least a second"),
        ("start_compactor('memory')", "not a DuckLake"),
        ("stop_compactor('nothing')", "no lake named 'nothing'"),
    ],
)
def test_a_bad_call_names_its_cause_and_changes_nothing(lake, call, cause):
    lake.fill(files=2)
    with pytest.raises(duckdb.Error, match=cause):
        lake.sql(f"CALL {call}")
    assert len(lake.files()) == 2
    with pytest.raises(duckdb.CatalogException):
        lake.sql(f"FROM {lake.metadata}.lake_compactor_format")


def test_a_read_only_lake_shows_its_queue_and_refuses_the_rest(any_lake):
    any_lake.fill(files=2)
    request(any_lake)
    any_lake.options["read_only"] = True
    any_lake.reopen()
    for call in (["request_compaction", "t"], ["abort_compaction", 1], ["run_compactor"], ["start_compactor"]):
        with pytest.raises(duckdb.Error, match="read-only"):
            any_lake.call(*call)
    assert states(any_lake) == ["initiated"]


def test_waiting_requests_of_the_initiator_follow_a_changed_policy(lake):
    for table in ("moved", "off", "dropped"):
        lake.fill(table, files=2)
    eager(lake, pool="typo")
    assert lake.call("run_compactor") == []
    request(lake, "off")
    eager(lake, pool="default")
    eager(lake, "off", enabled=False)
    lake.sql("DROP TABLE lake.dropped")
    assert [row["table_name"] for row in lake.call("run_compactor")] == ["moved"]
    assert states(lake) == ["aborted", "ready for cleaning", "aborted", "initiated"]


def test_arguments_go_by_position_or_by_name_and_history_by_table(lake):
    for table in "tu":
        lake.fill(table, files=1)
        lake.call("request_compaction", table, "major")
        eager(lake, table)
    lake.call("abort_compaction", id=2)
    assert [(row["id"], row["type"], row["state"]) for row in lake.call("show_compactions", "u")] == [
        (2, "major", "aborted")
    ]
    assert [row["table_name"] for row in lake.call("compaction_policies", "u")] == ["u"]
