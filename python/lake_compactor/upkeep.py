"""A lake's upkeep, its check and its repair. Keyword arguments are those of the SQL function."""

from datetime import datetime, timedelta
from typing import NamedTuple

import duckdb

from lake_compactor.progress import run_watched
from lake_compactor.sql import function_call, only, records


class Step(NamedTuple):
    """What one step of the upkeep did, for one group of files, one table or the lake."""

    step: str
    schema_name: str | None
    table_name: str | None
    files_processed: int | None
    files_created: int | None
    partition: str | None
    status: str
    reason: str
    row_count: int | None
    bytes_read: int | None
    bytes_written: int | None
    method: str | None
    snapshot_id: int | None
    duration: timedelta | None
    overlap: float | None
    overlap_after: float | None
    warning: str | None
    snapshots_expired: int | None
    files_removed: int | None
    bytes_removed: int | None
    retained_until: datetime | None


class Problem(NamedTuple):
    """Something that is wrong with a lake, and what to do about it."""

    severity: str
    schema_name: str | None
    table_name: str | None
    path: str | None
    problem: str
    remedy: str


class Repair(NamedTuple):
    """What became of one problem."""

    schema_name: str | None
    table_name: str | None
    path: str | None
    problem: str
    status: str
    reason: str
    snapshot_id: int | None
    rows_lost: int | None
    lost_between: str | None


class Takeover(NamedTuple):
    """Which catalog owns a data path now, and which did."""

    data_path: str
    owner: str
    previous_owner: str | None


def maintain_lake(
    con: duckdb.DuckDBPyConnection,
    lake: str,
    table: str | None = None,
    *,
    progress: bool | None = None,
    **arguments: object,
) -> list[Step]:
    """Flushes and compacts. Where a retention is set, it also expires snapshots and removes files."""
    rows = run_watched(con, function_call("maintain_lake", [lake], {"table_name": table, **arguments}), progress)
    return [Step(**only(row, Step._fields)) for row in rows]


def check_lake(
    con: duckdb.DuckDBPyConnection,
    lake: str,
    table: str | None = None,
    *,
    progress: bool | None = None,
    **arguments: object,
) -> list[Problem]:
    """Lists a lake's problems, and changes nothing."""
    rows = run_watched(con, function_call("check_lake", [lake], {"table_name": table, **arguments}), progress)
    return [Problem(**only(row, Problem._fields)) for row in rows]


def repair_lake(
    con: duckdb.DuckDBPyConnection,
    lake: str,
    table: str | None = None,
    *,
    progress: bool | None = None,
    **arguments: object,
) -> list[Repair]:
    """Mends what `check_lake` finds. It gives up rows only under `drop_unreadable=True`."""
    rows = run_watched(con, function_call("repair_lake", [lake], {"table_name": table, **arguments}), progress)
    return [Repair(**only(row, Repair._fields)) for row in rows]


def claim_lake(con: duckdb.DuckDBPyConnection, lake: str, **arguments: object) -> Takeover:
    """Makes this catalog the one that may remove files from its data path, as after a move or a restore."""
    (row,) = records(con, function_call("claim_lake", [lake], arguments))
    return Takeover(**only(row, Takeover._fields))
