"""DuckLake's change feed misdates the first DELETE from a merged file. Each compacting call puts that right."""

import pytest

CALLS = {
    "merge_adjacent_files": lambda lake: lake.merge(),
    "rewrite_data_files": lambda lake: lake.rewrite(),
    "compact_files": lambda lake: lake.call("compact_files"),
    "compact_lake": lambda lake: lake.call("compact_lake"),
    "reorganize_files": lambda lake: lake.call("reorganize_files", "t", cluster_by=["id"]),
    "maintain_lake": lambda lake: lake.call("maintain_lake"),
    "run_compactor": lambda lake: lake.call("run_compactor"),
}


def delete_from_a_merged_file(lake):
    """Returns the snapshot of the DELETE."""
    lake.fill()
    lake.merge()
    lake.sql("DELETE FROM lake.t WHERE id IN (5, 305)")
    return lake.snapshots()[-1]


def deletions(lake):
    span = f"0, {lake.snapshots()[-1]}"
    return lake.sql(f"SELECT snapshot_id, id FROM ducklake_table_deletions('lake', 'main', 't', {span}) ORDER BY ALL")


@pytest.mark.parametrize("call", CALLS)
def test_each_compacting_call_dates_the_first_delete(lake, call):
    deleted_at = delete_from_a_merged_file(lake)
    assert deletions(lake) != [(deleted_at, 5), (deleted_at, 305)]
    CALLS[call](lake)
    assert deletions(lake) == [(deleted_at, 5), (deleted_at, 305)]


def test_the_data_file_stays_and_a_second_call_finds_nothing(any_lake):
    lake = any_lake
    deleted_at = delete_from_a_merged_file(lake)
    files = lake.files()
    assert [row["status"] for row in lake.merge(dry_run=True)] == ["planned", "skipped"]
    assert [row["status"] for row in lake.merge()] == ["dated"]
    assert (lake.merge(), lake.files()) == ([], files)

    lake.sql("DELETE FROM lake.t WHERE id = 6")
    assert deletions(lake) == [(deleted_at, 5), (deleted_at, 305), (lake.snapshots()[-1], 6)]
    counts = [lake.value(f"SELECT count(label) FROM lake.t AT (VERSION => {deleted_at + step})") for step in (-1, 0)]
    assert counts == [400, 398]
