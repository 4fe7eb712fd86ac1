"""The compacting SQL functions, with a progress bar. Keyword arguments are those of the SQL function."""

from datetime import timedelta
from typing import NamedTuple

import duckdb

from lake_compactor.progress import run_watched
from lake_compactor.sql import function_call, only


class Group(NamedTuple):
    """What became of one group of files."""

    schema_name: str
    table_name: str
    files_processed: int
    files_created: int
    partition: str | None
    status: str
    reason: str
    row_count: int
    bytes_read: int
    bytes_written: int
    method: str | None
    snapshot_id: int | None
    duration: timedelta | None
    overlap: float | None = None
    overlap_after: float | None = None
    warning: str | None = None


def merge_adjacent_files(
    con: duckdb.DuckDBPyConnection,
    lake: str,
    table: str | None = None,
    *,
    progress: bool | None = None,
    **arguments: object,
) -> list[Group]:
    """Packs small files, with their deletes, into fewer."""
    return _compact("merge_adjacent_files", con, lake, {"table_name": table, **arguments}, progress)


def rewrite_data_files(
    con: duckdb.DuckDBPyConnection,
    lake: str,
    table: str | None = None,
    *,
    progress: bool | None = None,
    **arguments: object,
) -> list[Group]:
    """Writes files anew without their deleted rows."""
    return _compact("rewrite_data_files", con, lake, {"table_name": table, **arguments}, progress)


def compact_lake(
    con: duckdb.DuckDBPyConnection,
    lake: str,
    table: str | None = None,
    *,
    progress: bool | None = None,
    **arguments: object,
) -> list[Group]:
    """Does whatever each table's policy finds due."""
    return _compact("compact_lake", con, lake, {"table_name": table, **arguments}, progress)


def reorganize_files(
    con: duckdb.DuckDBPyConnection,
    lake: str,
    table: str | None = None,
    *,
    progress: bool | None = None,
    **arguments: object,
) -> list[Group]:
    """Clusters, splits and repartitions the files that need it."""
    return _compact("reorganize_files", con, lake, {"table_name": table, **arguments}, progress)


def _compact(
    function: str, con: duckdb.DuckDBPyConnection, lake: str, arguments: dict[str, object], progress: bool | None
) -> list[Group]:
    rows = run_watched(con, function_call(function, [lake], arguments), progress)
    return [Group(**only(row, Group._fields)) for row in rows]
