"""Compacts DuckLake tables. The package holds the DuckDB extension that does the work."""

from lake_compactor.compaction import Group, compact_lake, merge_adjacent_files, rewrite_data_files
from lake_compactor.extension import connect, extension_path, load
from lake_compactor.plot import plot_tiers

__all__ = [
    "Group",
    "compact_lake",
    "connect",
    "extension_path",
    "load",
    "merge_adjacent_files",
    "plot_tiers",
    "rewrite_data_files",
]
