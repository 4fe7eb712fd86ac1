"""Runs a call on another thread, so that this one can draw its progress and hear Ctrl-C."""

import sys
import warnings
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import duckdb

Rows = list[tuple[Any, ...]]

#: Seconds between two looks at the call. One that ends before the first shows no bar.
TICK = 0.25
PROGRESS = """SELECT schema_name || '.' || table_name, rows_done, rows_planned
              FROM system.main.compaction_progress() WHERE connection_id = ? AND rows_planned > 0"""
BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


def run_watched(con: duckdb.DuckDBPyConnection, query: str, parameters: list[object], show: bool | None) -> Rows:
    """The query's rows. By default the bar shows in a terminal and in Jupyter."""
    if show is None:
        show = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    ((connection_id,),) = con.execute("SELECT current_connection_id()").fetchall()
    with con.cursor() as observer, ThreadPoolExecutor(1) as thread:
        call = thread.submit(lambda: con.execute(query, parameters).fetchall())
        try:
            if not _has_ended(call) and show:
                _draw(call, observer, connection_id)
            while not _has_ended(call):
                pass
        finally:
            # Again and again, as DuckDB forgets an interrupt that comes before the query has begun.
            while not call.done():
                con.interrupt()
                _has_ended(call)
    return call.result()


def _has_ended(call: Future[Rows]) -> bool:
    # On Windows, Ctrl-C does not end a wait without a timeout.
    return bool(wait([call], TICK).done)


def _draw(call: Future[Rows], observer: duckdb.DuckDBPyConnection, connection_id: int) -> None:
    with warnings.catch_warnings():
        # In a notebook without ipywidgets, tqdm warns and then draws the bar as text, which serves.
        warnings.simplefilter("ignore")
        from tqdm.auto import tqdm

    # It counts in shares, since the plan grows from table to table and a notebook's bar keeps its first total.
    with tqdm(desc="planning", total=1, bar_format=BAR) as bar:
        while not _has_ended(call):
            for table, done, planned in observer.execute(PROGRESS, [connection_id]).fetchall():
                bar.n = done / planned
                bar.set_description_str(f"{table}, {planned:,} rows", refresh=False)
            bar.refresh()
        if call.exception() is None:
            bar.n = 1
            bar.refresh()
