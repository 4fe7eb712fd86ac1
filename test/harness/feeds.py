"""Compares the change feeds of compacted lakes with their twins': `python -m harness.feeds 0:2000`.

Each seed is a random history that ends with the expiry of half its snapshots, a merge and a clean-up. Where the
feeds differ, time travel in the twin says what they should have been. A feed that fails ends the run.
"""

import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

from harness.lake import Catalog, Lake, Store
from harness.twins import Twins, inlining_limit

#: How often each row of a feed occurs. A row is the change's snapshot, the `rowid`, and the table's columns.
Feed = Counter[tuple[Any, ...]]

KINDS = ("insertions", "deletions")
IN_MEMORY = Catalog(":memory:")
COSTLY_OPTIMIZERS = "join_order,statistics_propagation,compressed_materialization,common_subplan,expression_rewriter"


class Cause(Enum):
    TWIN_IS_WRONG = "DuckLake's expiry loses the deletions of an emptied file of the twin"
    MISDATED = "DuckLake misdates the first DELETE from a merged or flushed file"
    UNEXPLAINED = "unexplained"


@dataclass(frozen=True)
class Readings:
    lake: Feed
    twin: Feed


def write_history(lake: Lake, twin: Lake, seed: int, folder: Path) -> Twins:
    for name, each in (("lake", lake), ("twin", twin)):
        each.options["data_inlining_row_limit"] = inlining_limit(seed)
        each.attach(IN_MEMORY, Store.local(folder / name))
        # Threads and these optimizers take a third of the time of statements this small, so few histories get them.
        if seed % 10 < 2:
            each.sql("SET threads = 4; RESET disabled_optimizers")
        else:
            each.sql(f"SET threads = 1; SET disabled_optimizers = '{COSTLY_OPTIMIZERS}'")
    twins = Twins(lake, twin, seed)

    def merge() -> None:
        lake.merge()
        twins.align()

    def flush() -> None:
        twins.flush()
        twins.align()

    steps = [twins.insert] * 4 + [twins.delete] * 3 + [twins.update] * 2 + [twins.alter, merge, flush]
    for step in [twins.insert, twins.insert, *twins.random.choices(steps, k=8)]:
        step()
    return twins


def read_feed(lake: Lake, kind: str, span: list[int]) -> Feed:
    lake.sql("RESET disabled_optimizers")
    feed = f"ducklake_table_{kind}('lake', 'main', 't', {span[0]}, {span[-1]})"
    return Counter(lake.sql(f"SELECT snapshot_id, rowid, * FROM {feed}"))


def true_changes(twin: Lake, kind: str, span: list[int]) -> Feed:
    """The snapshot and `rowid` of each change, found by time travel. No snapshot may have expired."""

    def row_versions(at: int) -> set[tuple[Any, ...]]:
        if at < 1:
            return set()
        return set(twin.sql(f"SELECT rowid, snapshot_id FROM lake.t AT (VERSION => {at})"))

    changes: Feed = Counter()
    for at in span:
        before = row_versions(at - 1)
        after = row_versions(at)
        changed = after - before if kind == "insertions" else before - after
        changes.update((at, rowid) for rowid, _ in changed)
    return changes


def changes_in(feed: Feed) -> Feed:
    return Counter(row[:2] for row in feed.elements())


def lost_to_expiry(unexpired: Lake, oldest: int) -> Feed:
    """The deletions that emptied a file in the oldest snapshot that is kept. Expiry removes that file."""
    if oldest < 2:
        return Counter()
    files = "SELECT data_file FROM ducklake_list_files('lake', 't', snapshot_version => ?)"
    emptied = set(unexpired.column(files, oldest - 1)) - set(unexpired.column(files, oldest))
    rows = unexpired.sql(f"SELECT filename, rowid FROM lake.t AT (VERSION => {oldest - 1})")
    return Counter((oldest, rowid) for file, rowid in rows if file in emptied)


