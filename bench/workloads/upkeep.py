"""Upkeep on large and on long-lived lakes. The large ones are made of catalog rows alone, written in bulk."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any

from bench.contenders import Figures, timed
from bench.race import Settings, Workload, in_new_process, print_table
from harness import Catalog, Lake, Store, bulk
from harness.proxy import TcpProxy
from harness.servers import Postgres
from harness.usage import peak_memory_mib

AT_ONCE = dict.fromkeys(("expire_older_than", "delete_older_than", "orphans_older_than", "longest_transaction"), "0s")
COLUMNS = 10


@dataclass(frozen=True)
class LargeLake:
    server: Postgres
    database: str
    store: Store

    def catalog(self, port: int | None = None) -> Catalog:
        return self.server.catalog(self.database, port)

    def execute(self, statements: str) -> None:
        with self.server.connect(self.database) as connection:
            connection.execute(statements.encode())


@contextmanager
def large_lake(
    server: Postgres, tables: int, files: int, snapshots: int, with_statistics: bool, with_stored_files: bool = True
) -> Iterator[LargeLake]:
    """Each table has `files` full-size files, which are not in storage. Every tenth snapshot has ended a small one."""
    with tempfile.TemporaryDirectory() as folder:
        large = LargeLake(server, server.database(), Store.local(Path(folder)))
        with Lake(large.catalog(), large.store, compactor=False) as lake:
            lake.sql(f"CREATE TABLE lake.t1 ({', '.join(f'c{number} BIGINT' for number in range(1, COLUMNS + 1))})")
        live = tables * files
        ended = range(10, snapshots, 10)
        large.execute(
            f"""INSERT INTO ducklake_table SELECT t, gen_random_uuid(), 1, NULL, 0, 't' || t, 't' || t || '/', true
                FROM generate_series(2, {tables}) t;
            INSERT INTO ducklake_column (column_id, begin_snapshot, table_id, column_order, column_name, column_type,
                                         nulls_allowed)
                SELECT c, 1, t, c, 'c' || c, 'int64', true
                FROM generate_series(2, {tables}) t, generate_series(1, {COLUMNS}) c;
            INSERT INTO ducklake_table_stats SELECT t, {files} * 1000, {files} * 1000, {files} * 512e6
                FROM generate_series(1, {tables}) t;
            INSERT INTO ducklake_table_column_stats (table_id, column_id, contains_null, min_value, max_value)
                SELECT table_id, column_id, false, '0', '{2 * live}' FROM ducklake_column;
            UPDATE ducklake_snapshot SET snapshot_time = now() - INTERVAL '31 days';
            INSERT INTO ducklake_snapshot SELECT s, now() - INTERVAL '30 days' + s * INTERVAL '1 second', 1,
                {tables + 1}, {live + snapshots} FROM generate_series(2, {snapshots}) s;
            INSERT INTO ducklake_snapshot_changes (snapshot_id, changes_made)
                SELECT s, 'inserted_into_table:' || 1 + s % {tables} FROM generate_series(2, {snapshots}) s;
            INSERT INTO ducklake_data_file (data_file_id, table_id, begin_snapshot, end_snapshot, path,
                    path_is_relative, file_format, record_count, file_size_bytes, footer_size, row_id_start)
                SELECT f, 1 + f % {tables}, 2, NULL, f || '.parquet', true, 'parquet', 1000, 512e6, 1000,
                       f / {tables} * 1000 FROM generate_series(0, {live - 1}) f
                UNION ALL
                SELECT {live} + s, 1 + s / 10 % {tables}, s / 2, s, 'ended' || s || '.parquet',
                       true, 'parquet', 1, 0, 0, 0
                FROM generate_series({ended.start}, {ended.stop - 1}, {ended.step}) s;
            INSERT INTO ducklake_file_column_stats (data_file_id, table_id, column_id, value_count, null_count,
                                                    min_value, max_value)
                SELECT data_file_id, table_id, c, 1000, 0, 2 * data_file_id, 2 * data_file_id
                FROM ducklake_data_file, generate_series(1, {COLUMNS if with_statistics else 0}) c;
            ANALYZE"""
        )
        for snapshot in ended if with_stored_files else ():
            path = Path(large.store.path, "main", f"t{1 + snapshot // 10 % tables}", f"ended{snapshot}.parquet")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        yield large


def maintain_once(catalog: Catalog, store: Store) -> tuple[Figures, int, int]:
    with Lake(catalog, store) as lake, timed() as figures:
        rows = lake.call("maintain_lake", **AT_ONCE)
    return figures, sum(row["snapshots_expired"] for row in rows), sum(row["files_removed"] for row in rows)


def report_many_snapshots(settings: Settings) -> None:
    tables = int(1000 * settings.scale)
    rows = []
    first_seconds = None
    with Postgres() as server:
        for snapshots in (int(10_000 * settings.scale), int(100_000 * settings.scale)):
            runs = []
            for _ in range(settings.runs):
                with large_lake(server, tables, 10, snapshots, with_statistics=True) as large:
                    figures, expired, removed = in_new_process(maintain_once, large.catalog(), large.store)
                if expired != snapshots:
                    raise SystemExit(f"{expired} of {snapshots} snapshots were expired")
                runs.append(figures)
            seconds = statistics.median(run.wall_seconds for run in runs)
            first_seconds = first_seconds or seconds
            cpu_seconds = statistics.median(run.cpu_seconds for run in runs)
            peak_mib = max(run.peak_mib for run in runs)
            ratio = f"{seconds / first_seconds:.1f}x"
            rows.append(
                [f"{expired:,}", f"{removed:,}", f"{seconds:.2f}", ratio, f"{cpu_seconds:.2f}", f"{peak_mib:.0f}"]
            )
    print_table(["snapshots expired", "files removed", "wall s", "of the first", "CPU s", "peak MiB"], rows)


def commit_until(catalog: Catalog, store: Store, ready: Event, stop: Event) -> list[float]:
    """The seconds of each INSERT, at most ten a second. The first, which loads the catalog, does not count."""
    seconds = []
    with Lake(catalog, store, compactor=False) as lake:
        lake.fill("written", files=2, rows=1)
        ready.set()
        while not stop.wait(0.1):
            start = time.perf_counter()
            lake.sql("INSERT INTO lake.written VALUES (1, 'a')")
            seconds.append(time.perf_counter() - start)
    return seconds


def expire_once(catalog: Catalog, store: Store) -> tuple[Figures, int, float]:
    """The call's figures, the snapshots that it expired, and the peak MiB of DuckLake's ATTACH before it."""
    with Lake(catalog, store) as lake:
        attached_mib = peak_memory_mib()
        with timed() as figures:
            rows = lake.call("maintain_lake", expire_older_than="7 days")
    return figures, sum(row["snapshots_expired"] for row in rows), attached_mib


def report_expiry_beside_a_writer(large: LargeLake, tables_left: int) -> None:
    """The call runs in a process of its own, so its peak memory is not the writer's."""
    ready, stop = Event(), Event()
    with ThreadPoolExecutor() as threads:
        writer = threads.submit(commit_until, large.catalog(), large.store, ready, stop)
        try:
            while not ready.wait(1) and not writer.done():
                pass
            figures, expired, attached_mib = in_new_process(expire_once, large.catalog(), large.store)
        finally:
            stop.set()
    commits = writer.result()
    with large.server.connect(large.database) as connection:
        if connection.execute("SELECT count(*) FROM ducklake_table").fetchone() != (tables_left + 1,):
            raise SystemExit("the dropped tables are still in the catalog")
    cells = [f"{expired:,}", f"{figures.wall_seconds:.1f}", f"{figures.peak_mib:.0f}", f"{attached_mib:.0f}"]
    cells += [f"{len(commits):,}", f"{statistics.median(commits):.3f}", f"{max(commits):.3f}"]
    headings = ["snapshots expired", "wall s", "peak MiB", "before the call"]
    print_table([*headings, "writer's commits", "median s", "slowest s"], [cells])


