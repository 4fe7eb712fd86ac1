"""The background compactor, and several compactors on one lake."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import duckdb
import pytest
from compactors import NOW, OPEN, drain, eager, holding, request, states, work

from harness import Lake, catalog_faults, stray_files
from harness.child import Child
from harness.trials import wait_until

BRISK = {"check_interval": "100 ms"}


@contextmanager
def running(lake, **named):
    lake.call("start_compactor", **BRISK | named)
    yield
    assert [row["status"] for row in lake.call("stop_compactor")] == ["stopped"]


def connections(lake):
    return lake.value("FROM duckdb_connection_count()")


def persist(statement, excuse):
    """Repeats a statement while it fails with this excuse, and says how often it did."""
    failures = 0
    while True:
        try:
            statement()
            return failures
        except duckdb.TransactionException as error:
            if excuse not in str(error):
                raise
            failures += 1


def test_it_keeps_a_table_compact_beside_a_writer(any_lake):
    lake = any_lake
    eager(lake)
    lake.fill(files=0)
    with running(lake, workers=2):
        # On SQLite, a statement that is under way when another commits must be repeated.
        inserts = [partial(lake.fill, files=1, start=start) for start in range(0, 6000, 100)]
        failures = sum(persist(insert, "into DuckLake: database is locked") for insert in inserts)
        wait_until(lambda: len(lake.files()) == 1)
        drain(lake)
    assert lake.sql("SELECT count(*), count(DISTINCT id) FROM lake.t") == [(6000, 6000)]
    assert set(states(lake)) <= {"ready for cleaning", "succeeded"}
    # DuckLake never closes the connection of a commit that failed.
    assert connections(lake) <= 1 + failures


def test_a_second_start_is_refused_until_the_first_has_stopped(lake):
    assert lake.call("stop_compactor") == [{"worker": None, "status": "not running"}]
    for _ in range(2):
        with running(lake), pytest.raises(duckdb.Error, match="already running"):
            lake.sql("CALL start_compactor('LAKE')")


def test_it_outlives_the_connection_that_started_it(lake):
    with lake.cursor() as starter:
        starter.call("start_compactor", **BRISK)
    lake.fill()
    request(lake)
    drain(lake)
    assert len(lake.files()) == 1


def opens_elsewhere(lake):
    with suppress(duckdb.Error), Child(Lake, lake.catalog, lake.store):
        return True
    return False


def test_closing_the_last_connection_frees_the_lake(lake):
    lake.call("start_compactor")
    assert not opens_elsewhere(lake)
    lake.close()
    wait_until(lambda: opens_elsewhere(lake))


def test_it_stops_at_a_detach_and_leaves_the_next_lake_of_that_name_alone(open_lake):
    lake, other = open_lake(), open_lake()
    other.fill()
    eager(other)
    other.close()
    lake.call("start_compactor", **BRISK)
    lake.attach(other.catalog, other.store)
    wait_until(lambda: connections(lake) == 1)
    assert states(lake) == []


@pytest.mark.parametrize("ending", ["pass", "lake.close()", "ctypes.pythonapi.Py_IncRef(ctypes.py_object(lake))"])
def test_the_process_exits_cleanly_while_it_works(any_lake, ending):
    any_lake.fill(files=8, rows=20_000)
    eager(any_lake)
    any_lake.close()
    script = f"""import ctypes
from harness import Catalog, Lake, Store
lake = Lake({any_lake.catalog!r}, {any_lake.store!r})
lake.call('start_compactor', check_interval='1 ms', workers=2)
while not lake.sql("FROM show_compactions('lake') WHERE state <> 'initiated'"): pass
{ending}"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    ended = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, timeout=120)
    # The Python package of DuckDB 2.0 ends by listing the connections that were never freed.
    complaints, _, _ = ended.stderr.partition(b"nanobind: leaked")
    assert (ended.returncode, complaints) == (0, b"")
    any_lake.reopen()
    assert "working" not in states(any_lake)
    assert (catalog_faults(any_lake), stray_files(any_lake)) == ([], set())


