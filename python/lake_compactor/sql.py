"""The only ways in which names and text become SQL. Everything else is a parameter."""

from collections.abc import Mapping


def identifier(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def literal(text: str) -> str:
    return "'{}'".format(text.replace("'", "''"))


def function_call(function: str, lake: str, arguments: Mapping[str, object]) -> tuple[str, list[object]]:
    """A call of one of the extension's functions, and its parameters. Arguments that are None are left out."""
    given = {name: value for name, value in arguments.items() if value is not None}
    named = "".join(f", {identifier(name)} => ?" for name in given)
    # After `USE lake`, DuckLake's own merge_adjacent_files hides ours unless it is qualified.
    return f"system.{function}(?{named})", [lake, *given.values()]
