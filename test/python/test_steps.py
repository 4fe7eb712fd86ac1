"""Plan, execute and commit as separate calls."""

import base64
from pathlib import Path

import duckdb
import pytest
from compactors import fill_partitions
from parcels import commit, edited, execute, executed, plan, unpacked

from harness import connect, unchanged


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


def test_results_that_are_committed_again_keep_their_files(any_lake):
    for table in ("t", "u", "v"):
        any_lake.fill(table)
    results = [execute(any_lake.con, task) for task in plan(any_lake)]
    assert commit(any_lake, results[:2]) == ["merged", "merged"]
    assert commit(any_lake, results) == ["conflict", "conflict", "merged"]
    for table in ("t", "u", "v"):
        assert any_lake.value(f"SELECT count(DISTINCT label) FROM lake.{table}") == 400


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
        (result.replace(":2:", ":3:"), "has format 3"),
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


OUR_NAME = "ducklake-01900000-0000-7000-8000-000000000000.parquet"


def name_output(result, path):
    result["rewritten"]["outputs"][0]["stored"]["path"] = path


def name_folder(result, path):
    name_output(result, path)
    result["task"]["definition"]["table"]["folder"] = f"{Path(path).parent}/"


def name_input(result, path):
    result["task"]["inputs"][0]["stored"]["path"] = path


@pytest.mark.parametrize(
    ("edit", "name"),
    [
        (name_output, "notes.txt"),
        (name_output, f"../{OUR_NAME}"),
        (name_output, f"a=b/../../{OUR_NAME}"),
        (name_folder, f"../{OUR_NAME}"),
        (name_input, OUR_NAME),
    ],
)
def test_an_edited_result_removes_no_other_file(lake, edit, name):
    lake.fill()
    (result,) = executed(lake)
    folder = Path(lake.files()[0]).parent
    (folder / "a=b").mkdir()
    bystander = folder / name
    bystander.write_text("keep me")
    with pytest.raises(duckdb.Error, match=r"is refused|not planned on lake"):
        commit(lake, edited(result, lambda contents: edit(contents, str(bystander))))
    lake.sql("CALL ducklake_cleanup_old_files('lake', cleanup_all => true)")
    assert bystander.exists()
    assert len(lake.files()) == 4


def test_a_result_that_names_a_live_file_does_not_remove_it(lake):
    lake.fill()
    (result,) = executed(lake)
    lake.fill(files=1, start=400)
    live = lake.files()[-1]
    with unchanged(lake):
        assert commit(lake, edited(result, lambda contents: name_output(contents, live))) == ["conflict"]


def test_a_result_for_another_table_is_refused(lake):
    def give_to_other_table(result):
        result["task"]["definition"]["table"]["id"] += 1

    lake.fill()
    (result,) = executed(lake)
    lake.fill("other")
    with pytest.raises(duckdb.Error, match="not planned on lake"):
        commit(lake, edited(result, give_to_other_table))


def test_the_result_for_a_dropped_table_is_a_conflict_and_its_files_go(lake):
    lake.fill()
    before = lake.stored_files()
    results = executed(lake)
    lake.sql("DROP TABLE lake.t")
    assert commit(lake, results) == ["conflict"]
    assert lake.stored_files() == before
