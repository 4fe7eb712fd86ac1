"""Builds the file that DuckDB loads: cargo's shared library, followed by DuckDB's metadata footer."""

import argparse
import json
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

MANIFEST = Path(__file__).resolve().parent.parent / "Cargo.toml"
NAME = "lake_compactor.duckdb_extension"
C_API_VERSION = "v1.2.0"
MAGIC = "4"
FIELD_BYTES = 32
SIGNATURE_BYTES = 256
# The footer doubles as a WebAssembly custom section: its id, its length, its name and the payload's length.
SECTION_HEADER = b"\x00\x93\x04\x10duckdb_signature\x80\x04"

#: Rust's name for each platform, where that is not this machine's. Windows itself builds with MSVC instead.
TARGETS = {
    "linux_amd64": "x86_64-unknown-linux-gnu",
    "linux_arm64": "aarch64-unknown-linux-gnu",
    "osx_amd64": "x86_64-apple-darwin",
    "osx_arm64": "aarch64-apple-darwin",
    "windows_amd64": "x86_64-pc-windows-gnu",
}


def host_platform() -> str:
    """This machine, as `PRAGMA platform` names it."""
    system = {"darwin": "osx", "win32": "windows"}.get(sys.platform, sys.platform)
    machine = platform.machine().lower()
    machine = {"x86_64": "amd64", "aarch64": "arm64"}.get(machine, machine)
    musl = "musl" in (sysconfig.get_config_var("HOST_GNU_TYPE") or "")
    return f"{system}_{machine}" + ("_musl" if musl else "")


def crate_version() -> str:
    match = re.search(r'^version = "(.+)"', MANIFEST.read_text(), re.MULTILINE)
    if match is None:
        raise SystemExit(f"{MANIFEST} states no version")
    return match[1]


def footer(duckdb_platform: str) -> bytes:
    """DuckDB reads the eight fields from last to first. The signature stays empty."""
    fields = ["", "", "", "C_STRUCT", f"v{crate_version()}", C_API_VERSION, duckdb_platform, MAGIC]
    if too_long := [field for field in fields if len(field.encode()) > FIELD_BYTES]:
        raise SystemExit(f"{too_long[0]} does not fit a footer field of {FIELD_BYTES} bytes")
    padded = b"".join(field.encode().ljust(FIELD_BYTES, b"\0") for field in fields)
    return SECTION_HEADER + padded + bytes(SIGNATURE_BYTES)


def platform_of(extension: bytes) -> str:
    """The platform that a built extension's footer names."""
    fields = extension[-SIGNATURE_BYTES - 2 * FIELD_BYTES : -SIGNATURE_BYTES]
    duckdb_platform = fields[:FIELD_BYTES].rstrip(b"\0")
    magic = fields[FIELD_BYTES:].rstrip(b"\0")
    if magic != MAGIC.encode():
        raise SystemExit("the file is not a DuckDB extension: it has no footer")
    return duckdb_platform.decode()


def cargo_arguments(duckdb_platform: str, glibc: str | None) -> list[str]:
    if duckdb_platform == host_platform() and glibc is None:
        return ["build"]
    if duckdb_platform not in TARGETS:
        raise SystemExit(f"{duckdb_platform} cannot be built on {host_platform()}; choose from {', '.join(TARGETS)}")
    target = TARGETS[duckdb_platform]
    if glibc:
        return ["zigbuild", f"--target={target}.{glibc}"]
    return ["build", f"--target={target}"]


def compile_library(profile: str, arguments: list[str]) -> Path:
    cargo = shutil.which("cargo")
    if cargo is None:
        raise SystemExit("Building lake_compactor needs cargo on the PATH. Install Rust from https://rustup.rs.")
    command = [cargo, *arguments, "--lib", "--locked", "--message-format=json-render-diagnostics"]
    if profile == "release":
        command.append("--release")
    built = subprocess.run(command, cwd=MANIFEST.parent, stdout=subprocess.PIPE, check=False)
    if built.returncode:
        raise SystemExit(built.returncode)
    messages = map(json.loads, built.stdout.splitlines())
    libraries = [message for message in messages if "cdylib" in message.get("target", {}).get("kind", ())]
    # Cargo reports our crate last, after all that it depends on.
    files = map(Path, libraries[-1]["filenames"])
    return next(path for path in files if path.suffix in (".so", ".dylib", ".dll"))


def build(output: Path, profile: str, duckdb_platform: str, glibc: str | None) -> None:
    library = compile_library(profile, cargo_arguments(duckdb_platform, glibc))
    output.parent.mkdir(parents=True, exist_ok=True)
    # Replaced, not overwritten: a running DuckDB may have the old file mapped.
    draft = output.with_suffix(".draft")
    shutil.copyfile(library, draft)
    # Other systems keep debug information outside the library, and `make dist` builds without any.
    if profile == "release" and duckdb_platform.startswith("linux") and glibc is None:
        subprocess.run(["strip", "--strip-debug", draft], check=True)
    with draft.open("ab") as file:
        file.write(footer(duckdb_platform))
    draft.replace(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the .duckdb_extension file to write")
    parser.add_argument("--profile", choices=["release", "debug"], default="release")
    parser.add_argument("--platform", default=host_platform(), help="DuckDB's name for the target (%(default)s)")
    parser.add_argument("--glibc", metavar="VERSION", help="the oldest glibc to run on; this needs cargo-zigbuild")
    arguments = parser.parse_args()
    build(arguments.output, arguments.profile, arguments.platform, arguments.glibc)


if __name__ == "__main__":
    main()
