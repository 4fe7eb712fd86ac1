"""What a call costs on a lake of many tables: with nothing to do, and with a distant catalog."""

import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bench import lakes
from bench.contenders import Figures, Subject, scratch_lake, timed
from bench.race import Settings, Workload, in_new_process, print_table
from harness import Lake, Store
from harness.proxy import TcpProxy
from harness.servers import Postgres

BUILT_IN = "ducklake_merge_adjacent_files"
OURS = "system.merge_adjacent_files"
ADDED_SECONDS = 0.005


def one_file_each(lake: Lake, tables: int) -> None:
    creations = [f"CREATE TABLE lake.t{number} AS FROM range(100) r(id);" for number in range(tables)]
    lake.sql(f"BEGIN; {''.join(creations)} COMMIT")


def idle_call(subject: Subject, function: str) -> Figures:
    with scratch_lake(subject, compactor=function == OURS) as lake, timed() as figures:
        if lake.call(function):
            raise SystemExit(f"{function} found work in {subject.folder.name}")
    return figures


def report_nothing_to_do(settings: Settings) -> None:
    rows = []
    for tables in (200, 2000):
        subject = settings.subject(lakes.Recipe("idle", tables, one_file_each))
        row = [f"{tables * settings.scale:,.0f}"]
        walls = []
        for function in (BUILT_IN, OURS):
            runs = [in_new_process(idle_call, subject, function) for _ in range(settings.runs)]
            walls.append(statistics.median(run.wall_seconds for run in runs))
            row += [f"{statistics.median(run.cpu_seconds for run in runs):.3f}", f"{walls[-1]:.3f}"]
        rows.append([*row, f"{walls[0] / walls[1]:.1f}x"])
    print_table(["tables", "built-in CPU s", "built-in wall s", "our CPU s", "our wall s", "faster"], rows)


@dataclass(frozen=True)
class DistantCall:
    round_trips: int
    wall_seconds: float


def distant_calls(postgres: Postgres, tables: int, function: str) -> list[DistantCall]:
    """A call that merges three files in each table, and the next one, which finds nothing."""
    calls = []
    with tempfile.TemporaryDirectory() as folder, TcpProxy(postgres.port) as proxy:
        with Lake(postgres.catalog(port=proxy.port), Store.local(Path(folder))) as lake:
            lakes.many_tables(lake, 3 * tables)
            proxy.latency = ADDED_SECONDS
            for groups in (tables, 0):
                proxy.requests.clear()
                with timed() as figures:
                    if len(lake.call(function)) != groups:
                        raise SystemExit(f"{function} did not merge {groups} groups")
                calls.append(DistantCall(len(proxy.requests), figures.wall_seconds))
    return calls


def report_round_trips(settings: Settings) -> None:
    rows = []
    with Postgres() as postgres:
        for name, function, counts in (("built-in", BUILT_IN, (3, 30)), ("ours", OURS, (3, 30, 300))):
            for count in counts:
                tables = max(1, round(count * settings.scale))
                row = [name, str(tables)]
                for call in distant_calls(postgres, tables, function):
                    row += [str(call.round_trips), f"{call.wall_seconds:.2f}"]
                rows.append(row)
    print_table(
        ["", "tables", "merge: round trips", "merge: s", "nothing to do: round trips", "nothing to do: s"], rows
    )


WORKLOADS = {
    "nothing_to_do": Workload("a call that finds nothing, on tables of one file", report_nothing_to_do),
    "round_trips": Workload("a PostgreSQL catalog, with 5 ms added to each round trip", report_round_trips),
}
