"""Compacts DuckLake tables. The package holds the DuckDB extension that does the work."""

from lake_compactor.extension import connect, extension_path, load

__all__ = ["connect", "extension_path", "load"]
