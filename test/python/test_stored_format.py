"""What each release stored still opens, and its functions still take and return what they did.

`test/releases` holds a lake that each one's build worked on. Never change those files, nor the text below.
"""

import json
import shutil
from datetime import timedelta
from pathlib import Path

import duckdb
import pytest
from compactors import NOW

from harness import Store, catalog_faults
from harness.database import OTHER_DUCKDB
from releases.record import as_text, signature

RELEASES = Path(__file__).parents[1] / "releases"

#: Our tables while a worker has a request, as it leaves them if it dies.
WITH_A_DEAD_WORKER = """
CREATE TABLE lake_compactor_format (table_name VARCHAR PRIMARY KEY, version BIGINT NOT NULL);
CREATE TABLE lake_compactor_policy (table_id BIGINT PRIMARY KEY, settings VARCHAR NOT NULL);
CREATE TABLE lake_compactor_request (id BIGINT PRIMARY KEY, state VARCHAR NOT NULL, details VARCHAR NOT NULL);
CREATE TABLE lake_compactor_queue (revision BIGINT NOT NULL, last_id BIGINT NOT NULL);
CREATE TABLE lake_compactor_replaced (file_id BIGINT NOT NULL, table_id BIGINT NOT NULL, request_id BIGINT);
INSERT INTO lake_compactor_format VALUES
    ('lake_compactor_policy', 1), ('lake_compactor_request', 1), ('lake_compactor_queue', 2),
    ('lake_compactor_replaced', 2);
INSERT INTO lake_compactor_queue VALUES (3, 7);
INSERT INTO lake_compactor_policy VALUES (1, '{
    "policy":"tiered","tiers":[{"max_file_size":1000000,"target_file_size":10000000}],"merge_factor":null,
    "major":false,"delete_threshold":0.5,"min_file_size":1,"max_file_size":null,"target_file_size":null,
    "min_input_files":3,"min_growth":2.0,"enabled":true,"small_file_threshold":3,
    "cleaner_retention":{"secs":3600,"nanos":0},"no_cleanup":true,"pool":"p"}');
INSERT INTO lake_compactor_request VALUES (7, 'working', '{
    "id":7,"work":{"table":1,"schema":"main","name":"t","partition":[["part","0"]],"kind":"Minor","pool":"p",
    "due":"it is due"},"state":"working","claim":{"request":7,"worker":"gone","since":1000000},"lease":2000000,
    "takeovers":0,"queued":0,"ended":null,"cleaned":null,
    "totals":{"files_in":2,"files_out":1,"bytes_in":2781,"bytes_out":2617,"freed":2},"error":null}');
"""


def test_a_request_of_a_dead_worker_is_taken_over(lake):
    lake.sql("CREATE TABLE lake.t (id BIGINT, part BIGINT); ALTER TABLE lake.t SET PARTITIONED BY (part)")
    lake.sql("INSERT INTO lake.t VALUES (1, 0);" * 3)
    lake.cursor().sql(f"USE {lake.metadata}; {WITH_A_DEAD_WORKER}")

    (policy,) = lake.call("compaction_policies")
    assert (policy["policy"], policy["cleaner_retention"], policy["pool"]) == ("tiered", timedelta(hours=1), "p")
    (request,) = lake.call("run_compactor", pool="p", initiator=False)
    assert (request["id"], request["partition"], request["takeovers"]) == (7, "part=0", 1)
    assert (request["state"], request["files_processed"]) == ("ready for cleaning", 5)
    assert lake.call("request_compaction", "t") == [{"id": 8}]


@pytest.fixture(params=["first", "second"])
def release(request):
    return RELEASES / request.param


@pytest.fixture
def answers(release):
    return json.loads((release / "answers.json").read_text())


@pytest.fixture
def recorded_lake(release, open_lake, tmp_path, monkeypatch):
    """Opens a copy of the recorded lake. Its data path is relative to the working folder."""

    def opened(kind="duckdb"):
        shutil.copytree(release / "data", tmp_path / "data")
        monkeypatch.chdir(tmp_path)
        lake = open_lake(kind, Store("data/"), ducklake_version="1.0" if OTHER_DUCKDB else None)
        with lake.cursor() as loader:
            loader.sql(f"USE {lake.metadata}; BEGIN; {(release / 'catalog.sql').read_text()} COMMIT")
        lake.reopen()
        return lake

    return opened


def assert_answers_as_recorded(lake, answers, function):
    recorded = answers[function]
    answered = as_text(lake, f"FROM {function}('lake')")
    assert [{column: row[column] for column in recorded[0]} for row in answered] == recorded


