"""What only Windows has. `make test-windows` runs these under Wine."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import uuid
from pathlib import Path

import pytest
from test_progress import plain_call, stalled
from upkept import AT_ONCE

from harness import Catalog, Lake, Store, stray_files

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="only Windows has these")


def run_in_own_console(function, folder):
    """Ctrl-C reaches every process of a console."""
    script = f"import test_windows, pathlib, sys; test_windows.{function.__name__}(pathlib.Path(sys.argv[1]))"
    ended = subprocess.run(
        [sys.executable, "-c", script, folder],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        creationflags=subprocess.CREATE_NO_WINDOW,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=120,
    )
    assert ended.returncode == 0, ended.stderr.decode()


def interrupt_a_call(folder):
    def press(observer):
        stalled(observer)
        os.kill(0, signal.CTRL_C_EVENT)

    with Lake.local(folder) as lake:
        lake.fill(files=4, rows=3000)
        snapshots = lake.snapshots()
        for threads in (1, 4):
            lake.sql(f"SET threads = {threads}")
            threading.Thread(target=press, args=[lake.cursor()]).start()
            with pytest.raises(KeyboardInterrupt):
                plain_call(lake)
            assert (lake.snapshots(), stray_files(lake)) == (snapshots, set())


def test_ctrl_c_stops_a_plain_call_and_leaves_nothing_behind(tmp_path):
    run_in_own_console(interrupt_a_call, tmp_path)


@pytest.fixture
def on_the_lakes_drive(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


SPELLINGS = {
    "as stored": str,
    "lower case": str.lower,
    "upper case": str.upper,
    "slashes": lambda path: path.replace("\\", "/"),
    "backslashes": lambda path: path.replace("/", "\\"),
    "no drive": lambda path: os.path.splitdrive(path)[1],
}


def files_under(folder):
    return {path.name.lower() for path in Path(folder).rglob("*.parquet")}


def test_a_data_path_may_be_a_url_with_a_drive(open_lake, tmp_path):
    lake = open_lake(store=Store(f"file:///{tmp_path.as_posix()}/"))
    lake.fill()
    lake.call("maintain_lake", policy="bin_pack", **AT_ONCE)
    assert (len(files_under(tmp_path)), lake.value("SELECT count(DISTINCT label) FROM lake.t")) == (1, 400)


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_upkeep_removes_the_same_files_however_the_lake_is_spelled(lake, spell, on_the_lakes_drive):
    lake.fill()
    lake.call("maintain_lake", major=False, max_bytes=1, **AT_ONCE)
    shutil.copy(lake.files()[0], Path(lake.files()[0]).with_name(f"ducklake-{uuid.uuid4()}.parquet"))
    rows, folder = lake.sql("FROM lake.t ORDER BY ALL"), lake.store.path
    lake.options["override_data_path"] = True
    lake.attach(Catalog(spell(lake.catalog.address)), Store(spell(folder)))
    lake.call("maintain_lake", policy="bin_pack", **AT_ONCE)
    (merged,) = lake.files()
    assert files_under(folder) == {Path(merged).name}
    assert (lake.sql("FROM lake.t ORDER BY ALL"), lake.call("check_lake")) == (rows, [])


# DuckLake stores an import without its drive as /users/..., which Wine takes for a path of Linux.
@pytest.mark.damages_lake
@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_a_file_stays_while_another_table_reads_it_by_any_spelling(lake, spell, on_the_lakes_drive):
    lake.fill()
    lake.fill("other", files=0)
    shared = lake.files()[0]
    lake.sql("CALL ducklake_add_data_files('lake', 'other', ?)", spell(shared).replace(".PARQUET", ".parquet"))
    lake.call("maintain_lake", policy="bin_pack", **AT_ONCE)
    (merged,) = lake.files()
    assert files_under(lake.store.path) == {Path(merged).name, Path(shared).name}
    assert lake.value("SELECT count(DISTINCT label) FROM lake.other") == 100


def test_a_file_that_another_process_has_open_is_removed_by_a_later_call(lake):
    lake.fill()
    held = lake.files()[0]
    hold = "import sys; file = open(sys.argv[1]); print(flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([sys.executable, "-c", hold, held], **pipes) as reader:
        reader.stdout.readline()
        rows = lake.call("maintain_lake", policy="bin_pack", on_error="report", **AT_ONCE)
    assert {(row["step"], row["status"]) for row in rows} >= {("compact", "merged"), ("cleanup", "failed")}
    assert Path(held).exists()
    lake.call("maintain_lake", **AT_ONCE | {"orphans_older_than": "1 day"})
    assert files_under(lake.store.path) == {Path(lake.files()[0]).name}
