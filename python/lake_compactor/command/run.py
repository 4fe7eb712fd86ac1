"""Runs one command, and chooses its exit status."""

import io
import re
import shlex
import signal
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import duckdb

from lake_compactor.command import policy
from lake_compactor.command.attach import attach, run_init
from lake_compactor.command.errors import BAD_USAGE, FAILED, CommandError, without_passwords, without_secrets
from lake_compactor.command.flags import LAKE, Invocation, flag_of, parse
from lake_compactor.command.metrics import LakeMetrics, MetricsFile, is_failure
from lake_compactor.command.output import print_json, print_status, print_table, print_work
from lake_compactor.command.serve import serve
from lake_compactor.extension import connect
from lake_compactor.progress import run_watched
from lake_compactor.reporting import report
from lake_compactor.sql import Record, function_call

#: The extension begins its complaint about an argument with the argument's name.
BAD_ARGUMENT = re.compile(r"Invalid Input Error: ([a-z_]+): (.*)", re.DOTALL)


def main(words: list[str] | None = None) -> int:
    for stopping in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stopping, _exit_on_signal)
    # A log file on Windows, or a terminal that is not UTF-8, cannot hold every table's name.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with connect() as con:
            return _run(con, parse(con, words))
    except CommandError as error:
        print(f"lake-compactor: {error}", file=sys.stderr)
        return error.status
    except (duckdb.Error, FileNotFoundError) as error:
        print(f"lake-compactor: {without_secrets(error)}", file=sys.stderr)
        return FAILED


def _exit_on_signal(number: int, _: object) -> NoReturn:
    """On its way out, the exception stops the running call, which then removes its unfinished files."""
    raise SystemExit(128 + number)


def _run(con: duckdb.DuckDBPyConnection, invocation: Invocation) -> int:
    if invocation.metrics_file:
        rows = _run_with_metrics(con, invocation, MetricsFile(invocation.metrics_file))
    else:
        _open_lake(con, invocation)
        rows = _run_command(con, invocation)
    return FAILED if any(map(is_failure, rows)) else 0


def _run_with_metrics(con: duckdb.DuckDBPyConnection, invocation: Invocation, file: MetricsFile) -> list[Record]:
    """A run that fails writes the file too, as that is when the alerts need it."""
    lake = None
    with closing(LakeMetrics(con, invocation.location, file.counts)) as metrics:
        try:
            _open_lake(con, invocation)
            lake = metrics
            rows = _run_command(con, invocation)
        except (CommandError, duckdb.Error):
            file.counts.failures += 1
            file.write(lake)
            raise
        file.counts.add(rows)
        file.write(lake)
    return rows


def _open_lake(con: duckdb.DuckDBPyConnection, invocation: Invocation) -> None:
    # DuckDB's own bar would go to the standard output, among the rows.
    con.execute("SET enable_progress_bar = false")
    if invocation.init:
        run_init(con, invocation.init)
    attach(con, invocation)


def _run_command(con: duckdb.DuckDBPyConnection, invocation: Invocation) -> list[Record]:
    """Returns the rows that decide the exit status."""
    try:
        if invocation.command == "serve":
            serve(con, invocation)
        elif invocation.command == "report":
            _print_report(con, invocation)
        elif invocation.command == "policy show":
            policy.show(con, invocation)
        elif invocation.policy_file:
            policy.apply(con, invocation, invocation.policy_file)
        else:
            return _call_and_print(con, invocation)
    except duckdb.InvalidInputException as error:
        if complaint := BAD_ARGUMENT.match(str(error)):
            raise CommandError(f"{flag_of(complaint[1])}: {complaint[2]}", BAD_USAGE) from None
        raise
    return []


def _call_and_print(con: duckdb.DuckDBPyConnection, invocation: Invocation) -> list[Record]:
    arguments = invocation.arguments
    does_work = invocation.command in ("maintain", "compact")
    if does_work or invocation.command == "repair":
        # An error would hide the rows of the groups that did not fail.
        arguments = {"on_error": "report"} | arguments
    rows = run_watched(con, function_call(invocation.function, [LAKE], arguments), show=None)

    if invocation.as_json:
        for row in rows:
            print_json(row)
    elif does_work:
        print_work(rows, invocation.show_all)
    elif invocation.command == "status":
        print_status(rows, invocation.show_all)
    elif rows:
        print_table(rows)
    else:
        print("No pins." if invocation.command == "pins" else "No problems found.")
    return rows


def _print_report(con: duckdb.DuckDBPyConnection, invocation: Invocation) -> None:
    found = replace(report(con, LAKE, **invocation.location), command_line=_words_for_lake(invocation))
    if invocation.as_json:
        print_json(found.as_record())
    else:
        print(found)
    if invocation.html:
        _write_page(invocation.html, found.html())


def _write_page(path: Path, page: str) -> None:
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise CommandError(f"--html {path}: {error.strerror}", FAILED) from None


def _words_for_lake(invocation: Invocation) -> str:
    """What another command needs to reach the same lake, less any password."""
    words = [without_passwords(invocation.address)]
    for name, value in ({"init": invocation.init} | invocation.location).items():
        if value is not None:
            words += [flag_of(name), without_passwords(str(value))]
    return shlex.join(words)
