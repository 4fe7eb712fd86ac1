"""Each read, write and sync of a compaction, on the data files and on the catalog, fails or is its last."""

import resource
import signal
from itertools import count

import duckdb
import pytest

from harness import Lake, stray_files
from harness.child import Child, Died
from harness.disk_faults import Disk, preload
from harness.trials import ATTACH, LocalCopies, Trials

CAUSES = ("No space left on device", "Input/output error", "disk is full", "disk I/O error", "fsync failed")


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    return preload(tmp_path_factory.mktemp("shim"))


@pytest.fixture(params=["duckdb", "sqlite"])
def trials(request, open_lake):
    return Trials.of(open_lake(request.param, **ATTACH))


def test_a_failing_disk_loses_nothing(trials, env):
    copies, judge, on_data_files = LocalCopies(trials.judge), trials.judge, set()
    with Child(Disk, kills=False, env=env) as child:
        for step in count():
            with copies.copy() as place:
                broken, error = child.run(Disk.call, *place, step, "merge_adjacent_files")
                judge.attach(*place)
                assert any(cause in error for cause in CAUSES) if error else len(judge.files()) == 1, (broken, error)
                if not broken:
                    judge.detach()
                    break
                if "/data/" in broken:
                    on_data_files.add(broken.split()[0] if broken.endswith(".parquet") else "sync of a folder")
                    assert error, broken
                    assert not stray_files(judge), broken
                trials.assert_recovers(broken)
                judge.detach()
    assert on_data_files == {"read", "write", "sync", "sync of a folder"}


def test_sigkill_loses_nothing(trials, env):
    copies = LocalCopies(trials.judge)
    for step in count():
        with copies.copy() as place, Child(Disk, kills=True, env=env) as child:
            try:
                assert child.run(Disk.call, *place, step, "merge_adjacent_files") == ("", "")
                break
            except Died as death:
                (status,) = death.args
            assert status == -signal.SIGKILL
            trials.judge.attach(*place)
            trials.assert_recovers(f"killed at step {step}")
            trials.judge.detach()
    assert step > 5


def merge_with_room(lake, room):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    return lake.call("merge_adjacent_files")


def test_a_large_output_that_finds_no_room_at_any_point_fails_and_leaves_nothing(open_lake):
    """Its start, its middle and its end are each written in another way."""
    lake = open_lake("sqlite")
    lake.sql("CREATE TABLE lake.t (noise UBIGINT)")
    for first in range(0, 3_200_000, 800_000):
        lake.sql(f"INSERT INTO lake.t SELECT hash(i) FROM range({first}, {first + 800_000}) r(i)")
    contents = "SELECT sum(hash(noise, rowid, snapshot_id)) FROM lake.t"
    before = lake.value(contents)
    with Child(Lake, lake.catalog, lake.store) as child:
        for mebibytes in (2, 12, 14, 20, 23, 24):
            with pytest.raises(duckdb.Error, match="File too large"):
                child.run(merge_with_room, mebibytes << 20)
            assert len(lake.files()) == 4
            assert not stray_files(lake)
        child.run(merge_with_room, 28 << 20)
    assert len(lake.files()) == 1
    assert lake.value(contents) == before
    assert lake.call("check_lake", deep=True) == []
