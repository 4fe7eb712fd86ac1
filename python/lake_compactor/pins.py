"""Pins, which keep snapshots from expiring. Keyword arguments are those of the SQL function."""

from datetime import datetime
from typing import NamedTuple

import duckdb

from lake_compactor.sql import Record, function_call, only, records


class Pin(NamedTuple):
    """A named hold on a snapshot."""

    name: str
    snapshot_id: int
    snapshot_time: datetime | None
    changes: bool
    pinned_at: datetime
    expires_at: datetime | None
    status: str


def pin_snapshot(con: duckdb.DuckDBPyConnection, lake: str, name: str, **arguments: object) -> Pin:
    """Pins `snapshot_id`, the snapshot at `snapshot_time`, or else the latest. A pin of that name is moved."""
    (row,) = records(con, function_call("pin_snapshot", [lake, name], arguments))
    return Pin(**only(row, Pin._fields))


def unpin_snapshot(con: duckdb.DuckDBPyConnection, lake: str, name: str, **arguments: object) -> Pin:
    """Removes a pin, and returns it."""
    (row,) = records(con, function_call("unpin_snapshot", [lake, name], arguments))
    return Pin(**only(row, Pin._fields))


def snapshot_pins(con: duckdb.DuckDBPyConnection, lake: str, **arguments: object) -> list[Pin]:
    """Lists the pins, that of the oldest snapshot first."""
    return [Pin(**only(row, Pin._fields)) for row in records(con, function_call("snapshot_pins", [lake], arguments))]


def lagging_readers(con: duckdb.DuckDBPyConnection, lake: str, pins: list[Record]) -> list[Record]:
    """Of the pins in force, those with `changes` that are behind the latest snapshot. They hold newer rows back."""
    readers = [pin for pin in pins if pin["changes"]]
    if not readers:
        return []
    ((latest,),) = con.execute("FROM ducklake_current_snapshot(?)", [lake]).fetchall()
    return [pin for pin in readers if pin["snapshot_id"] < latest]
