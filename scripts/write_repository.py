"""Adds a built extension to a folder from which `INSTALL lake_compactor FROM '<folder or URL>'` installs it."""

import argparse
import gzip
from pathlib import Path

from build_extension import platform_of

# DuckDB looks only under its own version, although one binary serves them all.
DUCKDB_VERSIONS = ["1.5.2", "1.5.3", "1.5.4", "1.5.5", "1.5.6", "2.0.0", "2.0.1"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extension", type=Path, help="the .duckdb_extension file")
    parser.add_argument("repository", type=Path, help="the folder to write")
    parser.add_argument("--duckdb", nargs="+", default=DUCKDB_VERSIONS, metavar="VERSION", help="default: %(default)s")
    arguments = parser.parse_args()
    extension = arguments.extension.read_bytes()
    platform = platform_of(extension)
    packed = gzip.compress(extension, compresslevel=6, mtime=0)
    for version in arguments.duckdb:
        folder = arguments.repository / f"v{version.removeprefix('v')}" / platform
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "lake_compactor.duckdb_extension.gz").write_bytes(packed)


if __name__ == "__main__":
    main()
