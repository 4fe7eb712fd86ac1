"""The compactor's upkeep, budgets and failures, and what a round with nothing to do costs."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest
from compactors import eager, holding, request, states, work
from upkept import AT_ONCE, INLINING, backdate_snapshots, live_paths, neglect

from harness import Lake, wait_until
from harness.child import Child
from harness.proxy import TcpProxy


def test_the_steps_run_only_where_the_stored_policy_sets_them(open_lake, catalog_kind):
    lake = open_lake(catalog_kind, **INLINING)
    neglect(lake)
    backdate_snapshots(lake, "1 year")
    for option in ("expire_older_than", "delete_older_than"):
        lake.sql(f"CALL lake.set_option('{option}', '1 day')")
    rows, files = lake.sql("FROM lake.t ORDER BY ALL"), lake.stored_files()
    lake.call("run_compactor")
    assert (lake.snapshots()[0], files - lake.stored_files()) == (0, set())
    assert lake.call("compaction_status")[0]["inlined_rows"] >= 120
    eager(lake, **AT_ONCE)
    lake.call("run_compactor", on_error="raise")
    assert (len(lake.snapshots()), len(lake.files()), lake.stored_files()) == (1, 1, live_paths(lake))
    assert lake.call("compaction_status")[0]["inlined_rows"] == 0
    assert lake.sql("FROM lake.t ORDER BY ALL") == rows


def test_the_background_compactor_does_them_too(open_lake):
    lake = open_lake(**INLINING)
    neglect(lake)
    eager(lake, **AT_ONCE)
    lake.call("start_compactor", check_interval="50 ms")
    wait_until(
        lambda: len(lake.snapshots()) == 1 and len(lake.files()) == 1 and lake.stored_files() == live_paths(lake)
    )
    lake.call("stop_compactor")


@pytest.mark.parametrize("workers", [1, 2])
def test_a_round_keeps_to_max_bytes_and_later_rounds_do_the_rest(lake, workers):
    for number in range(4):
        lake.fill(f"t{number}", files=3, rows=5000)
    eager(lake)
    budget = int(2.9 * lake.call("compaction_status")[0]["bytes"])
    first = lake.call("run_compactor", max_bytes=budget, workers=workers)
    assert 0 < sum(row["bytes_written"] for row in first) <= budget
    assert "initiated" in states(lake)
    for _ in range(3):
        lake.call("run_compactor", max_bytes=budget, workers=workers)
    assert states(lake) == ["ready for cleaning"] * 4


def test_no_request_is_claimed_after_max_duration(lake):
    lake.fill()
    request(lake)
    assert work(lake, max_duration="1 microsecond") == []
    assert states(lake) == ["initiated"]


def damage_a_page(path):
    content = bytearray(Path(path).read_bytes())
    content[50:2000] = bytes([255]) * 1950
    Path(path).write_bytes(content)


@pytest.mark.damages_lake
def test_a_bad_file_fails_a_cron_job_and_holds_back_no_later_file(lake):
    lake.fill(files=3, rows=30_000)
    eager(lake)
    bad = lake.files()[0]
    damage_a_page(bad)
    for _ in range(4):
        with pytest.raises(duckdb.Error, match=Path(bad).name):
            lake.call("run_compactor", on_error="raise", cleaner_retention="0 seconds")
    assert states(lake) == ["failed"] * 2
    assert lake.call("run_compactor") == []
    assert Path(bad).name in lake.call("compaction_status")[0]["last_failure"]
    lake.fill(files=3, start=100_000)
    lake.call("run_compactor")
    assert (len(lake.files()), bad in lake.files()) == (2, True)


def test_a_major_that_gives_way_waits_in_the_queue_and_is_no_failure(open_lake, s3, proxy):
    lake = open_lake(store=s3.store(port=proxy.port))
    lake.fill(files=4)
    lake.sql("DELETE FROM lake.t WHERE id < 50")
    eager(lake)
    with ThreadPoolExecutor() as threads:
        with holding(proxy) as uploading:
            call = threads.submit(lake.cursor().call, "run_compactor", on_error="raise")
            assert uploading.wait(60)
            lake.sql("ALTER TABLE lake.t ADD COLUMN added INTEGER")
        call.result()
    lake.call("run_compactor", on_error="raise")
    assert (len(lake.files()), {"failed", "initiated"} & set(states(lake))) == (1, set())


def test_the_compactor_reorganizes_where_the_policy_asks(lake):
    lake.sql("CREATE TABLE lake.t (k BIGINT); CALL lake.set_option('target_file_size', '200KB')")
    for file in range(4):
        lake.sql(f"INSERT INTO lake.t SELECT hash(i, {file}) >> 1 FROM range(20000) r(i)")
    assert lake.call("run_compactor") == []
    lake.call("set_compaction_policy", "t", cluster_by="k")
    assert lake.call("run_compactor", on_error="raise")
    assert lake.call("compaction_status")[0]["overlap"] < 1.2
    assert lake.call("run_compactor") == []


@pytest.mark.parametrize("change", ["insert", "option", "policy", "expiry"])
def test_a_round_that_found_nothing_does_not_blind_the_next(lake, change):
    lake.fill(files=1 if change == "insert" else 2)
    eager(lake, min_input_files=3 if change == "policy" else 2, major=False)
    if change == "option":
        lake.sql("CALL lake.set_option('target_file_size', '1KB')")
    if change == "expiry":
        lake.merge()
        lake.sql("ALTER TABLE lake.t ADD COLUMN added INTEGER; INSERT INTO lake.t VALUES (-1, 'a', 1)")
        lake.fill("later", files=1)
    for _ in range(2):
        assert lake.call("run_compactor") == []
    {
        "insert": lambda: lake.fill(files=1, start=100),
        "option": lambda: lake.sql("CALL lake.set_option('target_file_size', '1MB')"),
        "policy": lambda: eager(lake, min_input_files=2),
        "expiry": lake.expire,
    }[change]()
    assert [row["files_processed"] for row in lake.call("run_compactor")] == [2]


def test_an_idle_round_asks_no_more_of_a_larger_lake_and_lists_no_file(open_lake, postgres):
    counts = []
    for tables in (2, 20):
        with TcpProxy(postgres.port) as proxy:
            lake = open_lake(postgres.catalog(port=proxy.port))
            creations = "".join(f"CREATE TABLE lake.t{number} AS SELECT 1 AS id;" for number in range(tables))
            lake.sql(f"BEGIN; {creations} COMMIT")
            eager(lake, expire_older_than="7 days", delete_older_than="1 day")
            lake.call("run_compactor")
            proxy.requests.clear()
            assert lake.call("run_compactor") == []
            assert not any(b"record_count" in request.body for request in proxy.requests)
            counts.append(sum(b"COPY" in request.body for request in proxy.requests))
            lake.close()
    assert 0 < counts[1] <= counts[0]


def test_a_process_that_can_start_no_thread_says_so_and_leaves_the_request_to_others(lake):
    lake.fill()
    request(lake)
    lake.close()
    # No thread can have a stack of this size.
    with Child(Lake, lake.catalog, lake.store, env={"RUST_MIN_STACK": str(2**60)}) as child:
        for function, named in [("run_compactor", {}), ("run_compactor", {"run_for": "1s"}), ("start_compactor", {})]:
            with pytest.raises(duckdb.Error, match="cannot start a thread for the compactor"):
                child.run(Lake.call, function, **named)
    lake.reopen()
    assert [(row["takeovers"], row["files_created"]) for row in work(lake)] == [(0, 1)]
