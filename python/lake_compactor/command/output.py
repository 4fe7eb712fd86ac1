"""Prints rows: as a table for people, or as one JSON object on each line."""

import json
import re
from datetime import datetime, timedelta

from tabulate import tabulate

from lake_compactor import totals
from lake_compactor.sql import Record
from lake_compactor.wording import count, printable, size

#: Columns that only --json shows, so that a table's row fits a wide terminal.
DETAILS = {
    "files_after",
    "size_histogram",
    "ingestion_rate",
    "last_write",
    "row_count",
    "bytes_read",
    "method",
    "warning",
}
#: The rows of compaction and upkeep are the widest, and leave out one more.
WORK_DETAILS = DETAILS | {"snapshot_id"}
#: Columns of sentences. They come last, where their length moves no other column.
SENTENCES = ("reason", "last_failure", "problem", "remedy")
#: How a reason names the pin that holds work back.
READERS_PIN = re.compile(r"the reader of the change feed with (pin '.*?' on snapshot \d+)", re.DOTALL)


def print_json(row: Record) -> None:
    """A row that has no time of its own gets the present one."""
    timed = row | {"time": row.get("time") or datetime.now().astimezone()}
    print(json.dumps(timed, default=_json_value), flush=True)


def print_status(rows: list[Record], show_all: bool) -> None:
    _print_some(rows, rows if show_all else [row for row in rows if row["due"] or row["last_failure"]])
    print(f"Total: {totals.describe_status(rows)}; {count(totals.total(rows, 'files_due'), 'file')} due.")


def print_work(rows: list[Record], show_all: bool) -> None:
    _print_some(rows, rows if show_all else [row for row in rows if row["status"] != "skipped"])
    # Every row repeats it.
    for warning in {row["warning"] for row in rows} - {None}:
        print(f"Warning: {printable(warning)}")
    print(f"Total: {', '.join(totals.describe_work(rows)) or 'nothing to do'}.")


def _print_some(rows: list[Record], shown: list[Record]) -> None:
    if shown:
        print_table(shown, hidden=WORK_DETAILS)
        print()
    if len(shown) < len(rows):
        print(f"--all adds {count(len(rows) - len(shown), 'row')} on what is left alone, and why.")
    for pin in {pin for row in rows for pin in READERS_PIN.findall(row["reason"])}:
        print(f"Waiting: no rows newer than {printable(pin)} are merged or flushed until it moves.")


def print_table(rows: list[Record], hidden: set[str] = DETAILS) -> None:
    filled = [name for name in rows[0] if name not in hidden and any(row[name] is not None for row in rows)]
    columns = sorted(filled, key=lambda name: name in SENTENCES)
    cells = [[cell(name, row[name]) for name in columns] for row in rows]
    print(tabulate(cells, headers=columns, disable_numparse=True))


def cell(column: str, value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, int) and "bytes" in column:
        return size(value)
    if isinstance(value, float):
        return f"{value:.2f}"
    if isinstance(value, timedelta):
        return f"{value.total_seconds():.2f} s"
    if isinstance(value, datetime):
        return value.isoformat(" ", "seconds")
    return printable(str(value))


def _json_value(value: datetime | timedelta) -> str | float:
    return value.isoformat() if isinstance(value, datetime) else value.total_seconds()
