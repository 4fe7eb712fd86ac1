import time

import duckdb
import pytest
from streams import flush, partitioned, sizes, statuses, wait, written

from harness import unchanged, wait_until


def compact(lake, *table, **named):
    return lake.call("compact_lake", *table, policy="bin_pack", **named)


def merged(rows, column="partition"):
    return [row[column] for row in rows if row["status"] in ("merged", "planned")]


def test_max_bytes_buys_the_most_valuable_work_in_any_table_and_says_what_is_left(any_lake):
    flush(any_lake, "a", files=2, rows=5000)
    flush(any_lake, "b", files=10, rows=1000)
    assert merged(compact(any_lake, max_bytes="600KB", dry_run=True), "table_name") == ["b"]
    done, left = compact(any_lake, max_bytes="600KB")
    assert (done["table_name"], done["status"], left["status"]) == ("b", "merged", "skipped")
    assert "budget of 600 KB; 2 file(s) are still due" in left["reason"]
    assert merged(compact(any_lake, max_bytes="600KB"), "table_name") == ["a"]


def test_a_group_larger_than_max_bytes_is_worked_off_over_several_calls(lake):
    flush(lake, files=12)
    with unchanged(lake):
        for _ in range(3):
            assert 0 < written(compact(lake, max_bytes="220KB")) <= 220_000
    assert len(sizes(lake)) == 3


def test_a_partition_that_has_waited_comes_before_fresh_cheaper_work(lake):
    partitioned(lake)
    flush(lake, files=2, rows=5000, part=0)
    wait(lake, 24 * 60)
    flush(lake, files=10, part=1)
    assert merged(compact(lake, max_bytes="600KB")) == ["part=0"]


def test_no_group_starts_after_max_duration(lake):
    flush(lake, "a", files=2)
    flush(lake, "b", files=9)
    rows = compact(lake, max_duration="1 microsecond")
    assert statuses(rows) == ["skipped", "skipped"]
    assert ["no time to plan" in rows[0]["reason"], "max_duration has passed" in rows[1]["reason"]] == [True, True]
    assert merged(compact(lake, max_duration="1 hour"), "table_name") == ["b", "a"]


def test_max_duration_stops_a_group_that_is_being_written(open_lake, s3, proxy):
    """Storage holds the first read until the call has run for longer than it may."""
    lake = open_lake(store=s3.store(port=proxy.port))
    flush(lake, files=3)
    before = lake.stored_files()
    observer = lake.cursor()
    overdue = "FROM compaction_progress() WHERE duration > INTERVAL 2 SECONDS"
    proxy.intercept = lambda request: wait_until(lambda: observer.cursor().sql(overdue))
    (row,) = compact(lake, max_duration="1.5 seconds")
    proxy.intercept = lambda request: None
    assert (row["status"], row["reason"]) == ("skipped", "it was stopped, as max_duration has passed")
    assert lake.stored_files() == before


def test_max_bytes_per_second_slows_the_call(lake):
    flush(lake, files=8)
    start = time.monotonic()
    rows = compact(lake, max_bytes_per_second="300KB")
    # Only a lower limit, which a busy machine cannot break. Footers are not paced.
    assert time.monotonic() - start > 0.9 * written(rows) / 300_000 > 0.5


def test_a_rate_and_a_duration_together_limit_the_bytes(lake):
    flush(lake, files=12)
    assert 0 < written(compact(lake, max_bytes_per_second="1KB", max_duration="200 seconds", dry_run=True)) <= 200_000


def test_partition_narrows_the_call(any_lake):
    partitioned(any_lake)
    for part in (1, 2, "NULL"):
        flush(any_lake, files=2, part=part)
    flush(any_lake, "plain", files=2)
    assert merged(compact(any_lake, partition="PART=2")) == ["part=2"]
    assert merged(compact(any_lake, partition="part=NULL")) == ["part=NULL"]
    assert compact(any_lake, partition="part=9") == []
    with pytest.raises(duckdb.Error, match="no table here is partitioned by the keys of 'prat=1'"):
        compact(any_lake, partition="prat=1")


@pytest.mark.parametrize(
    "cutoff", ["INTERVAL 1 HOUR", "'1 hour'", "now() - INTERVAL 1 HOUR", "(now() - INTERVAL 1 HOUR)::TIMESTAMP"]
)
def test_older_than_takes_an_age_or_a_time_in_the_callers_zone(lake, cutoff):
    flush(lake, files=3)
    wait(lake, 120)
    flush(lake, files=2)
    lake.sql("SET SESSION TimeZone = 'Asia/Tokyo'")
    rows = lake.records(f"CALL compact_lake('lake', policy => 'bin_pack', older_than => {cutoff})")
    assert merged(rows, "files_processed") == [3]


def test_a_group_is_cut_down_by_what_it_will_become(lake):
    lake.sql("CALL lake.set_option('parquet_compression', 'zstd')")
    flush(lake, files=8)
    lake.sql("CALL lake.set_option('parquet_compression', 'uncompressed')")
    done, left = compact(lake, max_bytes="200KB")
    assert (done["files_processed"], left["status"]) == (3, "skipped")
    assert "5 file(s) are still due" in left["reason"]


def test_a_group_that_outgrows_its_forecast_is_stopped_at_max_bytes(lake):
    """Only the last file grows, and the sample ends before it."""
    flush(lake, rows=500_000)
    lake.sql("CALL lake.set_option('parquet_compression', 'zstd')")
    lake.sql("INSERT INTO lake.t SELECT i, 0, repeat('x', 500) || i FROM range(100_000) r(i)")
    lake.sql("CALL lake.set_option('parquet_compression', 'uncompressed')")
    before = lake.stored_files()
    (row,) = compact(lake, max_bytes="30MB", min_growth=1)
    assert lake.stored_files() == before
    assert (row["status"], row["reason"]) == ("skipped", "it was stopped, as the call had written its budget of 30 MB")


@pytest.mark.parametrize("partition", ["{'part': 2}", "{'PART': '2'}", "'part = 2'", "'part=2/'"])
def test_a_partition_can_be_named_in_several_ways(lake, partition):
    partitioned(lake)
    for part in (1, 2):
        flush(lake, files=2, part=part)
    rows = lake.records(f"CALL compact_lake('lake', policy => 'bin_pack', partition => {partition})")
    assert merged(rows) == ["part=2"]
