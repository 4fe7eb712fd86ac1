"""Clustering and splitting, judged by stock DuckLake and by the rows in the files."""

import duckdb
import pytest
from inspection import reasons
from layouts import committed, fill_random, is_clustered, overlap, reorganize, sizes, statuses

from harness import connect, unchanged

TWO_KEYS = "hash(i) % 1000000 AS a, pow(1 - hash(i, 1) % 100000 / 100000, -2) AS b"


def sorted_table(lake, order="k", **how):
    """Sorted only after its files were written. It gives their size."""
    size = fill_random(lake, **how)
    lake.sql(f"ALTER TABLE lake.t SET SORTED BY ({order})")
    return size


def status_overlap(lake):
    return lake.value("SELECT overlap FROM compaction_status('lake', 't')")


@pytest.mark.parametrize("order", ["k", "k DESC"])
def test_full_size_files_become_one_run_and_a_second_call_does_nothing(lake, order):
    size = sorted_table(lake, order, rows=400)
    lake.sql("DELETE FROM lake.t WHERE id % 7 = 0")
    assert status_overlap(lake) == pytest.approx(8, rel=0.05)
    with unchanged(lake):
        (row,) = reorganize(lake, target_file_size=size, verify=True)
    assert (row["status"], row["files_processed"]) == ("merged", 8)
    assert len(lake.files()) >= 6
    assert overlap(lake) <= 1.1
    assert status_overlap(lake) <= 1.1
    assert reorganize(lake, target_file_size=size) == []


def test_it_works_on_each_catalog(any_lake):
    size = fill_random(any_lake, files=3, rows=300)
    with unchanged(any_lake):
        assert statuses(reorganize(any_lake, cluster_by=["K"], target_file_size=size)) == {"merged"}
    assert overlap(any_lake) <= 1.1


@pytest.mark.parametrize("files", [5, 16])
def test_two_keys_are_treated_alike_however_skewed_one_is(lake, files):
    size = fill_random(lake, TWO_KEYS, files=files, rows=600)
    rows = lake.sql("SELECT rowid, snapshot_id, * FROM lake.t ORDER BY ALL")
    assert len(reorganize(lake, cluster_by=["a", "b"], target_file_size=size, verify=True)) == 1
    assert is_clustered(lake, ["a", "b"])
    assert lake.sql("SELECT rowid, snapshot_id, * FROM lake.t ORDER BY ALL") == rows
    assert reorganize(lake, cluster_by=["a", "b"], target_file_size=size) == []


def test_a_table_that_is_laid_out_by_one_key_is_clustered_anew_by_two(lake):
    size = fill_random(lake, TWO_KEYS, files=9, rows=600)
    reorganize(lake, cluster_by=["a"], target_file_size=size)
    assert overlap(lake, "b") > 8
    reorganize(lake, cluster_by=["a", "b"], target_file_size=size)
    assert is_clustered(lake, ["a", "b"])


def test_only_the_files_that_overlap_are_rewritten(lake):
    size = sorted_table(lake, columns="i AS k", files=5, rows=500)
    assert reorganize(lake, target_file_size=size) == []
    before = set(lake.files())
    lake.sql("INSERT INTO lake.t SELECT * FROM lake.t WHERE k BETWEEN 1000 AND 1499")
    (row,) = reorganize(lake, target_file_size=size)
    assert (row["files_processed"], len(before & set(lake.files()))) == (2, 4)


def test_max_overlap_says_what_is_good_enough(lake):
    size = sorted_table(lake, files=4, rows=300)
    assert reorganize(lake, target_file_size=size, max_overlap=4) == []
    assert "within max_overlap (4.00)" in reasons(reorganize(lake, max_overlap=4, dry_run=True))[0]
    assert committed(reorganize(lake, target_file_size=size, max_overlap=3))


def test_a_dry_run_gives_the_overlap_now_and_afterwards(lake):
    size = sorted_table(lake, files=5, rows=500)
    before = lake.stored_files()
    (row,) = reorganize(lake, target_file_size=size, dry_run=True)
    assert (row["status"], lake.stored_files()) == ("planned", before)
    assert (row["overlap"], row["overlap_after"]) == (pytest.approx(5, rel=0.05), pytest.approx(1, rel=0.05))


