"""`repair_lake` puts the catalog right, and gives up rows only when it is told to."""

import shutil
from itertools import count
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from upkept import AT_ONCE, INLINING, add_orphan, catalog_rows, live_paths, maintain, neglect

from harness import catalog_faults, differences, history, stray_files
from harness.proxy import Fault


def statuses(rows):
    return [row["status"] for row in rows]


def repair(lake, **named):
    return lake.call("repair_lake", on_error="report", **named)


def assert_mended(lake, change, **named):
    before, files = history(lake), lake.stored_files()
    lake.sql(change)
    lake.reopen()
    snapshots = lake.snapshots()
    assert set(statuses(repair(lake, dry_run=True, **named))) == {"planned"}
    assert lake.snapshots() == snapshots
    assert {row["reason"] for row in repair(lake, **named) if row["status"] != "repaired"} == set()
    assert differences(before, lake) + catalog_faults(lake) == []
    assert lake.stored_files() >= files
    assert repair(lake, deep=True) == []


def test_a_healthy_lake_has_no_row_and_is_not_changed(open_lake, catalog_kind):
    lake = open_lake(catalog_kind, **INLINING)
    neglect(lake)
    add_orphan(lake, "main/t/ducklake-other.parquet")
    before = (lake.stored_files(), catalog_rows(lake))
    assert lake.call("repair_lake", deep=True, drop_unreadable=True) == []
    assert (lake.stored_files(), catalog_rows(lake)) == before


@pytest.mark.parametrize(
    ("catalog", "table", "change"),
    [
        ("duckdb", "data_file", "record_count = record_count + 1"),
        ("sqlite", "data_file", "record_count = 3"),
        ("postgres", "data_file", "file_size_bytes = file_size_bytes - 1"),
        ("duckdb", "data_file", "footer_size = footer_size + 1, record_count = 0"),
        ("duckdb", "data_file", "file_size_bytes = 1, record_count = 1"),
        ("duckdb", "data_file", "file_size_bytes = 1, footer_size = 1 WHERE row_id_start = 200"),
        ("postgres", "delete_file", "delete_count = delete_count + 1000"),
        ("sqlite", "delete_file", "file_size_bytes = file_size_bytes + 1"),
        ("duckdb", "delete_file", "footer_size = footer_size - 1"),
    ],
)
def test_wrong_counts_are_corrected(open_lake, catalog, table, change):
    lake = open_lake(catalog)
    lake.fill(files=3)
    lake.sql("DELETE FROM lake.t WHERE id < 105")
    assert_mended(lake, f"UPDATE {lake.metadata}.ducklake_{table} SET {change}")


def test_the_count_of_a_deletion_vector_is_corrected(lake):
    lake.fill(files=1)
    lake.sql("CALL lake.set_option('write_deletion_vectors', true); DELETE FROM lake.t WHERE id < 5")
    assert_mended(lake, f"UPDATE {lake.metadata}.ducklake_delete_file SET delete_count = 9")


@pytest.mark.damages_lake
@pytest.mark.parametrize("query", ["FROM read_parquet('{own}') LIMIT 50", "FROM read_parquet('{other}')"])
def test_another_file_in_a_files_place_is_neither_believed_nor_given_up(lake, tmp_path, query):
    lake.fill(files=2, rows=1000)
    own, other = lake.files()
    options = "FORMAT parquet, FIELD_IDS {id: 1, label: 2}"
    lake.sql(f"COPY ({query.format(own=own, other=other)}) TO '{tmp_path}/new' ({options})")
    shutil.move(tmp_path / "new", own)
    (row,) = repair(lake, drop_unreadable=True)
    assert (row["status"], row["snapshot_id"]) == ("failed", None)
    assert "restore the right file" in row["reason"]


@pytest.mark.damages_lake
def test_the_delete_file_of_another_data_file_is_not_believed(lake):
    lake.fill(files=2)
    lake.sql("DELETE FROM lake.t WHERE id < 20 OR id BETWEEN 150 AND 169")
    shutil.copy(*sorted(live_paths(lake) - set(lake.files())))
    assert statuses(repair(lake, drop_unreadable=True)) == ["failed"]


