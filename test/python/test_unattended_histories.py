"""The unattended compactor leaves the files that `compact_lake` leaves."""

import os
from pathlib import Path

import pytest
from compactors import eager, states

from harness import unchanged
from harness.twins import Twins

SEEDS = range(*map(int, os.environ.get("SEEDS", "0:6").split(":")))


def rows_by_file(lake):
    query = "SELECT list(rowid ORDER BY rowid) FROM lake.t GROUP BY filename ORDER BY ALL"
    return len(lake.files()), lake.column(query)


@pytest.mark.parametrize("seed", SEEDS)
def test_on_a_random_history_the_compactor_leaves_the_files_that_compact_lake_leaves(open_lake, seed):
    past = Twins(open_lake(), open_lake(), seed)
    unattended, by_hand = past.lake, past.twin
    for lake in (unattended, by_hand):
        lake.call("set_compaction_policy", policy="bin_pack", delete_threshold=[0.1, 0.5, 1][seed % 3])

    def compact():
        requests = unattended.call("run_compactor", on_error="raise")
        groups = by_hand.call("compact_lake")
        assert rows_by_file(unattended) == rows_by_file(by_hand)
        assert sum(row["files_processed"] for row in requests) == sum(row["files_processed"] for row in groups)
        assert all(row["files_processed"] for row in requests)
        past.align()
        # With statistics in its cache from before a column is widened, DuckLake's next write spoils the table's bounds.
        for lake in (unattended, by_hand):
            lake.attach(lake.catalog, lake.store)

    def expire():
        past.expire_snapshots(unattended.snapshots()[:-2])

    def update_often():
        for _ in range(4):
            past.both(f"UPDATE lake.t SET {past.columns[0]} = 3 WHERE id % 7 = 0")

    steps = [past.insert] * 4 + [past.update, past.delete, past.alter, compact] * 2 + [update_often, expire]
    for step in [past.insert, *past.random.choices(steps, k=14), update_often, compact]:
        print(step.__name__)
        step()


def test_small_files_that_only_a_major_compaction_may_join_do_not_pile_up(lake):
    lake.fill(files=1, rows=1000)
    eager(lake, delete_threshold=1)
    for turn in range(6):
        lake.sql(f"UPDATE lake.t SET label = 'v{turn}' WHERE id IN (0, {turn + 1})")
    with unchanged(lake):
        assert [(row["type"], row["state"]) for row in lake.call("run_compactor")] == [("major", "succeeded")]
    assert len(lake.files()) == 1


def test_a_due_request_that_does_nothing_is_no_success_and_holds_back_no_later_file(lake):
    lake.fill()
    eager(lake)
    lake.call("run_compactor", workers=0)
    lake.merge()
    (row,) = lake.call("run_compactor", on_error="raise")
    assert (row["state"], "it compacted nothing" in row["error"]) == ("aborted", True)
    lake.fill(start=400)
    lake.call("run_compactor")
    assert len(lake.files()) == 1


@pytest.mark.damages_lake
def test_merges_go_on_while_a_major_compaction_keeps_failing(lake):
    lake.fill(files=1, rows=30_000)
    lake.sql("DELETE FROM lake.t WHERE id < 20000")
    damaged = Path(lake.files()[0])
    lake.fill(files=3, start=30_000)
    eager(lake, max_file_size="50KB", target_file_size="50KB")
    damaged.write_bytes(bytes(damaged.stat().st_size))
    for _ in range(2):
        lake.call("run_compactor")
    lake.fill(files=3, start=40_000)
    lake.call("run_compactor")
    assert states(lake) == ["failed", "failed", "ready for cleaning"]
    assert len(lake.files()) == 2