def test_nothing_commits_after_an_abort(open_lake, catalog_kind, s3, proxy):
    lake = open_lake(catalog_kind, s3.store(port=proxy.port))
    lake.fill()
    before, number = lake.stored_files(), request(lake)
    with ThreadPoolExecutor() as threads:
        with holding(proxy) as uploading:
            call = threads.submit(work, lake.cursor())
            assert uploading.wait(60)
            lake.call("abort_compaction", number)
        assert [(row["state"], row["files_created"]) for row in call.result()] == [("aborted", 0)]
    assert set(lake.files()) == lake.stored_files() == before


def test_a_stop_puts_the_request_back_in_the_queue(open_lake, s3, proxy):
    lake = open_lake(store=s3.store(port=proxy.port))
    lake.fill()
    request(lake)
    proxy.latency = 1
    with running(lake, initiator=False):
        wait_until(lambda: states(lake) == ["working"])
    proxy.latency = 0
    assert states(lake) == ["initiated"]
    assert [(row["takeovers"], row["files_created"]) for row in work(lake)] == [(0, 1)]


def write(lake, table, first, rounds):
    """Appends, and deletes the first row of every third file. A DELETE that meets a compaction is tried again."""
    for number in range(rounds):
        start = first + 100 * number
        # DuckLake refuses an INSERT that meets the other writer's DELETE.
        persist(partial(lake.fill, table, files=1, start=start), "another transaction has deleted from it")
        while number % 3 == 0 and lake.value(f"SELECT count(*) FROM lake.{table} WHERE id = {start}"):
            with suppress(duckdb.TransactionException):
                lake.sql(f"DELETE FROM lake.{table} WHERE id = {start}")


def test_a_killed_compactors_work_is_taken_over_beside_two_writers(open_lake, s3, proxy):
    lake = open_lake("postgres", "s3")
    lake.fill(files=3, start=-300)
    eager(lake)
    settings = BRISK | {"worker_timeout": "2 seconds"}
    with ExitStack() as stack:
        stores = [s3.store(lake.store.path, proxy.port), lake.store, lake.store, lake.store]
        doomed, survivor, *writers = [stack.enter_context(Child(Lake, lake.catalog, store)) for store in stores]
        with holding(proxy) as uploading:
            doomed.run(Lake.call, "start_compactor", **settings)
            assert uploading.wait(60)
            (started,) = survivor.run(Lake.call, "start_compactor", workers=2, **settings)
            for first, writer in zip((0, 100_000), writers, strict=True):
                writer.start(write, "t", first, 24)
            doomed.kill()
        for writer in writers:
            writer.result()
        wait_until(lambda: len(lake.files()) == 1 and not set(states(lake)) & OPEN)
        survivor.run(Lake.call, "stop_compactor")
    rows = lake.call("show_compactions")
    assert rows[0]["worker"] == started["worker"]
    assert rows[0]["takeovers"] >= 1
    assert {row["state"] for row in rows} <= {"ready for cleaning", "succeeded"}
    work(lake, cleaner_retention=NOW)
    written = [first + n for first in (0, 100_000) for n in range(2400) if n % 300]
    assert lake.column("SELECT id FROM lake.t ORDER BY id") == [*range(-300, 0), *written]
    assert catalog_faults(lake) == []


@pytest.mark.parametrize("kind", ["postgres", "sqlite"])
def test_rival_processes_queue_and_claim_each_request_once(open_lake, kind):
    lake = open_lake(kind)
    for number in range(8):
        lake.fill(f"t{number}", files=2)
    eager(lake)
    with Child(Lake, lake.catalog, lake.store) as one, Child(Lake, lake.catalog, lake.store) as other:
        for rival in (one, other):
            rival.start(Lake.call, "run_compactor", workers=2)
        taken = [row["id"] for rival in (one, other) for row in rival.result()]
    assert sorted(taken) == list(range(1, 9))
    assert [row["files_processed"] for row in lake.call("show_compactions")] == [2] * 8
