"""The only ways in which names and text become SQL. Everything else is a parameter."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import duckdb

#: A row, by its columns' names.
Record = dict[str, Any]


class Call(NamedTuple):
    """A call of a table function, with a placeholder for each of its parameters."""

    sql: str
    parameters: list[object]


def identifier(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def literal(text: str) -> str:
    return "'{}'".format(text.replace("'", "''"))


def function_call(function: str, positional: Sequence[object], named: Mapping[str, object]) -> Call:
    """A call of one of the extension's functions. Named arguments that are None are left out."""
    given = {name: value for name, value in named.items() if value is not None}
    arguments = ["?"] * len(positional) + [f"{identifier(name)} => ?" for name in given]
    # After `USE lake`, DuckLake's own merge_adjacent_files hides ours, and looking for it locks an SQLite catalog.
    return Call(f"system.main.{function}({', '.join(arguments)})", [*positional, *given.values()])


def records(con: duckdb.DuckDBPyConnection, call: Call) -> list[Record]:
    rows = con.execute(f"FROM {call.sql}", call.parameters).fetchall()
    names = [column[0] for column in con.description]
    return [dict(zip(names, row, strict=True)) for row in rows]


def only(named: Mapping[str, Any], names: Iterable[str]) -> Record:
    return {name: named[name] for name in names if name in named}
