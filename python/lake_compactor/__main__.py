"""Prints the extension's path, for DuckDB's other clients."""

from lake_compactor import extension_path

print(extension_path())
