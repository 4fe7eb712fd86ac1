"""Runs a sqllogictest file in DuckDB's dialect.

It knows `require`, `statement ok`, `statement error`, `query` with `rowsort`, named connections, `loop`,
`<REGEX>:` and `__TEST_DIR__`, and refuses anything else.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import duckdb

from harness.database import connect, extension_file, literal

BUILT_IN = ("icu", "json", "parquet")
PATTERN = "<REGEX>:"


@dataclass(frozen=True)
class Record:
    line: int
    header: list[str]
    sql: str
    expected: str


def run(path: Path, scratch: Path) -> None:
    text = path.read_text().replace("__TEST_DIR__", str(scratch))
    with connect() as database:
        connections: dict[str, duckdb.DuckDBPyConnection] = defaultdict(database.cursor)
        try:
            for record in _unroll(_parse(text)):
                if problem := _check(record, connections):
                    raise AssertionError(f"{path}:{record.line}: {problem}\n{record.sql}")
        finally:
            for con in connections.values():
                con.close()


def _parse(text: str) -> Iterator[Record]:
    lines = [(number, line) for number, line in enumerate(text.splitlines(), 1) if not line.startswith("#")]
    for filled, block in groupby(lines, key=lambda numbered: bool(numbered[1].strip())):
        if filled:
            (number, header), *body = block
            sql, _, expected = "\n".join(line for _, line in body).partition("\n----")
            yield Record(number, header.split(), sql, expected.removeprefix("\n"))


def _unroll(records: Iterator[Record]) -> Iterator[Record]:
    for record in records:
        match record.header:
            case ["endloop"]:
                return
            case ["loop", name, start, end]:
                body = list(_unroll(records))
                variable = f"${{{name}}}"
                for value in map(str, range(int(start), int(end))):
                    for inner in body:
                        sql = inner.sql.replace(variable, value)
                        expected = inner.expected.replace(variable, value)
                        yield replace(inner, sql=sql, expected=expected)
            case _:
                yield record


def _check(record: Record, connections: dict[str, duckdb.DuckDBPyConnection]) -> str | None:
    """Runs a record, and says what is wrong with the outcome."""
    try:
        match record.header:
            case ["require", name]:
                connections[""].execute(f"LOAD {literal(name if name in BUILT_IN else extension_file(name))}")
            case ["statement", "ok" | "error" as outcome, *name]:
                connections["".join(name)].execute(record.sql).fetchall()
                return "the statement should have failed" if outcome == "error" else None
            case ["query", types, *options]:
                name = [option for option in options if option not in ("rowsort", "nosort")]
                return _compare(record, connections["".join(name)].execute(record.sql), len(types))
            case _:
                return f"unknown directive {record.header}"
    except duckdb.Error as error:
        expected = record.expected if record.header[:2] == ["statement", "error"] else None
        if not expected or not (expected in str(error) or _matches(expected, str(error))):
            return f"expected {expected or 'no error'!r}, got {error}"
    return None


def _compare(record: Record, result: duckdb.DuckDBPyConnection, width: int) -> str | None:
    if len(result.description) != width:
        return f"expected {width} columns, got {len(result.description)}"
    rows = [[_text(value) for value in row] for row in result.fetchall()]
    if "rowsort" in record.header:
        rows.sort()
    expected = [line.split("\t") for line in record.expected.splitlines()]
    same_shape = [len(row) for row in rows] == [len(row) for row in expected]
    if same_shape and all(all(map(_matches, *pair)) for pair in zip(expected, rows, strict=True)):
        return None
    return f"expected {expected}, got {rows}"


def _matches(expected: str, actual: str) -> bool:
    if expected.startswith(PATTERN):
        return re.fullmatch(expected.removeprefix(PATTERN), actual, re.DOTALL) is not None
    return expected == actual


def _text(value: object) -> str:
    if value is None:
        return "NULL"
    return str(value).lower() if isinstance(value, bool) else str(value) or "(empty)"
