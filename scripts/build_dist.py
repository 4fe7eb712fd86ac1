"""Adds one platform's wheel and its place in the extension repository to dist/. It needs requirements-dist.txt."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from build_extension import NAME, TARGETS, build, host_platform

ROOT = Path(__file__).resolve().parent.parent
DIST = ROOT / "dist"
GLIBC = "2.17"
MANYLINUX = {"linux_amd64": "manylinux_2_17_x86_64", "linux_arm64": "manylinux_2_17_aarch64"}


def run(*command: str | Path) -> None:
    if status := subprocess.call(command, cwd=ROOT):
        raise SystemExit(status)


def install_tools(tools: Path, purpose: str, platform: str) -> None:
    run("bash", ROOT / "scripts" / "install_platform_tools.sh", tools.resolve(), purpose, platform)


def put_first_on_path(folder: Path) -> None:
    os.environ["PATH"] = os.pathsep.join([str(folder), os.environ["PATH"]])


def prepare_toolchain(tools: Path, platform: str) -> None:
    put_first_on_path(Path(sys.executable).parent)
    os.environ.update(CARGO_PROFILE_RELEASE_DEBUG="false", MACOSX_DEPLOYMENT_TARGET="11.0")
    if platform == host_platform():
        return
    install_tools(tools, "build", platform)
    put_first_on_path(tools.resolve() / "rust" / "bin")
    if platform == "windows_amd64":
        # That toolchain has no standard library for MinGW, so cargo builds one.
        os.environ.update(RUSTC_BOOTSTRAP="1", CARGO_UNSTABLE_BUILD_STD="std")


def write_wheel(extension: Path, platform: str) -> Path:
    """Writes it beside the extension."""
    folder = extension.parent
    for old in folder.glob("*.whl"):
        old.unlink()
    os.environ["LAKE_COMPACTOR_PREBUILT"] = str(extension)
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, ROOT)
    if platform in MANYLINUX:
        (untagged,) = folder.glob("*.whl")
        # It chooses the tag by what the library needs.
        run("auditwheel", "repair", "--wheel-dir", folder, untagged)
        untagged.unlink()
        if not any(folder.glob(f"*{MANYLINUX[platform]}*.whl")):
            raise SystemExit(f"{extension} needs more than {MANYLINUX[platform]} has")
    (wheel,) = folder.glob("*.whl")
    run(sys.executable, "-m", "twine", "check", "--strict", wheel)
    return wheel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--platform", choices=TARGETS, default=host_platform(), help="default: %(default)s")
    parser.add_argument("--profile", choices=["release", "debug"], default="release")
    parser.add_argument("--tools", type=Path, default=ROOT / ".tools", help="where to install a cross toolchain")
    arguments = parser.parse_args()
    platform = arguments.platform
    extension = ROOT / "build" / platform / NAME
    prepare_toolchain(arguments.tools, platform)
    build(extension, arguments.profile, platform, GLIBC if platform in MANYLINUX else None)
    run(sys.executable, ROOT / "scripts" / "write_repository.py", extension, DIST)
    wheel = shutil.copy(write_wheel(extension, platform), DIST)
    print(f"Wrote {extension} and {wheel}")


if __name__ == "__main__":
    main()
