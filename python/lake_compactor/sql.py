"""The only ways in which names and text become SQL. Everything else is a parameter."""

from collections.abc import Mapping, Sequence


def identifier(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def literal(text: str) -> str:
    return "'{}'".format(text.replace("'", "''"))


def function_call(function: str, positional: Sequence[object], named: Mapping[str, object]) -> tuple[str, list[object]]:
    """A call of one of the extension's functions, and its parameters. Named arguments that are None are left out."""
    given = {name: value for name, value in named.items() if value is not None}
    arguments = ["?"] * len(positional) + [f"{identifier(name)} => ?" for name in given]
    # After `USE lake`, DuckLake's own merge_adjacent_files hides ours, and looking for it locks an SQLite catalog.
    return f"system.main.{function}({', '.join(arguments)})", [*positional, *given.values()]
