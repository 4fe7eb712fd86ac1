"""Runs a call on another thread, so that this one can draw its progress and hear Ctrl-C."""

import sys
import warnings
from concurrent.futures import Future, ThreadPoolExecutor, wait

import duckdb

from lake_compactor.sql import Call, Record, records

#: Seconds between two looks at the call. One that ends before the first shows no bar.
TICK = 0.25
PROGRESS = """SELECT schema_name || '.' || table_name, rows_done, rows_planned
              FROM system.main.compaction_progress() WHERE connection_id = ? AND rows_planned > 0"""
BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


def run_watched(con: duckdb.DuckDBPyConnection, call: Call, show: bool | None) -> list[Record]:
    """The call's rows. By default the bar shows in a terminal and in Jupyter."""
    if show is None:
        show = _someone_is_watching()
    ((connection_id,),) = con.execute("SELECT current_connection_id()").fetchall()
    with con.cursor() as observer, ThreadPoolExecutor(1) as thread:
        running = thread.submit(records, con, call)
        try:
            if show and not _ends_within_a_tick(running):
                _draw_until_done(running, observer, connection_id)
            while not running.done():
                _ends_within_a_tick(running)
        finally:
            # DuckDB forgets an interrupt that comes before the query has begun, so one may not be enough.
            while not running.done():
                con.interrupt()
                _ends_within_a_tick(running)
    return running.result()


def _someone_is_watching() -> bool:
    in_jupyter = "ipykernel" in sys.modules
    in_terminal = sys.stderr is not None and sys.stderr.isatty()
    return in_jupyter or in_terminal


def _ends_within_a_tick(running: Future[list[Record]]) -> bool:
    # On Windows, Ctrl-C does not end a wait without a timeout.
    return bool(wait([running], TICK).done)


def _draw_until_done(running: Future[list[Record]], observer: duckdb.DuckDBPyConnection, connection_id: int) -> None:
    with warnings.catch_warnings():
        # In a notebook without ipywidgets, tqdm warns and then draws the bar as text, which serves.
        warnings.simplefilter("ignore")
        from tqdm.auto import tqdm

    # It counts in shares, since the plan grows from table to table and a notebook's bar keeps its first total.
    with tqdm(desc="planning", total=1, bar_format=BAR) as bar:
        while not _ends_within_a_tick(running):
            for table, done, planned in observer.execute(PROGRESS, [connection_id]).fetchall():
                bar.n = done / planned
                bar.set_description_str(f"{table}, {planned:,} rows", refresh=False)
            bar.refresh()
        if running.exception() is None:
            bar.n = 1
            bar.refresh()
