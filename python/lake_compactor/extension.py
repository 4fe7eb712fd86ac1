"""Finds the extension, and loads it into DuckDB."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import duckdb

from lake_compactor.sql import literal


def extension_path() -> str:
    """The extension's file: the one in this package, unless the variable LAKE_COMPACTOR names another."""
    path = Path(os.environ.get("LAKE_COMPACTOR") or Path(__file__).with_name("lake_compactor.duckdb_extension"))
    if not path.is_file():
        raise FileNotFoundError(
            f"There is no extension at {path}. Install lake-compactor with pip, or set LAKE_COMPACTOR to the file "
            "that `make release` builds."
        )
    return str(path.resolve())


def load(con: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    """Loads the extension into the database of `con`, and returns `con`."""
    if con.execute("SELECT current_setting('allow_unsigned_extensions')").fetchall() != [(True,)]:
        raise duckdb.PermissionException(
            "lake_compactor is not signed by DuckDB, and this database was opened without allow_unsigned_extensions. "
            "Open it with lake_compactor.connect(), or duckdb.connect(config={'allow_unsigned_extensions': True})."
        )
    return con.execute(f"LOAD {literal(extension_path())}")


def connect(
    database: str | Path = ":memory:", read_only: bool = False, config: Mapping[str, Any] | None = None
) -> duckdb.DuckDBPyConnection:
    """Like `duckdb.connect`, with the extension loaded. DuckDB itself loads DuckLake when a lake is attached."""
    con = duckdb.connect(database, read_only, {"allow_unsigned_extensions": True, **(config or {})})
    try:
        return load(con)
    except BaseException:
        con.close()
        raise
