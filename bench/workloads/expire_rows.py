"""Row retention, beside a DELETE of the same rows."""

import tempfile
from pathlib import Path

from bench.contenders import Figures, timed
from bench.race import Settings, Workload, in_new_process, median, print_table
from harness import Lake
from harness.bulk import multiply

FILES = 10_000
ROWS_PER_FILE = (10_000, 100_000)
STATEMENTS = {
    "DELETE": "DELETE FROM lake.t WHERE seen < now() - INTERVAL 90 DAYS",
    # Under this size limit no file is merged.
    "ours": """CALL maintain_lake('lake', expire_rows_by => 'seen', expire_rows_after => '90 days',
                                  max_file_size => '1KB')""",
}


def fill(folder: Path, files: int, rows: int) -> None:
    with Lake.local(folder, compactor=False) as lake:
        lake.sql("CREATE TABLE lake.t (id BIGINT, seen TIMESTAMPTZ, note VARCHAR)")
        for days in range(4, 104, 10):
            seen = f"now() - INTERVAL {days} DAYS + to_milliseconds(i)"
            lake.sql(f"INSERT INTO lake.t SELECT i, {seen}, md5(i::VARCHAR) FROM range({rows}) r(i)")
        multiply(lake, files)


def delete(folder: Path, name: str) -> Figures:
    with Lake.local(folder, compactor=name == "ours") as lake:
        with timed() as figures:
            lake.sql(STATEMENTS[name])
        figures.checksums = {lake.value("SELECT count(*) FROM lake.t"), len(lake.files())}
    return figures


def measure(name: str, files: int, rows: int, settings: Settings) -> list[str]:
    runs = []
    for _ in range(settings.runs):
        with tempfile.TemporaryDirectory() as folder:
            in_new_process(fill, Path(folder), files, rows)
            runs.append(in_new_process(delete, Path(folder), name))
    if any(figures.checksums != {files * 9 // 10 * rows, files * 9 // 10} for figures in runs):
        raise SystemExit(f"{name} has not deleted a tenth of the files")
    figures = median(runs)
    cells = [f"{figures.wall_seconds:.2f}", f"{figures.cpu_seconds:.2f}", f"{figures.peak_mib:.0f}"]
    return [f"files of {rows:,} rows, {name}", *cells]


def run(settings: Settings) -> None:
    files = int(FILES * settings.scale) // 10 * 10
    results = [measure(name, files, rows, settings) for rows in ROWS_PER_FILE for name in STATEMENTS]
    print_table(["", "wall s", "CPU s", "peak MiB"], results)


WORKLOADS = {"expire_rows": Workload("10,000 files, of which a tenth are too old", run)}
