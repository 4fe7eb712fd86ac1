"""`maintain_lake` beside writers, beside itself, and killed."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import duckdb
import pytest
from compactors import holding
from upkept import AT_ONCE, INLINING, NOW, backdate_snapshots, live_paths, maintain, neglect, of_step

from harness import Lake, catalog_faults
from harness.child import Child, Died
from harness.proxy import Fault, TcpProxy


@pytest.mark.parametrize("catalog", ["duckdb", "postgres"])
def test_expiry_never_lets_an_open_delete_be_lost(open_lake, catalog):
    lake = open_lake(catalog)
    lake.fill()
    backdate_snapshots(lake, "1 day")
    writer = lake.cursor()
    writer.sql("BEGIN; DELETE FROM lake.t WHERE id < 20")
    maintain(lake, policy="bin_pack")
    lake.fill("later", files=1)
    maintain(lake, expire_older_than=NOW, orphans_older_than=NOW)
    with pytest.raises(duckdb.TransactionException):
        writer.sql("COMMIT")
    assert lake.value("SELECT count(label) FROM lake.t") == 400


@pytest.mark.parametrize("catalog", ["duckdb", "postgres"])
@pytest.mark.parametrize("with_deletes", [False, True])
def test_a_flush_that_is_overtaken_counts_each_row_and_delete_once(open_lake, s3, proxy, catalog, with_deletes):
    lake = open_lake(catalog, s3.store(port=proxy.port), **INLINING)
    lake.fill(files=1)
    lake.fill("other", files=1, rows=1)
    lake.fill(files=1, rows=5, start=100)
    lake.sql(f"DELETE FROM lake.t WHERE id < 2 AND {with_deletes}")
    with ThreadPoolExecutor() as threads:
        with holding(proxy) as uploading:
            call = threads.submit(maintain, lake.cursor(), "t", flush_threshold=1, min_input_files=100)
            assert uploading.wait(60)
            lake.fill("other", files=1, rows=1)
        assert [row["status"] for row in of_step(call.result(), "flush")] == ["flushed"]
    assert lake.value("SELECT count(*) FROM lake.t") == len(lake.sql("FROM lake.t")) == 105 - 2 * with_deletes


def until_committed(lake, statement):
    for _ in range(1000):
        try:
            return lake.sql(statement)
        except duckdb.Error as error:
            if not re.search("onflict|is locked|could not serialize", str(error)):
                raise
    raise AssertionError(f"{statement} never committed")


def write(lake, rounds):
    """Inserts that are inlined and that are not, and deletes from both."""
    for number in range(rounds):
        first = 100 * number
        rows = f"SELECT i, 'new' FROM range({first}, {first + (5 if number % 2 else 40)}) r(i)"
        until_committed(lake, f"INSERT INTO lake.t {rows}")
        until_committed(lake, f"DELETE FROM lake.t WHERE id = {first}")
    until_committed(lake, "CREATE TABLE lake.done (id BIGINT)")


def keep_maintaining(lake):
    """Gives the statuses that it has seen. Only the old snapshots that the test begins with may expire."""
    eager = {"policy": "bin_pack", "flush_threshold": 4, "expire_older_than": NOW, "orphans_older_than": NOW}
    seen = set()
    while True:
        is_last = until_committed(lake, "FROM duckdb_tables() WHERE table_name = 'done'")
        seen |= {
            (row["step"], row["status"]) for row in maintain(lake, delete_older_than="1 hour", major=False, **eager)
        }
        if is_last:
            return seen


def test_two_maintainers_beside_a_writer_lose_no_write(open_lake, catalog_kind):
    options = INLINING | ({"meta_journal_mode": "WAL"} if catalog_kind == "sqlite" else {})
    lake = open_lake(catalog_kind, **options)
    lake.fill(files=3, start=-300)
    lake.merge()
    backdate_snapshots(lake, "1 day")
    lake.sql(
        f"UPDATE {lake.metadata}.ducklake_files_scheduled_for_deletion SET schedule_start = now() - INTERVAL 1 DAY"
    )
    rounds = 12
    with ExitStack() as stack:
        threads = stack.enter_context(ThreadPoolExecutor())
        if catalog_kind == "duckdb":
            calls = [threads.submit(keep_maintaining, lake.cursor()) for _ in range(2)]
        else:
            rivals = [stack.enter_context(Child(Lake, lake.catalog, lake.store, **options)) for _ in range(2)]
            calls = [threads.submit(rival.run, keep_maintaining) for rival in rivals]
        write(lake, rounds)
        seen = calls[0].result() | calls[1].result()
    assert {("flush", "flushed"), ("compact", "merged"), ("expire", "expired"), ("cleanup", "removed")} <= seen
    written = [100 * number + n for number in range(rounds) for n in range(1, 5 if number % 2 else 40)]
    for _ in range(2):
        assert lake.column("SELECT id FROM lake.t ORDER BY id") == [*range(-300, 0), *written]
        assert lake.value("SELECT count(*) FROM lake.t") == 300 + len(written)
        assert catalog_faults(lake) == []
        maintain(lake, **AT_ONCE)
    assert lake.stored_files() == live_paths(lake)


WRITE = re.compile(rb"(INSERT INTO|DELETE FROM|COPY) \W?\w+\W?\.\W?(ducklake_(?:snapshot|files_scheduled|data_file))")


def rows_at_each_snapshot(lake, snapshots):
    return {at: lake.sql(f"SELECT rowid, * FROM lake.t AT (VERSION => {at}) ORDER BY ALL") for at in snapshots}


@pytest.mark.parametrize("catalog", ["duckdb", "sqlite", "postgres"])
def test_the_next_call_finishes_what_a_killed_one_began(open_lake, postgres, s3, proxy, catalog):
    """Each call is killed at the first kind of write, to storage or to PostgreSQL, that no call has died at yet."""
    database = postgres.database()
    lake = open_lake(postgres.catalog(database) if catalog == "postgres" else catalog, "s3", **INLINING)
    neglect(lake)
    backdate_snapshots(lake, "2 days", up_to=lake.snapshots()[-4])
    before = rows_at_each_snapshot(lake, lake.snapshots()[-3:])
    arguments = AT_ONCE | {"expire_older_than": "1 day", "policy": "bin_pack"}
    deaths, writes, child = [], [], None

    def kill_at_a_new_write(request):
        found = WRITE.search(request.body)
        if request.method in ("PUT", "POST", "DELETE"):
            write = (request.method, "-delete" in request.path, b"stray" in request.body)
        elif found and not request.method:
            write = found.groups()
        else:
            return None
        writes.append(write)
        if (write, writes.count(write)) in deaths or writes.count(write) > 2:
            return None
        deaths.append((write, writes.count(write)))
        child.kill()
        return Fault.LOSE_REPLY

    with TcpProxy(postgres.port) as to_catalog:
        proxy.intercept = to_catalog.intercept = kill_at_a_new_write
        address = postgres.catalog(database, to_catalog.port) if catalog == "postgres" else lake.catalog
        has_finished = False
        while not has_finished:
            writes.clear()
            lake.detach()
            with Child(Lake, address, s3.store(lake.store.path, proxy.port), **INLINING) as child, suppress(Died):
                has_finished = child.run(maintain, **arguments)
            lake.attach(lake.catalog, lake.store)
            assert rows_at_each_snapshot(lake, before) == before, deaths
            assert catalog_faults(lake) == [], deaths
    assert len(deaths) >= (10 if catalog == "postgres" else 4)
    assert lake.snapshots()[0] == min(before)
    maintain(lake, **AT_ONCE)
    assert (len(lake.files()), lake.stored_files()) == (1, live_paths(lake))
