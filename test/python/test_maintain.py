"""`maintain_lake`, step by step. What is kept for how long is tested in test/service."""

import shutil
from pathlib import Path

import duckdb
import pytest
from upkept import (
    AT_ONCE,
    INLINING,
    NOW,
    add_orphan,
    backdate_files,
    backdate_snapshots,
    catalog_rows,
    live_paths,
    maintain,
    neglect,
    of_step,
    total,
)

from harness import Lake, Store, catalog_faults, unchanged
from harness.proxy import Fault

STEPS = ["flush", "compact", "expire", "cleanup", "orphans"]
ROWS = "SELECT rowid, * FROM lake.t ORDER BY ALL"


def test_by_default_nothing_is_destroyed_and_each_row_says_how_to_turn_its_step_on(open_lake):
    lake = open_lake(**INLINING)
    neglect(lake)
    backdate_snapshots(lake, "1 year")
    backdate_files(lake.stored_files(), hours=10_000)
    snapshots, files = lake.snapshots(), lake.stored_files()
    with unchanged(lake):
        rows = maintain(lake, policy="bin_pack", major=False)
    assert list(dict.fromkeys(row["step"] for row in rows)) == STEPS
    assert set(snapshots) < set(lake.snapshots())
    assert files < lake.stored_files()
    for step, setting in [("expire", "expire"), ("cleanup", "delete"), ("orphans", "orphans")]:
        (row,) = of_step(rows, step)
        assert row["status"] == "skipped"
        assert f"give {setting}_older_than" in row["reason"]


@pytest.mark.parametrize(
    ("catalog", "store"), [("duckdb", "local"), ("sqlite", "local"), ("postgres", "local"), ("postgres", "s3")]
)
def test_one_call_does_every_step_and_counts_it(open_lake, catalog, store):
    lake = open_lake(catalog, store, **INLINING)
    neglect(lake)
    before, snapshots = lake.sql(ROWS), len(lake.snapshots())
    bytes_before = lake.value("SELECT sum(size) FROM read_blob(?)", list(lake.stored_files()))
    rows = maintain(lake, policy="bin_pack", **AT_ONCE)
    assert lake.sql(ROWS) == before
    assert lake.value("SELECT count(*) FROM lake.t") == len(before)
    assert (len(lake.files()), len(lake.snapshots()), catalog_faults(lake)) == (1, 1, [])
    assert lake.stored_files() == live_paths(lake)
    assert total(rows, "flush", "row_count") == 120
    assert total(rows, "expire", "snapshots_expired") == lake.snapshots()[0] > snapshots
    assert total(rows, "orphans", "files_removed") == 1
    bytes_now = lake.value("SELECT sum(size) FROM read_blob(?)", list(lake.stored_files()))
    assert bytes_before + sum(row["bytes_written"] - row["bytes_removed"] for row in rows) == bytes_now
    assert {row["status"] for row in maintain(lake, **AT_ONCE)} == {"skipped"}


def test_a_dry_run_changes_nothing_and_needs_no_right_to_write(open_lake):
    lake = open_lake(**INLINING)
    neglect(lake)
    before = (lake.snapshots(), lake.stored_files(), catalog_rows(lake))
    lake.options["read_only"] = True
    lake.reopen()
    rows = maintain(lake, policy="bin_pack", dry_run=True, purge=True, **AT_ONCE)
    assert [step for step in STEPS if of_step(rows, step, "planned")] == STEPS
    assert total(rows, "expire", "snapshots_expired") == len(before[0]) - 1
    assert (lake.snapshots(), lake.stored_files(), catalog_rows(lake)) == before
    with pytest.raises(duckdb.Error, match="read-only"):
        maintain(lake)


def test_a_table_is_flushed_once_enough_is_inlined(open_lake):
    lake = open_lake(**INLINING)
    lake.fill(files=2, rows=5)
    lake.fill("off", files=2, rows=10)
    lake.sql("CALL lake.set_option('auto_compact', false, table_name => 'off')")
    assert "no table has enough to flush" in of_step(maintain(lake), "flush")[0]["reason"]
    with unchanged(lake):
        rows = of_step(maintain(lake, flush_threshold=10), "flush")
    found = [(row["table_name"], row["status"], row["row_count"], row["files_created"]) for row in rows]
    assert found == [("off", "skipped", 0, 0), ("t", "flushed", 10, 1)]


