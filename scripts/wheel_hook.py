"""Puts the extension into the wheel. LAKE_COMPACTOR_PREBUILT names a file to take instead of running cargo."""

import os
import platform
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

NAME = "lake_compactor.duckdb_extension"


def platform_tag() -> str:
    # A universal Python names both kinds of Mac, but cargo builds for one.
    if sys.platform == "darwin":
        name = f"macosx_{os.environ.get('MACOSX_DEPLOYMENT_TARGET', '11.0')}_{platform.machine()}"
    else:
        name = sysconfig.get_platform()
    return name.replace("-", "_").replace(".", "_")


class ExtensionHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # DuckDB loads the extension, not Python, so the wheel fits every Python of this platform.
        build_data.update(pure_python=False, tag=f"py3-none-{platform_tag()}")
        build_data["force_include"][str(self.extension())] = f"lake_compactor/{NAME}"

    def extension(self) -> Path:
        if prebuilt := os.environ.get("LAKE_COMPACTOR_PREBUILT"):
            return Path(prebuilt).resolve(strict=True)
        output = Path(self.root, "build", "release", NAME)
        if status := subprocess.call([sys.executable, Path(self.root, "scripts", "build_extension.py"), output]):
            raise SystemExit(status)
        return output