@pytest.mark.parametrize("where", ["inlined", "in both"])
def test_a_doubled_delete_is_recorded_once(open_lake, catalog_kind, where):
    lake = open_lake(catalog_kind, **INLINING)
    lake.fill(files=2)
    lake.sql("DELETE FROM lake.t WHERE id < 20; DELETE FROM lake.t WHERE id = 50")
    inlined = f"{lake.metadata}.ducklake_inlined_delete_1"
    doubled = f"INSERT INTO {inlined} SELECT * REPLACE ({7 if where == 'in both' else 50} AS row_id) FROM {inlined}"
    assert_mended(lake, doubled)


def test_two_live_delete_files_become_one(lake):
    lake.fill(files=1)
    deletes = f"{lake.metadata}.ducklake_delete_file"
    lake.sql(f"DELETE FROM lake.t WHERE id < 20; CREATE TABLE first AS FROM {deletes}; DELETE FROM {deletes}")
    lake.sql(f"DELETE FROM lake.t WHERE id BETWEEN 10 AND 39; INSERT INTO {deletes} FROM first")
    assert set(statuses(repair(lake))) == {"repaired"}
    assert lake.column("SELECT id FROM lake.t ORDER BY id") == list(range(40, 100))
    assert lake.value("SELECT count(*) FROM lake.t") == 60


@pytest.mark.parametrize(
    ("catalog", "table", "change"),
    [
        ("duckdb", "file", "max_value = '5'"),
        ("sqlite", "file", "min_value = 'soon'"),
        ("postgres", "file", "null_count = 0"),
        ("postgres", "table", "max_value = '5'"),
        ("sqlite", "table", "contains_null = false"),
        ("duckdb", "table", "min_value = '700'"),
        ("duckdb", "table", "min_value = '700', max_value = '800'"),
        ("duckdb", "file", "value_count = 0"),
    ],
)
def test_wrong_bounds_are_corrected(open_lake, catalog, table, change):
    lake = open_lake(catalog, **INLINING)
    lake.sql(
        "CREATE TABLE lake.t AS SELECT i AS id, nullif(i, 3) || '''' AS label, (i / 10)::FLOAT AS f FROM range(99) r(i)"
    )
    lake.sql("INSERT INTO lake.t VALUES (-5, '!', 77.7)")
    assert_mended(lake, f"UPDATE {lake.metadata}.ducklake_{table}_column_stats SET {change}", deep=True)


@pytest.mark.parametrize("inlined", [False, True])
def test_the_bounds_that_a_write_after_a_widening_leaves_are_corrected(open_lake, catalog_kind, inlined):
    lake = open_lake(catalog_kind, **(INLINING if inlined else {}))
    lake.sql("CREATE TABLE lake.t (id INTEGER); INSERT INTO lake.t VALUES (1), (2)")
    lake.sql("ALTER TABLE lake.t ALTER id TYPE BIGINT")
    lake.sql(f"UPDATE {lake.metadata}.ducklake_table_column_stats SET min_value = NULL, max_value = NULL")
    lake.reopen()
    lake.sql("INSERT INTO lake.t VALUES (100)")
    assert lake.sql("FROM lake.t WHERE id = 2") == []
    assert statuses(repair(lake, deep=True)) == ["repaired"]
    assert lake.sql("FROM lake.t WHERE id = 2") == [(2,)]


def test_the_bounds_that_an_import_without_statistics_leaves_are_corrected(lake, tmp_path):
    lake.sql("CREATE TABLE lake.t (id BIGINT)")
    pq.write_table(pa.table({"id": [500, None]}), tmp_path / "bare.parquet", write_statistics=False)
    lake.call("ducklake_add_data_files", "t", tmp_path / "bare.parquet")
    lake.sql("INSERT INTO lake.t VALUES (1), (2)")
    assert lake.sql("FROM lake.t WHERE id = 500") == []
    assert statuses(repair(lake, deep=True)) == ["repaired"]
    assert lake.sql("FROM lake.t WHERE id = 500 OR id IS NULL ORDER BY id") == [(500,), (None,)]