@pytest.mark.parametrize(
    "key",
    [
        "hash(i) % 20001 - 10000::HUGEINT",
        "((hash(i) % 20001)::BIGINT - 10000)::DECIMAL(18, 0) * 0.01",
        "DATE '1960-01-01' + (hash(i) % 30000)::INTEGER",
        "TIMESTAMPTZ '2026-01-01 00:00:00+00' + to_milliseconds(hash(i) % 100000000)",
        "repeat('é', 60) || md5(i::VARCHAR)",
        "md5(i::VARCHAR)::UUID",
        "unhex(md5(i::VARCHAR))",
        "if(i % 3 = 0, NULL, hash(i) % 100000)",
    ],
)
def test_keys_of_each_type_are_clustered(lake, key):
    size = fill_random(lake, f"{key} AS k", files=4, rows=400)
    assert len(reorganize(lake, cluster_by=["k"], target_file_size=size, verify=True)) == 1
    assert len(lake.files()) > 2
    assert overlap(lake) <= 1.1
    assert reorganize(lake, cluster_by=["k"], target_file_size=size) == []


@pytest.mark.parametrize("keys", [["k"], ["k", "payload"], ["payload", "k"]])
@pytest.mark.parametrize(
    "key",
    [
        "7",
        "NULL::INTEGER",
        "if(i % 2 = 0, 'NaN'::DOUBLE, hash(i) % 1000)",
        "repeat('x', 300) || md5(i::VARCHAR)",
        "if(i % 20 = 0, i % 3, 1)",
        "to_days((hash(i) % 1000)::INTEGER)",
    ],
)
def test_odd_keys_come_to_an_end(lake, key, keys):
    size = fill_random(lake, f"{key} AS k", files=6, rows=200)
    assert len(reorganize(lake, cluster_by=keys, target_file_size=size, verify=True)) <= 1
    assert reorganize(lake, cluster_by=keys, target_file_size=size) == []
    lake.call("set_compaction_policy", "t", cluster_by=keys, target_file_size=size)
    assert not [row for row in lake.call("compact_lake") if "overlap" in row["reason"]]


def test_a_sort_key_that_is_an_expression_orders_the_files_once(lake):
    size = sorted_table(lake, "reverse(payload)", files=4, rows=400)
    assert status_overlap(lake) is None
    assert len(reorganize(lake, target_file_size=size)) == 1
    assert overlap(lake, "reverse(payload)") <= 1.1
    assert reorganize(lake, target_file_size=size) == []


def test_a_first_sort_key_with_one_value_leaves_the_order_to_the_second(lake):
    size = sorted_table(lake, "tenant, k", columns="1 AS tenant, hash(i) % 99999 AS k", files=4, rows=400)
    assert committed(reorganize(lake, target_file_size=size))
    assert overlap(lake) <= 1.1


