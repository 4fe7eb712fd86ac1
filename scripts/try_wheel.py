"""Installs the wheel that build_dist.py last wrote for a platform into an empty folder, and tests it.

The tests that need a server are skipped. Another platform than this machine's runs under qemu or Wine.
"""

import argparse
import os
import re
import shutil
import sys
from pathlib import Path

from build_dist import ROOT, install_tools, run
from build_extension import NAME, TARGETS, host_platform

SUBJECTS = ("windows", "merge", "deletes", "maintain", "removal", "command", "report", "policy_file")
TESTS = [
    *(f"test_{subject}.py" for subject in SUBJECTS),
    "test_background.py::test_closing_the_last_connection_frees_the_lake",
    "test_background.py::test_the_process_exits_cleanly_while_it_works",
]
#: These make symbolic links, or spell paths as Unix does. test_windows.py has the spellings of Windows.
UNIX_ONLY = (
    "test_maintain.py::test_an_imported_file_is_no_orphan_however",
    "test_removal.py::test_a_catalog_is_the_same_owner",
    "test_removal.py::test_a_file_stays_while_another_table",
    "test_removal.py::test_random_upkeep",
)
#: What the tests need beside the wheel's own requirements. requirements-dev.txt has the versions.
PACKAGES = (
    r"duckdb|duckdb-extension-(ducklake|httpfs|sqlite-scanner)|ipykernel|psutil|psycopg.*|pyarrow|pytest(-timeout)?"
)
#: What makes this machine's pip choose another platform's packages. It would leave out those that only Windows needs.
FOREIGN = {
    "linux_arm64": [f"--platform=manylinux{name}_aarch64" for name in ("2014", "_2_17", "_2_26", "_2_27", "_2_28")],
    "windows_amd64": ["--platform=win_amd64", "colorama", "tzdata"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--platform", choices=TARGETS, default=host_platform(), help="default: %(default)s")
    parser.add_argument("--tools", type=Path, default=ROOT / ".tools", help="where to install an emulated Python")
    parser.add_argument("pytest", nargs="*", help="further arguments for pytest, after --")
    arguments = parser.parse_args()
    platform = arguments.platform

    python = Path(sys.executable)
    site = ROOT / "build" / platform / "site"
    options = ["--quiet", "--disable-pip-version-check", "--no-compile", "--only-binary=:all:", f"--target={site}"]
    if platform != host_platform():
        install_tools(arguments.tools, "run", platform)
        python = arguments.tools.resolve() / platform / "python"
        options += ["--python-version=3.11", *FOREIGN[platform]]
    pins = (ROOT / "requirements-dev.txt").read_text().splitlines()
    needed = [pin for pin in pins if re.match(f"({PACKAGES})==", pin)]
    (wheel,) = (ROOT / "build" / platform).glob("*.whl")
    shutil.rmtree(site, ignore_errors=True)
    run(sys.executable, "-m", "pip", "install", *options, *needed, wheel)

    os.environ.update(PYTHONPATH=str(site), LAKE_COMPACTOR=str(site / "lake_compactor" / NAME), WITHOUT_SERVERS="1")
    tests = [f"test/python/{name}" for name in TESTS]
    if platform == "windows_amd64":
        tests += [f"--deselect=test/python/{name}" for name in UNIX_ONLY]
    # pytest.ini would put the checkout's package before the wheel's.
    run(python, "-m", "pytest", "--override-ini=pythonpath=test", "-p", "no:cacheprovider", *tests, *arguments.pytest)


if __name__ == "__main__":
    main()
