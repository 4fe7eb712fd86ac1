"""Compaction beside writers: their deletes are carried onto our outputs, and our commits keep out of their way."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from parcels import commit, executed
from streams import flush, statuses, wait

from harness import catalog_faults, differences, history, stray_files, wait_until

LATE_WRITES = {
    "delete": "DELETE FROM lake.t WHERE id % 7 = 1",
    "inlined delete": "DELETE FROM lake.t WHERE id IN (1, 251)",
    "update": "UPDATE lake.t SET label = 'new' WHERE id % 7 = 1",
    "two deletes": "DELETE FROM lake.t WHERE id % 7 = 1; DELETE FROM lake.t WHERE id = 2",
    "emptied input": "DELETE FROM lake.t WHERE id < 100",
    "emptied input with inlined deletes": "DELETE FROM lake.t WHERE id >= 300",
    "emptied table": "DELETE FROM lake.t WHERE id >= 0",
}
ROWS = "SELECT rowid, id, label FROM lake.t ORDER BY ALL"
TOTALS = """SELECT s.file_size_bytes = coalesce(sum(f.file_size_bytes), 0),
                   s.record_count >= coalesce(sum(f.record_count), 0)
            FROM {0}.ducklake_table_stats s LEFT JOIN {0}.ducklake_data_file f
                ON f.table_id = s.table_id AND f.end_snapshot IS NULL
            GROUP BY s.table_id, s.file_size_bytes, s.record_count"""


def totals_are_right(lake):
    return set(lake.sql(TOTALS.format(lake.metadata))) == {(True, True)}


def fill_with_deletes(lake):
    lake.fill()
    lake.sql("DELETE FROM lake.t WHERE id % 3 = 0; DELETE FROM lake.t WHERE id = 350")


def check_late_write(lake, write, major):
    fill_with_deletes(lake)
    results = executed(lake, major=major)
    lake.sql(LATE_WRITES[write])
    before = history(lake, present=False)
    rows = lake.sql(ROWS)
    assert commit(lake, results) == ["rewritten" if major else "merged"]
    assert lake.sql(ROWS) == rows
    assert differences(before, lake) + catalog_faults(lake) == []
    assert not stray_files(lake)
    assert totals_are_right(lake)

    # DuckLake's own later work leaves every snapshot as it was.
    at = lake.snapshots()
    snapshots = [f"SELECT rowid, id, label FROM lake.t AT (VERSION => {version}) ORDER BY ALL" for version in at[2:]]
    past = [lake.sql(query) for query in snapshots]
    lake.sql("DELETE FROM lake.t WHERE id % 5 = 0; CALL ducklake_flush_inlined_data('lake')")
    lake.merge()
    assert lake.sql(ROWS) == [row for row in rows if row[1] % 5]
    assert [lake.sql(query) for query in snapshots] == past


@pytest.mark.parametrize("write", LATE_WRITES)
def test_late_deletes_are_carried_onto_a_major_compaction(open_lake, write):
    check_late_write(open_lake(data_inlining_row_limit=10), write, major=True)


@pytest.mark.parametrize("write", ["emptied input", "emptied input with inlined deletes"])
def test_a_merge_takes_an_input_that_was_emptied_meanwhile(open_lake, write):
    check_late_write(open_lake(data_inlining_row_limit=10), write, major=False)


@pytest.mark.parametrize("kind", ["postgres", "sqlite"])
def test_late_deletes_are_carried_on_every_catalog(open_lake, kind):
    check_late_write(open_lake(kind, data_inlining_row_limit=10), "emptied input with inlined deletes", major=True)


def test_the_change_feed_of_a_major_compaction_adds_up_to_no_change(lake):
    fill_with_deletes(lake)
    results = executed(lake)
    lake.sql(LATE_WRITES["delete"])
    assert commit(lake, results) == ["rewritten"]
    span = f"'lake', 'main', 't', {lake.snapshots()[-1]}, {lake.snapshots()[-1]}"
    inserted = lake.sql(f"SELECT rowid, * FROM ducklake_table_insertions({span}) ORDER BY ALL")
    assert inserted == lake.sql(f"SELECT rowid, * FROM ducklake_table_deletions({span}) ORDER BY ALL")
    assert set(lake.sql(ROWS)) <= set(inserted)


def test_a_major_compaction_that_loses_its_race_is_followed_by_a_merge(open_lake, s3, proxy):
    lake = open_lake(store=s3.store(port=proxy.port))
    flush(lake, files=3, rows=100)
    lake.sql("DELETE FROM lake.t WHERE id % 2 = 0")
    wait(lake, 60)
    writer = lake.cursor()
    once = threading.Lock()

    def alter_during_the_upload(request):
        if request.method == "PUT" and once.acquire(blocking=False):
            writer.sql("ALTER TABLE lake.t RENAME payload TO note")

    proxy.intercept = alter_during_the_upload
    assert statuses(lake.call("compact_lake")) == ["conflict", "merged"]
    assert len(lake.files()) == 1
    assert not stray_files(lake)


def seem_to_delete_every(lake, seconds):
    for row in range(5):
        lake.sql(f"DELETE FROM lake.t WHERE id = {row}")
    age = f"to_seconds({seconds} * ({lake.snapshots()[-1]} - snapshot_id))"
    lake.sql(f"UPDATE {lake.metadata}.ducklake_snapshot SET snapshot_time = now() - {age}")
    lake.sql("CALL enable_logging('QueryLog')")


def let_it_look_at_the_writers(lake, committing):
    polls = "SELECT count(*) FROM duckdb_logs WHERE message LIKE 'SELECT snapshot_id%snapshot_changes WHERE%'"
    enough = lake.value(polls) + 3
    wait_until(lambda: committing.done() or lake.value(polls) >= enough)


def test_a_commit_on_a_busy_table_waits_for_the_writers_next_commit(lake):
    lake.fill()
    results = executed(lake)
    writer = lake.cursor()
    seem_to_delete_every(lake, seconds=2)
    writer.sql("BEGIN; DELETE FROM lake.t WHERE id = 5")
    with ThreadPoolExecutor(1) as pool:
        committing = pool.submit(commit, lake.cursor(), results)
        let_it_look_at_the_writers(lake, committing)
        writer.sql("COMMIT")
    assert committing.result() == ["merged"]
    assert lake.value("SELECT min(id) FROM lake.t") == 6


def test_on_a_duckdb_catalog_a_commit_also_waits_for_a_writer_that_is_open_in_the_pause(lake):
    lake.fill()
    first, second = lake.cursor(), lake.cursor()
    seem_to_delete_every(lake, seconds=20)
    lake.call("request_compaction", "t")
    with ThreadPoolExecutor(1) as pool:
        committing = pool.submit(lake.cursor().call, "run_compactor", initiator=False, cleaner=False)
        let_it_look_at_the_writers(lake, committing)
        let_it_look_at_the_writers(lake, committing)
        first.sql("BEGIN; DELETE FROM lake.t WHERE id = 5")
        second.sql("BEGIN; DELETE FROM lake.t WHERE id = 300")
        for writer in (first, second):
            let_it_look_at_the_writers(lake, committing)
            writer.sql("COMMIT")
    committing.result()
    assert (len(lake.files()), lake.value("SELECT count(*) FROM lake.t")) == (1, 393)


def test_the_wait_for_a_writer_ends(lake):
    """The writer's clock is a day ahead, so that it never seems to have stopped."""
    lake.fill()
    for row in range(5):
        lake.sql(f"DELETE FROM lake.t WHERE id = {row}")
    ahead = "now() + INTERVAL 1 DAY + to_seconds(snapshot_id)"
    lake.sql(f"UPDATE {lake.metadata}.ducklake_snapshot SET snapshot_time = {ahead}")
    assert statuses(lake.merge()) == ["merged"]