def test_a_file_is_split_only_above_1_8_times_the_target(lake):
    size = fill_random(lake, files=1, rows=5000)
    lake.sql("DELETE FROM lake.t WHERE id % 9 = 0")
    assert reorganize(lake, target_file_size=int(size / 1.7)) == []
    with unchanged(lake):
        (row,) = reorganize(lake, target_file_size=size // 4, verify=True)
    assert row["status"] == "merged"
    assert len(lake.files()) >= 4
    assert max(sizes(lake)) <= 1.25 * size / 4
    assert reorganize(lake, target_file_size=size // 4) == []


def test_a_target_that_no_file_can_meet_splits_it_once(lake):
    fill_random(lake, files=1, rows=6)
    assert committed(reorganize(lake, target_file_size=200))
    assert not committed(reorganize(lake, target_file_size=200))


@pytest.mark.parametrize(
    "barrier",
    [
        "UPDATE lake.t SET k = k + 1 WHERE id % 3 = 0",
        "ALTER TABLE lake.t ADD COLUMN extra INTEGER DEFAULT 3; INSERT INTO lake.t FROM lake.t WHERE id % 3 = 0",
    ],
)
def test_what_history_keeps_apart_stays_apart_unless_a_major_is_asked_for(lake, barrier):
    size = sorted_table(lake, files=4, rows=300)
    lake.sql(barrier)
    with unchanged(lake):
        assert statuses(reorganize(lake, target_file_size=size, verify=True)) == {"merged"}
    assert reorganize(lake, target_file_size=size) == []
    assert "major => true" in reasons(reorganize(lake, target_file_size=size, dry_run=True))[0]

    with unchanged(lake):
        (row,) = reorganize(lake, target_file_size=size, major=True, verify=True)
    assert row["status"] == "rewritten"
    assert "has to be a major compaction" in row["reason"]
    assert overlap(lake) <= 1.1


def test_expiry_lets_updated_rows_join_the_run(lake):
    size = sorted_table(lake, files=4, rows=300)
    lake.sql("UPDATE lake.t SET k = k + 1 WHERE id % 3 = 0; CREATE TABLE lake.later (id INTEGER)")
    lake.expire()
    with unchanged(lake):
        assert statuses(reorganize(lake, target_file_size=size)) == {"merged"}
    assert overlap(lake) <= 1.1


def test_files_older_than_the_key_are_left_alone(lake):
    size = fill_random(lake, files=2, rows=300)
    lake.sql("ALTER TABLE lake.t ADD COLUMN later BIGINT")
    for salt in range(3):
        lake.sql(f"INSERT INTO lake.t SELECT i, i, md5(i::VARCHAR), hash(i, {salt}) % 9999 FROM range(300) r(i)")
    with unchanged(lake):
        (row,) = reorganize(lake, cluster_by=["later"], target_file_size=size)
    assert row["files_processed"] == 3


@pytest.mark.parametrize("keys", [["a"], ["a", "b"]])
def test_calls_under_a_budget_each_commit_a_step_and_reach_the_layout(lake, keys):
    size = fill_random(lake, TWO_KEYS, files=16, rows=600)
    rows = lake.sql("SELECT rowid, snapshot_id, * FROM lake.t ORDER BY ALL")
    budget = 6 * size
    written = []
    while done := committed(reorganize(lake, cluster_by=keys, target_file_size=size, max_bytes=budget)):
        written.append(sum(row["bytes_written"] for row in done))
        assert len(written) < 30
    assert len(written) > 2
    assert max(written) <= budget
    assert is_clustered(lake, keys)
    assert lake.sql("SELECT rowid, snapshot_id, * FROM lake.t ORDER BY ALL") == rows


def test_a_budget_too_small_for_any_step_says_so(lake):
    size = sorted_table(lake, files=3, rows=300)
    rows = reorganize(lake, target_file_size=size, max_bytes=size)
    assert statuses(rows) == {"skipped"}
    assert "budget" in rows[0]["reason"]


def test_the_call_can_be_narrowed_to_a_partition_and_to_a_count_of_outputs(lake):
    fill_random(lake, "i % 2 AS part, hash(i) % 99999 AS k", files=1, rows=2)
    lake.sql("DELETE FROM lake.t; ALTER TABLE lake.t SET PARTITIONED BY (part)")
    size = fill_random(lake, "i % 2 AS part, hash(i) % 99999 AS k", files=6, rows=1000)
    rows = reorganize(lake, cluster_by=["k"], target_file_size=size, partition="part=1")
    assert [row["partition"] for row in rows] == ["part=1"]
    rows = committed(reorganize(lake, cluster_by=["k"], target_file_size=size, max_compacted_files=4))
    assert 0 < sum(row["files_created"] for row in rows) <= 4


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ({"cluster_by": ["nope"]}, "has no column 'nope'.*from: id, k, s, payload"),
        ({"cluster_by": ["k DESC"]}, "without expressions or directions"),
        ({"cluster_by": ["s"]}, "type struct, which has no order.*choose a column"),
        ({"cluster_by": []}, "the list is empty"),
        ({"cluster_by": [None]}, "cluster_by: it must be text"),
        ({"cluster_by": ["k", "K"]}, "twice"),
        ({"cluster_by": ["k"] * 9}, "at most 8"),
        ({"cluster_by": ["id"]}, r"contradicts the SORTED BY \(k\).*RESET SORTED BY"),
        ({"cluster_by": ["k", "id"]}, "contradicts"),
        ({"max_overlap": 0.5}, "at least 1"),
    ],
)
def test_bad_keys_are_refused_with_what_to_do(lake, named, message):
    sorted_table(lake, columns="i AS k, {'a': i} AS s", files=1, rows=2)
    for function in ("reorganize_files", "set_compaction_policy"):
        with pytest.raises(duckdb.Error, match=message):
            lake.call(function, "t", **named)


