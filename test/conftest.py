import os
import sys
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

# This comes before the first import of duckdb. Child processes inherit the path.
if os.environ.get("OTHER_DUCKDB"):
    os.environ["OTHER_DUCKDB"] = str(Path(os.environ["OTHER_DUCKDB"]).absolute())
    sys.path.insert(0, os.environ["OTHER_DUCKDB"])

import duckdb
import pytest

from harness import Catalog, Lake, Store, checks, health
from harness.database import CATALOG_VERSION, OTHER_DUCKDB, MissingExtension, extension_file, has_extension
from harness.proxy import HttpProxy
from harness.servers import S3, Azurite, Postgres
from harness.trials import RemoteCopies
from harness.user import User

#: The lakes that a test has opened.
LAKES = pytest.StashKey[list[Lake]]()


def pytest_configure(config):
    config.addinivalue_line("markers", "damages_lake: check_lake may find errors in the lakes that the test leaves")
    config.addinivalue_line("markers", f"drops_checks(*causes): history() may drop checks for {list(checks.CAUSES)}")
    if os.environ.get("OTHER_DUCKDB") and not OTHER_DUCKDB:
        raise pytest.UsageError(f"OTHER_DUCKDB: there is no Python package duckdb in {os.environ['OTHER_DUCKDB']}")
    if os.environ.get("CATALOG_VERSION") and not OTHER_DUCKDB:
        raise pytest.UsageError("CATALOG_VERSION needs OTHER_DUCKDB, as the pinned DuckLake writes only 1.0")
    if not has_extension("ducklake"):
        raise pytest.UsageError(f"OTHER_DUCKDB: there is no ducklake.duckdb_extension under {OTHER_DUCKDB}")


def pytest_report_header():
    return f"DuckDB {duckdb.__version__}, {extension_file('ducklake')}, catalog version {CATALOG_VERSION or 'default'}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    checks.dropped.clear()
    with skipping_missing_extensions():
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    with skipping_missing_extensions():
        result = yield
    item.user_properties.append(("dropped checks", dict(Counter(check.cause for check in checks.dropped))))
    # Only a test's own mark counts, and not one on its whole file.
    expected = [cause for marker in item.own_markers if marker.name == "drops_checks" for cause in marker.args]
    if complaint := checks.unexpected_drops(expected):
        pytest.fail(complaint, pytrace=False)
    if not item.get_closest_marker("damages_lake"):
        for lake in item.stash.get(LAKES, []):
            health.assert_no_errors(lake)
    return result


@contextmanager
def skipping_missing_extensions():
    try:
        yield
    except MissingExtension as missing:
        pytest.skip(str(missing))


def pytest_terminal_summary(terminalreporter):
    queries, tests = Counter(), Counter()
    for report in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
        counts = dict(getattr(report, "user_properties", [])).get("dropped checks", {})
        queries.update(counts)
        tests.update(counts.keys())
    for cause, count in queries.items():
        terminalreporter.line(f"dropped {count} checks in {tests[cause]} tests: {checks.CAUSES[cause]}")


@pytest.fixture(scope="session")
def servers():
    if os.environ.get("WITHOUT_SERVERS"):
        pytest.skip("it needs a server, and WITHOUT_SERVERS is set")


@pytest.fixture(scope="session")
def postgres(servers):
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def s3(servers):
    with S3() as server:
        yield server


@pytest.fixture(scope="session")
def azurite(servers):
    try:
        server = Azurite()
    except FileNotFoundError as missing:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(missing))
    with server:
        yield server


@pytest.fixture
def proxy(s3):
    with HttpProxy(s3.port) as proxy:
        yield proxy


@pytest.fixture
def open_lake(request, tmp_path_factory):
    """Opens lakes that close with the test. A catalog or store given by its kind is a new, empty one."""

    def opened(catalog="duckdb", store="local", **options):
        folder = tmp_path_factory.mktemp("lake")
        if catalog == "postgres":
            catalog = request.getfixturevalue("postgres").catalog()
        elif isinstance(catalog, str):
            catalog = {"duckdb": Catalog.duckdb, "sqlite": Catalog.sqlite}[catalog](folder)
        if store == "local":
            store = Store.local(folder)
        elif isinstance(store, str):
            store = request.getfixturevalue(store).store()
        lake = lakes.enter_context(Lake(catalog, store, **options))
        request.node.stash.setdefault(LAKES, []).append(lake)
        return lake

    with ExitStack() as lakes:
        yield opened


@pytest.fixture
def lake(open_lake):
    """An empty lake with a DuckDB catalog and local files."""
    return open_lake()


@pytest.fixture(params=["duckdb", "postgres", "sqlite"])
def catalog_kind(request):
    return request.param


@pytest.fixture
def any_lake(open_lake, catalog_kind):
    """An empty lake on each kind of catalog in turn."""
    return open_lake(catalog_kind)


@pytest.fixture(scope="session")
def remote(postgres, s3, tmp_path_factory):
    with closing(RemoteCopies(postgres, s3, tmp_path_factory.mktemp("remote"))) as copies:
        yield copies


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)
