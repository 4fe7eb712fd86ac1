"""Compacts a lake on a Dask cluster: it plans here, executes on the workers, and commits here in batches."""

import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import duckdb
from distributed import Client, Future, as_completed, default_client

from lake_compactor import extension
from lake_compactor.sql import Record, function_call, only, records

Connect = Callable[[], duckdb.DuckDBPyConnection]

#: A commit holds the catalog for a time that grows with its files.
BATCH_FILES = 20_000
#: The arguments that say where a lake is. Every step takes them.
LOCATION = ("metadata_catalog", "metadata_schema", "data_path")

#: On a worker: one database for each call of `compact`.
_databases: dict[str, duckdb.DuckDBPyConnection] = {}
_lock = threading.Lock()


class Executed(NamedTuple):
    """What a worker gave back for a task, and how many files the task replaces."""

    result: str
    input_files: int


class CompactionFailed(RuntimeError):
    """Some groups failed, and the others are committed. `rows` has them all."""

    def __init__(self, message: str, rows: list[Record]) -> None:
        super().__init__(message)
        self.rows = rows


def compact(
    con: duckdb.DuckDBPyConnection,
    lake: str,
    table: str | None = None,
    *,
    client: Client | None = None,
    connect: Connect = extension.connect,
    retries: int = 2,
    batch_seconds: float = 5,
    on_error: str = "raise",
    **options: Any,
) -> list[Record]:
    """Does what the policy finds due, and returns the rows of `compact_lake`.

    `con` has the lake attached. `connect` runs once on each worker, and gives a connection with the extension loaded
    and the secrets of the lake's storage. It needs to attach the lake, under the same name, only if that is encrypted
    or sorted by macros. `options` are the named arguments of the three SQL functions.
    """
    if on_error not in ("raise", "report"):
        raise ValueError(f"on_error must be 'raise' or 'report', not {on_error!r}")
    client = client or default_client()  # type: ignore[no-untyped-call]
    location = only(options, LOCATION)
    of_execution = _settings_of(con, "execute_compaction")
    planning = {name: value for name, value in options.items() if name not in of_execution}
    # Dask runs a task on each of a worker's threads.
    execution = {"threads": 1} | only(options, of_execution)
    committing = location | only(options, _settings_of(con, "commit_compaction")) | {"on_error": "report"}

    def commit(results: list[str]) -> list[Record]:
        return records(con, function_call("commit_compaction", [lake, results], committing))

    plan = records(con, function_call("plan_compaction", [lake], {"table_name": table} | planning))
    # A commit of nothing refuses a read-only lake before any work is done, and names the columns.
    commit([])
    blank = dict.fromkeys(column[0] for column in con.description)

    def uncommitted(group: Record, **changed: str) -> Record:
        return blank | only(group, ("schema_name", "table_name", "partition", "status", "reason")) | changed

    rows = [uncommitted(group) for group in plan if group["task"] is None]
    groups = [group for group in plan if group["task"] is not None]
    run = uuid.uuid4().hex
    futures = client.map(
        _execute,
        [group["task"] for group in groups],
        key=[f"compact-{run}-{number}" for number in range(len(groups))],
        retries=retries,
        run=run,
        connect=connect,
        lake=lake,
        location=location,
        options=execution,
    )
    pending = dict(zip(futures, groups, strict=True))

    def results() -> Iterator[Executed]:
        for future in as_completed(futures):  # type: ignore[no-untyped-call]
            group = pending.pop(future)
            try:
                yield Executed(future.result(), group["files_processed"])
            except Exception as error:
                rows.append(uncommitted(group, status="failed", reason=str(error)))
            # Dask would run it again if the worker that holds its result died.
            future.release()

    try:
        for batch in _batches(results(), batch_seconds):
            rows += commit(batch)
    finally:
        _finish(client, list(pending), run)
    failed = [row for row in rows if row["status"] == "failed"]
    if failed and on_error == "raise":
        first = "compacting {schema_name}.{table_name} failed: {reason}".format_map(failed[0])
        raise CompactionFailed(f"{first} ({len(failed)} of {len(rows)} groups failed)", rows)
    return rows


def _settings_of(con: duckdb.DuckDBPyConnection, function: str) -> list[str]:
    settings = records(con, function_call("compaction_settings", [], {}))
    return [setting["name"] for setting in settings if function in setting["functions"]]


def _batches(tasks: Iterable[Executed], seconds: float) -> Iterator[list[str]]:
    """Each commit aborts the DELETEs that are open on its table, so several results share one."""
    batch: list[str] = []
    files = 0
    last_commit = time.monotonic()
    for task in tasks:
        batch.append(task.result)
        files += task.input_files
        if files >= BATCH_FILES or time.monotonic() - last_commit >= seconds:
            yield batch
            batch = []
            files = 0
            last_commit = time.monotonic()
    if batch:
        yield batch


def _finish(client: Client, unfinished: list[Future[str]], run: str) -> None:
    if client.status == "running":
        client.cancel(unfinished)  # type: ignore[no-untyped-call]
        client.run(_forget, run, on_error="ignore")


def _execute(task: str, run: str, connect: Connect, lake: str, location: Record, options: Record) -> str:
    with _lock:
        if run not in _databases:
            _databases[run] = connect()
        cursor = _databases[run].cursor()
    with cursor:
        attached = cursor.execute("FROM duckdb_databases() WHERE lower(database_name) = lower(?)", [lake]).fetchall()
        if attached:
            options = options | location | {"lake": lake}
        (row,) = records(cursor, function_call("execute_compaction", [task], options))
    return str(row["result"])


def _forget(run: str) -> None:
    """The database closes with its last cursor. Closing it here could block the worker's event loop."""
    _databases.pop(run, None)
