"""Each way to install, from outside the checkout. The wheels take the built extension, to spare a second build."""

import os
import re
import sys
import tarfile
import zipfile

import pytest
import tomllib
from packaging.requirements import Requirement

from harness import EXTENSION, literal
from harness.database import OTHER_DUCKDB
from harness.user import ROOT

OFFLINE = ("--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir")


def pip(user, command, *arguments, fails=False):
    return user.run(sys.executable, "-m", "pip", command, *OFFLINE, *arguments, fails=fails)


def install_and_merge(user, requirement):
    site = user.home / "site"
    pip(user, "install", "--target", site, requirement)
    del user.env["LAKE_COMPACTOR"]
    user.env["PYTHONPATH"] = os.pathsep.join(str(folder) for folder in (site, OTHER_DUCKDB) if folder)
    assert user.run(sys.executable, "-m", "lake_compactor").strip() == str(site / "lake_compactor" / EXTENSION.name)
    printed = user.run(sys.executable, ROOT / "examples" / "first_merge.py")
    assert printed.startswith("merged 10 files into 1\nLake    1 table, 1 file of ")
    assert "--target-file-size" in user.run(site / "bin" / "lake-compactor", "compact", "--help")


@pytest.fixture
def source(user):
    """The source package, unpacked."""
    user.run("sh", "-c", 'cd "$0" && "$@"', ROOT, "hatchling", "build", "--target=sdist", "--directory", user.project)
    with tarfile.open(next(user.project.glob("*.tar.gz"))) as archive:
        archive.extractall(user.home / "source", filter="data")
    return next((user.home / "source").iterdir())


def test_a_wheel_fits_every_python_of_this_platform_and_merges(user):
    user.env["LAKE_COMPACTOR_PREBUILT"] = str(EXTENSION)
    pip(user, "wheel", ROOT)
    (wheel,) = user.project.glob("*.whl")
    assert re.fullmatch(r"lake_compactor-[\d.]+-py3-none-(linux|macosx)_\w+\.whl", wheel.name)
    install_and_merge(user, wheel)


@pytest.mark.parametrize(("platform", "tag"), [("linux_arm64", "linux_aarch64"), ("windows_amd64", "win_amd64")])
def test_a_wheel_is_tagged_for_the_platform_of_its_extension(user, platform, tag):
    footer = EXTENSION.read_bytes()[-512:]
    foreign = footer[:192] + platform.encode().ljust(32, b"\0") + footer[224:]
    (user.home / EXTENSION.name).write_bytes(foreign)
    user.env["LAKE_COMPACTOR_PREBUILT"] = str(user.home / EXTENSION.name)
    pip(user, "wheel", ROOT)
    (wheel,) = user.project.glob(f"*-py3-none-{tag}.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert archive.read(f"lake_compactor/{EXTENSION.name}") == foreign


def test_the_package_requires_a_duckdb_that_the_extension_accepts():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (required,) = (one for one in map(Requirement, listed) if one.name == "duckdb")
    versions = ["1.4.4", "1.5.1", "1.5.2", "1.5.9", "1.6.0", "2.0.1", "2.1.0.dev1", "2.1.0", "3.0.0"]
    assert list(required.specifier.filter(versions, prereleases=True)) == ["1.5.2", "1.5.9", "2.0.1"]


def test_the_package_installs_from_a_git_url_and_merges(user, source):
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (["init"], ["add", "."], ["commit", "--message=source"]):
        user.run(*git, *command)
    user.env["LAKE_COMPACTOR_PREBUILT"] = str(EXTENSION)
    install_and_merge(user, f"git+{source.as_uri()}")


def test_building_without_cargo_says_what_to_install(user, source):
    user.env["PATH"] = str(user.project)
    assert "needs cargo on the PATH" in pip(user, "wheel", source, fails=True)


@pytest.mark.skipif(bool(OTHER_DUCKDB), reason="the shell is the pinned DuckDB's, not the other one's")
def test_duckdb_installs_from_the_repository_of_make_dist(user):
    repository = literal(user.make_dist())
    statements = f"""INSTALL lake_compactor FROM {repository}; LOAD lake_compactor;
        ATTACH 'ducklake:new.ducklake' AS lake;
        CREATE TABLE lake.t AS FROM range(1000); INSERT INTO lake.t FROM range(1000);
        SELECT status, files_processed FROM merge_adjacent_files('lake')"""
    assert user.run("duckdb", "-unsigned", "-csv", "-noheader", "-c", statements) == "merged,2\n"


@pytest.mark.parametrize("file", ["dbt/dbt_project.yml", "community/description.yml"])
def test_a_descriptor_states_the_version_of_the_extension(lake, file):
    built = lake.value("SELECT extension_version FROM duckdb_extensions() WHERE extension_name = 'lake_compactor'")
    assert re.findall(r"^ *version: (.+)", (ROOT / file).read_text(), re.MULTILINE) == [built.removeprefix("v")]
