"""Scratch lakes on stock DuckLake, the servers under them, and checks on what readers see."""

from harness.checks import History, catalog_faults, differences, history, stray_files, unchanged
from harness.database import EXTENSION, connect, identifier, literal
from harness.lake import Catalog, Lake, Store
from harness.waiting import wait_until

__all__ = [
    "EXTENSION",
    "Catalog",
    "History",
    "Lake",
    "Store",
    "catalog_faults",
    "connect",
    "differences",
    "history",
    "identifier",
    "literal",
    "stray_files",
    "unchanged",
    "wait_until",
]