def test_cluster_by_may_repeat_the_sort_key(lake):
    size = sorted_table(lake, "k DESC", files=3, rows=300)
    assert committed(reorganize(lake, cluster_by=['"k"'], target_file_size=size))


@pytest.mark.parametrize("call", ["system.merge_adjacent_files", "system.rewrite_data_files", "compact_lake"])
def test_all_that_one_call_writes_for_a_sorted_table_is_one_run(lake, call):
    size = sorted_table(lake, files=13, rows=300)
    if "rewrite" in call:
        lake.sql("DELETE FROM lake.t WHERE id % 4 = 0")
    (row,) = lake.call(call, target_file_size=size * 7 // 2)
    assert (row["files_processed"], len(lake.files()) > 2) == (13, True)
    assert overlap(lake) <= 1.1


def test_a_policy_reorganizes_only_where_it_is_asked_to(lake):
    size = sorted_table(lake, files=5, rows=400)
    assert lake.call("compact_lake", target_file_size=size) == []
    lake.call("set_compaction_policy", reorganize=True, target_file_size=size)
    assert lake.sql("SELECT due, files_due FROM compaction_status('lake')") == [("minor", 5)]
    with unchanged(lake):
        assert statuses(lake.call("compact_lake")) == {"merged"}
    assert overlap(lake) <= 1.1

    fill_random(lake, files=1, rows=50, start=10_000)
    assert lake.call("compact_lake") == []


def test_the_unattended_compactor_follows_a_stored_cluster_by_through_a_rename(lake):
    size = fill_random(lake, TWO_KEYS, files=9, rows=400)
    lake.call("set_compaction_policy", "t", cluster_by=["a", "b"], target_file_size=size)
    lake.sql("ALTER TABLE lake.t RENAME COLUMN b TO c")
    assert lake.column("SELECT files_processed FROM run_compactor('lake')") == [9]
    assert status_overlap(lake) <= 1.6 * len(lake.files()) ** 0.5
    assert lake.call("compact_lake") == []


def test_a_stored_key_that_was_dropped_fails_its_table_by_name(lake):
    fill_random(lake, files=2, rows=10)
    lake.call("set_compaction_policy", "t", cluster_by=["k"])
    lake.sql("ALTER TABLE lake.t DROP COLUMN k")
    (row,) = lake.call("compact_lake", on_error="report")
    assert (row["status"], "has no column 'k'" in row["reason"]) == ("failed", True)
    assert "has no column 'k'" in lake.value("SELECT reason FROM compaction_status('lake')")


def test_a_short_stream_is_kept_in_shape_with_few_rewrites(lake):
    size = sorted_table(lake, files=1, rows=200)
    lake.call("set_compaction_policy", reorganize=True, target_file_size=3 * size)
    rewritten = 0
    for flush in range(1, 48):
        fill_random(lake, files=1, rows=200, start=200 * flush)
        rewritten += sum(row["row_count"] for row in lake.call("compact_lake"))
    assert rewritten <= 4 * 48 * 200
    assert overlap(lake) <= len(lake.files()) / 2


def test_its_tasks_are_executed_elsewhere_like_any_other(lake):
    size = fill_random(lake, TWO_KEYS, files=9, rows=300)
    (task,) = [row["task"] for row in lake.call("plan_compaction", cluster_by=["a", "b"], target_file_size=size)]
    with connect("lake_compactor") as elsewhere:
        ((result,),) = elsewhere.execute("FROM execute_compaction(?)", [task]).fetchall()
    assert lake.column("SELECT status FROM commit_compaction('lake', ?)", [result]) == ["merged"]
    assert is_clustered(lake, ["a", "b"])
    assert reorganize(lake, cluster_by=["a", "b"], target_file_size=size) == []
