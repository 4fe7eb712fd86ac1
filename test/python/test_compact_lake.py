import json
from pathlib import Path
from statistics import mean

import duckdb
import pytest
from streams import flush, partitioned, sizes, statuses, stream, wait, written

from harness.checks import unchanged


def compact(lake, *table, **named):
    return lake.call("compact_lake", *table, **named)


def test_a_busy_table_waits_and_is_finished_once_quiet(any_lake):
    stream(any_lake, 4)
    assert compact(any_lake) == []
    assert all("more files are expected" in row["reason"] for row in compact(any_lake, dry_run=True))
    wait(any_lake, 4 * 60)
    with unchanged(any_lake):
        (row,) = compact(any_lake)
    assert (row["status"], row["files_processed"], row["files_created"]) == ("merged", 4, 1)
    assert "gone quiet" in row["reason"]
    assert compact(any_lake) == []


def test_a_call_after_each_of_eight_appends_writes_each_byte_about_once(lake):
    rows = []
    for _ in range(8):
        stream(lake, 1, rows=30_000)
        rows += compact(lake)
    assert len(sizes(lake)) == 1
    assert written(rows) == sum(sizes(lake))


def test_bin_pack_merges_at_once(lake):
    stream(lake, 2)
    assert statuses(compact(lake, policy="bin_pack")) == ["merged"]


def test_users_tiers_take_a_backlog_to_the_top_in_one_rewrite(any_lake):
    stream(any_lake, 13)
    tiers = """[{'max_file_size': '50KB', 'target_file_size': '120KB'},
                {'max_file_size': '150KB', 'target_file_size': '480KB'}]"""
    rows = any_lake.records(f"CALL compact_lake('lake', 't', policy => 'tiered', tiers => {tiers})")
    assert [row["files_processed"] for row in rows] == [12]
    assert 400_000 < max(sizes(any_lake)) <= 1.1 * 480_000


def test_deleted_rows_past_the_threshold_get_a_major_unless_it_is_off(any_lake):
    flush(any_lake)
    any_lake.sql("DELETE FROM lake.t WHERE id < 300")
    assert compact(any_lake, major=False) == compact(any_lake, delete_threshold=0.5) == []
    with unchanged(any_lake):
        (row,) = compact(any_lake)
    assert (row["status"], row["row_count"]) == ("rewritten", 700)
    assert "delete_threshold (0.2)" in row["reason"]


def test_files_that_upserts_keep_apart_get_a_major(any_lake):
    flush(any_lake)
    for version in range(5):
        any_lake.sql(f"UPDATE lake.t SET payload = 'v{version}' WHERE id < 10 OR id // 100 = {version + 1}")
    wait(any_lake, 60)
    assert compact(any_lake, major=False, delete_threshold=1) == []
    with unchanged(any_lake):
        (row,) = compact(any_lake, delete_threshold=1)
    assert (row["status"], row["files_processed"], len(sizes(any_lake))) == ("rewritten", 6, 1)
    assert "only a major compaction may join" in row["reason"]


def test_a_table_with_auto_compact_off_is_taken_only_by_name(lake):
    flush(lake, files=2)
    lake.sql("CALL lake.set_option('auto_compact', false, table_name => 't')")
    assert compact(lake, policy="bin_pack") == []
    assert statuses(compact(lake, "t", policy="bin_pack")) == ["merged"]


@pytest.mark.damages_lake
def test_a_missing_file_fails_only_its_own_table(lake):
    flush(lake, "a", files=2)
    flush(lake, "b", files=2)
    Path(lake.files("a")[0]).unlink()
    rows = compact(lake, policy="bin_pack", max_bytes="1GB", on_error="report")
    assert {row["table_name"]: row["status"] for row in rows} == {"a": "failed", "b": "merged"}


