"""Deletes and updates under both kinds of compaction."""

import pytest
from inspection import live, methods, reasons

from harness import differences, history, unchanged


def delete_in_every_way(lake):
    """Needs an inlining limit of 5."""
    lake.fill(files=3, rows=40)
    lake.sql("DELETE FROM lake.t WHERE id IN (2, 44)")
    lake.sql("DELETE FROM lake.t WHERE id BETWEEN 10 AND 25")
    lake.sql("DELETE FROM lake.t WHERE id BETWEEN 30 AND 50")


def test_a_merge_carries_all_deletes_into_one_delete_file(open_lake, catalog_kind):
    lake = open_lake(catalog_kind, data_inlining_row_limit=5)
    delete_in_every_way(lake)
    with unchanged(lake):
        lake.merge(verify=True)
    (deletes,) = live(lake, "delete")
    assert (deletes["delete_count"], deletes["begin_snapshot"], deletes["partial_max"]) == (38, 5, 7)
    assert lake.value(f"SELECT count(*) FROM {lake.metadata}.ducklake_inlined_delete_1") == 0
    assert [file["record_count"] for file in live(lake, "data")] == [120]


@pytest.mark.parametrize(("expired", "rows"), [(5, 120), (6, 118), (7, 102)])
def test_rows_are_dropped_only_if_deleted_before_the_oldest_snapshot(open_lake, expired, rows):
    lake = open_lake(data_inlining_row_limit=5)
    delete_in_every_way(lake)
    lake.expire(*range(expired))
    with unchanged(lake):
        lake.merge(verify=True)
    assert [file["record_count"] for file in live(lake, "data")] == [rows]


def test_deletes_that_are_kept_need_no_recoding(lake):
    lake.fill(files=3, rows=5000)
    lake.sql("DELETE FROM lake.t WHERE id % 100 = 0")
    assert methods(lake.merge(verify=True)) == {"stitch"}


def test_two_versions_of_a_row_stay_apart_until_expiry(lake):
    lake.fill(files=1)
    lake.sql("UPDATE lake.t SET label = 'new' WHERE id < 10")
    assert lake.merge() == []
    left = reasons(lake.merge(dry_run=True))
    assert len(left) == 2
    assert all("two versions" in reason and "expiry" in reason and "major" in reason for reason in left)
    lake.fill(files=1, start=100)
    lake.expire()
    with unchanged(lake):
        lake.merge()
    assert [file["record_count"] for file in live(lake, "data")] == [200]


@pytest.mark.drops_checks("misdated deletes")
def test_a_flushed_file_with_two_deleted_versions_of_a_row_stays_as_it_is(open_lake):
    lake = open_lake(data_inlining_row_limit=10)
    lake.fill(files=1, rows=3)
    lake.sql("UPDATE lake.t SET label = 'b' WHERE id = 1; UPDATE lake.t SET label = 'c' WHERE id = 1")
    lake.sql("CALL ducklake_flush_inlined_data('lake')")
    lake.fill(files=2, start=100)
    assert ["two deleted versions" in reason for reason in reasons(lake.merge(dry_run=True))] == [True]
    with unchanged(lake):
        assert [(row["status"], row["files_processed"]) for row in lake.merge()] == [("dated", 0), ("merged", 2)]


def test_deletion_vectors_wait_for_expiry_or_a_major_compaction(lake):
    if lake.value("SELECT value FROM lake.options() WHERE option_name = 'version'") != "1.0":
        pytest.skip("only on catalog 1.0 do deletion vectors keep files apart")
    lake.sql("CALL lake.set_option('write_deletion_vectors', true)")
    lake.fill(files=3)
    lake.sql("DELETE FROM lake.t WHERE id % 100 < 30 AND id < 200")
    assert {file["format"] for file in live(lake, "delete")} == {"puffin"}
    assert sum("deletion vectors" in reason for reason in reasons(lake.merge(dry_run=True))) == 2
    with unchanged(lake):
        assert [(row["status"], row["row_count"]) for row in lake.rewrite(verify=True)] == [("rewritten", 240)]
    lake.sql("DELETE FROM lake.t WHERE id = 250")
    lake.fill(files=1, start=300)
    lake.expire()
    with unchanged(lake):
        assert [row["row_count"] for row in lake.merge(verify=True)] == [339]


def test_a_major_compaction_takes_files_that_reach_the_threshold(lake):
    lake.fill(files=2)
    lake.sql("DELETE FROM lake.t WHERE id < 19")
    assert lake.rewrite() == []
    assert any("delete_threshold" in reason for reason in reasons(lake.rewrite(dry_run=True)))
    lake.sql("CALL lake.set_option('rewrite_delete_threshold', 0.19)")
    assert lake.rewrite(delete_threshold=0.5) == []
    with unchanged(lake):
        (row,) = lake.rewrite()
    assert (row["files_processed"], row["files_created"], row["row_count"]) == (2, 1, 181)
    (output,) = live(lake, "data")
    assert (output["begin_snapshot"], output["partial_max"], live(lake, "delete")) == (row["snapshot_id"], None, [])


def test_a_major_compaction_copies_untouched_row_groups(lake):
    lake.sql("CALL lake.set_option('parquet_row_group_size', 4096)")
    lake.fill(files=1, rows=8 * 4096)
    lake.sql("DELETE FROM lake.t WHERE id BETWEEN 5000 AND 5010")
    assert methods(lake.rewrite(delete_threshold=0, verify=True)) == {"copy"}


def test_a_major_compaction_splits_a_file_above_the_target(lake):
    lake.fill(files=1, rows=50_000)
    lake.sql("DELETE FROM lake.t WHERE id % 4 = 0")
    (row,) = lake.rewrite(target_file_size="100KB", verify=True)
    assert row["files_created"] > 2
    assert max(file["file_size_bytes"] for file in live(lake, "data")) <= 110_000


@pytest.mark.parametrize(
    "later", ["CALL ducklake_flush_inlined_data('lake')", "CHECKPOINT lake", "CALL compact_files('lake')"]
)
def test_history_before_a_major_compaction_outlasts_later_maintenance(open_lake, later):
    lake = open_lake(data_inlining_row_limit=5)
    delete_in_every_way(lake)
    before = history(lake, present=False)
    lake.rewrite()
    lake.fill(files=2, start=200)
    lake.sql(f"{later}; CALL ducklake_cleanup_old_files('lake', cleanup_all => true)")
    assert differences(before, lake) == []
    assert lake.value("SELECT count(*) FROM lake.t") == 282


def test_the_next_merge_corrects_ducklakes_date_for_a_first_delete_from_a_merged_file(lake):
    lake.fill(files=2)
    lake.merge()
    lake.sql("DELETE FROM lake.t WHERE id = 1")
    at = lake.snapshots()[-1]
    dated = f"SELECT snapshot_id FROM ducklake_table_changes('lake', 'main', 't', {at}, {at})"
    assert lake.value(dated) < at
    lake.fill(files=1)
    lake.merge()
    assert lake.value(dated) == at