def test_writers_commit_while_we_wait_for_storage(remote):
    """Each of our requests to storage is held until another client has inserted a row."""
    inserted = []

    def insert_meanwhile(request):
        if request.method == "HEAD":
            with one_at_a_time:
                inserting = pool.submit(remote.judge.sql, "INSERT INTO lake.t VALUES (-1, 'new')")
                wait_until(lambda: inserting.done() or remote.sessions("wait_event_type = 'Lock'"))
                inserted.append(inserting.done())

    one_at_a_time = threading.Lock()
    with ThreadPoolExecutor(1) as pool, remote.copy() as caller:
        remote.store_proxy.intercept = insert_meanwhile
        assert statuses(caller.merge()) == ["merged"]
        remote.heal()
        assert set(inserted) == {True}
        assert remote.judge.value("SELECT count(*) FROM lake.t WHERE id = -1") == len(inserted)
        assert totals_are_right(remote.judge)


def test_every_commit_leaves_the_tables_size_right(any_lake):
    any_lake.fill()
    any_lake.sql(f"UPDATE {any_lake.metadata}.ducklake_table_stats SET file_size_bytes = 1")
    any_lake.merge()
    assert totals_are_right(any_lake)
    any_lake.sql("ALTER TABLE lake.t SET SORTED BY (label DESC); DELETE FROM lake.t WHERE id < 9")
    assert statuses(any_lake.rewrite(delete_threshold=0)) == ["rewritten"]
    assert totals_are_right(any_lake)
    any_lake.fill(files=1, start=400)
    assert totals_are_right(any_lake)
    any_lake.sql("DELETE FROM lake.t")
    assert any_lake.sql("FROM lake.t") == []
