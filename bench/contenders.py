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

from harness import Catalog, Lake, Store, connect, literal
from harness.usage import peak_memory_mib


@dataclass(frozen=True)
class Subject:
    """A built lake. `store` holds its files, which are in `folder` too."""

    folder: Path
    store: Store
    target_bytes: int


@dataclass
class Figures:
    cpu_seconds: float = 0
    wall_seconds: float = 0
    peak_mib: float = 0
    files: float = 0
    output_bytes: float = 0
    scan_cpu_seconds: float = 0
    #: Of the rows and their ids, where the result is a DuckLake.
    checksums: set[int] = field(default_factory=set)


Contender = Callable[[Subject], Figures]


@contextmanager
def timed() -> Iterator[Figures]:
    figures = Figures()
    os.sync()
    wall, cpu = time.perf_counter(), time.process_time()
    yield figures
    figures.wall_seconds, figures.cpu_seconds = time.perf_counter() - wall, time.process_time() - cpu
    figures.peak_mib = peak_memory_mib()


@contextmanager
def scratch_folder(subject: Subject) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=subject.folder.parent) as folder:
        yield Path(folder)


@contextmanager
def scratch_lake(subject: Subject, compactor: bool = False) -> Iterator[Lake]:
    """A copy of the catalog over the same files. Compaction deletes no input, so only its outputs need removing."""
    with scratch_folder(subject) as folder:
        shutil.copy(Catalog.duckdb(subject.folder).address, folder)
        started = time.time()
        with Lake(Catalog.duckdb(folder), subject.store, compactor=compactor, override_data_path=True) as lake:
            yield lake
    for path in (subject.folder / "data").rglob("*.parquet"):
        if path.stat().st_mtime > started:
            path.unlink()


def scan_cpu_seconds(con: duckdb.DuckDBPyConnection, source: str) -> float:
    def scan() -> float:
        start = time.process_time()
        con.execute(f"SELECT max(hash(COLUMNS(*))) FROM {source}").fetchall()
        return time.process_time() - start

    return min(scan() for _ in range(3))


@dataclass(frozen=True)
class SqlCall:
    function: str
    arguments: dict[str, Any] = field(default_factory=dict)

    def __call__(self, subject: Subject) -> Figures:
        with scratch_lake(subject, compactor=not self.function.startswith("ducklake_")) as lake:
            with timed() as figures:
                lake.call(self.function, **self.arguments)
            ((figures.files, figures.output_bytes),) = lake.sql(
                """SELECT count(*), sum(data_file_size_bytes + coalesce(delete_file_size_bytes, 0))
                   FROM ducklake_list_files('lake', 't')"""
            )
            figures.checksums = {lake.value("SELECT sum(hash(rowid, t)) FROM lake.t t")}
            figures.scan_cpu_seconds = scan_cpu_seconds(lake.con, "lake.t")
        return figures


def delta_rs(subject: Subject) -> Figures:
    """`optimize.compact` on a Delta table of the very same files."""
    # Imported here so that it adds nothing to the other contenders' memory.
    import deltalake

    with scratch_folder(subject) as scratch:
        folder = scratch / "t"
        shutil.copytree(delta_table(subject.folder), folder, copy_function=os.link)
        table = deltalake.DeltaTable(folder)
        with timed() as figures:
            table.optimize.compact(target_size=subject.target_bytes)
        paths = table.file_uris()
        figures.files, figures.output_bytes = len(paths), sum(Path(path).stat().st_size for path in paths)
        figures.scan_cpu_seconds = scan_cpu_seconds(connect(), f"read_parquet([{', '.join(map(literal, paths))}])")
    return figures


def delta_table(lake_folder: Path) -> Path:
    """Registers links to the lake's files as a Delta table, unless that has been done."""
    import deltalake

    folder, draft = lake_folder / "delta", lake_folder / "delta-draft"
    if not folder.exists():
        shutil.rmtree(draft, ignore_errors=True)
        shutil.copytree(lake_folder / "data" / "main" / "t", draft, copy_function=os.link)
        if partition_folders := list(draft.glob("part=*")):
            # Delta wants a partition column that is not also in the files.
            for path in partition_folders:
                path.rename(draft / f"in_{path.name}")
            partitions = deltalake.Schema([deltalake.Field("in_part", deltalake.schema.PrimitiveType("long"))])
            deltalake.convert_to_deltalake(draft, partition_by=partitions, partition_strategy="hive")
        else:
            deltalake.convert_to_deltalake(draft)
        draft.rename(folder)
    return folder


def synced_copy(subject: Subject) -> Figures:
    """The least that any compactor must do: read every input, and write and sync one file for each folder."""
    folders: dict[Path, list[Path]] = {}
    for path in (subject.folder / "data").rglob("*.parquet"):
        folders.setdefault(path.parent, []).append(path)
    with scratch_folder(subject) as scratch, timed() as figures:
        for number, inputs in enumerate(folders.values()):
            with (scratch / str(number)).open("wb") as output:
                figures.output_bytes += sum(output.write(path.read_bytes()) for path in inputs)
                output.flush()
                os.fsync(output.fileno())
    figures.files = len(folders)
    return figures
