import argparse
import os
from pathlib import Path

import duckdb

import bench
from bench.race import Settings
from bench.workloads import WORKLOADS


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench", description=bench.__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)} (all)")
    parser.add_argument("--runs", type=int, default=3, help="runs to take the median of (%(default)s)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of files (%(default)s)")
    parser.add_argument("--cache", type=Path, required=True, help="where built lakes are kept")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"no workload is called {', '.join(sorted(unknown))}")
    if arguments.runs < 1 or arguments.scale <= 0:
        parser.error("--runs and --scale must be positive")

    os.environ["RUST_LOG"] = "error"  # delta-rs warns about each string column of each file.
    settings = Settings(arguments.cache.resolve(), arguments.runs, arguments.scale)
    print(f"DuckDB {duckdb.__version__}, {os.cpu_count()} cores, median of {settings.runs}, scale {settings.scale:g}")
    for name in arguments.workloads or WORKLOADS:
        print(f"\n## {name}: {WORKLOADS[name].title}\n", flush=True)
        WORKLOADS[name].run(settings)


if __name__ == "__main__":
    main()
