"""Puts the extension into the wheel. LAKE_COMPACTOR_PREBUILT names a file to take instead of running cargo."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Hatch loads this file by its path.
sys.path.insert(0, str(Path(__file__).parent))
from build_extension import NAME, platform_of

#: The wheel's tag for each of DuckDB's platforms. `make dist` has auditwheel turn those for Linux into manylinux tags.
TAGS = {
    "linux_amd64": "linux_x86_64",
    "linux_amd64_musl": "linux_x86_64",
    "linux_arm64": "linux_aarch64",
    "linux_arm64_musl": "linux_aarch64",
    "osx_amd64": "macosx_11_0_x86_64",
    "osx_arm64": "macosx_11_0_arm64",
    "windows_amd64": "win_amd64",
    "windows_arm64": "win_arm64",
}


class ExtensionHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        extension = self.extension()
        platform = platform_of(extension.read_bytes())
        if platform not in TAGS:
            raise SystemExit(f"There is no wheel for {platform}, only for {', '.join(TAGS)}.")
        # DuckDB loads the extension, not Python, so the wheel fits every Python of its platform.
        build_data.update(pure_python=False, tag=f"py3-none-{TAGS[platform]}")
        build_data["force_include"][str(extension)] = f"lake_compactor/{NAME}"

    def extension(self) -> Path:
        if prebuilt := os.environ.get("LAKE_COMPACTOR_PREBUILT"):
            return Path(prebuilt).resolve(strict=True)
        output = Path(self.root, "build", "release", NAME)
        if status := subprocess.call([sys.executable, Path(self.root, "scripts", "build_extension.py"), output]):
            raise SystemExit(status)
        return output
