"""Times the three steps of a compaction apart, as Dask takes them. Only the second can be spread over machines."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from bench import lakes
from bench.contenders import Subject, remove_outputs, scratch_lake
from bench.race import Settings, Workload, in_new_process, print_table
from harness import Lake

#: That is about as many input files as `lake_compactor.dask` commits at once.
TASKS_IN_A_COMMIT = 150


def execute(lake: Lake, task: str) -> str:
    with lake.cursor() as worker:
        return str(worker.value("FROM execute_compaction(?, threads => 1)", task))


def measure(subject: Subject) -> tuple[int, dict[str, float]]:
    """The number of tasks, and the CPU seconds of each step. No two steps overlap."""
    seconds = {"plan": 0.0, "execute": 0.0, "commit": 0.0}

    @contextmanager
    def step(name: str) -> Iterator[None]:
        start = time.process_time()
        yield
        seconds[name] += time.process_time() - start

    statuses: Counter[str] = Counter()
    with scratch_lake(subject, compactor=True) as lake, ThreadPoolExecutor(os.cpu_count()) as workers:
        with step("plan"):
            tasks = lake.column("SELECT task FROM plan_compaction('lake', policy => 'bin_pack') WHERE task NOT NULL")
        for first in range(0, len(tasks), TASKS_IN_A_COMMIT):
            with step("execute"):
                results = list(workers.map(partial(execute, lake), tasks[first : first + TASKS_IN_A_COMMIT]))
            with step("commit"):
                statuses.update(lake.column("SELECT status FROM commit_compaction('lake', ?)", results))
            # All outputs together would take 128 GB.
            remove_outputs(subject)
    if statuses != {"merged": len(tasks)}:
        raise SystemExit(f"the tasks of {subject.folder.name} ended as {dict(statuses)}")
    return len(tasks), seconds


def report_share_of_driver(settings: Settings) -> None:
    tasks, seconds = in_new_process(measure, settings.subject(lakes.THOUSAND_TASKS))
    print_table(["step", "CPU s"], [[name, f"{cpu:.2f}"] for name, cpu in seconds.items()])
    share = (seconds["plan"] + seconds["commit"]) / seconds["execute"]
    print(f"\nFor {tasks} tasks the driver takes {share:.2%} of the workers' CPU, so it feeds {1 / share:.0f} of them.")


WORKLOADS = {"steps": Workload("about 1,000 tasks that each merge 128 MB in files of 1 MB", report_share_of_driver)}
