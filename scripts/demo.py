"""Streams events into a scratch lake, merges its files and does the upkeep. Shows the lake after each."""

import tempfile
import time
import timeit
from pathlib import Path

import duckdb
from tabulate import tabulate

from harness import Lake, identifier

BATCHES = 400
#: A batch becomes a file. DuckLake keeps the stragglers that follow it in the catalog.
BATCH_ROWS = 1000
STRAGGLERS = 5
QUERY = "SELECT kind, count(*), sum(amount) FROM lake.events GROUP BY ALL ORDER BY ALL"
MERGE = "CALL merge_adjacent_files('lake')"
MAINTAIN = "CALL maintain_lake('lake')"

# Nobody else uses this lake, so nothing has to be kept. A real one wants days.
FORGET = """CALL maintain_lake('lake', expire_older_than => INTERVAL 0 SECONDS,
    delete_older_than => INTERVAL 0 SECONDS, longest_transaction => INTERVAL 0 SECONDS)"""


def stream(lake: Lake) -> None:
    print(f"Inserting {BATCHES} batches of {BATCH_ROWS:,} events, each followed by {STRAGGLERS} more ...", flush=True)
    lake.sql("CREATE TABLE lake.events (id BIGINT, seen TIMESTAMP, kind VARCHAR, amount DECIMAL(9, 2))")
    first = 0
    for rows in [BATCH_ROWS, STRAGGLERS] * BATCHES:
        lake.sql(
            f"""INSERT INTO lake.events
                SELECT i, now(), ['view', 'click', 'order'][1 + i % 3], hash(i) % 10000 / 100
                FROM range({first}, {first + rows}) r(i)"""
        )
        first += rows


def rows_by_catalog_table(lake: Lake) -> dict[str, int]:
    """DuckLake hides its catalog from `duckdb_tables()`, so the file is opened by itself."""
    lake.detach()
    with duckdb.connect(lake.catalog.address, read_only=True) as catalog:
        tables = catalog.sql("SELECT table_name FROM duckdb_tables()").fetchall()
        counts = {table: len(catalog.sql(f"FROM {identifier(table)}")) for (table,) in tables}
    lake.attach(lake.catalog, lake.store)
    return counts


def measure(lake: Lake) -> dict[str, str]:
    counts = rows_by_catalog_table(lake)
    inlined_tables = lake.column(f"SELECT table_name FROM {lake.metadata}.ducklake_inlined_data_tables")
    on_disk = lake.stored_files()
    seconds = min(timeit.repeat(lambda: lake.sql(QUERY), number=1, repeat=5))
    return {
        "rows": f"{lake.value('SELECT count(*) FROM lake.events'):,}",
        "inlined rows": f"{sum(counts[table] for table in inlined_tables):,}",
        "live files": f"{len(lake.files('events')):,}",
        "files on disk": f"{len(on_disk):,}",
        "MB on disk": f"{sum(Path(path).stat().st_size for path in on_disk) / 1e6:.1f}",
        "snapshots": f"{len(lake.snapshots()):,}",
        "catalog rows": f"{sum(counts.values()):,}",
        "query in ms": f"{seconds * 1000:.0f}",
    }


def merge(lake: Lake) -> None:
    print(f"\n{MERGE}")
    started = time.perf_counter()
    for group in lake.records(MERGE):
        print("  {status} {files_processed} files into {files_created} ({method})".format_map(group))
    print(f"  in {time.perf_counter() - started:.2f} s")


def maintain(lake: Lake, call: str) -> None:
    print(f"\n{call}")
    for step in lake.records(call):
        print("  {step:8} {status:8} {reason}".format_map(step))


def main() -> None:
    stages = {}
    with tempfile.TemporaryDirectory() as folder, Lake.local(Path(folder), data_inlining_row_limit=None) as lake:
        stream(lake)
        stages["streamed"] = measure(lake)
        early = f"SELECT count(*) FROM lake.events AT (VERSION => {lake.snapshots()[BATCHES // 2 + 1]})"
        rows_then = lake.value(early)

        merge(lake)
        stages["merged"] = measure(lake)
        maintain(lake, MAINTAIN)
        stages["after upkeep"] = measure(lake)
        print(f"\nTime travel is kept: {early}\n  gave {rows_then:,} before, and gives {lake.value(early):,} now")
        maintain(lake, FORGET)
        stages["history expired"] = measure(lake)

    rows = [[name, *(figures[name] for figures in stages.values())] for name in stages["streamed"]]
    print(f"\nThe query is {QUERY}\n")
    print(tabulate(rows, ["", *stages], disable_numparse=True, colalign=["left", *["right"] * len(stages)]))


if __name__ == "__main__":
    main()