def test_policies_and_history_read_as_they_did_also_after_a_write(recorded_lake, answers, catalog_kind):
    lake = recorded_lake(catalog_kind)
    assert_answers_as_recorded(lake, answers, "compaction_policies")
    assert_answers_as_recorded(lake, answers, "show_compactions")
    for table, setting in [
        ([], {"merge_factor": 16}),
        (["waiting"], {"pool": "heavy"}),
        (["plain"], {"enabled": False}),
    ]:
        lake.call("set_compaction_policy", *table, **setting)
    assert_answers_as_recorded(lake, answers, "compaction_policies")
    assert lake.call("request_compaction", "broken") == [{"id": len(answers["show_compactions"]) + 1}]


def test_a_read_only_lake_needs_no_migration_of_our_tables(recorded_lake, answers):
    lake = recorded_lake()
    lake.options["read_only"] = True
    lake.reopen()
    assert_answers_as_recorded(lake, answers, "compaction_policies")
    assert_answers_as_recorded(lake, answers, "show_compactions")
    assert {row["policy"] for row in lake.call("compaction_status")} == {"adaptive", "bin_pack", "tiered"}


def test_a_waiting_request_is_done_and_replaced_files_are_removed(recorded_lake, catalog_kind):
    lake = recorded_lake(catalog_kind)

    def stored(table):
        return len(list(Path("data/main", table).glob("*.parquet")))

    (request,) = lake.call("run_compactor", pool="heavy", initiator=False, cleaner_retention=NOW)
    assert (request["id"], request["partition"], request["files_processed"]) == (6, "part=it's é", 2)
    # The policy of `plain` has no_cleanup, and a retained snapshot still reads the three old files of `major`.
    assert (stored("replaced"), stored("plain"), stored("major")) == (1, 3, 4)

    lake.call("set_compaction_policy", "plain", no_cleanup=False)
    lake.expire()
    lake.call("run_compactor", initiator=False, cleaner_retention=NOW)
    assert (stored("plain"), stored("major")) == (1, 1)
    assert lake.column("SELECT id FROM lake.major ORDER BY id") == [0, 2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize("release", [RELEASES / "second"], ids=["second"])
def test_the_initiators_request_and_the_last_failure_carry_on(recorded_lake):
    lake = recorded_lake()
    assert "ducklake-" in lake.call("compaction_status", "broken")[0]["last_failure"]
    (request,) = lake.call("run_compactor", pool="initiated", initiator=False)
    assert (request["id"], request["table_name"], request["files_processed"]) == (7, "due", 2)


def test_a_releases_task_is_refused_and_its_table_is_planned_again(recorded_lake, answers):
    lake = recorded_lake()
    with pytest.raises(duckdb.Error, match=r"has format 1, .* plan again"):
        lake.sql("FROM execute_compaction(?)", answers["task"])
    feed = f"FROM lake.table_changes('planned', 0, {lake.snapshots()[-1]}) ORDER BY ALL"
    before = lake.sql(feed)
    assert [row["status"] for row in lake.merge("planned", verify=True)] == ["merged"]
    assert (lake.sql(feed), catalog_faults(lake)) == (before, [])


def test_a_releases_lake_takes_pins_row_retention_and_the_journal(recorded_lake, answers, catalog_kind):
    lake = recorded_lake(catalog_kind)
    pinned = lake.call("pin_snapshot", "audit")[0]["snapshot_id"]
    query = f"SELECT rowid, * FROM lake.planned AT (VERSION => {pinned}) ORDER BY ALL"
    rows = lake.sql(query)
    lake.merge("planned")
    Path(*lake.files("planned")).unlink()
    assert [row["status"] for row in lake.call("repair_lake", "planned")] == ["repaired"]
    assert lake.sql(query) == rows
    assert_answers_as_recorded(lake, answers, "compaction_policies")

    lake.sql("CREATE TABLE lake.visits AS SELECT DATE '2000-01-01' AS day")
    lake.call("set_compaction_policy", "visits", expire_rows_by="day", expire_rows_after="1 day")
    lake.call("maintain_lake", "visits")
    assert lake.sql("FROM lake.visits") == []


def test_every_function_keeps_its_arguments_and_its_leading_columns(lake, answers):
    for function, recorded in answers["functions"].items():
        today = signature(lake, function)
        assert set(today["arguments"]) >= set(recorded["arguments"]), function
        assert today["columns"][: len(recorded["columns"])] == recorded["columns"], function
