"""Runs contenders in turn on one lake, and prints their figures."""

import multiprocessing
import os
import statistics
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TypeVar

from bench.contenders import Contender, Figures, SqlCall, Subject
from bench.lakes import Recipe
from harness import EXTENSION, Store

Result = TypeVar("Result")


@dataclass(frozen=True)
class Settings:
    cache: Path
    runs: int
    scale: float
    #: Another build of the extension.
    against: Path | None = None
    #: Text that the name of each contender in a race must hold.
    only: str = ""

    def subject(self, recipe: Recipe) -> Subject:
        folder = recipe.build(self.cache, self.scale)
        return Subject(folder, Store.local(folder), recipe.target_megabytes * 1_000_000, recipe.catalog_in)

    def builds(self, name: str) -> dict[str, Path]:
        """The builds to measure, by the name of their row."""
        if self.against is None:
            return {name: EXTENSION}
        return {name: EXTENSION, f"{name}, other build": self.against}

    def on_each_build(self, name: str, call: SqlCall) -> dict[str, Contender]:
        return {row: replace(call, build=build) for row, build in self.builds(name).items()}


@dataclass(frozen=True)
class Workload:
    title: str
    #: Measures, and prints the results.
    run: Callable[[Settings], None]


def in_new_process(function: Callable[..., Result], *arguments: object, build: Path = EXTENSION) -> Result:
    """The harness of the new process loads `build` as the extension."""
    os.environ["LAKE_COMPACTOR"] = str(build)
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(function, *arguments).result()
    finally:
        os.environ["LAKE_COMPACTOR"] = str(EXTENSION)


def race(subject: Subject, contenders: dict[str, Contender], settings: Settings) -> dict[str, Figures]:
    """Medians of alternating runs, so that a change in the machine's load falls on all alike."""
    runs: dict[str, list[Figures]] = {name: [] for name in contenders if settings.only in name}
    if not runs:
        raise SystemExit(f"--only: '{settings.only}' is in none of {', '.join(contenders)}")
    checksums: set[int] = set()
    for _ in range(settings.runs):
        for name in runs:
            contender = contenders[name]
            build = contender.build if isinstance(contender, SqlCall) else EXTENSION
            figures = in_new_process(contender, subject, build=build)
            runs[name].append(figures)
            checksums |= figures.checksums
    if len(checksums) > 1:
        raise SystemExit(f"the contenders left different rows in {subject.folder.name}")
    return {name: median(figures) for name, figures in runs.items()}


def median(runs: list[Figures]) -> Figures:
    names = [field.name for field in fields(Figures) if field.name != "checksums"]
    middle = Figures()
    for name in names:
        setattr(middle, name, statistics.median(getattr(run, name) for run in runs))
    return middle


def print_table(headings: list[str], rows: Iterable[list[str]]) -> None:
    """A Markdown table whose first column names the rows."""
    print(f"| {' | '.join(headings)} |")
    print("|---" + "|--:" * (len(headings) - 1) + "|")
    for cells in rows:
        print(f"| {' | '.join(cells)} |", flush=True)


def report(results: dict[str, Figures]) -> None:
    """The ratios compare each row with the first."""
    first = next(iter(results.values()))
    rows = []
    for name, row in results.items():
        scan = ""
        if row.scan_cpu_seconds and first.scan_cpu_seconds:
            scan = f"{row.scan_cpu_seconds:.3f} ({row.scan_cpu_seconds / first.scan_cpu_seconds:.2f}x)"
        rows.append(
            [
                name,
                f"{row.cpu_seconds:.2f}",
                f"{first.cpu_seconds / row.cpu_seconds:.1f}x",
                f"{row.wall_seconds:.2f}",
                f"{first.wall_seconds / row.wall_seconds:.1f}x",
                f"{row.peak_mib:.0f}" if row.peak_mib else "",
                f"{row.files:.0f}",
                f"{row.output_bytes / 1e6:.1f} ({row.output_bytes / first.output_bytes:.2f}x)",
                scan,
            ]
        )
    print_table(["", "CPU s", "less CPU", "wall s", "faster", "peak MiB", "files", "output MB", "scan CPU s"], rows)
