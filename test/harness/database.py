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


def _other_duckdb() -> Path | None:
    """The folder that OTHER_DUCKDB names, if this process has its DuckDB from there."""
    folder = os.environ.get("OTHER_DUCKDB")
    if folder and Path(duckdb.__file__).is_relative_to(Path(folder).absolute()):
        return Path(folder).absolute()
    return None


#: Holds a DuckDB and its extensions that take the place of the pinned ones. The Makefile says how to fill it.
OTHER_DUCKDB = _other_duckdb()
#: The catalog version of new lakes on that DuckDB, if not its DuckLake's default.
CATALOG_VERSION = os.environ.get("CATALOG_VERSION") if OTHER_DUCKDB else None


class MissingExtension(Exception):
    """The other DuckDB came without an extension. A test that meets this is skipped, with the message as its reason."""


def identifier(*names: str) -> str:
    return ".".join('"{}"'.format(name.replace('"', '""')) for name in names)


def literal(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, bool | int | float):
        return str(value)
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    return "'{}'".format(str(value).replace("'", "''"))


def extension_file(name: str) -> Path:
    if name == "lake_compactor":
        return EXTENSION
    folder = OTHER_DUCKDB or Path(str(files(f"duckdb_extension_{name}")))
    for path in folder.rglob(f"{name}.duckdb_extension"):
        return path
    raise MissingExtension(f"DuckDB {duckdb.__version__} has no {name} extension in {folder}")


def has_extension(name: str) -> bool:
    try:
        extension_file(name)
    except MissingExtension:
        return False
    return True


def connect(*extensions: str) -> duckdb.DuckDBPyConnection:
    """A new in-memory DuckDB with just these extensions, and none of the user's own secrets."""
    con = duckdb.connect(config={"allow_unsigned_extensions": True, "autoinstall_known_extensions": False})
    con.execute(f"SET secret_directory = {literal(TOOLS / 'secrets')}; SET enable_progress_bar = false")
    for name in extensions:
        con.execute(f"LOAD {literal(extension_file(name))}")
    if CATALOG_VERSION and "ducklake" in extensions:
        con.execute(f"SET GLOBAL ducklake_default_version = {literal(CATALOG_VERSION)}")
    return con
