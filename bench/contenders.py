"""The things that are timed. Each runs in a process of its own, and leaves the lake as it found it."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb

from harness import EXTENSION, Catalog, Lake, Store, connect, literal
from harness.usage import peak_memory_mib


@dataclass(frozen=True)
class Subject:
    """A built lake. `store` holds its files, which are in `folder` too."""

    folder: Path
    store: Store
    target_bytes: int
    #: Names the catalog in a folder.
    catalog_in: Callable[[Path], Catalog]


@dataclass
class Figures:
    cpu_seconds: float = 0
    wall_seconds: float = 0
    peak_mib: float = 0
    files: float = 0
    output_bytes: float = 0
    scan_cpu_seconds: float = 0
    #: Of the rows, where the result is a DuckLake.
    checksums: set[int] = field(default_factory=set)


Contender = Callable[[Subject], Figures]


@contextmanager
def timed() -> Iterator[Figures]:
    figures = Figures()
    os.sync()
    wall = time.perf_counter()
    cpu = time.process_time()
    yield figures
    figures.wall_seconds = time.perf_counter() - wall
    figures.cpu_seconds = time.process_time() - cpu
    figures.peak_mib = peak_memory_mib()


@contextmanager
def scratch_folder(subject: Subject) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=subject.folder.parent) as folder:
        yield Path(folder)


@contextmanager
def scratch_lake(subject: Subject, compactor: bool = False) -> Iterator[Lake]:
    """A copy of the catalog over the same files. Compaction deletes no input, so only its outputs need removing."""
    with scratch_folder(subject) as folder:
        shutil.copy(subject.catalog_in(subject.folder).address.removeprefix("sqlite:"), folder)
        try:
            with Lake(subject.catalog_in(folder), subject.store, compactor=compactor, override_data_path=True) as lake:
                yield lake
        finally:
            remove_outputs(subject)


def remove_outputs(subject: Subject) -> None:
    built = (subject.folder / "built").stat().st_mtime
    for path in (subject.folder / "data").rglob("*.parquet"):
        if path.stat().st_mtime > built:
            path.unlink()


def scan_cpu_seconds(con: duckdb.DuckDBPyConnection, source: str) -> float:
    def scan() -> float:
        start = time.process_time()
        con.execute(f"SELECT max(hash(COLUMNS(*))) FROM {source}").fetchall()
        return time.process_time() - start

    return min(scan() for _ in range(3))


def checksum(lake: Lake) -> int:
    """It leaves out the ids of a sorted table's rows, since the built-in merge gives those new ones."""
    is_sorted = lake.value(f"SELECT count(*) > 0 FROM {lake.metadata}.ducklake_sort_info")
    columns = "t" if is_sorted else "rowid, t"
    return int(lake.value(f"SELECT sum(hash({columns})) FROM lake.t t"))


@dataclass(frozen=True)
class SqlCall:
    function: str
    arguments: dict[str, Any] = field(default_factory=dict)
    build: Path = EXTENSION

    def __call__(self, subject: Subject) -> Figures:
        with scratch_lake(subject, compactor=not self.function.startswith("ducklake_")) as lake:
            with timed() as figures:
                lake.call(self.function, **self.arguments)
            ((figures.files, figures.output_bytes),) = lake.sql(
                """SELECT sum(file_count), sum(file_size_bytes + delete_file_size_bytes)
                   FROM ducklake_table_info('lake')"""
            )
            figures.checksums = {checksum(lake)}
            figures.scan_cpu_seconds = scan_cpu_seconds(lake.con, "lake.t")
        return figures


def delta_rs(subject: Subject) -> Figures:
    """`optimize.compact` on Delta tables of the very same files. It does not sort."""
    # Imported here so that it adds nothing to the other contenders' memory.
    import deltalake

    with scratch_folder(subject) as scratch:
        shutil.copytree(delta_tables(subject.folder), scratch / "delta", copy_function=os.link)
        tables = {folder.name: deltalake.DeltaTable(folder) for folder in (scratch / "delta").iterdir()}
        with timed() as figures:
            for table in tables.values():
                table.optimize.compact(target_size=subject.target_bytes)
        paths = [path for table in tables.values() for path in table.file_uris()]
        figures.files = len(paths)
        figures.output_bytes = sum(Path(path).stat().st_size for path in paths)
        scanned = ", ".join(map(literal, tables["t"].file_uris()))
        figures.scan_cpu_seconds = scan_cpu_seconds(connect(), f"read_parquet([{scanned}])")
    return figures


def delta_tables(lake_folder: Path) -> Path:
    """Registers links to each table's files as a Delta table, unless that has been done."""
    import deltalake

    folder = lake_folder / "delta-tables"
    draft = lake_folder / "delta-draft"
    if folder.exists():
        return folder
    shutil.rmtree(draft, ignore_errors=True)
    shutil.copytree(lake_folder / "data" / "main", draft, copy_function=os.link)
    for table in draft.iterdir():
        if partition_folders := list(table.glob("part=*")):
            # Delta wants a partition column that is not also in the files.
            for path in partition_folders:
                path.rename(table / f"in_{path.name}")
            partitions = deltalake.Schema([deltalake.Field("in_part", deltalake.schema.PrimitiveType("long"))])
            deltalake.convert_to_deltalake(table, partition_by=partitions, partition_strategy="hive")
        else:
            deltalake.convert_to_deltalake(table)
    return draft.rename(folder)
