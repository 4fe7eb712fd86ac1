"""Runs the user's SQL, and attaches the lake."""

import re
from pathlib import Path

import duckdb

from lake_compactor.command.errors import BAD_USAGE, FAILED, CommandError, without_secrets
from lake_compactor.command.flags import LAKE, Invocation
from lake_compactor.sql import function_call, literal

#: How many of the lake's files are looked for under --data-path.
SAMPLE = 10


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
    data_path = invocation.location.get("data_path")
    if data_path is not None:
        options.append("OVERRIDE_DATA_PATH true")
    statement = f"ATTACH {literal(invocation.address)} AS {LAKE} ({', '.join(options)}"
    only_reads = invocation.command in ("check", "pins", "policy show", "report", "status") or invocation.arguments.get(
        "dry_run"
    )
    try:
        # A writable attach of a mistyped path would leave an empty database file there.
        con.execute(f"{statement}, READ_ONLY)")
        if not only_reads:
            if data_path is not None:
                _require_files_under(con, str(data_path), invocation.location)
            con.execute(f"DETACH {LAKE}; {statement})")
    except duckdb.Error as error:
        raise CommandError(f"cannot attach the lake: {without_secrets(error)}", FAILED) from None


def _require_files_under(con: duckdb.DuckDBPyConnection, data_path: str, location: dict[str, object]) -> None:
    """Rows that were flushed to a mistyped path would be lost to every other reader."""
    status = function_call("compaction_status", [LAKE], location)
    query = f"SELECT DISTINCT table_name, schema_name FROM {status.sql} WHERE files > 0 LIMIT {SAMPLE}"
    expected = []
    for table, schema in con.execute(query, status.parameters).fetchall():
        # An imported file can lie anywhere, and so says nothing about the data path.
        query = """SELECT data_file FROM ducklake_list_files($lake, $table, schema => $schema)
                   WHERE starts_with(data_file, (SELECT data_path FROM ducklake_settings($lake)))"""
        files = con.execute(f"{query} LIMIT {SAMPLE}", {"lake": LAKE, "table": table, "schema": schema}).fetchall()
        expected += [path for (path,) in files]
    if expected and not any(_exists(con, path) for path in expected[:SAMPLE]):
        raise CommandError(f"--data-path {data_path}: the lake's files are not there, such as {expected[0]}", FAILED)


def _exists(con: duckdb.DuckDBPyConnection, path: str) -> bool:
    try:
        return bool(con.execute("SELECT size FROM read_blob(?)", [path]).fetchall())
    except duckdb.HTTPException:
        return False
