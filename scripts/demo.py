"""Streams small files into a scratch lake, merges them and does the upkeep. Shows the lake after each."""

import tempfile
import time
import timeit
from pathlib import Path

from tabulate import tabulate

from harness import Lake, identifier

BATCHES = 400
BATCH_ROWS = 1000
QUERY = "SELECT kind, count(*), sum(amount) FROM lake.events GROUP BY ALL ORDER BY ALL"
MERGE = "CALL merge_adjacent_files('lake', 'events', target_file_size => '50MB')"

# Nobody else uses this lake, so nothing has to be kept. A real one wants days.
MAINTAIN = """CALL maintain_lake('lake', expire_older_than => INTERVAL 0 SECONDS,
    delete_older_than => INTERVAL 0 SECONDS, longest_transaction => INTERVAL 0 SECONDS)"""


def stream(lake: Lake) -> None:
    print(f"Inserting {BATCHES} batches of {BATCH_ROWS:,} events, one file each ...", flush=True)
    lake.sql("CREATE TABLE lake.events (id BIGINT, seen TIMESTAMP, kind VARCHAR, amount DECIMAL(9, 2))")
    for first in range(0, BATCHES * BATCH_ROWS, BATCH_ROWS):
        lake.sql(
            f"""INSERT INTO lake.events
                SELECT i, now(), ['view', 'click', 'order'][1 + i % 3], hash(i) % 10000 / 100
                FROM range({first}, {first + BATCH_ROWS}) r(i)"""
        )


def catalog_rows(lake: Lake) -> int:
    tables = lake.column("SELECT table_name FROM duckdb_tables() WHERE database_name = ?", lake.metadata)
    return sum(lake.value(f"SELECT count(*) FROM {identifier(lake.metadata, table)}") for table in tables)


def measure(lake: Lake) -> dict[str, str]:
    on_disk = lake.stored_files()
    seconds = min(timeit.repeat(lambda: lake.sql(QUERY), number=1, repeat=5))
    return {
        "rows": f"{lake.value('SELECT count(*) FROM lake.events'):,}",
        "live files": f"{len(lake.files('events')):,}",
        "files on disk": f"{len(on_disk):,}",
        "MB on disk": f"{sum(Path(path).stat().st_size for path in on_disk) / 1e6:.1f}",
        "snapshots": f"{len(lake.snapshots()):,}",
        "catalog rows": f"{catalog_rows(lake):,}",
        "query in ms": f"{seconds * 1000:.0f}",
    }


def merge(lake: Lake) -> None:
    early = f"SELECT count(*) FROM lake.events AT (VERSION => {lake.snapshots()[BATCHES // 4]})"
    rows_then = lake.value(early)
    print(f"\n{MERGE}")
    started = time.perf_counter()
    for group in lake.records(MERGE):
        print("  {status} {files_processed} files into {files_created} ({method})".format_map(group))
    print(f"  in {time.perf_counter() - started:.2f} s")
    print(f"\nTime travel is kept: {early}\n  gave {rows_then:,} before, and gives {lake.value(early):,} now")


def maintain(lake: Lake) -> None:
    print(f"\n{MAINTAIN}")
    for step in lake.records(MAINTAIN):
        print("  {step:8} {status:8} {reason}".format_map(step))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Lake.local(Path(folder)) as lake:
        stream(lake)
        streamed = measure(lake)
        merge(lake)
        merged = measure(lake)
        maintain(lake)
        maintained = measure(lake)

    rows = [[name, streamed[name], merged[name], maintained[name]] for name in streamed]
    headers = ["", "before", "after the merge", "after the upkeep"]
    print(f"\nThe query is {QUERY}\n")
    print(tabulate(rows, headers, disable_numparse=True, colalign=["left", "right", "right", "right"]))


if __name__ == "__main__":
    main()
