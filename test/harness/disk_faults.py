"""Builds `disk_faults.c`, and drives it in the process that has it preloaded. Linux only."""

import ctypes
import subprocess
from pathlib import Path

import duckdb

from harness.lake import Catalog, Lake, Store
from harness.trials import ATTACH


def preload(folder: Path) -> dict[str, str]:
    """The environment for a `Child` whose disk can fail."""
    library = folder / "disk_faults.so"
    source = Path(__file__).with_suffix(".c")
    subprocess.run(["cc", "-shared", "-fPIC", "-Wall", "-Werror", "-o", library, source], check=True)
    return {"LD_PRELOAD": str(library)}


class Disk:
    """Lives in the child."""

    def __init__(self, kills: bool) -> None:
        self.kills = kills
        self.shim = ctypes.CDLL(None)
        self.shim.broken_step.restype = ctypes.c_char_p

    def call(self, catalog: Catalog, store: Store, step: int, function: str) -> tuple[str, str]:
        """Calls a function with one step broken. Returns that step, if the call got to it, and the error, if any."""
        with Lake(catalog, store, **ATTACH) as lake:
            self.shim.break_step(bytes(Path(store.path).parent), step, self.kills)
            error = ""
            try:
                lake.call(function)
            except duckdb.Error as raised:
                error = str(raised)
            broken: str = self.shim.broken_step().decode()
            self.shim.break_step(b"", 0, False)
        return broken, error
