"""Watching a long call, and stopping it with Ctrl-C."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import duckdb
import pytest

import lake_compactor
from harness import Lake, stray_files, wait_until
from harness.child import Child
from harness.database import OTHER_DUCKDB

# It stalls for minutes after its first row group.
SLOW = {"policy": "bin_pack", "max_bytes_per_second": 100}
SLOW_CALL = "CALL compact_lake('lake', policy => 'bin_pack', max_bytes_per_second => 100)"


def stalled(lake):
    query = "FROM compaction_progress() WHERE bytes_written > 0"
    wait_until(lambda: lake.records(query))
    return lake.records(query)


@pytest.fixture
def filled(lake):
    lake.fill(files=4, rows=3000)
    lake.sql("CALL lake.set_option('parquet_row_group_size', 6000)")
    return lake


def test_a_running_call_is_listed_with_its_rows_for_its_own_database_only(filled, open_lake):
    caller = filled.cursor()
    connection_id = caller.value("SELECT current_connection_id()")
    with ThreadPoolExecutor() as threads:
        call = threads.submit(caller.sql, SLOW_CALL)
        (listed,) = stalled(filled)
        elsewhere = open_lake().sql("FROM compaction_progress()")
        caller.con.interrupt()
    assert isinstance(call.exception(), duckdb.InterruptException)
    expected = {"connection_id": connection_id, "function": "compact_lake", "table_name": "t", "rows_planned": 12_000}
    assert listed.items() >= expected.items()
    assert 0 < listed["rows_done"] < 12_000
    assert elsewhere == filled.sql("FROM compaction_progress()") == []


def test_the_bar_shows_the_table_and_how_far_the_call_is(filled, capsys):
    with ThreadPoolExecutor() as threads:
        call = threads.submit(lake_compactor.compact_lake, filled.con, "lake", progress=True, **SLOW)
        wait_until(lambda: call.done() or "main.t, 12,000 rows:  50%" in capsys.readouterr().err)
        filled.con.interrupt()
    assert isinstance(call.exception(), duckdb.InterruptException)


@pytest.mark.parametrize("terminal", [True, False])
def test_by_default_the_bar_fills_in_a_terminal_and_stays_out_of_a_log(filled, capsys, monkeypatch, terminal):
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    size = filled.value("SELECT sum(data_file_size_bytes) FROM ducklake_list_files('lake', 't')")
    lake_compactor.compact_lake(filled.con, "lake", policy="bin_pack", max_bytes_per_second=size // 2)
    drawn = capsys.readouterr().err
    assert "100%" in drawn.split("\r")[-1] if terminal else drawn == ""


def press_ctrl_c_once_stalled(lake):
    def press(observer):
        stalled(observer)
        os.kill(os.getpid(), signal.SIGINT)

    # As Jupyter does before each cell.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=press, args=[lake.cursor()]).start()


def plain_call(lake):
    # DuckDB's client raises an error of its own, either before the KeyboardInterrupt or in its place.
    with suppress(duckdb.Error):
        try:
            lake.sql(SLOW_CALL)
        except RuntimeError as error:
            # The client of DuckDB 2.0 may drop the KeyboardInterrupt.
            if OTHER_DUCKDB and str(error) == "Query interrupted":
                raise KeyboardInterrupt from error
            raise error.__cause__ from None
    # The KeyboardInterrupt ends this.
    wait_until(lambda: False)


def wrapped_call(lake):
    lake_compactor.compact_lake(lake.con, "lake", progress=True, **SLOW)


def interrupt_twice(lake, call, threads):
    lake.fill(files=4, rows=3000)
    lake.sql(f"SET threads = {threads}")
    snapshots = lake.snapshots()
    for _ in range(2):
        press_ctrl_c_once_stalled(lake)
        with pytest.raises(KeyboardInterrupt):
            call(lake)
        assert lake.snapshots() == snapshots
        assert not stray_files(lake)
    return [group["status"] for group in lake.merge()]


# With one thread the caller runs the call itself. With more, it may wait for another that does.
@pytest.mark.parametrize(("call", "threads"), [(plain_call, 1), (plain_call, 4), (wrapped_call, 4)])
def test_ctrl_c_stops_a_call_and_leaves_nothing_behind(tmp_path, call, threads):
    with Child(Lake.local, tmp_path) as child:
        assert child.run(interrupt_twice, call, threads) == ["merged"]


def ctrl_c_beside_another_thread(lake):
    lake.fill(files=4, rows=3000)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    caller = lake.cursor()
    with ThreadPoolExecutor() as threads:
        call = threads.submit(caller.sql, SLOW_CALL)
        stalled(lake)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        # A call looks for Ctrl-C many times in this span.
        duration = "SELECT duration FROM compaction_progress()"
        later = lake.value(duration) + timedelta(seconds=0.3)
        wait_until(lambda: all(now > later for now in lake.column(duration)))
        was_running = call.running()
        caller.con.interrupt()
    return was_running


def test_ctrl_c_spares_the_call_of_another_thread(tmp_path):
    with Child(Lake.local, tmp_path) as child:
        assert child.run(ctrl_c_beside_another_thread)
