"""`lake-compactor policy show` and `policy apply`: a lake's stored policies as one TOML file."""

import json
import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import duckdb
import tomlkit

from lake_compactor.command.errors import BAD_USAGE, CommandError
from lake_compactor.command.flags import LAKE, Invocation
from lake_compactor.command.output import print_json
from lake_compactor.sql import Record, function_call, records
from lake_compactor.wording import count, printable

SECTIONS = "[lake], [schemas.NAME] or [tables.SCHEMA.NAME]"
REFUSED = "Invalid Input Error: policies: "


def show(con: duckdb.DuckDBPyConnection, invocation: Invocation) -> None:
    # A dry run lists every stored setting, spelled so that it can be given again.
    rows = _replace(con, invocation, [], dry_run=True)
    if invocation.as_json:
        for row in rows:
            place = {name: row[name] for name in ("schema_name", "table_name", "setting")}
            print_json(place | {"value": json.loads(row["before"])})
        return
    sections: dict[str, list[str]] = {"[lake]": []}
    for row in rows:
        sections.setdefault(_heading(row), []).append(_assignment(row["setting"], row["before"]))
    text = "\n\n".join("\n".join([heading, *lines]) for heading, lines in sections.items())
    # TOML is UTF-8, whatever the locale.
    sys.stdout.buffer.write(f"{text}\n".encode())


def apply(con: duckdb.DuckDBPyConnection, invocation: Invocation, file: Path) -> None:
    dry_run = bool(invocation.arguments.get("dry_run"))
    try:
        rows = _replace(con, invocation, list(_policies(_read(file))), dry_run)
    except ValueError as problem:
        raise CommandError(printable(f"{file}: {problem}"), BAD_USAGE) from None
    except duckdb.InvalidInputException as error:
        if not str(error).startswith(REFUSED):
            raise
        raise CommandError(printable(f"{file}: {str(error).removeprefix(REFUSED)}"), BAD_USAGE) from None

    changes = [row for row in rows if row["before"] != row["after"]]
    if invocation.as_json:
        for row in changes:
            print_json(row | {name: json.loads(row[name] or "null") for name in ("before", "after")})
        return
    for heading, own in groupby(changes, _heading):
        print(heading)
        for row in own:
            for sign, value in (("-", row["before"]), ("+", row["after"])):
                if value is not None:
                    print(sign, _assignment(row["setting"], value))
    for warning in dict.fromkeys(row["warning"] for row in rows if row["warning"]):
        print(f"Warning: {warning}")
    for row in rows:
        if (row["setting"], row["before"], row["after"]) == ("no_cleanup", "true", "true"):
            print(f"no_cleanup stays set in {_heading(row)}. Only no_cleanup = false lifts it.")
    print(f"Total: {'would change' if dry_run else 'changed'} {count(len(changes), 'setting')}.")


def _replace(
    con: duckdb.DuckDBPyConnection, invocation: Invocation, policies: list[Record], dry_run: bool
) -> list[Record]:
    # A date or a time of TOML's becomes text.
    positional = [LAKE, json.dumps(policies, default=str)]
    named = invocation.location | {"dry_run": dry_run}
    return records(con, function_call("replace_compaction_policies", positional, named))


def _read(file: Path) -> dict[str, Any]:
    try:
        return tomlkit.parse(file.read_text(encoding="utf-8-sig")).unwrap()
    except OSError as error:
        raise ValueError(error.strerror) from None
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text") from None
    except tomlkit.exceptions.TOMLKitError as error:
        raise ValueError(f"it is not TOML: {error}") from None


def _policies(document: dict[str, Any]) -> Iterator[Record]:
    if not document:
        raise ValueError("it is empty; to unset every policy, write just [lake]")
    for key, section in document.items():
        kind = key.lower()
        if kind not in ("lake", "schemas", "tables") or not isinstance(section, dict):
            raise ValueError(f"unknown key '{key}': a setting belongs under {SECTIONS}")
        for path, settings in _sections(section, []):
            if kind == "lake" and not path:
                yield {"settings": settings}
            elif kind == "schemas" and path:
                yield {"schema": ".".join(path), "settings": settings}
            elif kind == "tables" and path:
                yield {"schema": ".".join(path[:-1]) or None, "table": path[-1], "settings": settings}
            elif path or settings:
                raise ValueError(f"[{'.'.join([key, *path])}]: a setting belongs under {SECTIONS}")


def _sections(section: dict[str, Any], path: list[str]) -> Iterator[tuple[list[str], Record]]:
    """This section and those inside it, each with its path and its settings."""
    inner = {key: value for key, value in section.items() if isinstance(value, dict)}
    settings = {key.lower().replace("-", "_"): value for key, value in section.items() if key not in inner}
    if len(settings) + len(inner) < len(section):
        raise ValueError(f"a setting is given twice, in different spellings, among {', '.join(section)}")
    if settings or not inner:
        yield path, settings
    for key, value in inner.items():
        yield from _sections(value, [*path, key])


def _heading(row: Record) -> str:
    names = [name for name in (row["schema_name"], row["table_name"]) if name is not None]
    kind = ("lake", "schemas", "tables")[len(names)]
    return f"[{'.'.join([kind, *(tomlkit.key(name).as_string() for name in names)])}]"


def _assignment(setting: str, value: str) -> str:
    """On one line, also for a list of tiers."""
    line = tomlkit.array()
    line.append(json.loads(value))
    return f"{setting} = {line[0].as_string()}"
