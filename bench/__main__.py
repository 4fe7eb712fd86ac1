import argparse
import os
import time
from pathlib import Path

import duckdb

import bench
from bench.race import Settings
from bench.workloads import all_workloads


def main() -> None:
    workloads = all_workloads()
    parser = argparse.ArgumentParser(prog="bench", description=bench.__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(workloads)} (all)")
    parser.add_argument("--runs", type=int, default=3, help="runs to take the median of (%(default)s)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of files (%(default)s)")
    parser.add_argument("--cache", type=Path, required=True, help="where built lakes are kept")
    parser.add_argument("--against", type=Path, help="another build of the extension, to race beside this one")
    parser.add_argument("--only", default="", help="races just the contenders whose names hold this text")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(workloads):
        parser.error(f"no workload is called {', '.join(sorted(unknown))}")
    if arguments.runs < 1 or arguments.scale <= 0:
        parser.error("--runs and --scale must be positive")
    if arguments.against and not arguments.against.is_file():
        parser.error(f"--against: there is no file {arguments.against}")

    os.environ["RUST_LOG"] = "error"  # delta-rs warns about each string column of each file.
    against = arguments.against.resolve() if arguments.against else None
    settings = Settings(arguments.cache.resolve(), arguments.runs, arguments.scale, against, arguments.only)
    print(f"DuckDB {duckdb.__version__}, {os.cpu_count()} cores, median of {settings.runs}, scale {settings.scale:g}")
    start = time.monotonic()
    for name in arguments.workloads or workloads:
        print(f"\n## {name}: {workloads[name].title}\n", flush=True)
        workloads[name].run(settings)
    print(f"\nThe benchmark took {time.monotonic() - start:.0f} s.")


if __name__ == "__main__":
    main()
