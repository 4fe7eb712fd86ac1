"""A plugin for dbt-duckdb that loads the extension, so that a profile needs neither a path nor a setting."""

from typing import Any

import duckdb
from dbt.adapters.duckdb.plugins import BasePlugin

from lake_compactor.extension import load


class Plugin(BasePlugin):  # type: ignore[misc]
    def update_connection_config(self, creds: object, config: dict[str, Any]) -> None:
        config.setdefault("allow_unsigned_extensions", True)

    def configure_connection(self, conn: duckdb.DuckDBPyConnection) -> None:
        load(conn)
