"""Prints rows: as a table for people, or as one JSON object on each line."""

import json
from datetime import datetime, timedelta

from tabulate import tabulate
from tqdm import tqdm

from lake_compactor.sql import Record

#: Columns that only --json shows, so that a table's row fits a wide terminal.
DETAILS = {"size_histogram", "ingestion_rate", "last_write", "row_count", "bytes_read", "method", "snapshot_id"}
#: Columns of sentences. They come last, where their length moves no other column.
SENTENCES = ("reason", "last_failure", "problem", "remedy")


def print_json(row: Record) -> None:
    print(json.dumps(row, default=_json_value), flush=True)


def print_table(rows: list[Record]) -> None:
    filled = [name for name in rows[0] if name not in DETAILS and any(row[name] is not None for row in rows)]
    columns = sorted(filled, key=lambda name: name in SENTENCES)
    cells = [[cell(name, row[name]) for name in columns] for row in rows]
    print(tabulate(cells, headers=columns, disable_numparse=True))


def cell(column: str, value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, int) and "bytes" in column:
        return f"{value} B" if value < 1000 else tqdm.format_sizeof(value, "B")
    if isinstance(value, float):
        return f"{value:.2f}"
    if isinstance(value, timedelta):
        return f"{value.total_seconds():.2f} s"
    if isinstance(value, datetime):
        return value.isoformat(" ", "seconds")
    # A line break or an escape code in a table's name must not act on the terminal.
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in str(value))


def _json_value(value: datetime | timedelta) -> str | float:
    return value.isoformat() if isinstance(value, datetime) else value.total_seconds()
