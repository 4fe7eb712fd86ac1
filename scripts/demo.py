"""Streams small files into a scratch lake, compacts it, and shows the files and a query's time before and after."""

import tempfile
import time
import timeit
from pathlib import Path

from harness import Lake

BATCHES = 400
BATCH_ROWS = 1000
QUERY = "SELECT kind, count(*), sum(amount) FROM lake.events GROUP BY ALL ORDER BY ALL"
MERGE = "CALL merge_adjacent_files('lake', 'events', target_file_size => '50MB')"


def stream(lake: Lake) -> None:
    print(f"Inserting {BATCHES} batches of {BATCH_ROWS:,} events, one file each ...", flush=True)
    lake.sql("CREATE TABLE lake.events (id BIGINT, seen TIMESTAMP, kind VARCHAR, amount DECIMAL(9, 2))")
    for first in range(0, BATCHES * BATCH_ROWS, BATCH_ROWS):
        lake.sql(
            f"""INSERT INTO lake.events
                SELECT i, now(), ['view', 'click', 'order'][1 + i % 3], hash(i) % 10000 / 100
                FROM range({first}, {first + BATCH_ROWS}) r(i)"""
        )


def describe(lake: Lake, moment: str) -> None:
    ((files, size),) = lake.sql("SELECT count(*), sum(data_file_size_bytes) FROM ducklake_list_files('lake', 'events')")
    seconds = min(timeit.repeat(lambda: lake.sql(QUERY), number=1, repeat=5))
    print(f"\n{moment}: {files} file(s), {size / 1e6:.1f} MB. The query takes {seconds * 1000:.0f} ms.")
    print(lake.con.sql(QUERY))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Lake.local(Path(folder)) as lake:
        stream(lake)
        early = f"SELECT count(*) FROM lake.events AT (VERSION => {lake.snapshots()[BATCHES // 4]})"
        rows_then = lake.value(early)
        describe(lake, "Before")

        print(MERGE)
        started = time.perf_counter()
        for group in lake.records(MERGE):
            print("  {status} {files_processed} files into {files_created} ({method})".format_map(group))
        print(f"  in {time.perf_counter() - started:.2f} s")

        describe(lake, "After")
        print(f"Time travel is kept: {early}\ngave {rows_then:,} before, and gives {lake.value(early):,} now.")


if __name__ == "__main__":
    main()