def report_dropped_tables(settings: Settings) -> None:
    with Postgres() as server, large_lake(server, 1, 1, 2, with_statistics=True) as large:
        for statement in bulk.dropped_tables(int(50_000 * settings.scale), per_snapshot=1):
            large.execute(statement)
        large.execute("ANALYZE ducklake_table, ducklake_column, ducklake_snapshot, ducklake_snapshot_changes")
        report_expiry_beside_a_writer(large, tables_left=1)


def report_million_snapshots(settings: Settings) -> None:
    snapshots = int(1_000_000 * settings.scale)
    with (
        Postgres() as server,
        large_lake(server, 1000, 10, snapshots, with_statistics=True, with_stored_files=False) as large,
    ):
        report_expiry_beside_a_writer(large, tables_left=1000)


def idle_rounds(catalog: Catalog, store: Store, rounds: int) -> list[float]:
    """The CPU seconds of each round."""
    seconds = []
    with Lake(catalog, store) as lake:
        for _ in range(rounds):
            start = time.process_time()
            if lake.call("run_compactor"):
                raise SystemExit("the lake was not idle")
            seconds.append(time.process_time() - start)
    return seconds


def delayed_idle_round(large: LargeLake) -> tuple[int, float]:
    """The round trips and the wall seconds of a second round, with 5 ms added to each round trip."""
    with TcpProxy(large.server.port) as proxy, Lake(large.catalog(proxy.port), large.store) as lake:
        lake.call("run_compactor")
        proxy.requests.clear()
        proxy.latency = 0.005
        start = time.perf_counter()
        lake.call("run_compactor")
        return len(proxy.requests), time.perf_counter() - start


