"""Moving rows into the partitions of today's spec. A table that DuckLake itself has partitioned is the twin."""

import pytest
from inspection import reasons
from layouts import fill_random, overlap, reorganize, statuses

from harness import unchanged

COLUMNS = """TIMESTAMP '2025-12-31 20:00:00' + to_hours((i % 7)::INTEGER) AS seen, nullif(i % 3, 2) AS n,
             ['a/b', 'é ü', '', NULL][(1 + i % 4)::INTEGER] AS region"""


def partitions(lake, table):
    """The rows of each partition, by its values as the catalog has them."""
    files = lake.sql(
        f"""SELECT any_value(f.record_count), list(v.partition_value ORDER BY v.partition_key_index)::VARCHAR
            FROM {lake.metadata}.ducklake_data_file f JOIN {lake.metadata}.ducklake_table t USING (table_id)
            LEFT JOIN {lake.metadata}.ducklake_file_partition_value v USING (data_file_id)
            WHERE table_name = ? AND f.end_snapshot IS NULL AND t.end_snapshot IS NULL GROUP BY data_file_id""",
        table,
    )
    counts = {}
    for rows, values in files:
        counts[values] = counts.get(values, 0) + rows
    return counts


def partition_by(lake, spec):
    lake.sql(f"ALTER TABLE lake.t SET PARTITIONED BY ({spec})")


@pytest.mark.parametrize(
    "spec", ["region", "year(seen), month(seen)", "day(seen), n", "hour(seen)", "bucket(3, id)", "bucket(2, region)"]
)
def test_rows_go_where_ducklake_would_put_them_with_their_history(lake, spec):
    fill_random(lake, COLUMNS, files=3, rows=30)
    lake.sql(f"CREATE TABLE lake.twin AS FROM lake.t LIMIT 0; ALTER TABLE lake.twin SET PARTITIONED BY ({spec})")
    lake.sql("INSERT INTO lake.twin FROM lake.t; DELETE FROM lake.t WHERE id % 11 = 0")
    partition_by(lake, spec)
    # DuckLake's filters on a bucket key miss the files that are not yet in their buckets.
    with unchanged(lake, present="bucket" not in spec):
        assert statuses(reorganize(lake, verify=True)) == {"merged"}
    assert partitions(lake, "t") == partitions(lake, "twin")
    assert reorganize(lake) == []


@pytest.mark.parametrize("change", ["SET PARTITIONED BY (region)", "RESET PARTITIONED BY"])
def test_all_partitions_of_an_older_spec_are_routed_together(lake, change):
    fill_random(lake, COLUMNS, files=1, rows=12)
    partition_by(lake, "n")
    fill_random(lake, COLUMNS, files=2, rows=12, start=12)
    lake.sql(f"ALTER TABLE lake.t {change}")
    with unchanged(lake):
        (row,) = reorganize(lake, verify=True)
    assert row["files_created"] == (4 if "region" in change else 1)
    assert reorganize(lake) == []


@pytest.mark.parametrize("expire", [False, True])
@pytest.mark.parametrize("first_spec", [None, "n"])
def test_ducklakes_own_maintenance_takes_the_routed_files(lake, first_spec, expire):
    lake.sql(f"CREATE TABLE lake.t AS SELECT i AS id, {COLUMNS}, '' AS payload FROM range(0) r(i)")
    if first_spec:
        partition_by(lake, first_spec)
    fill_random(lake, COLUMNS, files=2, rows=24)
    partition_by(lake, "region, year(seen)")
    reorganize(lake, max_bytes=10_000_000)
    fill_random(lake, COLUMNS, files=1, rows=24, start=100)
    if expire:
        lake.expire()
    lake.sql("DELETE FROM lake.t WHERE id % 2 = 0")
    rows = lake.sql("FROM lake.t ORDER BY ALL")
    lake.sql("CALL ducklake_rewrite_data_files('lake', delete_threshold => 0.1); CHECKPOINT lake")
    assert lake.sql("FROM lake.t ORDER BY ALL") == rows
    assert lake.sql("FROM lake.t WHERE region = 'a/b' ORDER BY ALL") == [row for row in rows if row[3] == "a/b"]


def test_a_partition_column_newer_than_the_files_takes_a_major_or_expiry(lake):
    fill_random(lake, files=2, rows=10)
    lake.sql("ALTER TABLE lake.t ADD COLUMN region VARCHAR DEFAULT 'eu'")
    partition_by(lake, "region")
    assert "partitioned by a column that was added" in reasons(reorganize(lake, major=False, dry_run=True))[0]
    (planned,) = reorganize(lake, dry_run=True)
    assert "has to be a major compaction" in planned["reason"]
    lake.expire()
    with unchanged(lake):
        assert statuses(reorganize(lake, verify=True)) == {"merged"}
    assert partitions(lake, "t") == {"[eu]": 20}


@pytest.mark.parametrize("change", ["SET PARTITIONED BY (bucket(3, id))", "RESET PARTITIONED BY"])
@pytest.mark.parametrize("expire", [False, True])
def test_leaving_buckets_is_a_major_while_a_snapshot_still_filters_by_them(lake, change, expire):
    fill_random(lake, files=1, rows=1)
    lake.sql("DELETE FROM lake.t")
    partition_by(lake, "bucket(4, id)")
    fill_random(lake, files=1, rows=12)
    lake.sql(f"ALTER TABLE lake.t {change}")
    if expire:
        lake.expire()
    earlier = [] if expire else [f"AT (VERSION => {lake.snapshots()[-2]})"]
    (row,) = reorganize(lake, verify=True)
    assert (row["status"], "bucket" in row["reason"]) == (("merged", False) if expire else ("rewritten", True))
    for at in [*earlier, ""]:
        assert [lake.value(f"SELECT count(id) FROM lake.t {at} WHERE id = {id_}") for id_ in range(12)] == [1] * 12


def test_two_versions_of_a_row_are_routed_apart(lake):
    fill_random(lake, COLUMNS, files=2, rows=12)
    lake.sql("UPDATE lake.t SET payload = 'new' WHERE id % 2 = 0")
    partition_by(lake, "n")
    with unchanged(lake):
        assert [row["status"] for row in reorganize(lake, verify=True)] == ["merged", "merged"]


def test_one_call_repartitions_and_then_clusters(lake):
    size = fill_random(lake, "i % 2 AS part, hash(i) % 99999 AS k", files=6, rows=500)
    partition_by(lake, "part")
    reorganize(lake, cluster_by=["k"], target_file_size=size)
    assert len(lake.files()) >= 6
    assert overlap(lake) <= 2.2
    assert reorganize(lake, cluster_by=["k"], target_file_size=size) == []


def test_a_policy_repartitions_only_with_reorganize(lake):
    fill_random(lake, COLUMNS, files=1, rows=12)
    partition_by(lake, "n")
    assert lake.call("compact_lake") == []
    lake.call("set_compaction_policy", "t", reorganize=True)
    assert lake.column("SELECT files_created FROM run_compactor('lake')") == [3]
