"""No file depends on the time zone or the calendar of the session that compacted it."""

import duckdb
import pytest

from harness import catalog_faults, literal, unchanged

ZONES = ["UTC", "Asia/Tokyo", "America/St_Johns"]
NOW = dict.fromkeys(["expire_older_than", "delete_older_than", "longest_transaction"], "0 seconds")
CALLS = {
    "merge": ("merge_adjacent_files", {}),
    "major": ("rewrite_data_files", {"delete_threshold": 0}),
    "cluster": ("reorganize_files", {"cluster_by": ["id"], "major": True, "max_overlap": 1}),
    "purge": ("maintain_lake", {"policy": "bin_pack", "purge": True, **NOW}),
}
#: The type of the older files, their value, and the change of type.
WIDENINGS = {
    "timestamp": ("TIMESTAMP", "'2026-07-01 12:00:00'", "TIMESTAMPTZ"),
    "date": ("DATE", "'2026-07-01'", "TIMESTAMPTZ"),
    "field": ("STRUCT(t TIMESTAMP)", "{t: '2026-07-01 12:00:00'}", "STRUCT(t TIMESTAMPTZ)"),
    "list": ("TIMESTAMP[]", "['2026-07-01 12:00:00']", "TIMESTAMPTZ[]"),
    "json": ("TIMESTAMPTZ", "TIMESTAMPTZ '2026-07-01 12:00:00+00'", "JSON"),
}


def in_each_zone(lake):
    rows = [lake.sql(f"SET TimeZone = '{zone}'; SELECT id, seen::VARCHAR FROM lake.t ORDER BY id") for zone in ZONES]
    lake.sql("SET TimeZone = 'Europe/Paris'")
    return rows


def widen(lake, old, value, new):
    lake.sql(f"CREATE TABLE lake.t (id INTEGER, seen {old})")
    for first in range(4):
        if first == 2:
            lake.sql(f"ALTER TABLE lake.t ALTER seen TYPE {new}")
        lake.sql(f"INSERT INTO lake.t SELECT i, {value} FROM range({first}, 20, 4) r(i)")
    lake.sql("DELETE FROM lake.t WHERE id < 4")
    lake.expire()


@pytest.mark.parametrize(
    ("widening", "call"), [("timestamp", call) for call in CALLS] + [(name, "major") for name in list(WIDENINGS)[1:]]
)
def test_values_whose_cast_depends_on_the_zone_are_compacted_uncast(lake, widening, call):
    widen(lake, *WIDENINGS[widening])
    before = in_each_zone(lake)
    function, arguments = CALLS[call]
    lake.call(function, verify=True, **arguments)
    assert (in_each_zone(lake), len(lake.files())) == (before, 2)
    # The outputs of a major compaction begin after the ALTER, and are still told from the others.
    lake.sql("DELETE FROM lake.t WHERE id IN (4, 6)")
    lake.expire()
    before = in_each_zone(lake)
    assert len(lake.rewrite(delete_threshold=0, verify=True)) == 2
    assert (lake.merge(), in_each_zone(lake), catalog_faults(lake)) == ([], before, [])


def test_a_dry_run_says_why_the_files_stay_apart_and_nothing_is_due(lake):
    widen(lake, *WIDENINGS["timestamp"])
    lake.merge()
    assert ["its own time zone" in row["reason"] for row in lake.merge(dry_run=True)] == [True, False]
    lake.call("set_compaction_policy", policy="bin_pack", delete_threshold=1)
    assert lake.call("run_compactor") == []


@pytest.mark.damages_lake
def test_a_cast_that_the_statistics_give_no_hint_of_is_refused(lake):
    widen(lake, *WIDENINGS["timestamp"])
    lake.rewrite(delete_threshold=0)
    lake.sql(f"UPDATE {lake.metadata}.ducklake_file_column_stats SET min_value = NULL, max_value = NULL")
    before = in_each_zone(lake)
    with pytest.raises(duckdb.Error, match="its cast depends on the time zone"):
        lake.merge()
    assert in_each_zone(lake) == before


def test_a_default_from_before_the_widening_stays_the_instant_that_readers_see(lake):
    lake.sql(
        "CREATE TABLE lake.t AS SELECT 0 AS id; ALTER TABLE lake.t ADD seen TIMESTAMP DEFAULT '2026-01-01 10:00:00'"
    )
    lake.sql("INSERT INTO lake.t (id) VALUES (1); ALTER TABLE lake.t ALTER seen TYPE TIMESTAMPTZ")
    lake.sql("INSERT INTO lake.t VALUES (2, '2026-02-02 10:00:00+00')")
    lake.expire()
    before = in_each_zone(lake)
    lake.merge(verify=True)
    assert (in_each_zone(lake), len(lake.files())) == (before, 2)


def test_a_time_in_a_path_is_written_only_if_it_has_an_offset(lake, tmp_path):
    lake.sql("CREATE TABLE lake.t (id INTEGER, seen TIMESTAMPTZ)")
    for number, time in enumerate(["", " 10%3A00%3A00", " 10%3A00%3A00%2B02", "T10:00:00Z"]):
        path = tmp_path / f"seen=2026-07-01{time}" / "a.parquet"
        path.parent.mkdir()
        lake.sql(f"COPY (SELECT {number} AS id) TO {literal(path)}")
        lake.sql(f"CALL ducklake_add_data_files('lake', 't', {literal(path)}, hive_partitioning => true)")
    before = in_each_zone(lake)
    lake.merge(verify=True)
    assert (in_each_zone(lake), len(lake.files())) == (before, 3)
    assert sum("a time without an offset" in row["reason"] for row in lake.merge(dry_run=True)) == 2


def test_rows_whose_partition_depends_on_the_zone_are_not_moved(lake):
    widen(lake, *WIDENINGS["timestamp"])
    lake.sql("ALTER TABLE lake.t SET PARTITIONED BY (seen)")
    before, older = in_each_zone(lake), lake.files()[:2]
    lake.call("reorganize_files", major=True)
    assert (in_each_zone(lake), set(older) < set(lake.files()), len(lake.files())) == (before, True, 3)
    reasons = [row["reason"] for row in lake.call("reorganize_files", major=True, dry_run=True)]
    assert sum("depends on the reader's time zone" in reason for reason in reasons) == 2


@pytest.mark.parametrize("session", ["TimeZone = 'Asia/Tokyo'", "Calendar = 'buddhist'"])
def test_partitions_and_sort_keys_are_computed_in_utc(lake, session):
    lake.sql("CREATE TABLE lake.t (id INTEGER, seen TIMESTAMPTZ)")
    lake.sql("INSERT INTO lake.t VALUES (1, '2026-12-31 20:00:00+00'), (2, '2026-12-31 10:00:00+00')")
    lake.sql("ALTER TABLE lake.t SET PARTITIONED BY (year(seen)); ALTER TABLE lake.t SET SORTED BY (hour(seen))")
    lake.sql(f"SET {session}")
    with unchanged(lake, present=False):
        lake.call("reorganize_files")
    assert (["/year=2026/" in path for path in lake.files()], lake.column("SELECT id FROM lake.t")) == ([True], [2, 1])