SHAPES = {
    "tiny files": (60, 20, None),
    "small files": (12, 5000, None),
    "large files": (3, 150_000, None),
    "carried deletes": (6, 5000, "DELETE FROM lake.t WHERE id % 10 = 0"),
    "dropped deletes": (6, 5000, "DELETE FROM lake.t WHERE id % 2 = 0"),
    "updated rows": (6, 5000, "UPDATE lake.t SET part = 1 WHERE id % 3 = 0"),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_dry_run_forecasts_the_bytes_written_within_15_percent(lake, shape):
    files, rows, statement = SHAPES[shape]
    flush(lake, files=files, rows=rows)
    lake.sql(statement or "SELECT 1")
    wait(lake, 60)
    before = lake.snapshots(), lake.stored_files()
    forecast = written(compact(lake, dry_run=True))
    assert (lake.snapshots(), lake.stored_files()) == before
    assert forecast > 0
    assert forecast == pytest.approx(written(compact(lake)), rel=0.15)


@pytest.mark.parametrize("key", ["shade", "id"])
def test_a_forecast_knows_what_sorting_does_and_leaves_no_sample(lake, key, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    lake.sql("CREATE TABLE lake.t (id INTEGER, shade INTEGER, part INTEGER)")
    lake.sql("ALTER TABLE lake.t SET PARTITIONED BY (part)")
    for day in range(4):
        lake.sql(f"INSERT INTO lake.t SELECT {day}, hash(i) % 50, 1 FROM range(20000) r(i)")
    lake.sql(f"ALTER TABLE lake.t SET SORTED BY ({key})")
    with unchanged(lake):
        forecast = written(compact(lake, policy="bin_pack", dry_run=True))
    assert list(tmp_path.iterdir()) == []
    assert forecast == pytest.approx(written(compact(lake, policy="bin_pack")), rel=0.15)


def test_a_forecast_tells_partitions_apart(lake):
    partitioned(lake)
    for _ in range(8):
        lake.sql("INSERT INTO lake.t SELECT 0, i % 4, if(i % 4 = 0, 'same', md5(uuid()::TEXT)) FROM range(800) r(i)")
    forecasts, rows = (compact(lake, policy="bin_pack", dry_run=dry_run) for dry_run in (True, False))
    assert [written([row]) for row in forecasts] == pytest.approx([written([row]) for row in rows], rel=0.15)


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE lake.t DROP payload; DELETE FROM lake.t WHERE id % 3 = 0",
        "CALL lake.set_option('parquet_compression', 'zstd'); DELETE FROM lake.t WHERE id % 3 = 0",
        "DELETE FROM lake.t WHERE payload IS NULL",
    ],
)
def test_a_forecast_holds_for_a_file_that_is_larger_than_its_sample(lake, change):
    payload = "if(i < 800_000, md5(i::TEXT), NULL) AS payload"
    lake.sql(f"CREATE TABLE lake.t AS SELECT i AS id, {payload} FROM range(1_200_000) r(i); {change}")
    assert written(compact(lake, dry_run=True)) == pytest.approx(written(compact(lake)), rel=0.15)


def test_a_file_keeps_its_age_when_its_snapshot_expires(lake):
    flush(lake, files=2)
    for number, path in enumerate(map(Path, lake.files())):
        # A UUID of version 7 from 2024.
        old = path.rename(path.with_name(f"ducklake-01900000-0000-7000-8000-00000000000{number}.parquet"))
        lake.sql(f"UPDATE {lake.metadata}.ducklake_data_file SET path = ? WHERE path = ?", old.name, path.name)
    flush(lake, "busy")
    assert compact(lake) == []
    lake.expire()
    assert ["gone quiet" in row["reason"] for row in compact(lake, older_than="30 days")] == [True]


def test_a_size_that_the_stored_policy_would_ignore_is_refused(lake):
    flush(lake)
    lake.call("set_compaction_policy", policy="tiered")
    with pytest.raises(duckdb.Error, match=r"target_file_size: does not apply .* stored policy of main\.t"):
        compact(lake, target_file_size="2MB")


def test_a_real_lake_gives_the_simulators_figures(lake):
    trace = json.loads((Path(__file__).parent.parent / "simulation" / "replay.json").read_text())
    flushing = {minute for start, end in trace["flushing_minutes"] for minute in range(start, end)}
    rows, counts = [], []
    for minute in range(trace["minutes"]):
        if minute in flushing:
            flush(lake, rows=2700)
        if minute == 0:
            (flush_bytes,) = sizes(lake)
        rows += compact(lake, target_file_size=flush_bytes * trace["target"] // trace["flush_bytes"])
        counts.append(len(sizes(lake)))
        wait(lake, 1)
    figures = written(rows) / (len(flushing) * flush_bytes), mean(counts), max(counts)
    print(figures)
    assert figures == pytest.approx((trace["rewrites"], trace["mean_files"], trace["peak_files"]), rel=0.1)
