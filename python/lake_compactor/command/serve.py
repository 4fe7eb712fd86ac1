"""`lake-compactor serve`: runs the background compactor, and prints its log until a signal stops it."""

import re
import signal
import time
from contextlib import ExitStack, closing
from datetime import datetime, timezone

import duckdb

from lake_compactor.command.flags import LAKE, Invocation
from lake_compactor.command.metrics import Counts, LakeMetrics, serving
from lake_compactor.command.output import cell, print_json
from lake_compactor.sql import function_call, records

#: Seconds between two looks at the log and at the signals.
TICK = 0.25
#: DuckDB keeps its log in memory, so it is emptied at this length.
LONGEST_LOG = 5000
FAILURE_LEVELS = ("WARN", "WARNING", "ERROR")
#: How the log gives the status of a group, and of a step of upkeep, that lost to another commit.
CONFLICT = re.compile(r": conflict: | \(conflict\): ")


class Log:
    """Prints what the extension writes to DuckDB's log."""

    def __init__(self, con: duckdb.DuckDBPyConnection, as_json: bool) -> None:
        self._con = con
        self._as_json = as_json
        self._printed = 0
        con.execute("SET enabled_log_types = 'lake_compactor'; SET logging_mode = 'ENABLE_SELECTED'")
        con.execute("SET enable_logging = true")

    def print_new_entries(self, counts: Counts) -> None:
        """Adds the failures and conflicts among them to `counts`."""
        query = "SELECT timestamp, log_level, message FROM duckdb_logs() OFFSET ?"
        entries = self._con.execute(query, [self._printed]).fetchall()
        self._printed += len(entries)
        if self._printed > LONGEST_LOG:
            self._con.execute("CALL truncate_duckdb_logs()")
            self._printed = 0
        for moment, level, message in entries:
            self._print(moment, level, message)
            counts.failures += level in FAILURE_LEVELS
            counts.conflicts += bool(CONFLICT.search(message))

    def note(self, message: str) -> None:
        self._print(datetime.now(timezone.utc), "INFO", message)

    def _print(self, moment: datetime, level: str, message: str) -> None:
        entry = {"time": moment.astimezone(), "level": level, "message": message}
        if self._as_json:
            print_json(entry)
        else:
            print(*(cell(name, value) for name, value in entry.items()), flush=True)


def serve(con: duckdb.DuckDBPyConnection, invocation: Invocation) -> None:
    signals: list[int] = []
    for stopping in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stopping, lambda number, _: signals.append(number))
    log = Log(con, invocation.as_json)
    counts = Counts()

    with ExitStack() as running:
        metrics = running.enter_context(closing(LakeMetrics(con, invocation.location, counts)))
        if invocation.metrics_port is not None:
            port = running.enter_context(serving(metrics, invocation.metrics_host, invocation.metrics_port))
            log.note(f"metrics are at http://{invocation.metrics_host}:{port}/metrics")
        (started,) = records(con, function_call("start_compactor", [LAKE], invocation.arguments))
        try:
            log.note(f"worker {started['worker']} has started")
            while not signals:
                log.print_new_entries(counts)
                time.sleep(TICK)
        finally:
            # It puts unfinished requests back in the queue, and removes their files.
            records(con, function_call("stop_compactor", [LAKE], invocation.location))
    log.print_new_entries(counts)
    log.note(f"worker {started['worker']} has stopped")
