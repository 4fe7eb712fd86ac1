"""How unattended compaction disturbs a writer that updates rows half of the time, and how it keeps up with it."""

import random
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import duckdb

from bench.race import Settings, Workload, in_new_process, print_table
from harness import Catalog, Lake, Store
from harness.servers import Postgres

STATEMENTS = 300
FILES = 10
ROWS_IN_A_FILE = 20_000


@dataclass
class Disturbance:
    statements: int
    aborted: int = 0
    most_files: int = 0
    compactions: int = 0
    deleted_share: float = 0


def update_beside_compactor(lake: Lake, statements: int, is_sorted: bool) -> Disturbance:
    """Each UPDATE adds a file. The table starts with enough deleted rows for a major compaction."""
    lake.fill(files=FILES, rows=ROWS_IN_A_FILE)
    lake.sql("DELETE FROM lake.t WHERE id % 10 < 3")
    if is_sorted:
        lake.sql("ALTER TABLE lake.t SET SORTED BY (id)")
    live_files = f"SELECT count(*) FROM {lake.metadata}.ducklake_data_file WHERE end_snapshot IS NULL"
    chance = random.Random(1)
    found = Disturbance(statements)
    lake.call("start_compactor", check_interval="1 second")
    for _ in range(statements):
        first = chance.randrange(FILES * ROWS_IN_A_FILE - 20)
        start = time.perf_counter()
        try:
            lake.sql(f"UPDATE lake.t SET label = 'new' WHERE id BETWEEN {first} AND {first + 20}")
        except duckdb.TransactionException:
            found.aborted += 1
        idle_until = 2 * time.perf_counter() - start
        found.most_files = max(found.most_files, lake.value(live_files))
        time.sleep(max(0, idle_until - time.perf_counter()))
    lake.call("stop_compactor")
    found.compactions = lake.value("SELECT count(*) FROM lake.snapshots() WHERE author = 'lake_compactor'")
    found.deleted_share = lake.value("SELECT deleted_share FROM compaction_status('lake')")
    return found


def measure(kind: str, statements: int, is_sorted: bool) -> Disturbance:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        catalog = stack.enter_context(Postgres()).catalog() if kind == "PostgreSQL" else Catalog.duckdb(folder)
        lake = stack.enter_context(Lake(catalog, Store.local(folder)))
        return update_beside_compactor(lake, statements, is_sorted)


def workload(kind: str) -> Workload:
    def report(settings: Settings) -> None:
        rows = []
        for table, is_sorted in (("unsorted", False), ("sorted", True)):
            for name, build in settings.builds(table).items():
                found = in_new_process(measure, kind, round(STATEMENTS * settings.scale), is_sorted, build=build)
                aborted = f"{found.aborted} ({found.aborted / found.statements:.1%})"
                figures = [found.statements, aborted, found.most_files, found.compactions, f"{found.deleted_share:.1%}"]
                rows.append([name, *map(str, figures)])
        print_table(["table", "UPDATEs", "aborted", "most files", "compactions", "deleted rows at the end"], rows)

    return Workload(f"a writer that is idle half the time, on a {kind} catalog", report)


WORKLOADS = {"busy": workload("DuckDB"), "busy_postgres": workload("PostgreSQL")}