def test_expiry_follows_the_lakes_option_and_spares_the_longest_transaction(any_lake):
    lake = any_lake
    lake.fill(files=5)
    lake.sql("SET TimeZone = 'Pacific/Kiritimati'; CALL lake.set_option('expire_older_than', '1 minute')")
    for span, up_to in [("50 minutes", 6), ("70 minutes", 3), ("3 days", 1)]:
        backdate_snapshots(lake, span, up_to)
    quiet = {"min_input_files": 100}
    maintain(lake, expire_older_than="2 days", **quiet)
    assert lake.snapshots() == [2, 3, 4, 5, 6]
    (row,) = of_step(maintain(lake, **quiet), "expire")
    assert (lake.snapshots(), row["snapshots_expired"]) == ([4, 5, 6], 2)
    assert "longest_transaction" in row["reason"]
    maintain(lake, longest_transaction="10 minutes", **quiet)
    assert lake.snapshots() == [6]


@pytest.mark.damages_lake
def test_an_expiry_of_many_batches_frees_what_ducklakes_own_would(lake):
    lake.fill(files=1)
    meta, count = lake.metadata, 45_000
    lake.sql(
        f"""INSERT INTO {meta}.ducklake_snapshot SELECT i, now() - INTERVAL 1 DAY, 1, 2, i FROM range(3, {count}) r(i);
            INSERT INTO {meta}.ducklake_data_file BY NAME
            SELECT i AS data_file_id, 1 AS table_id, i - 1 AS begin_snapshot, i AS end_snapshot,
                   'ducklake-' || i || '.parquet' AS path, true AS path_is_relative, 0 AS row_id_start
            FROM range(4, {count}, 4) r(i)"""
    )
    backdate_snapshots(lake, "1 day")
    backdate_snapshots(lake, "3 days", 44_001)
    assert total(maintain(lake, expire_older_than="2 days"), "expire", "snapshots_expired") == 44_002
    assert lake.snapshots() == list(range(44_002, count))
    scheduled = lake.column(f"SELECT data_file_id FROM {meta}.ducklake_files_scheduled_for_deletion ORDER BY ALL")
    assert scheduled == list(range(4, 44_003, 4))
    assert total(maintain(lake, delete_older_than=NOW), "cleanup", "files_removed") == len(scheduled)


def test_a_call_for_one_table_leaves_out_expiry_and_the_other_tables_files(lake):
    for table in "tu":
        lake.fill(table)
    lake.merge()
    add_orphan(lake, "main/t/ducklake-stray.parquet")
    add_orphan(lake, "main/u/ducklake-stray.parquet")
    snapshots, others = lake.snapshots(), {path for path in lake.stored_files() if Path(path).parent.name == "u"}
    rows = maintain(lake, "t", **AT_ONCE)
    assert "lake-wide" in of_step(rows, "expire")[0]["reason"]
    assert (lake.snapshots(), lake.stored_files()) == (snapshots, others | live_paths(lake))


def test_no_cleanup_holds_replaced_files_and_orphans(lake):
    for table in "tu":
        lake.fill(table)
        add_orphan(lake, f"main/{table}/ducklake-stray.parquet")
    lake.merge()
    files = lake.stored_files()
    maintain(lake, no_cleanup=True, **AT_ONCE)
    assert lake.stored_files() == files
    lake.call("set_compaction_policy", "u", no_cleanup=True)
    maintain(lake, no_cleanup=False, **AT_ONCE)
    assert lake.stored_files() == {path for path in files if Path(path).parent.name == "u"} | live_paths(lake)


@pytest.mark.damages_lake
def test_a_damaged_page_is_not_copied_by_a_call_that_removes_the_inputs(lake):
    lake.fill(files=3, rows=30_000)
    inputs = lake.files()
    content = bytearray(Path(inputs[1]).read_bytes())
    content[50:2000] = bytes([255]) * 1950
    Path(inputs[1]).write_bytes(content)
    with pytest.raises(duckdb.Error, match=Path(inputs[1]).name):
        maintain(lake, policy="bin_pack", **AT_ONCE)
    assert inputs[1] in lake.files()
    assert lake.stored_files() == live_paths(lake)


def test_a_step_that_fails_holds_up_no_other(open_lake, s3, proxy):
    lake = open_lake(store=s3.store(port=proxy.port))
    lake.fill()
    proxy.intercept = lambda request: Fault.DENY if request.method in ("POST", "DELETE") else None
    rows = maintain(lake, policy="bin_pack", on_error="report", **AT_ONCE)
    assert [row["status"] for row in rows] == ["skipped", "merged", "expired", "failed", "skipped"]
    with pytest.raises(duckdb.Error, match=r"cleanup of main\.t .* could not remove 4"):
        maintain(lake, **AT_ONCE)
    proxy.intercept = lambda _: None
    maintain(lake, **AT_ONCE)
    assert lake.stored_files() == live_paths(lake)


