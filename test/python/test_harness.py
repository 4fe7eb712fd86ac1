"""The checks that judge every other test must be able to fail."""

import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import duckdb
import pytest

from harness import checks, feeds, history, sqllogic, unchanged, wait_until


@pytest.fixture
def stock(open_lake):
    lake = open_lake(compactor=False)
    lake.fill(files=2)
    return lake


@pytest.mark.damages_lake
@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        ("UPDATE {}.ducklake_data_file SET row_id_start = row_id_start + 1", "SELECT rowid, snapshot_id"),
        ("UPDATE {}.ducklake_data_file SET begin_snapshot = 3", "ducklake_table_changes"),
        ("UPDATE {}.ducklake_file_column_stats SET max_value = '150' WHERE max_value = '199'", '"id" >= '),
        ("UPDATE {}.ducklake_data_file SET file_size_bytes = file_size_bytes + 1", "size"),
        ("INSERT INTO {}.ducklake_file_partition_value (data_file_id) VALUES (99)", "data file that is gone"),
    ],
)
def test_a_damaged_catalog_is_noticed(stock, damage, complaint):
    with pytest.raises(AssertionError, match=complaint), unchanged(stock):
        stock.sql(damage.format(stock.metadata))


def test_a_stray_file_is_noticed(stock):
    with pytest.raises(AssertionError, match="left behind"), unchanged(stock):
        Path(stock.store.path, "stray.parquet").touch()


@pytest.mark.damages_lake
def test_a_missing_file_is_noticed(stock):
    with pytest.raises(AssertionError, match="could not be read"), unchanged(stock):
        Path(stock.files()[0]).unlink()


@pytest.mark.parametrize(
    "script",
    [
        "query I\nSELECT 1\n----\n2",
        "query I\nSELECT 1\n----",
        "query I\nSELECT 1, 2 LIMIT 0\n----",
        "statement ok\nSELECT nothing",
        "statement error\nSELECT 1\n----\nBinder",
        "statement error\nSELECT nothing\n----\nanother cause",
        "loop i 0 2\n\nquery I\nSELECT ${i}\n----\n0\n\nendloop",
        "mode skip",
    ],
)
def test_a_wrong_sqllogictest_record_fails(script, tmp_path):
    (tmp_path / "wrong.test").write_text(script)
    with pytest.raises(AssertionError, match=r"wrong\.test:\d"):
        sqllogic.run(tmp_path / "wrong.test", tmp_path)


def misdate_a_delete(lake):
    lake.sql("CALL ducklake_merge_adjacent_files('lake'); DELETE FROM lake.t WHERE id < 50")


def widen_a_column(lake):
    lake.sql("ALTER TABLE lake.t ADD COLUMN small INTEGER; ALTER TABLE lake.t ALTER small TYPE BIGINT")


@pytest.mark.parametrize(("act", "cause"), [(misdate_a_delete, "misdated deletes"), (widen_a_column, "widened column")])
def test_a_dropped_check_is_counted_under_its_cause(stock, act, cause):
    history(stock)
    assert checks.dropped == []
    act(stock)
    history(stock)
    assert {check.cause for check in checks.dropped} == {cause}
    checks.dropped.clear()


def test_a_test_fails_if_it_drops_a_check_that_it_did_not_expect(tmp_path):
    (tmp_path / "test_drops.py").write_text(
        """
import pytest
from harness import checks

pytestmark = pytest.mark.drops_checks("failed feed")

def drop():
    checks.dropped.append(checks.DroppedCheck("failed feed", "FROM the_feed"))

def test_unmarked():
    drop()

@pytest.mark.drops_checks("failed filter")
def test_marked_otherwise():
    drop()

@pytest.mark.drops_checks("failed feed")
def test_marked():
    drop()

def test_dropping_nothing():
    pass
"""
    )
    command = [sys.executable, "-m", "pytest", "-p", "conftest", "-rf"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    output = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
    assert re.findall(r"FAILED \S+::(\w+)", output) == ["test_unmarked", "test_marked_otherwise"]
    assert "FROM the_feed" in output
    assert "dropped 3 checks in 3 tests" in output


@pytest.mark.damages_lake
def test_a_feed_that_fails_is_no_reading(stock):
    Path(stock.files()[0]).unlink()
    with pytest.raises(duckdb.IOException):
        feeds.read_feed(stock, "insertions", stock.snapshots())


def test_deletions_are_scanned_by_one_thread_and_other_queries_by_all(stock):
    stock.sql("SET threads = 3; DELETE FROM lake.t WHERE id = 0")
    threads = "SELECT DISTINCT current_setting('threads')"
    for feed in ("deletions", "changes"):
        span = f"'lake', 'main', 't', 0, {stock.snapshots()[-1]}"
        assert stock.value(f"{threads} FROM ducklake_table_{feed}({span})") == 1
        assert stock.value(threads) == 3


def test_only_the_rows_of_a_file_that_was_emptied_count_as_lost_to_expiry(stock):
    stock.sql("DELETE FROM lake.t WHERE id <= 100")
    at = stock.snapshots()[-1]
    assert feeds.lost_to_expiry(stock, at) == Counter((at, rowid) for rowid in range(100))


@pytest.mark.parametrize(
    ("twin", "cause"),
    [
        ([(5, 1, "b")], "TWIN_IS_WRONG"),
        ([(5, 0, "a")], "UNEXPLAINED"),
        ([(5, 1, "another value")], "UNEXPLAINED"),
    ],
)
def test_a_difference_of_feeds_is_excused_only_by_a_cause_that_accounts_for_all_of_it(twin, cause):
    readings = feeds.Readings(lake=Counter([(5, 0, "a"), (5, 1, "b")]), twin=Counter(twin))
    assert feeds.cause_of(readings, Counter([(5, 0), (5, 1)]), Counter([(5, 0)]), set()).name == cause


def test_waiting_ends_with_the_condition_or_fails():
    answers = iter([False, False, True])
    wait_until(lambda: next(answers))
    assert list(answers) == []
    with pytest.raises(TimeoutError):
        wait_until(lambda: False, seconds=0)
