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
#: Under qemu a test takes ten times as long, and all of the above would take hours.
FEW_TESTS = [
    "test_merge.py::test_small_files_are_packed_and_a_nearly_full_one_is_left",
    "test_merge.py::test_partitions_stay_apart_and_in_their_folders",
    "test_merge.py::test_verify_finds_damage_in_a_page_that_is_copied",
    "test_deletes.py::test_deletes_that_are_kept_need_no_recoding",
    "test_deletes.py::test_a_major_compaction_copies_untouched_row_groups",
    "test_maintain.py::test_a_table_is_flushed_once_enough_is_inlined",
    "test_maintain.py::test_a_damaged_page_is_not_copied_by_a_call_that_removes_the_inputs",
    "test_maintain.py::test_an_open_transactions_file_is_no_orphan",
    "test_removal.py::test_a_copy_of_the_catalog_removes_nothing_until_it_claims_the_lake",
    "test_removal.py::test_inputs_stay_while_their_output_is_lost",
    "test_removal.py::test_only_what_this_lake_may_have_written_is_an_orphan",
    "test_rebuild.py::test_a_dry_run_changes_nothing_and_works_on_a_read_only_lake",
    "test_command.py::test_compact_takes_sql_arguments_as_flags_and_prints_an_object_for_each_row",
    "test_command.py::test_maintain_destroys_nothing_until_a_retention_is_given",
    "test_report.py::test_its_forecast_comes_true_and_its_next_steps_lead_to_a_lake_with_nothing_due",
    "test_background.py::test_closing_the_last_connection_frees_the_lake",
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
    is_under_qemu = platform == "linux_arm64" and platform != host_platform()
    tests = [f"test/python/{name}" for name in (FEW_TESTS if is_under_qemu else TESTS)]
    if platform == "windows_amd64":
        tests += [f"--deselect=test/python/{name}" for name in UNIX_ONLY]
    # pytest.ini would put the checkout's package before the wheel's.
    run(python, "-m", "pytest", "--override-ini=pythonpath=test", "-p", "no:cacheprovider", *tests, *arguments.pytest)


if __name__ == "__main__":
    main()
