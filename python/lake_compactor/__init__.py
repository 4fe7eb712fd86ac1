"""Compacts DuckLake tables. The package holds the DuckDB extension that does the work."""

from lake_compactor.compaction import Group, compact_lake, merge_adjacent_files, reorganize_files, rewrite_data_files
from lake_compactor.extension import connect, extension_path, load
from lake_compactor.pins import Pin, pin_snapshot, snapshot_pins, unpin_snapshot
from lake_compactor.plot import plot_key_ranges, plot_tiers
from lake_compactor.reporting import Report, report
from lake_compactor.upkeep import Problem, Repair, Step, Takeover, check_lake, claim_lake, maintain_lake, repair_lake

__all__ = [
    "Group",
    "Pin",
    "Problem",
    "Repair",
    "Report",
    "Step",
    "Takeover",
    "check_lake",
    "claim_lake",
    "compact_lake",
    "connect",
    "extension_path",
    "load",
    "maintain_lake",
    "merge_adjacent_files",
    "pin_snapshot",
    "plot_key_ranges",
    "plot_tiers",
    "reorganize_files",
    "repair_lake",
    "report",
    "rewrite_data_files",
    "snapshot_pins",
    "unpin_snapshot",
]
