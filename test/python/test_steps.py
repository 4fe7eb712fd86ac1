"""Plan, execute and commit as separate calls."""

import base64

import duckdb
import pyarrow as pa
import pytest
from compactors import fill_partitions

from harness import connect, unchanged


def plan(lake, **named):
    return [row["task"] for row in lake.call("plan_compaction", policy="bin_pack", **named)]


def execute(con, task, more=""):
    ((result,),) = con.execute(f"FROM execute_compaction(?{more})", [task]).fetchall()
    return result


def commit(lake, results):
    return lake.column("SELECT status FROM commit_compaction('lake', ?)", results)


def test_tasks_run_without_the_catalog_and_commit_as_one_snapshot(any_lake):
    fill_partitions(any_lake, 3)
    any_lake.sql("DELETE FROM lake.t WHERE id < 6")
    snapshots = any_lake.snapshots()
    with unchanged(any_lake), connect("lake_compactor") as elsewhere:
        results = [execute(elsewhere, task) for task in plan(any_lake)]
        assert any_lake.snapshots() == snapshots
        assert commit(any_lake, results) == ["merged"] * 3
    assert (len(any_lake.files()), len(any_lake.snapshots())) == (3, len(snapshots) + 1)


@pytest.mark.parametrize("encrypted", [False, True])
@pytest.mark.parametrize("together", [False, True])
def test_a_task_that_runs_twice_is_committed_once(open_lake, together, encrypted):
    lake = open_lake(encrypted=encrypted)
    lake.fill()
    with unchanged(lake):
        (task,) = plan(lake)
        first, second = (execute(lake.con, task, ", lake => 'lake'") for _ in range(2))
        batches = [[first, second, first]] if together else [first, second, first]
        assert [status for batch in batches for status in commit(lake, batch)] == ["merged", "conflict", "conflict"]
    assert len(lake.files()) == 1


def unpacked(parcel):
    packed = pa.BufferReader(base64.b64decode(parcel.split(":")[3]))
    return pa.CompressedInputStream(packed, "zstd").read().decode()


def test_an_encrypted_lakes_keys_and_values_do_not_travel_in_the_clear(open_lake, catalog_kind):
    lake = open_lake(catalog_kind, encrypted=True)
    lake.fill()
    lake.sql("DELETE FROM lake.t WHERE id < 5")
    (task,) = plan(lake)
    with pytest.raises(duckdb.Error, match="is encrypted"):
        execute(lake.con, task)
    result = execute(lake.con, task, ", lake => 'lake'")
    keys = f"SELECT encryption_key FROM {lake.metadata}.ducklake_data_file"
    secrets = lake.column(keys)
    lake.sql("DELETE FROM lake.t WHERE id IN (7, 107)")
    with unchanged(lake):
        assert commit(lake, result) == ["merged"]
    secrets += lake.column(keys)
    secrets += [",".join(map(str, base64.b64decode(key))) for key in secrets]
    text = unpacked(task) + unpacked(result)
    assert lake.files()[0] in text
    assert [secret for secret in [*secrets, "row 99"] if secret in text] == []


def test_a_bad_or_foreign_parcel_is_refused_and_nothing_commits(open_lake):
    lake, other = open_lake(), open_lake()
    for each in (lake, other):
        each.fill(files=2)
    (task,), (foreign_task,) = plan(lake), plan(other)
    result, foreign = execute(lake.con, task), execute(lake.con, foreign_task)
    for bad, cause in (
        ("hello", "not a result that execute_compaction gave"),
        (task, "not a result"),
        (None, "must be text"),
        (result[:-8], "damaged"),
        (result.replace(":1:", ":2:"), "has format 2"),
        (foreign, "not planned on lake 'lake'"),
    ):
        with pytest.raises(duckdb.Error, match=cause):
            commit(lake, [result, bad])
    for bad, cause in ((result, "not a task"), (task[:-8], "damaged"), (foreign_task, "not planned on lake 'lake'")):
        with pytest.raises(duckdb.Error, match=cause):
            execute(lake.con, bad, ", lake => 'lake'")
    assert commit(lake, result) == ["merged"]


def test_a_plan_takes_the_bounds_of_compact_lake(lake):
    fill_partitions(lake, 3)
    assert len(plan(lake, partition="part=1")) == 1
    assert len(plan(lake, max_compacted_files=2)) == 2
    assert plan(lake, max_bytes=1) == [None] * 3