def test_leftover_rows_are_deleted(any_lake):
    lake = any_lake
    lake.fill(files=2)
    lake.sql("DELETE FROM lake.t WHERE id < 5")
    copy = "INSERT INTO {0}.ducklake_{1} SELECT * REPLACE ({2}) FROM {0}.ducklake_{1};"
    changes = [
        ("delete_file", "99 AS data_file_id, 98 AS delete_file_id"),
        ("file_column_stats", "99 AS data_file_id"),
        ("column", "77 AS table_id"),
        ("table_column_stats", "77 AS table_id"),
    ]
    assert_mended(lake, "".join(copy.format(lake.metadata, *change) for change in changes))


@pytest.mark.parametrize("rows", [5, 100], ids=["inlined", "in a file"])
def test_what_leads_to_the_rows_of_a_table_without_its_own_row_stays_until_they_are_given_up(open_lake, rows):
    lake = open_lake(**INLINING)
    lake.fill(files=1, rows=rows)
    lake.sql(f"DELETE FROM {lake.metadata}.ducklake_table")
    before = catalog_rows(lake)
    assert {"skipped"} <= set(statuses(repair(lake))) <= {"failed", "skipped"}
    assert catalog_rows(lake) == before
    assert set(statuses(repair(lake, drop_unreadable=True))) == {"repaired"}
    assert repair(lake) == []


def test_a_lost_file_is_given_up_only_when_asked(open_lake, catalog_kind):
    lake = open_lake(catalog_kind, **INLINING)
    lake.fill(files=3)
    lake.sql("DELETE FROM lake.t WHERE id BETWEEN 100 AND 119; DELETE FROM lake.t WHERE id = 150")
    lost = lake.value("SELECT data_file FROM ducklake_list_files('lake', 't') WHERE delete_file IS NOT NULL")
    Path(lost).unlink()
    snapshots = lake.snapshots()
    with pytest.raises(duckdb.Error, match=r"give up 79 row.*drop_unreadable => true"):
        lake.call("repair_lake")
    assert statuses(repair(lake, drop_unreadable=True, dry_run=True)) == ["planned"]
    assert lake.snapshots() == snapshots

    (row,) = lake.call("repair_lake", drop_unreadable=True)
    assert (row["path"], row["status"], row["snapshot_id"]) == (lost, "dropped", snapshots[-1] + 1)
    assert (row["rows_lost"], row["lost_between"]) == (79, "id: 100 to 199; label: row 100 to row 199")
    assert lake.column("SELECT id FROM lake.t ORDER BY id") == [*range(100), *range(200, 300)]
    assert lake.value("SELECT count(*) FROM lake.t") == 200
    assert statuses(lake.call("repair_lake")) == ["skipped"]
    maintain(lake, **AT_ONCE)
    assert lake.call("repair_lake") == []


@pytest.mark.damages_lake
def test_the_last_failure_ends_with_the_repair_of_its_file(lake):
    lake.fill()
    Path(lake.files()[0]).unlink()
    lake.merge(on_error="report")
    assert lake.call("compaction_status")[0]["last_failure"]
    repair(lake, drop_unreadable=True)
    assert lake.call("compaction_status")[0]["last_failure"] is None


