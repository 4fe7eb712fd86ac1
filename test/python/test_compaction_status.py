from pathlib import Path

import pytest
from streams import flush, partitioned, sizes, stream, wait, written


def status(lake, *table):
    # Python needs pytz for a TIMESTAMPTZ.
    arguments = ", ".join(f"'{name}'" for name in ("lake", *table))
    return lake.records(f"SELECT * REPLACE (now() - last_write AS last_write) FROM compaction_status({arguments})")


def test_a_partition_shows_its_files_sizes_deletes_and_rate(any_lake):
    stream(any_lake, 2)
    stream(any_lake, 1, rows=8000)
    any_lake.sql("DELETE FROM lake.t WHERE id % 10 = 0")
    (row,) = status(any_lake)
    total = sum(sizes(any_lake))
    assert (row["policy"], row["partition"], row["files"], row["small_files"]) == ("adaptive", None, 3, 3)
    assert row["bytes"] == total == sum(size["bytes"] for size in row["size_histogram"])
    assert [size["files"] for size in row["size_histogram"]] == [2, 1, 0, 0, 0, 0]
    assert (row["size_histogram"][1]["min_file_size"], row["size_histogram"][1]["max_file_size"]) == (1e5, 1e6)
    assert row["deleted_share"] == 0.1
    assert row["ingestion_rate"] == pytest.approx(total / 7200, rel=0.05)
    assert (row["due"], row["files_due"]) == (None, 0)
    assert "more files are expected" in row["reason"]


def test_what_is_due_is_what_a_call_then_does(any_lake):
    partitioned(any_lake)
    flush(any_lake, files=3, part=0)
    flush(any_lake, part=1)
    flush(any_lake, part=2)
    any_lake.sql("DELETE FROM lake.t WHERE part = 1 AND id % 2 = 0")
    wait(any_lake, 60)
    rows = status(any_lake, "t")
    assert [(row["partition"], row["due"], row["files_due"]) for row in rows] == [
        ("part=0", "minor", 3),
        ("part=1", "major", 1),
        ("part=2", None, 0),
    ]
    assert rows[0]["last_write"].total_seconds() == pytest.approx(3600, abs=300)
    assert "gone quiet" in rows[0]["reason"]
    assert "delete_threshold" in rows[1]["reason"]
    assert sum(row["bytes_due"] for row in rows) == pytest.approx(written(any_lake.call("compact_lake")), rel=0.25)
    assert [row["due"] for row in status(any_lake)] == [None, None, None]


def test_empty_tables_and_those_with_auto_compact_off_are_shown(lake):
    lake.sql("CREATE TABLE lake.empty (id INTEGER); CALL lake.set_option('auto_compact', false)")
    (row,) = status(lake)
    assert (row["table_name"], row["files"], row["reason"]) == ("empty", 0, "the table has no data files")


def test_what_is_due_follows_the_initiators_settings(lake):
    stream(lake, 3)
    lake.call("set_compaction_policy", small_file_threshold=3, enabled=False)
    (row,) = status(lake)
    assert row["due"] == "minor"
    assert row["reason"].endswith("small_file_threshold (3); but unattended compaction is off for this table")


def test_an_empty_table_has_a_rate_of_plain_zero_and_no_overlap(lake):
    lake.sql("CREATE TABLE lake.t (id INTEGER); ALTER TABLE lake.t SET SORTED BY (id)")
    assert lake.sql("SELECT ingestion_rate::VARCHAR, overlap FROM compaction_status('lake')") == [("0.0", None)]


def test_it_shows_inlined_rows_retained_snapshots_and_bytes_that_could_be_freed(open_lake, catalog_kind):
    lake = open_lake(catalog_kind, data_inlining_row_limit=10)
    lake.fill(files=2)
    replaced = sum(sizes(lake))
    lake.merge()
    lake.sql("INSERT INTO lake.t VALUES (-1, 'a'), (-2, 'b'); CREATE TABLE lake.u (id INTEGER)")
    shown = lake.sql("SELECT inlined_rows, retained_snapshots, freeable_bytes FROM compaction_status('lake')")
    assert shown == [(2, len(lake.snapshots()), replaced), (0, len(lake.snapshots()), 0)]


@pytest.mark.damages_lake
def test_it_shows_the_last_failure(lake):
    lake.fill(files=3)
    failure = "SELECT last_failure, now() - last_failure_time < INTERVAL 1 HOUR FROM compaction_status('lake')"
    assert lake.sql(failure) == [(None, None)]
    missing = Path(lake.files()[0])
    missing.unlink()
    lake.merge(on_error="report")
    ((reason, is_recent),) = lake.sql(failure)
    assert (missing.name in reason, is_recent) == (True, True)