def test_an_open_transactions_file_is_no_orphan(open_lake):
    lake = open_lake()
    lake.fill(files=1)
    old = add_orphan(lake)
    backdate_files([old], hours=1.1)
    writer = lake.cursor()
    writer.sql("BEGIN")
    writer.fill(files=1, start=100)
    rows = maintain(lake, orphans_older_than=NOW)
    writer.sql("COMMIT")
    assert total(rows, "orphans", "files_removed") == 1
    assert lake.stored_files() == live_paths(lake)
    assert lake.value("SELECT count(DISTINCT label) FROM lake.t") == 200


@pytest.mark.parametrize("ending", ["committed", "overtaken", "abandoned"])
def test_a_tasks_files_stay_for_as_long_as_it_can_commit(lake, ending):
    lake.fill()
    lake.sql("DELETE FROM lake.t WHERE id = 7")
    before = lake.stored_files()
    task = lake.call("plan_compaction", policy="bin_pack")[0]["task"]
    result = lake.value("FROM execute_compaction(?)", task)
    written = lake.stored_files() - before
    backdate_files(written, hours=8 * 24 if ending == "abandoned" else 6 * 24)
    if ending == "overtaken":
        lake.merge()
    maintain(lake, min_input_files=100, **AT_ONCE)
    assert (len(written), written & lake.stored_files()) == (2, written if ending == "committed" else set())
    if ending == "committed":
        assert [row["status"] for row in lake.call("commit_compaction", result)] == ["merged"]


def test_an_imported_file_is_no_orphan_however_its_path_was_spelled(lake, tmp_path):
    lake.fill(files=1)
    (tmp_path / "link").symlink_to(lake.store.path)
    lake.sql(f"COPY (FROM lake.t) TO '{lake.store.path}imported.parquet'")
    lake.call("ducklake_add_data_files", "t", tmp_path / "link" / "imported.parquet")
    Path(lake.store.path, "notes.txt").write_text("not ours")
    files = lake.stored_files()
    maintain(lake, min_input_files=100, **AT_ONCE)
    assert lake.stored_files() == files


def test_a_data_path_is_no_pattern(open_lake, tmp_path):
    neighbour = open_lake(store=Store(f"{tmp_path}/a1/"))
    lake = open_lake(store=Store(f"{tmp_path}/a[1]/"))
    for each in (neighbour, lake):
        each.fill(files=1)
    orphan = shutil.copy(neighbour.files()[0], tmp_path / "a[1]" / "ducklake-stray.parquet")
    assert total(maintain(lake, **AT_ONCE), "orphans", "files_removed") == 1
    assert (Path(neighbour.files()[0]).exists(), Path(orphan).exists()) == (True, False)


def stream(lake: Lake, commit: int) -> None:
    """Small and large inserts, and updates of rows that are inlined and that are not."""
    if commit % 3 == 2:
        lake.sql(f"UPDATE lake.t SET label = 'changed' WHERE id IN (0, {100 * (commit - 1)}, {100 * (commit // 2)})")
    else:
        lake.fill(files=1, rows=2 if commit % 3 else 50, start=100 * commit)


def test_catalog_rows_and_files_level_off_on_a_stream(open_lake):
    lake = open_lake(**INLINING)
    levels = {}
    for commit in range(300):
        stream(lake, commit)
        if commit % 10 == 9:
            maintain(lake, **AT_ONCE)
            levels[commit] = (catalog_rows(lake), len(lake.stored_files()))
    for measure in range(2):
        early = [level[measure] for commit, level in levels.items() if 50 <= commit < 150]
        late = [level[measure] for commit, level in levels.items() if commit >= 200]
        assert sum(late) <= 1.3 * sum(early), levels
    assert lake.value("SELECT count(*) FROM lake.t") == 100 * 52


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("expire_older_than => 7", "expire_older_than: it must be an interval"),
        ("expire_older_than => now()", "expire_older_than: it must be an interval"),
        ("delete_older_than => '-1 day'", "delete_older_than: it must not be negative"),
        ("orphans_older_than => NULL", "orphans_older_than: it must be an interval"),
        ("flush_threshold => 0", "flush_threshold: it must be a whole number"),
        ("purge => true, major => false", "purge: it needs major compactions"),
        ("policy => 'best', flush_threshold => 1", "policy: it must be .* not 'best'"),
        ("partition => 'day=1', flush_threshold => 1", "partition: "),
    ],
)
def test_a_bad_call_names_its_cause_and_changes_nothing(open_lake, arguments, cause):
    lake = open_lake(**INLINING)
    lake.fill(files=1, rows=1)
    snapshots = lake.snapshots()
    with pytest.raises(duckdb.Error, match=cause):
        lake.sql(f"CALL maintain_lake('lake', {arguments})")
    assert lake.snapshots() == snapshots
