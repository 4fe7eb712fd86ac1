"""Builds `disk_faults.c`, and drives it in the process that has it preloaded. Linux only."""

import ctypes
import subprocess
from collections.abc import Callable
from pathlib import Path

import duckdb

from harness.lake import Lake


def preload(folder: Path) -> dict[str, str]:
    """The environment for a `Child` whose disk can fail."""
    library = folder / "disk_faults.so"
    source = Path(__file__).with_suffix(".c")
    subprocess.run(["cc", "-shared", "-fPIC", "-Wall", "-Werror", "-o", library, source], check=True)
    return {"LD_PRELOAD": str(library)}


def run_broken(lake: Lake, work: Callable[[Lake], object], step: int, kill: bool = False) -> tuple[str, str]:
    """Does the work with one step broken. Returns that step, if the work got to it, and the error, if any."""
    shim = ctypes.CDLL(None)
    shim.broken_step.restype = ctypes.c_char_p
    shim.break_step(bytes(Path(lake.store.path).parent), step, kill)
    error = ""
    try:
        work(lake)
    except duckdb.Error as raised:
        error = str(raised)
    broken: str = shim.broken_step().decode()
    shim.break_step(b"", 0, False)
    return broken, error
