"""DuckLake's own writes and maintenance, run from another DuckDB at each step of a compaction."""

from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

from harness import catalog_faults, stray_files
from harness.trials import fill_with_deletes, wait_until

EXPIRE = "CALL ducklake_expire_snapshots('lake', older_than => now() + INTERVAL 1 HOUR)"
RIVALS = {
    "insert": "INSERT INTO lake.t SELECT i, 'new' FROM range(400, 450) r(i)",
    "delete": "DELETE FROM lake.t WHERE id % 5 = 1",
    "inlined delete": "DELETE FROM lake.t WHERE id = 5",
    "update": "UPDATE lake.t SET label = 'changed' WHERE id % 5 = 1",
    "drop table": "DROP TABLE lake.t",
    "alter": "ALTER TABLE lake.t ADD COLUMN extra INTEGER DEFAULT 7",
    "flush": "CALL ducklake_flush_inlined_data('lake')",
    "expiry": EXPIRE,
    "inserts and expiry": "INSERT INTO lake.t SELECT i, 'new' FROM range(20) r(i); " * 2 + EXPIRE,
    "orphan clean-up": "CALL ducklake_delete_orphaned_files('lake', cleanup_all => true)",
    "built-in merge": "CALL ducklake_merge_adjacent_files('lake')",
}
ROWS = "SELECT rowid, * FROM lake.t {} ORDER BY ALL"


def views(lake, until):
    """Today's rows, and those at each retained snapshot up to the given one."""
    past = {at: lake.sql(ROWS.format(f"AT (VERSION => {at})")) for at in lake.snapshots() if 1 < at <= until}
    exists = lake.value("SELECT count(*) FROM duckdb_tables() WHERE database_name = 'lake'")
    return past | {"now": lake.sql(ROWS.format("")) if exists else None}


class Referee:
    """Knows what a lake looks like without the rival, and after the rival alone."""

    def __init__(self, lake, rival):
        self.until = lake.snapshots()[-1]
        self.without = views(lake, self.until)
        lake.sql(RIVALS[rival])
        self.after = self.without | views(lake, self.until)

    def check(self, lake, rival_committed, context):
        """Also after the next call, and after DuckLake has deleted all that it may."""
        expected = self.after if rival_committed else self.without
        for then in (
            "",
            "CALL system.merge_adjacent_files('lake'); CALL ducklake_cleanup_old_files('lake', cleanup_all => true)",
        ):
            lake.con.execute(then)
            seen = views(lake, self.until)
            assert seen == {key: expected[key] for key in seen}, context
            assert not catalog_faults(lake), context


def commits(lake, statement):
    try:
        lake.sql(statement)
    except duckdb.TransactionException:
        return False
    return True


def race(remote, caller, step, rival):
    """The compaction is held at the step until the rival is done, or waits for one of its locks."""
    with ThreadPoolExecutor(1) as pool:
        rivals = []

        def intrude():
            rivals.append(pool.submit(commits, remote.judge, RIVALS[rival]))
            wait_until(lambda: rivals[0].done() or remote.sessions("wait_event_type = 'Lock'"))

        remote.at(step, intrude)
        (group,) = caller.merge(on_error="report", verify=True)
        return group, rivals[0].result()


@pytest.mark.parametrize("rival", RIVALS)
def test_a_rival_at_any_step_loses_nothing(remote, rival):
    with remote.copy():
        referee = Referee(remote.judge, rival)
    for step in ("read", "record", "retire inputs"):
        with remote.copy() as caller:
            group, committed = race(remote, caller, step, rival)
            assert committed or rival != "insert", step
            if rival == "orphan clean-up" and group["status"] == "failed":
                assert "gone" in group["reason"], step
            else:
                assert group["status"] == "merged" or (group["status"], committed) == ("conflict", True), (step, group)
            if committed:
                assert not stray_files(remote.judge), step
            referee.check(remote.judge, committed, step)


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
@pytest.mark.parametrize(
    "rival", ["insert", "delete", "inlined delete", "update", "drop table", "alter", "built-in merge"]
)
def test_a_transaction_open_across_a_merge_holds_or_is_told_that_it_failed(open_lake, kind, rival):
    twin, lake = (open_lake(kind, data_inlining_row_limit=10) for _ in range(2))
    fill_with_deletes(twin)
    fill_with_deletes(lake)
    writer = lake.cursor()
    writer.sql(f"BEGIN; {RIVALS[rival]}")
    assert [group["status"] for group in lake.merge()] == ["merged"]
    committed = commits(writer, "COMMIT")
    assert committed or rival != "insert"
    Referee(twin, rival).check(lake, committed, rival)
