"""Clustering: the overlap that it leaves, what it costs, and what it spares a filter."""

import math
import os
import shutil
import statistics
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb

from bench import lakes
from bench.contenders import Figures, Subject, delta_tables, scratch_folder, scratch_lake, timed
from bench.race import Settings, Workload, in_new_process, print_table
from harness import Lake, connect, literal

KEY_VALUES = 1_000_000_000
#: `a` is uniform. Nine tenths of `b` are under 100, and its largest values are in the trillions.
COLUMNS = f"""i AS id, (hash(i) % {KEY_VALUES})::BIGINT AS a, pow(1 - hash(i, 1) % 10000000 / 10000000, -2) AS b,
              md5(i::VARCHAR) AS visitor"""
KEYED = lakes.Recipe("keyed", 25, lakes.generated(COLUMNS, 100_000), target_megabytes=5)
KEYED_LARGE = lakes.Recipe("keyed_large", 125, lakes.generated(COLUMNS, 100_000), target_megabytes=5)
MEMORY_LIMIT = "64MB"
FLUSHES = 400
ROWS_IN_A_FLUSH = 1000


@dataclass
class Layout:
    """What a contender has left, and what it took."""

    cost: Figures = field(default_factory=Figures)
    files: int = 0
    overlaps: dict[str, float] = field(default_factory=dict)
    lookup_seconds: float = 0
    range_seconds: float = 0


def counted_overlap(con: duckdb.DuckDBPyConnection, paths: list[str], key: str) -> float:
    """The mean number of files whose bounds hold a value, over a sample of the rows."""
    source = f"read_parquet({literal(paths)})"
    ((overlap,),) = con.execute(
        f"""WITH bounds AS (SELECT min({key}) AS low, max({key}) AS high FROM {source} GROUP BY filename),
                 sampled AS (SELECT {key} AS value FROM {source} WHERE hash(id, 7) % 100 = 0)
            SELECT count(*) / (SELECT count(*) FROM sampled) FROM sampled JOIN bounds ON value BETWEEN low AND high"""
    ).fetchall()
    return float(overlap)


