"""Times the three steps of a compaction apart. Only the second can be spread over machines."""

import statistics
import time
from dataclasses import astuple, dataclass

from bench import lakes
from bench.contenders import Subject, scratch_lake
from bench.race import Settings, Workload, in_new_process


@dataclass(frozen=True)
class Steps:
    tasks: float
    plan_seconds: float
    execute_seconds: float
    commit_seconds: float


def measure(subject: Subject) -> Steps:
    """Executes the tasks one after another on one thread, as a worker of Dask's does."""
    with scratch_lake(subject, compactor=True) as lake:
        start = time.perf_counter()
        tasks = lake.column("SELECT task FROM plan_compaction('lake', policy => 'bin_pack')")
        planned = time.perf_counter()
        results = [lake.value("FROM execute_compaction(?, threads => 1)", task) for task in tasks]
        executed = time.perf_counter()
        statuses = lake.column("SELECT DISTINCT status FROM commit_compaction('lake', ?)", results)
        committed = time.perf_counter()
    if statuses != ["merged"]:
        raise SystemExit(f"the tasks of {subject.folder.name} ended as {statuses}")
    return Steps(len(tasks), planned - start, executed - planned, committed - executed)


def report_serial_share(settings: Settings) -> None:
    print("| lake | tasks | plan s | execute s | commit s | serial share | workers fed |")
    print("|---" + "|--:" * 6 + "|")
    for recipe in (lakes.TINY, lakes.SMALL, lakes.MEDIUM, lakes.PARTITIONS):
        runs = [astuple(in_new_process(measure, settings.subject(recipe))) for _ in range(settings.runs)]
        tasks, plan, execute, commit = map(statistics.median, zip(*runs, strict=True))
        serial = plan + commit
        times = f"{plan:.3f} | {execute:.2f} | {commit:.3f}"
        share = f"{serial / (serial + execute):.1%} | {execute / serial:.0f}"
        print(f"| {recipe.name} | {tasks:.0f} | {times} | {share} |", flush=True)


WORKLOADS = {"steps": Workload("the share of a compaction that one machine must do", report_serial_share)}
