"""A new user: an empty project folder beside a built checkout, and a home with DuckDB's own extensions installed."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from harness.database import EXTENSION, OTHER_DUCKDB, TOOLS, connect, extension_file, has_extension

ROOT = Path(__file__).resolve().parents[2]
# With these in place, neither INSTALL nor autoloading downloads anything.
INSTALLED = ("ducklake", "httpfs", "postgres_scanner", "sqlite_scanner")


class User:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.project = home / "project"
        self.checkout = home / "lake_compactor"
        self.project.mkdir()
        with connect() as con:
            ((platform,),) = con.execute("PRAGMA platform").fetchall()
            ((version, commit),) = con.execute("SELECT library_version, source_id FROM pragma_version()").fetchall()
        self.duckdb_version = version
        # DuckDB keeps the extensions of a development build under its commit.
        installed = home / ".duckdb" / "extensions" / (commit if "-dev" in version else version) / platform
        for file in map(extension_file, filter(has_extension, INSTALLED)):
            link(installed / file.name, file)
        packages = [folder for folder in (OTHER_DUCKDB, ROOT / "python", ROOT / "test") if folder]
        link(self.checkout / "build" / "release" / "lake_compactor.duckdb_extension", EXTENSION)
        link(self.checkout / "dbt", ROOT / "dbt")
        command = home / "bin" / "lake-compactor"
        command.parent.mkdir()
        command.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m lake_compactor "$@"\n')
        command.chmod(0o755)
        programs = [command.parent, TOOLS / "bin", Path(sys.executable).parent, os.environ["PATH"]]
        self.env = os.environ | {
            "HOME": str(home),
            "PATH": os.pathsep.join(map(str, programs)),
            "PYTHONPATH": os.pathsep.join(map(str, packages)),
            "LAKE_COMPACTOR": str(EXTENSION),
            "MPLBACKEND": "agg",
            "DO_NOT_TRACK": "1",
            "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
            "DBT_USE_COLORS": "false",
        }

    def write(self, name: str, text: str) -> None:
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def make_dist(self) -> Path:
        """The extension repository, as `make dist` writes it."""
        script = ROOT / "scripts" / "write_repository.py"
        versions = ["--duckdb", self.duckdb_version] if OTHER_DUCKDB else []
        self.run(sys.executable, script, EXTENSION, self.checkout / "dist", *versions)
        return self.checkout / "dist"

    def run(self, *command: str | Path, fails: bool = False) -> str:
        """Runs a command in the project's folder, and returns all that it printed."""
        done = subprocess.run(
            command, cwd=self.project, env=self.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        assert bool(done.returncode) == fails, f"exit status {done.returncode}:\n{done.stdout}"
        return done.stdout


def link(path: Path, target: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
