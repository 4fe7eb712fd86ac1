"""What DuckLake for DuckDB 2.0 does differently, also on a 1.0 catalog, with stock DuckLake as the judge.

The pinned DuckLake runs these too, but only the newer one sets their traps: see OTHER_DUCKDB in the Makefile.
`test_catalog_1_1.py` sets the same traps through ducklakepy.
"""

import duckdb
import pytest
from parcels import edited

from harness import stray_files, unchanged


def test_a_column_that_the_built_in_merged_into_an_older_file_survives(lake):
    lake.fill(files=1, rows=5000, start=1000)
    lake.fill(files=1, rows=10)
    lake.sql(
        "ALTER TABLE lake.t ADD COLUMN later INTEGER; INSERT INTO lake.t SELECT i, 'after', 7 FROM range(10, 20) r(i)"
    )
    lake.call("ducklake_merge_adjacent_files", max_file_size=10_000)
    with unchanged(lake):
        lake.merge(min_growth=1, verify=True)
    lake.expire()
    with unchanged(lake):
        lake.merge(min_growth=1, verify=True)
    assert len(lake.files()) == 1
    assert lake.value("SELECT count(*) FROM lake.t WHERE later = 7") == 10


def test_a_table_can_be_emptied_after_a_rewrite_that_made_it_larger(lake):
    """DuckLake subtracts each dropped file from the table's size, and ends with an internal error below zero."""
    lake.sql("CREATE TABLE lake.t AS SELECT i AS id, hash(i) AS key FROM range(5000) r(i)")
    size = f"SELECT file_size_bytes FROM {lake.metadata}.ducklake_table_stats"
    before = lake.value(size)
    lake.sql("ALTER TABLE lake.t SET SORTED BY (key); DELETE FROM lake.t WHERE id < 20")
    assert [group["status"] for group in lake.rewrite(delete_threshold=0)] == ["rewritten"]
    assert before < lake.value(size) == lake.value("SELECT data_file_size_bytes FROM ducklake_list_files('lake', 't')")
    assert lake.value("DELETE FROM lake.t") == 4980


def test_a_file_that_was_deleted_from_twice_with_deletion_vectors_is_compacted(lake):
    lake.sql("CALL lake.set_option('write_deletion_vectors', true)")
    lake.fill(files=2)
    lake.sql("DELETE FROM lake.t WHERE id < 20; DELETE FROM lake.t WHERE id BETWEEN 50 AND 69")
    with unchanged(lake):
        assert "failed" not in {group["status"] for group in lake.merge(verify=True)}
        assert [group["status"] for group in lake.rewrite(delete_threshold=0.1, verify=True)] == ["rewritten"]
    assert lake.value("SELECT count(*) FROM lake.t") == 160


def task_without(lake, column):
    """A task whose plan lacks a column that its inputs hold, as a planner that trusted `begin_snapshot` would make."""

    def leave_out(parcel):
        task = parcel["task"]
        task["columns"] = [planned for planned in task["columns"] if planned["name"] != column]

    (planned,) = lake.call("plan_compaction", "t", policy="bin_pack")
    return edited(planned["task"], leave_out)


@pytest.fixture
def three_columns(lake):
    lake.sql("CREATE TABLE lake.t (id BIGINT, middle BIGINT, last BIGINT)")
    lake.sql("INSERT INTO lake.t VALUES (1, 7, 8);" * 2)
    return lake


def test_a_plan_that_would_lose_a_column_fails_by_its_name(three_columns):
    with pytest.raises(duckdb.Error, match="holds column 'last'"):
        three_columns.sql("FROM execute_compaction(?)", task_without(three_columns, "last"))
    assert not stray_files(three_columns)


def test_verify_finds_a_lost_column_by_itself(three_columns):
    """The check of footers takes this plan to be from after the DROP, so only `verify` can find the loss."""
    three_columns.sql("ALTER TABLE lake.t DROP COLUMN middle")
    with pytest.raises(duckdb.Error, match="verify found"):
        three_columns.sql("FROM execute_compaction(?, verify => true)", task_without(three_columns, "middle"))
    assert not stray_files(three_columns)
