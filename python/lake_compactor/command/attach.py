"""Runs the user's SQL, and attaches the lake."""

import re
from pathlib import Path

import duckdb

from lake_compactor.command.errors import BAD_USAGE, FAILED, CommandError, without_secrets
from lake_compactor.command.flags import LAKE, Invocation
from lake_compactor.sql import literal


def run_init(con: duckdb.DuckDBPyConnection, path: Path) -> None:
    try:
        statements = con.extract_statements(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise CommandError(f"--init {path}: {error.strerror}", BAD_USAGE) from None
    except UnicodeDecodeError:
        raise CommandError(f"--init {path}: it is not UTF-8 text", BAD_USAGE) from None
    except duckdb.Error as error:
        line = re.search(r"\nLINE (\d+):", str(error))
        place = f"{path}, line {line[1]}" if line else path
        raise CommandError(f"--init {place}: {without_secrets(error)}", BAD_USAGE) from None
    for number, statement in enumerate(statements, start=1):
        try:
            con.execute(statement)
        except duckdb.Error as error:
            raise CommandError(f"--init {path}, statement {number}: {without_secrets(error)}", FAILED) from None


def attach(con: duckdb.DuckDBPyConnection, invocation: Invocation) -> None:
    options = ["CREATE_IF_NOT_EXISTS false"]
    for name, value in invocation.location.items():
        options.append(f"{name} {literal(str(value))}")
    statement = f"ATTACH {literal(invocation.address)} AS {LAKE} ({', '.join(options)}"
    only_reads = invocation.command in ("check", "status") or invocation.arguments.get("dry_run")
    try:
        # A writable attach of a mistyped path would leave an empty database file there.
        con.execute(f"{statement}, READ_ONLY)")
        if not only_reads:
            con.execute(f"DETACH {LAKE}; {statement})")
    except duckdb.Error as error:
        raise CommandError(f"cannot attach the lake: {without_secrets(error)}", FAILED) from None