def report_idle_round(settings: Settings) -> None:
    rows = []
    with Postgres() as server:
        for tables in (int(100 * settings.scale), int(1000 * settings.scale)):
            with large_lake(server, tables, 100, 2, with_statistics=False) as large:
                first, *later = in_new_process(idle_rounds, large.catalog(), large.store, 3 + settings.runs)
                trips, seconds = delayed_idle_round(large)
            cpu = [f"{first:.2f}", f"{statistics.median(later):.3f}"]
            rows.append([f"{tables:,}", f"{100 * tables:,}", *cpu, str(trips), f"{seconds:.2f}"])
    print_table(["tables", "files", "first CPU s", "later CPU s", "round trips", "wall s at 5 ms each"], rows)


def planning_seconds(lake: Lake) -> float:
    """Each lookup is for a value between two files' bounds, so that all its time is spent on choosing files."""
    seconds = []
    for table in range(1, 12):
        start = time.perf_counter()
        lake.sql(f"FROM lake.t{table} WHERE c3 = {2 * table + 1}")
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def report_advised_indexes(settings: Settings) -> None:
    tables = max(12, int(1000 * settings.scale))
    with (
        Postgres() as server,
        large_lake(server, tables, 100, 2, with_statistics=True) as large,
        Lake(large.catalog(), large.store) as lake,
    ):
        without = planning_seconds(lake)
        rows = [["none", f"{1000 * without:.0f}", "1.0x"]]
        for statement in lake.column("SELECT remedy FROM check_lake('lake', 't1') WHERE severity = 'advice'"):
            large.execute(statement)
            seconds = planning_seconds(lake)
            rows.append([f"and {statement.split('.', 1)[1]}", f"{1000 * seconds:.0f}", f"{without / seconds:.1f}x"])
    print_table(["indexes", "ms for a lookup", "faster"], rows)


def catalog_rows(lake: Lake) -> int:
    names = ["snapshot", "snapshot_changes", "data_file", "delete_file", "file_column_stats"]
    tables = [f"ducklake_{name}" for name in [*names, "files_scheduled_for_deletion", "inlined_delete_1"]]
    tables += lake.column(f"SELECT table_name FROM {lake.metadata}.ducklake_inlined_data_tables")
    return sum(lake.value(f"SELECT count(*) FROM {lake.metadata}.{table}") for table in tables)


def stream_levels(function: str, arguments: dict[str, Any]) -> list[str]:
    """Mean catalog rows and stored files in commits 50 to 150 and 200 to 300, with a call after every tenth."""
    rows: dict[int, int] = {}
    files: dict[int, int] = {}
    with tempfile.TemporaryDirectory() as folder, Lake.local(Path(folder), data_inlining_row_limit=10) as lake:
        for commit in range(300):
            if commit % 3 == 2:
                lake.sql(f"UPDATE lake.t SET label = 'changed' WHERE id IN (0, {100 * (commit - 1)})")
            else:
                lake.fill(files=1, rows=2 if commit % 3 else 50, start=100 * commit)
            if commit % 10 == 9:
                lake.call(function, **arguments)
                rows[commit] = catalog_rows(lake)
                files[commit] = len(lake.stored_files())
    cells = []
    for levels in (rows, files):
        early = statistics.mean(level for commit, level in levels.items() if 50 <= commit < 150)
        late = statistics.mean(level for commit, level in levels.items() if commit >= 200)
        cells += [f"{early:.1f}", f"{late:.1f} ({late / early:.2f}x)"]
    return cells


def report_levelling_off(_: Settings) -> None:
    calls: dict[str, dict[str, Any]] = {"compact_lake": {}, "maintain_lake": AT_ONCE}
    rows = [[function, *in_new_process(stream_levels, function, arguments)] for function, arguments in calls.items()]
    print_table(["", "catalog rows, early", "late", "files on disk, early", "late"], rows)


WORKLOADS = {
    "many_snapshots": Workload("maintain_lake on 1,000 tables on PostgreSQL", report_many_snapshots),
    "dropped_tables": Workload("Expiry of 50,000 dropped tables on PostgreSQL, beside a writer", report_dropped_tables),
    "million_snapshots": Workload(
        "Expiry of 1,000,000 snapshots on PostgreSQL, beside a writer", report_million_snapshots
    ),
    "idle_round": Workload("run_compactor with nothing to do, on PostgreSQL", report_idle_round),
    "advised_indexes": Workload(
        "A lookup among 100,000 files, by the indexes that check_lake advises", report_advised_indexes
    ),
    "levelling_off": Workload("300 commits of inserts and updates", report_levelling_off),
}
