"""What a call holds, and what it waits for."""

import os
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest
from compactors import request, work

from harness import Lake, unchanged
from harness.child import Child
from harness.proxy import TcpProxy
from harness.trials import fill_with_deletes, wait_until


def test_closing_the_connection_frees_the_lake_for_another_process(lake):
    lake.fill(files=2)
    lake.merge()
    lake.close()
    with Child(Lake, lake.catalog, lake.store) as child:
        assert len(child.run(Lake.files)) == 1


@pytest.mark.parametrize("step", ["read", "upload"])
def test_no_postgres_transaction_is_open_during_the_rewrite(remote, step):
    busy = []
    with remote.copy() as caller:
        remote.at(
            step, lambda: busy.append(remote.sessions("xact_start IS NOT NULL AND backend_type = 'client backend'"))
        )
        caller.merge()
    assert busy == [0]


def test_postgres_filters_on_the_server(open_lake, postgres):
    with TcpProxy(postgres.port) as proxy:
        lake = open_lake(postgres.catalog(port=proxy.port))

        def bytes_received_by_a_merge():
            lake.fill(files=2)
            before = proxy.replied_bytes
            assert lake.merge("t")
            return proxy.replied_bytes - before

        alone = bytes_received_by_a_merge()
        lake.sql("CREATE TABLE lake.other (part INTEGER, x INTEGER); ALTER TABLE lake.other SET PARTITIONED BY (part)")
        lake.sql("INSERT INTO lake.other SELECT i, i FROM range(1000) r(i)")
        assert bytes_received_by_a_merge() < alone + 5000


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_a_merge_waits_for_an_open_flush(open_lake, kind):
    lake = open_lake(kind, data_inlining_row_limit=10)
    fill_with_deletes(lake)
    flusher = lake.cursor()
    with unchanged(lake):
        flusher.sql("BEGIN; CALL ducklake_flush_inlined_data('lake')")
        committer = threading.Timer(1.5, flusher.sql, ["COMMIT"])
        committer.start()
        assert [group["status"] for group in lake.merge()] == ["merged"]
        committer.join()


def sqlite_file(lake):
    return lake.catalog.address.removeprefix("sqlite:")


def lock_sqlite(lake, statement):
    """Another process takes a lock, and holds it until it is killed."""
    child = Child(sqlite3.connect, sqlite_file(lake), isolation_level=None)
    child.run(hold, statement)
    return child


def hold(connection, statement):
    for part in statement.split(";"):
        connection.execute(part).fetchall()


def assert_unlocked(lake):
    with lock_sqlite(lake, "PRAGMA busy_timeout = 0; BEGIN EXCLUSIVE"):
        pass


@pytest.mark.parametrize("lock", ["BEGIN EXCLUSIVE", "BEGIN IMMEDIATE", "BEGIN; SELECT * FROM ducklake_snapshot"])
def test_a_busy_sqlite_catalog_is_waited_for(open_lake, lock):
    lake = open_lake("sqlite")
    lake.fill(files=2)
    with unchanged(lake), lock_sqlite(lake, lock) as holder:
        threading.Timer(1.5, holder.kill).start()
        assert [group["status"] for group in lake.merge()] == ["merged"]
    assert_unlocked(lake)


@pytest.mark.parametrize(
    "call", ["system.merge_adjacent_files('lake')", "set_compaction_policy('lake', policy => 'tiered')"]
)
def test_a_rollback_takes_no_sqlite_journal_from_under_a_reader(open_lake, call):
    """A read-only connection fails if the journal goes between its two looks at it."""
    lake = open_lake("sqlite")
    lake.fill(files=2)
    journal = Path(sqlite_file(lake) + "-journal")
    with ThreadPoolExecutor(1) as pool, journal.open("w") as seen:
        written_at = set()

        def has_rolled_back_twice():
            status = os.fstat(seen.fileno())
            assert status.st_nlink == 1
            written_at.update([status.st_mtime_ns] if status.st_size == 0 else [])
            return len(written_at) > 2

        with lock_sqlite(lake, "BEGIN; SELECT * FROM ducklake_snapshot"):
            calling = pool.submit(lake.sql, f"CALL {call}")
            wait_until(has_rolled_back_twice)
        assert calling.result()
    assert not journal.exists()


def test_an_sqlite_catalog_that_stays_busy_is_given_up_and_left_unlocked(open_lake):
    lake = open_lake("sqlite")
    lake.fill(files=2)
    gives_up = pytest.raises(duckdb.Error, match=r"stayed busy for 30 s.*locked")
    with unchanged(lake), lock_sqlite(lake, "BEGIN; SELECT * FROM ducklake_snapshot"), gives_up:
        lake.merge()
    assert_unlocked(lake)
    assert [group["status"] for group in lake.merge()] == ["merged"]


def test_a_request_goes_back_in_the_queue_when_the_catalog_stays_busy(open_lake, postgres):
    database = postgres.database()
    lake = open_lake(postgres.catalog(database))
    lake.fill()
    request(lake)
    with postgres.connect(database) as holder, holder.transaction():
        holder.execute("LOCK TABLE ducklake_snapshot IN EXCLUSIVE MODE")
        work(lake)
    ((state, error),) = lake.sql("SELECT state, error FROM show_compactions('lake')")
    assert state == "initiated", error
    assert "stayed busy" in error
    assert lake.stored_files() == set(lake.files())
    work(lake)
    assert len(lake.files()) == 1
