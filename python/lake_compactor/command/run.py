"""Runs one command, and chooses its exit status."""

import re
import signal
import sys
from typing import NoReturn

import duckdb

from lake_compactor.command.attach import attach, run_init
from lake_compactor.command.errors import BAD_USAGE, FAILED, CommandError, without_secrets
from lake_compactor.command.flags import LAKE, Invocation, flag_of, parse
from lake_compactor.command.output import print_json, print_table
from lake_compactor.command.serve import serve
from lake_compactor.extension import connect
from lake_compactor.progress import run_watched
from lake_compactor.sql import function_call

WITHOUT_ROWS = {
    "maintain": "Nothing to do.",
    "compact": "Nothing to do.",
    "check": "No problems found.",
    "status": "There are no data files.",
}
#: The extension begins its complaint about an argument with the argument's name.
BAD_ARGUMENT = re.compile(r"Invalid Input Error: ([a-z_]+): (.*)", re.DOTALL)


def main(words: list[str] | None = None) -> int:
    for stopping in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stopping, _exit_on_signal)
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
    # DuckDB's own bar would go to the standard output, among the rows.
    con.execute("SET enable_progress_bar = false")
    if invocation.init:
        run_init(con, invocation.init)
    attach(con, invocation)
    try:
        if invocation.command == "serve":
            serve(con, invocation)
            return 0
        return _call_and_print(con, invocation)
    except duckdb.InvalidInputException as error:
        if complaint := BAD_ARGUMENT.match(str(error)):
            raise CommandError(f"{flag_of(complaint[1])}: {complaint[2]}", BAD_USAGE) from None
        raise


def _call_and_print(con: duckdb.DuckDBPyConnection, invocation: Invocation) -> int:
    arguments = invocation.arguments
    if invocation.command in ("maintain", "compact"):
        # An error would hide the rows of the groups that did not fail.
        arguments = {"on_error": "report"} | arguments
    rows = run_watched(con, function_call(invocation.function, [LAKE], arguments), show=None)

    if invocation.as_json:
        for row in rows:
            print_json(row)
    elif rows:
        print_table(rows)
    else:
        print(WITHOUT_ROWS[invocation.command])

    has_failed = any(row.get("status") == "failed" or row.get("severity") == "error" for row in rows)
    return FAILED if has_failed else 0
