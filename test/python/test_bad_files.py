"""A missing or damaged file is set aside, and holds back no other."""

from pathlib import Path

import duckdb
import pytest
from parcels import commit, execute, plan
from streams import statuses

from harness import stray_files
from harness.bulk import multiply

DAMAGE = {
    "missing": lambda path, data: path.unlink(),
    "empty": lambda path, data: path.write_bytes(b""),
    "cut": lambda path, data: path.write_bytes(data[:-100]),
    "text": lambda path, data: path.write_bytes(b"x" * len(data)),
    "footer": lambda path, data: path.write_bytes(data[:-200] + b"\xff" * 192 + data[-8:]),
    "footer length": lambda path, data: path.write_bytes(data[:-8] + b"\xff\xff\xff\x7fPAR1"),
    "pages": lambda path, data: path.write_bytes(data[:4] + b"\xff" * 300 + data[304:]),
}

pytestmark = pytest.mark.damages_lake


def damage(path, how="text"):
    """Gives what mends the file."""
    path = Path(path)
    data = path.read_bytes()
    DAMAGE[how](path, data)
    return lambda: path.write_bytes(data)


def failures(rows):
    return [row["reason"] for row in rows if row["status"] == "failed"]


@pytest.mark.parametrize("how", DAMAGE)
def test_a_bad_file_is_named_and_the_rest_merges(lake, how):
    lake.fill("bad")
    lake.fill("good")
    before = lake.sql("SELECT rowid, snapshot_id, * FROM lake.bad ORDER BY ALL")
    path = lake.files("bad")[2]
    mend = damage(path, how)
    with pytest.raises(duckdb.Error, match=Path(path).name):
        lake.merge()
    assert (len(lake.files("bad")), len(lake.files("good"))) == (2, 1)
    (row,) = lake.merge(on_error="report")
    assert (row["status"], row["files_created"]) == ("failed", 0)
    assert path in row["reason"]
    assert stray_files(lake) == set()
    mend()
    assert lake.sql("SELECT rowid, snapshot_id, * FROM lake.bad ORDER BY ALL") == before


@pytest.mark.parametrize("order", ["", "id DESC", "length(label) - id"])
@pytest.mark.parametrize("call", ["merge", "rewrite"])
def test_a_bad_delete_file_sets_its_data_file_aside(lake, call, order):
    # DuckLake takes files for immutable, so it would read the damaged pages from DuckDB's cache after the mending.
    lake.sql("SET GLOBAL enable_external_file_cache = false")
    lake.fill()
    lake.sql("DELETE FROM lake.t WHERE id % 2 = 0")
    if order:
        lake.sql(f"ALTER TABLE lake.t SET SORTED BY ({order})")
    data_file, delete_file = lake.sql("SELECT data_file, delete_file FROM ducklake_list_files('lake', 't')")[1]
    other = lake.files()[3]
    mends = [damage(delete_file), damage(other, "pages")]
    rows = getattr(lake, call)(on_error="report")
    assert [(delete_file in reason, other in reason) for reason in failures(rows)] in (
        [(True, False), (False, True)],
        [(False, True), (True, False)],
    )
    assert [row["files_processed"] for row in rows] == [0, 0, 2]
    assert {data_file, other} < set(lake.files())
    for mend in mends:
        mend()
    assert lake.column("SELECT id FROM lake.t ORDER BY id") == list(range(1, 400, 2))


def test_many_bad_files_cost_each_good_one_only_a_few_reads(open_lake, s3, proxy):
    lake = open_lake(store=s3.store(port=proxy.port))
    lake.fill(files=24, rows=10)
    bad = lake.files()[1::2]
    for path in bad:
        s3.files.delete_file(path.removeprefix("s3://"))
    first = lake.files()[0].rpartition("/")[2]
    proxy.requests.clear()
    rows = lake.merge(on_error="report")
    assert sorted(path for path in bad for reason in failures(rows) if path in reason) == sorted(bad)
    assert [row["files_processed"] for row in rows if row["status"] == "merged"] == [12]
    assert sum(request.method == "GET" and request.path.endswith(first) for request in proxy.requests) <= 6


def test_hundreds_of_bad_files_are_each_named_once(lake):
    lake.fill(files=1, rows=10)
    multiply(lake, 600)
    for path in lake.files()[::2]:
        Path(path).unlink()
    rows = lake.merge(on_error="report")
    assert len(set(failures(rows))) == len(failures(rows)) == 300
    assert len(lake.files()) == 301


def test_the_last_failure_is_shown_until_a_call_succeeds(any_lake):
    any_lake.fill()
    path = any_lake.files()[0]
    mend = damage(path)
    any_lake.merge(on_error="report")
    assert path in any_lake.value("SELECT last_failure FROM compaction_status('lake')")
    mend()
    assert statuses(any_lake.merge()) == ["merged"]
    assert any_lake.value("SELECT last_failure FROM compaction_status('lake')") is None


def test_a_task_that_runs_elsewhere_reports_its_bad_file_at_the_commit(lake):
    lake.fill()
    (task,) = plan(lake)
    damage(lake.files()[0])
    assert commit(lake, execute(lake.con, task)) == ["failed", "merged"]
    assert len(lake.files()) == 2


def test_check_pages_sets_aside_a_file_whose_pages_would_be_copied(lake):
    lake.sql("CREATE TABLE lake.t (noise VARCHAR)")
    for file in range(3):
        lake.sql(f"INSERT INTO lake.t SELECT md5(i || ' {file}') FROM range(6000) r(i)")
    path = Path(lake.files()[1])
    data = path.read_bytes()
    path.write_bytes(data[:5000] + b"\xff" * 100_000 + data[105_000:])
    rows = lake.merge(check_pages=True, on_error="report")
    assert statuses(rows) == ["failed", "merged"]
    assert path.name in rows[0]["reason"]
