"""Flushes of a million inlined rows, beside DuckLake's own."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

from bench.contenders import Figures, timed
from bench.race import Settings, Workload, in_new_process, median, print_table
from harness import Catalog, Lake, Store
from harness.inlined import inline_in_bulk
from harness.servers import Postgres

ROWS = 1_000_000
FLUSHES = {"built-in": "ducklake_flush_inlined_data", "ours": "maintain_lake"}
LAYOUTS = {"plain": "", "100 partitions": "SET PARTITIONED BY (shop)"}


def fill(catalog: Catalog, store: Store, rows: int, layout: str) -> None:
    with Lake(catalog, store, compactor=False, data_inlining_row_limit=10) as lake:
        inline_in_bulk(lake, rows, layout)


def flush(catalog: Catalog, store: Store, function: str) -> Figures:
    with Lake(catalog, store, compactor=function == FLUSHES["ours"]) as lake:
        with timed() as figures:
            lake.call(function)
        if not lake.files():
            raise SystemExit(f"{function} has flushed nothing")
        figures.checksums = {lake.value("SELECT sum(hash(rowid, t)) FROM lake.t t")}
    return figures


def run_once(kind: str, layout: str, function: str, settings: Settings) -> Figures:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if kind == "PostgreSQL":
            catalog = stack.enter_context(Postgres()).catalog()
        else:
            catalog = Catalog.sqlite(folder) if kind == "SQLite" else Catalog.duckdb(folder)
        in_new_process(fill, catalog, Store.local(folder), int(ROWS * settings.scale), layout)
        return in_new_process(flush, catalog, Store.local(folder), function)


def run(settings: Settings) -> None:
    rows = []
    for kind in ("DuckDB", "PostgreSQL", "SQLite"):
        for shape, layout in LAYOUTS.items():
            runs: dict[str, list[Figures]] = {name: [] for name in FLUSHES}
            for _ in range(settings.runs):
                for name, function in FLUSHES.items():
                    runs[name].append(run_once(kind, layout, function, settings))
            if len({checksum for each in runs.values() for figures in each for checksum in figures.checksums}) > 1:
                raise SystemExit(f"the flushes left different rows on {kind}")
            for name, figures in ((name, median(each)) for name, each in runs.items()):
                cells = [f"{figures.wall_seconds:.2f}", f"{figures.cpu_seconds:.2f}", f"{figures.peak_mib:.0f}"]
                rows.append([f"{kind}, {shape}, {name}", *cells])
    print_table(["", "wall s", "CPU s", "peak MiB"], rows)


WORKLOADS = {"flush": Workload("1,000,000 inlined rows, on each catalog", run)}
