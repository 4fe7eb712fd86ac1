"""What the catalog costs a call: when there is nothing to do, and when it is far away."""

import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

import lake_compactor
from bench import lakes
from bench.contenders import Figures, timed
from bench.race import Settings, Workload, in_new_process, median, print_table
from harness import Catalog, Lake, Store
from harness.proxy import TcpProxy
from harness.servers import Postgres

BUILT_IN = "ducklake_merge_adjacent_files"
OUR_MERGE = "system.merge_adjacent_files"
LATENCY_SECONDS = 0.005

#: The catalog's tables that describe a table with one file, and what a copy changes in each besides the table's id.
COPIED = {
    "ducklake_table": ", 't' || copy AS table_name, uuid() AS table_uuid",
    "ducklake_column": "",
    "ducklake_schema_versions": "",
    "ducklake_table_stats": "",
    "ducklake_table_column_stats": "",
    "ducklake_data_file": ", copy AS data_file_id",
    "ducklake_file_column_stats": ", copy AS data_file_id",
}


def make_compacted_lake(folder: Path, tables: int) -> None:
    """Copies one table of one file in the catalog, since DuckLake would take minutes to create them all."""
    with Lake.local(folder, compactor=False) as lake:
        lake.sql(f"CREATE TABLE lake.t AS SELECT {lakes.EVENTS} FROM range(100) r(i)")
        end = tables + 1
        for name, changes in COPIED.items():
            lake.sql(
                f"""INSERT INTO {lake.metadata}.{name} SELECT row.* REPLACE (copy AS table_id{changes})
                    FROM {lake.metadata}.{name} row, range(2, {end}) copies(copy) ORDER BY copy"""
            )
        lake.sql(
            f"""UPDATE {lake.metadata}.ducklake_snapshot SET next_catalog_id = {end}, next_file_id = {end}
                WHERE snapshot_id > 0"""
        )


def time_idle_call(folder: Path, function: str) -> Figures:
    with Lake.local(folder, compactor=function != BUILT_IN) as lake:
        with timed() as figures:
            groups = lake.call(function)
        if groups:
            raise SystemExit(f"{function} found work in a compacted lake")
    return figures


def report_nothing_to_do(settings: Settings) -> None:
    rows = []
    for tables in (round(200 * settings.scale), round(2000 * settings.scale)):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            make_compacted_lake(folder, tables)
            runs = {"built-in merge": [in_new_process(time_idle_call, folder, BUILT_IN) for _ in range(settings.runs)]}
            for contender, function in (("our merge", OUR_MERGE), ("compact_lake", "compact_lake")):
                for row, build in settings.builds(contender).items():
                    runs[row] = [
                        in_new_process(time_idle_call, folder, function, build=build) for _ in range(settings.runs)
                    ]
        built_in = statistics.median(run.wall_seconds for run in runs["built-in merge"])
        for row, figures in runs.items():
            cpu = statistics.median(run.cpu_seconds for run in figures)
            wall = statistics.median(run.wall_seconds for run in figures)
            rows.append([row, f"{tables:,}", f"{cpu:.3f}", f"{wall:.3f}", f"{built_in / wall:.1f}x"])
    print_table(["", "tables", "CPU s", "wall s", "faster"], rows)


def make_lake_with_work_due(folder: Path, tables: int) -> None:
    """Each table has two files to merge, and each retention is set, so that the report forecasts every step."""
    with Lake.local(folder) as lake:
        for statement in ("CREATE TABLE lake.t{} AS FROM range(50);", "INSERT INTO lake.t{} FROM range(50);"):
            lake.sql(f"BEGIN; {''.join(statement.format(number) for number in range(tables))} COMMIT")
        retentions = {"expire_older_than": "7 days", "delete_older_than": "2 days", "orphans_older_than": "2 days"}
        lake.call("set_compaction_policy", policy="bin_pack", **retentions)


def time_lake_report(folder: Path) -> Figures:
    with Lake.local(folder) as lake, timed() as figures:
        text = str(lake_compactor.report(lake.con, "lake"))
    if "would compact" not in text:
        raise SystemExit(f"the report found no work:\n{text}")
    return figures


def report_lake_report(settings: Settings) -> None:
    tables = max(1, round(2000 * settings.scale))
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make_lake_with_work_due(folder, tables)
        for row, build in settings.builds("report").items():
            figures = median([in_new_process(time_lake_report, folder, build=build) for _ in range(settings.runs)])
            rows.append([row, f"{tables:,}", f"{figures.cpu_seconds:.2f}", f"{figures.wall_seconds:.2f}"])
    print_table(["", "tables", "CPU s", "wall s"], rows)


@dataclass(frozen=True)
class Traffic:
    groups: int
    round_trips: int
    wall_seconds: float


def merge_twice_through_proxy(dsn: str, port: int, store: Store) -> list[Traffic]:
    """The second merge has nothing to do. `dsn` has `{port}` in the place of its port."""
    calls = []
    with TcpProxy(port) as proxy:
        catalog = Catalog(f"postgres:{dsn.format(port=proxy.port)}", ("postgres_scanner",))
        with Lake(catalog, store) as lake:
            proxy.latency = LATENCY_SECONDS
            for _ in range(2):
                before = len(proxy.requests)
                with timed() as figures:
                    groups = lake.merge()
                calls.append(Traffic(len(groups), len(proxy.requests) - before, figures.wall_seconds))
    return calls


def report_round_trips(settings: Settings) -> None:
    rows = []
    with Postgres() as postgres:
        for tables in (max(1, round(10 * settings.scale)), round(100 * settings.scale)):
            for row, build in settings.builds("our merge").items():
                with tempfile.TemporaryDirectory() as folder:
                    database = postgres.database()
                    store = Store.local(Path(folder))
                    with Lake(postgres.catalog(database), store, compactor=False) as lake:
                        lakes.many_tables(lake, 3 * tables)
                    dsn = postgres.dsn(database).replace(f"port={postgres.port}", "port={port}")
                    for call in in_new_process(merge_twice_through_proxy, dsn, postgres.port, store, build=build):
                        rows.append(
                            [row, f"{tables}", f"{call.groups}", f"{call.round_trips}", f"{call.wall_seconds:.2f}"]
                        )
    print_table(["", "tables", "groups merged", "round trips", "wall s"], rows)


WORKLOADS = {
    "nothing_to_do": Workload("a call on 200 and on 2,000 tables that need no merge", report_nothing_to_do),
    "report": Workload("the report on 2,000 tables with work due, which must take under 5 s", report_lake_report),
    "round_trips": Workload("10 and 100 tables on PostgreSQL, with 5 ms added to each round trip", report_round_trips),
}
