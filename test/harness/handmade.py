"""Parquet files with schemas and statistics that today's writers no longer produce."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

REPETITIONS = {"required": 0, "optional": 1, "repeated": 2}
PHYSICAL_TYPES = {"int32": 1, "binary": 6}
ANNOTATIONS = {"UTF8": 0, "MAP": 1, "MAP_KEY_VALUE": 2, "LIST": 3}
PLAIN = 0
RLE = 3

#: A Thrift struct: values by field id. A field whose value is None is left out.
Struct = dict[int, Any]


@dataclass(frozen=True)
class Field:
    repetition: str
    kind: str
    name: str
    annotation: str | None
    children: tuple[Field, ...]


def field(declaration: str, *children: Field) -> Field:
    """A field as the format's documents declare it, such as `optional group tags (LIST)`."""
    repetition, kind, name, *annotation = declaration.split()
    return Field(repetition, kind, name, annotation[0].strip("()") if annotation else None, children)


@dataclass(frozen=True)
class Entry:
    repetition_level: int
    definition_level: int
    value: Any


@dataclass(frozen=True)
class Statistics:
    """`deprecated` puts the bounds in the old fields `min` and `max`, whose order is that of signed bytes."""

    least: str
    greatest: str
    deprecated: bool


def write(
    path: Path,
    fields: list[Field],
    rows: list[dict[str, Any]],
    statistics: dict[str, Statistics] | None = None,
    created_by: str = "parquet-mr version 1.6.0",
) -> None:
    """A row follows the schema literally: a group is a dict, and a repeated field is a list."""
    content = bytearray(b"PAR1")
    chunks = []
    for leaf in _paths_to_leaves(fields):
        entries = [entry for row in rows for entry in _shred(row, leaf, 0, 0, 0)]
        page = _page(leaf, entries)
        bounds = (statistics or {}).get(leaf[-1].name)
        column = {
            1: PHYSICAL_TYPES[leaf[-1].kind],
            2: [PLAIN, RLE],
            3: [step.name for step in leaf],
            4: 0,
            5: I64(len(entries)),
            6: I64(len(page)),
            7: I64(len(page)),
            9: I64(len(content)),
            12: bounds and _statistics(bounds, entries),
        }
        chunks.append({2: I64(len(content)), 3: column})
        content += page
    schema = [{4: "root", 5: len(fields)}, *_schema_elements(fields)]
    row_group = {1: chunks, 2: I64(len(content) - 4), 3: I64(len(rows))}
    footer = _thrift({1: 1, 2: schema, 3: I64(len(rows)), 4: [row_group], 6: created_by})
    path.write_bytes(content + footer + struct.pack("<I", len(footer)) + b"PAR1")


def _paths_to_leaves(fields: list[Field] | tuple[Field, ...]) -> Iterator[list[Field]]:
    for each in fields:
        if not each.children:
            yield [each]
        for rest in _paths_to_leaves(each.children):
            yield [each, *rest]


def _schema_elements(fields: list[Field] | tuple[Field, ...]) -> Iterator[Struct]:
    for each in fields:
        yield {
            1: PHYSICAL_TYPES.get(each.kind),
            3: REPETITIONS[each.repetition],
            4: each.name,
            5: len(each.children) or None,
            6: ANNOTATIONS[each.annotation] if each.annotation else None,
        }
        yield from _schema_elements(each.children)


def _statistics(bounds: Statistics, entries: list[Entry]) -> Struct:
    nulls = I64(sum(entry.value is None for entry in entries))
    if bounds.deprecated:
        return {1: bounds.greatest, 2: bounds.least, 3: nulls}
    return {3: nulls, 5: bounds.greatest, 6: bounds.least}


def _shred(parent: Any, path: list[Field], repetition: int, definition: int, depth: int) -> Iterator[Entry]:
    """The entries of one leaf column under `parent`. `depth` counts the repeated fields above `path`."""
    if not path:
        yield Entry(repetition, definition, parent)
        return
    step, *rest = path
    value = parent[step.name]
    if step.repetition == "required":
        yield from _shred(value, rest, repetition, definition, depth)
    elif value is None or value == []:
        yield Entry(repetition, definition, None)
    elif step.repetition == "optional":
        yield from _shred(value, rest, repetition, definition + 1, depth)
    else:
        for number, item in enumerate(value):
            yield from _shred(item, rest, depth + 1 if number else repetition, definition + 1, depth + 1)


def _page(leaf: list[Field], entries: list[Entry]) -> bytes:
    body = b""
    if any(step.repetition == "repeated" for step in leaf):
        body += _levels([entry.repetition_level for entry in entries])
    if any(step.repetition != "required" for step in leaf):
        body += _levels([entry.definition_level for entry in entries])
    body += b"".join(_plain(entry.value) for entry in entries if entry.value is not None)
    return _thrift({1: 0, 2: len(body), 3: len(body), 5: {1: len(entries), 2: PLAIN, 3: RLE, 4: RLE}}) + body


def _levels(levels: list[int]) -> bytes:
    runs = b"".join(_varint(len(list(run)) << 1) + bytes([level]) for level, run in groupby(levels))
    return struct.pack("<I", len(runs)) + runs


def _plain(value: int | str) -> bytes:
    if isinstance(value, int):
        return struct.pack("<i", value)
    return struct.pack("<I", len(value.encode())) + value.encode()


class I64(int):
    """Thrift's `i64`. A plain `int` is its `i32`."""


THRIFT_TYPES = {int: 5, I64: 6, str: 8, list: 9, dict: 12}


def _thrift(value: Any) -> bytes:
    """Thrift's compact protocol, for numbers that are not negative and field ids at most 15 apart."""
    if isinstance(value, int):
        return _varint(value << 1)
    if isinstance(value, str):
        return _varint(len(value.encode())) + value.encode()
    if isinstance(value, list):
        header = bytes([0xF0 | THRIFT_TYPES[type(value[0])]]) + _varint(len(value))
        return header + b"".join(_thrift(item) for item in value)
    encoded = b""
    previous_id = 0
    for field_id, item in value.items():
        if item is not None:
            encoded += bytes([(field_id - previous_id) << 4 | THRIFT_TYPES[type(item)]]) + _thrift(item)
            previous_id = field_id
    return encoded + b"\0"


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])