def rows_that_ducklake_misdates(lake: Lake, span: list[int]) -> set[int]:
    """The ids of the rows deleted from a file with a snapshot column by a delete file without one."""

    def has_snapshot_column(path: str) -> bool:
        return "_ducklake_internal_snapshot_id" in lake.column("SELECT name FROM parquet_schema(?)", path)

    rowids = set()
    for at in span:
        files = "SELECT data_file, delete_file FROM ducklake_list_files('lake', 't', snapshot_version => ?)"
        for data_file, delete_file in lake.sql(f"{files} WHERE delete_file IS NOT NULL", at):
            if has_snapshot_column(data_file) and not has_snapshot_column(delete_file):
                feed = f"ducklake_table_deletions('lake', 'main', 't', {span[0]}, {span[-1]})"
                rowids.update(lake.column(f"SELECT rowid FROM {feed} WHERE filename = ?", data_file))
    return rowids


def cause_of(readings: Readings, truth: Feed, lost_in_twin: Feed, misdated_rows: set[int]) -> Cause:
    """`truth` is what the compacted lake's feed should hold, and `lost_in_twin` what the twin's may lack of that."""

    def undated(changes: Feed) -> Feed:
        return Counter((None if rowid in misdated_rows else at, rowid) for at, rowid in changes.elements())

    only_in_lake = changes_in(readings.lake - readings.twin)
    if changes_in(readings.lake) == truth and readings.twin < readings.lake and only_in_lake <= lost_in_twin:
        return Cause.TWIN_IS_WRONG
    if changes_in(readings.lake) != truth and undated(changes_in(readings.lake)) == undated(truth):
        return Cause.MISDATED
    return Cause.UNEXPLAINED


def compare(lake: Lake, twin: Lake, seed: int, folder: Path) -> list[Cause]:
    """The cause of each difference between the feeds of one seed's lakes."""
    twins = write_history(lake, twin, seed, folder)
    snapshots = lake.snapshots()
    expired = snapshots[: len(snapshots) // 2]
    span = snapshots[len(expired) :]
    twins.expire_snapshots(expired)
    lake.merge()
    twins.clean_up()

    differing = {}
    for kind in KINDS:
        readings = Readings(lake=read_feed(lake, kind, span), twin=read_feed(twin, kind, span))
        if readings.lake != readings.twin:
            differing[kind] = readings
    if not differing:
        return []

    misdated_rows = rows_that_ducklake_misdates(lake, span)
    write_history(lake, twin, seed, folder / "unexpired")
    causes = []
    for kind, readings in differing.items():
        truth = true_changes(twin, kind, span)
        lost_in_twin: Feed = Counter()
        if kind == "deletions":
            lost_in_twin = lost_to_expiry(twin, span[0])
            truth -= lost_to_expiry(lake, span[0]) & lost_in_twin
        cause = cause_of(readings, truth, lost_in_twin, misdated_rows)
        causes.append(cause)
        print(f"seed {seed}, {kind} in snapshots {span[0]} to {span[-1]}: {cause.value}")
        for name, feed in vars(readings).items():
            found = changes_in(feed)
            print(f"  {name}: lacks {list(truth - found)}, adds {list(found - truth)}", flush=True)
    return causes


def compare_seeds(seeds: Sequence[int]) -> Counter[Cause]:
    causes: Counter[Cause] = Counter()
    with tempfile.TemporaryDirectory() as unused:
        store = Store.local(Path(unused))
        with Lake(IN_MEMORY, store) as lake, Lake(IN_MEMORY, store, compactor=False) as twin:
            for done, seed in enumerate(seeds, start=1):
                with tempfile.TemporaryDirectory() as folder:
                    try:
                        causes.update(compare(lake, twin, seed, Path(folder)))
                    except Exception as error:
                        error.add_note(f"in the history of seed {seed}")
                        raise
                if done % 100 == 0:
                    print(f"{done} of {len(seeds)} seeds done", flush=True)
    return causes


if __name__ == "__main__":
    first, end = sys.argv[1].split(":")
    found = compare_seeds(range(int(first), int(end)))
    for cause in Cause:
        print(f"{found[cause]:5} {cause.value}")
    sys.exit(1 if found[Cause.UNEXPLAINED] else 0)
