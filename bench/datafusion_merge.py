"""The merge of the crate `datafusion-ducklake`, through the small program in `datafusion/`."""

import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from bench.contenders import Figures, Subject, scan_cpu_seconds, scratch_lake
from harness import literal


def build(cache: Path) -> Path:
    """The first build takes most of an hour on two cores."""
    manifest = Path(__file__).parent / "datafusion" / "Cargo.toml"
    target = cache / "datafusion"
    subprocess.run(["cargo", "build", "--release", "--manifest-path", manifest, "--target-dir", target], check=True)
    return target / "release" / "datafusion-merge"


@dataclass(frozen=True)
class DataFusionMerge:
    """It needs an SQLite catalog. Its times include the start of its process, and its memory is not measured."""

    program: Path

    def __call__(self, subject: Subject) -> Figures:
        with scratch_lake(subject) as lake:
            columns = ", ".join(lake.column("SELECT column_name FROM (DESCRIBE lake.t)"))
            rows_before = lake.value(f"SELECT sum(hash({columns})) FROM lake.t")
            lake.detach()
            figures = self.timed_merge(lake.catalog.address, subject.target_bytes)

            # It leaves ids NULL in a catalog that DuckLake made, and DuckLake then fails. So we read its files.
            lake.sql(f"ATTACH {literal(lake.catalog.address)} AS catalog")
            names = lake.column("SELECT path FROM catalog.ducklake_data_file WHERE end_snapshot IS NULL")
            paths = [subject.folder / "data" / "main" / "t" / name for name in names]
            rows = f"(SELECT {columns} FROM read_parquet([{', '.join(map(literal, paths))}]))"
            if lake.value(f"SELECT sum(hash({columns})) FROM {rows}") != rows_before:
                raise SystemExit(f"datafusion-ducklake left other rows in {subject.folder.name}")
            figures.files = len(paths)
            figures.output_bytes = sum(path.stat().st_size for path in paths)
            figures.scan_cpu_seconds = scan_cpu_seconds(lake.con, rows)
        return figures

    def timed_merge(self, catalog: str, target_bytes: int) -> Figures:
        os.sync()
        wall = time.perf_counter()
        before = os.times()
        subprocess.run([self.program, catalog, str(target_bytes)], check=True)
        after = os.times()
        cpu = after.children_user + after.children_system - before.children_user - before.children_system
        return Figures(cpu_seconds=cpu, wall_seconds=time.perf_counter() - wall)
