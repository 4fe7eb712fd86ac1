"""Runs contenders in turn on one lake, and prints their figures."""

import multiprocessing
import statistics
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TypeVar

from bench.contenders import Contender, Figures, Subject
from bench.lakes import Recipe
from harness import Store

Result = TypeVar("Result")


@dataclass(frozen=True)
class Settings:
    cache: Path
    runs: int
    scale: float

    def subject(self, recipe: Recipe) -> Subject:
        folder = recipe.build(self.cache, self.scale)
        return Subject(folder, Store.local(folder), recipe.target_megabytes * 1_000_000)


def in_new_process(function: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def race(subject: Subject, contenders: dict[str, Contender], runs: int) -> dict[str, Figures]:
    """Medians of alternating runs, so that a change in the machine's load falls on all alike."""
    rounds = [{name: in_new_process(run, subject) for name, run in contenders.items()} for _ in range(runs)]
    if len({checksum for results in rounds for figures in results.values() for checksum in figures.checksums}) > 1:
        raise SystemExit(f"the contenders left different rows in {subject.folder.name}")
    return {name: _median([results[name] for results in rounds]) for name in contenders}


def _median(runs: list[Figures]) -> Figures:
    names = [field.name for field in fields(Figures) if field.name != "checksums"]
    median = Figures()
    for name in names:
        setattr(median, name, statistics.median(getattr(run, name) for run in runs))
    return median


def report(results: dict[str, Figures]) -> None:
    """A Markdown table. The ratios compare each row with the first."""
    print("| | CPU s | less CPU | wall s | faster | peak MiB | files | output MB | scan CPU s |")
    print("|---" + "|--:" * 8 + "|")
    baseline = next(iter(results.values()))
    for name, row in results.items():
        cells = [
            name,
            f"{row.cpu_seconds:.2f}",
            f"{baseline.cpu_seconds / row.cpu_seconds:.1f}x",
            f"{row.wall_seconds:.2f}",
            f"{baseline.wall_seconds / row.wall_seconds:.1f}x",
            f"{row.peak_mib:.0f}",
            f"{row.files:.0f}",
            f"{row.output_bytes / 1e6:.1f}",
            f"{row.scan_cpu_seconds:.3f}" if row.scan_cpu_seconds else "",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