def seconds_to_filter(lake: Lake, width: int) -> float:
    """The median over nine places on `a`."""
    times = []
    for tenth in range(1, 10):
        low = tenth * KEY_VALUES // 10
        start = time.perf_counter()
        lake.sql(f"SELECT max(visitor) FROM lake.t WHERE a BETWEEN {low} AND {low + width}")
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def layout_of(lake: Lake, cost: Figures) -> Layout:
    overlaps = {key: counted_overlap(lake.con, lake.files(), key) for key in "ab"}
    lookup_seconds = seconds_to_filter(lake, 0)
    range_seconds = seconds_to_filter(lake, KEY_VALUES // 100)
    return Layout(cost, len(lake.files()), overlaps, lookup_seconds, range_seconds)


def as_written(subject: Subject) -> Layout:
    with scratch_lake(subject) as lake:
        return layout_of(lake, Figures())


def reorganized(subject: Subject, sorted_by: str, named: dict[str, Any]) -> Layout:
    with scratch_lake(subject, compactor=True) as lake:
        if sorted_by:
            lake.sql(f"ALTER TABLE lake.t SET SORTED BY ({sorted_by})")
        with timed() as cost:
            lake.call("reorganize_files", target_file_size=subject.target_bytes, **named)
        return layout_of(lake, cost)


def z_ordered(subject: Subject) -> Layout:
    """delta-rs on the very same files. It writes the lake's codec, so that it leaves about as many files."""
    import deltalake

    with scratch_folder(subject) as scratch:
        shutil.copytree(delta_tables(subject.folder), scratch / "delta", copy_function=os.link)
        table = deltalake.DeltaTable(scratch / "delta" / "t")
        snappy = deltalake.WriterProperties(compression="SNAPPY")
        with timed() as cost:
            table.optimize.z_order(["a", "b"], target_size=subject.target_bytes, writer_properties=snappy)
        paths = table.file_uris()
        return Layout(cost, len(paths), {key: counted_overlap(connect(), paths, key) for key in "ab"})


def report_layouts(settings: Settings) -> None:
    subject = settings.subject(KEYED)
    contenders: dict[str, tuple[Any, ...]] = {
        "as written": (as_written, subject),
        "sorted by a": (reorganized, subject, "a", {}),
        "sorted by a DESC": (reorganized, subject, "a DESC", {}),
        "clustered by a and b": (reorganized, subject, "", {"cluster_by": ["a", "b"]}),
        "delta-rs z_order by a and b": (z_ordered, subject),
    }
    rows = []
    for name, call in contenders.items():
        runs: list[Layout] = [in_new_process(*call) for _ in range(settings.runs)]
        layout = sorted(runs, key=lambda run: run.cost.cpu_seconds)[len(runs) // 2]
        figures = [
            layout.cost.cpu_seconds,
            layout.cost.wall_seconds,
            layout.overlaps["a"],
            layout.overlaps["b"],
            1.6 * math.sqrt(layout.files),
            1000 * layout.lookup_seconds,
            1000 * layout.range_seconds,
        ]
        rows.append([name, str(layout.files), *(f"{figure:.2f}" if figure else "" for figure in figures)])
    overlaps = ["overlap on a", "overlap on b", "1.6 x √files"]
    print_table(["", "files", "CPU s", "wall s", *overlaps, "lookup on a, ms", "1% of a, ms"], rows)


def stream(targets: int) -> list[str]:
    """A table that ends at about `targets` times its target size."""
    with tempfile.TemporaryDirectory() as folder, Lake.local(Path(folder)) as lake:
        lake.sql(f"CREATE TABLE lake.t AS SELECT {COLUMNS} FROM range(0) r(i); ALTER TABLE lake.t SET SORTED BY (a)")
        flushed = written = 0
        shares = []
        for flush in range(FLUSHES):
            first = flush * ROWS_IN_A_FLUSH
            lake.sql(f"INSERT INTO lake.t SELECT {COLUMNS} FROM range({first}, {first + ROWS_IN_A_FLUSH}) r(i)")
            newest = f"SELECT arg_max(file_size_bytes, data_file_id) FROM {lake.metadata}.ducklake_data_file"
            flushed += lake.value(newest)
            if flush == 0:
                target = flushed * FLUSHES // targets
                lake.call("set_compaction_policy", "t", reorganize=True, target_file_size=target)
            written += sum(row["bytes_written"] for row in lake.call("compact_lake"))
            if flush >= FLUSHES // 2 and flush % 11 == 3:
                shares.append(counted_overlap(lake.con, lake.files(), "a") / len(lake.files()))
        figures = [written / flushed, shares[-1], statistics.mean(shares), max(shares)]
        return [f"{targets} targets", str(len(lake.files())), *(f"{figure:.2f}" for figure in figures)]


def report_stream(_: Settings) -> None:
    shares = ["share of the files that hold a key: at the end", "mean of the second half", "peak"]
    print_table(["table", "files", "rewrites per byte", *shares], [in_new_process(stream, 20)])


def within_memory(subject: Subject, steps: int) -> list[str]:
    """Calls until nothing is left. With `steps`, a call may write only the table's bytes divided by that."""
    with scratch_lake(subject, compactor=True) as lake:
        table_bytes = lake.value("SELECT sum(file_size_bytes) FROM ducklake_table_info('lake')")
        named = {"cluster_by": ["a"], "target_file_size": subject.target_bytes, "memory_limit": MEMORY_LIMIT}
        if steps:
            named["max_bytes"] = table_bytes // steps
        calls = written = 0
        with timed() as cost:
            while step := sum(row["bytes_written"] for row in lake.call("reorganize_files", **named)):
                calls += 1
                written += step
        figures = [written / table_bytes, cost.cpu_seconds, counted_overlap(lake.con, lake.files(), "a")]
        name = f"max_bytes of 1/{steps} of the table" if steps else "no budget"
        return [name, f"{table_bytes / 1e6:.0f}", str(calls), f"{cost.peak_mib:.0f}", *(f"{x:.2f}" for x in figures)]


def report_within_memory(settings: Settings) -> None:
    subject = settings.subject(KEYED_LARGE)
    rows = [in_new_process(within_memory, subject, steps) for steps in (0, 5)]
    print_table(["", "table MB", "calls", "peak MiB of the process", "rewrites per byte", "CPU s", "overlap"], rows)


WORKLOADS = {
    "cluster": Workload("25 files of 5 MB with random keys, clustered", report_layouts),
    "cluster_stream": Workload("400 flushes of random keys, with compact_lake after each", report_stream),
    "cluster_large": Workload(f"ten times the memory limit of {MEMORY_LIMIT}, clustered", report_within_memory),
}
