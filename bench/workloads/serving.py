"""Whether `lake-compactor serve` levels off in memory, on a lake whose tables keep being altered and replaced."""

import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from bench.race import Settings, Workload, print_table
from harness import Lake, Store
from harness.servers import Postgres
from harness.user import User

TABLES = 300
MINUTES = 30
PARTS = 6
FLAGS = ("--memory-limit", "64MB", "--check-interval", "1 second")


def change_a_table(lake: Lake, step: int) -> None:
    """Leaves it with files to merge. The lake's size stays level, since each table is replaced in its turn."""
    table = f"t{step % TABLES}"
    lake.sql(f"CREATE OR REPLACE TABLE lake.{table} (id BIGINT, label VARCHAR)")
    lake.fill(table, files=4)
    lake.sql(f"ALTER TABLE lake.{table} ADD COLUMN c{step} INTEGER")


def memory_by_part(lake: Lake, process: subprocess.Popen[bytes], seconds: float) -> list[list[float]]:
    """Changes a table each second at most, and notes the process's memory after each."""
    parts: list[list[float]] = [[] for _ in range(PARTS)]
    start = time.monotonic()
    for step in itertools.count():
        change_a_table(lake, step)
        elapsed = time.monotonic() - start
        if process.poll() is not None:
            raise SystemExit(f"serve ended with status {process.returncode}")
        if elapsed >= seconds:
            break
        parts[int(elapsed / seconds * PARTS)].append(psutil.Process(process.pid).memory_info().rss / 2**20)
        time.sleep(max(0, step + 1 - elapsed))
    return parts


def report_memory(settings: Settings) -> None:
    minutes = MINUTES * settings.scale
    with Postgres() as server, tempfile.TemporaryDirectory() as name:
        user = User(Path(name))
        with Lake(server.catalog(), Store.local(user.project)) as lake:
            tables = "".join(f"CREATE TABLE lake.t{number} (id BIGINT);" for number in range(TABLES))
            lake.sql(f"BEGIN; {tables} COMMIT")
            retention = {"expire_older_than": "30 seconds", "delete_older_than": "30 seconds"}
            lake.call("set_compaction_policy", policy="bin_pack", **retention)
            command = [sys.executable, "-m", "lake_compactor", "serve", f"ducklake:{lake.catalog.address}", *FLAGS]
            with subprocess.Popen(command, env=user.env, stdout=subprocess.DEVNULL) as process:
                try:
                    parts = memory_by_part(lake, process, minutes * 60)
                finally:
                    process.terminate()
            requests = lake.value("SELECT max(id) FROM show_compactions('lake')")
    rows = []
    for number, part in enumerate(parts, start=1):
        rows.append([f"{minutes * number / PARTS:g}", str(len(part)), f"{statistics.mean(part):.0f}"])
    print_table(["up to minute", "tables changed", "mean MiB"], rows)
    growth = statistics.mean(parts[-1] + parts[-2]) / statistics.mean(parts[-3] + parts[-4]) - 1
    print(f"\nIt made {requests} requests. The last third took {growth:+.1%} of memory over the third before it.")


WORKLOADS = {"serve": Workload(f"`serve` on {TABLES} tables under a stream of DDL, on PostgreSQL", report_memory)}
