"""DuckDB with extensions loaded from installed packages, so that nothing is downloaded."""

import os
import sys
from importlib.resources import files
from pathlib import Path

import duckdb

# `make configure` puts the servers and the other DuckDB versions beside the venv.
TOOLS = Path(sys.prefix).parent


def _latest_build() -> Path:
    build = Path(__file__).resolve().parents[2] / "build"
    builds = [build / profile / "lake_compactor.duckdb_extension" for profile in ("release", "debug")]
    return max(builds, key=lambda path: path.stat().st_mtime if path.exists() else 0)


EXTENSION = Path(os.environ.get("LAKE_COMPACTOR") or _latest_build()).resolve()


def identifier(*names: str) -> str:
    return ".".join('"{}"'.format(name.replace('"', '""')) for name in names)


def literal(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, bool | int | float):
        return str(value)
    return "'{}'".format(str(value).replace("'", "''"))


def extension_file(name: str) -> Path:
    if name == "lake_compactor":
        return EXTENSION
    return next(Path(str(files(f"duckdb_extension_{name}"))).rglob(f"{name}.duckdb_extension"))


def connect(*extensions: str) -> duckdb.DuckDBPyConnection:
    """A new in-memory DuckDB with just these extensions, and none of the user's own secrets."""
    con = duckdb.connect(config={"allow_unsigned_extensions": True, "autoinstall_known_extensions": False})
    con.execute(f"SET secret_directory = {literal(TOOLS / 'secrets')}; SET enable_progress_bar = false")
    for name in extensions:
        con.execute(f"LOAD {literal(extension_file(name))}")
    return con