@pytest.mark.parametrize(
    "then", ["SELECT 1", "ALTER TABLE lake.t ADD n INTEGER DEFAULT 7", "ALTER TABLE lake.t ALTER id TYPE HUGEINT"]
)
def test_the_row_groups_that_can_be_read_are_kept(open_lake, then):
    lake = open_lake(**INLINING)
    lake.sql("CALL lake.set_option('parquet_row_group_size', 2048); SET threads = 1")
    lake.fill(files=1, rows=3 * 2048)
    lake.sql(f"DELETE FROM lake.t WHERE id % 64 = 0; DELETE FROM lake.t WHERE id IN (1, 2049); {then}")
    rows = [row for row in lake.sql("SELECT rowid, * FROM lake.t ORDER BY ALL") if not 2048 <= row[1] < 4096]
    path = Path(lake.files()[0])
    start = pq.read_metadata(path).row_group(1).column(1).data_page_offset
    content = bytearray(path.read_bytes())
    content[start : start + 100] = bytes([255]) * 100
    path.write_bytes(content)

    assert repair(lake, drop_unreadable=True) == []
    assert statuses(repair(lake, deep=True)) == ["failed"]
    (row,) = repair(lake, deep=True, drop_unreadable=True)
    assert (row["status"], row["rows_lost"]) == ("dropped", 2048 - 32 - 1)
    assert row["lost_between"] == "id: 2048 to 4095; label: row 2048 to row 4095"
    assert lake.sql("SELECT rowid, * FROM lake.t ORDER BY ALL") == rows
    assert not stray_files(lake)
    assert set(statuses(repair(lake, deep=True))) <= {"skipped"}


@pytest.mark.damages_lake
def test_a_lost_delete_file_brings_no_row_back(lake):
    lake.fill(files=2)
    lake.sql("DELETE FROM lake.t WHERE id < 20")
    (deletes,) = live_paths(lake) - set(lake.files())
    Path(deletes).unlink()
    assert [(row["status"], row["rows_lost"]) for row in repair(lake, drop_unreadable=True)] == [("dropped", 80)]
    assert lake.column("SELECT id FROM lake.t ORDER BY id") == list(range(100, 200))


@pytest.mark.damages_lake
def test_a_lost_delete_file_that_only_earlier_snapshots_read_costs_no_row(lake):
    lake.sql("CREATE TABLE lake.t AS SELECT i AS id, current_date - i::INTEGER AS day FROM range(100) r(i)")
    lake.sql("CALL lake.set_option('write_deletion_vectors', true); DELETE FROM lake.t WHERE id < 5")
    (earlier,) = live_paths(lake) - set(lake.files())
    maintain(lake, expire_rows_by="day", expire_rows_after="90 days", major=False)
    rows = lake.sql("FROM lake.t")
    Path(earlier).unlink()
    assert statuses(repair(lake, drop_unreadable=True)) == ["skipped"]
    assert lake.sql("FROM lake.t") == rows


def test_a_request_that_fails_once_costs_no_row(open_lake, s3, proxy):
    lake = open_lake(store=s3.store(port=proxy.port))
    lake.fill(files=1)
    lake.sql("DELETE FROM lake.t WHERE id < 20; SET GLOBAL http_retries = 0")
    for doomed in count():
        numbers = count()
        proxy.intercept = lambda _, numbers=numbers, doomed=doomed: Fault.DENY if next(numbers) == doomed else None
        assert set(statuses(repair(lake, deep=True, drop_unreadable=True))) <= {"skipped", "failed"}
        if next(numbers) <= doomed:
            break
    proxy.intercept = lambda _: None
    assert (doomed > 2, lake.value("SELECT count(label) FROM lake.t")) == (True, 80)


@pytest.mark.parametrize("in_its_place", ["nothing", "an empty folder", "a link"])
def test_a_disk_that_is_not_mounted_has_lost_nothing(lake, tmp_path, in_its_place):
    lake.fill(files=2)
    disk = Path(lake.store.path, "main/t" if in_its_place == "a link" else "")
    shutil.move(disk, tmp_path / "away")
    if in_its_place == "an empty folder":
        disk.mkdir()
    elif in_its_place == "a link":
        disk.symlink_to(tmp_path / "disk")
    rows = repair(lake, drop_unreadable=True)
    assert statuses(rows) == ["failed"] * 2
    assert "storage does not answer" in rows[0]["reason"]
    shutil.copytree(tmp_path / "away", disk.resolve(), dirs_exist_ok=True)
    assert lake.value("SELECT count(label) FROM lake.t") == 200
