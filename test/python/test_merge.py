"""What a merge takes, and what it reports."""

import sys
from pathlib import Path

import duckdb
import pytest
from inspection import live, reasons
from streams import flush, partitioned, wait

from harness import Lake, history, stray_files, unchanged
from harness.child import Child


def add_file(lake, kilobytes):
    """Random text, so that the file has about that size."""
    lake.sql("CREATE TABLE IF NOT EXISTS lake.t (noise VARCHAR)")
    lake.sql(f"INSERT INTO lake.t SELECT md5(random()::VARCHAR) FROM range({kilobytes * 30})")


def sizes(lake):
    return sorted(file["file_size_bytes"] for file in live(lake, "data"))


def test_small_files_are_packed_and_a_nearly_full_one_is_left(lake):
    for kilobytes in (450, 10, 50, 100):
        add_file(lake, kilobytes)
    full = lake.files()[0]
    plan = lake.merge(target_file_size="500KB", dry_run=True)
    assert [(row["status"], row["files_processed"]) for row in plan] == [("planned", 3), ("skipped", 1)]
    assert Path(full).name in plan[1]["reason"]
    (row,) = lake.merge(target_file_size="500KB")
    assert (row["files_processed"], row["files_created"], row["row_count"]) == (3, 1, 160 * 30)
    assert (row["bytes_written"], row["snapshot_id"]) == (sizes(lake)[0], lake.snapshots()[-1])
    assert plan[0]["bytes_written"] == pytest.approx(row["bytes_written"], rel=0.15)
    assert full in lake.files()
    assert lake.merge(target_file_size="500KB") == []


@pytest.mark.parametrize("rows", [1, 60, 5000])
def test_no_output_passes_the_target_and_a_second_call_does_nothing(lake, rows):
    lake.fill(files=30, rows=rows)
    target = sum(sizes(lake)) // 5
    lake.merge(target_file_size=target, verify=True)
    assert len(sizes(lake)) <= 6
    assert sizes(lake)[-1] <= 1.1 * target
    snapshots = lake.snapshots()
    assert lake.merge(target_file_size=target) == []
    assert lake.snapshots() == snapshots


def test_an_output_that_outgrows_its_inputs_still_respects_the_target(lake):
    lake.sql("CALL lake.set_option('parquet_compression', 'zstd')")
    lake.fill(files=12, rows=3000)
    lake.sql("CALL lake.set_option('parquet_compression', 'uncompressed')")
    lake.merge(target_file_size="200KB", verify=True)
    assert sizes(lake)[-1] <= 220_000
    assert lake.value("SELECT count(*) FROM lake.t WHERE rowid = id") == 36_000


def test_the_target_comes_from_the_setting_then_the_table_then_the_lake(lake):
    lake.fill()

    def target():
        return lake.merge(dry_run=True)[0]["reason"].rpartition(" in ")[2]

    assert target() == "536.9 MB"
    lake.sql("CALL lake.set_option('target_file_size', '3MB')")
    assert target() == "3 MB"
    lake.sql("CALL lake.set_option('target_file_size', '2MB', table_name => 't')")
    assert target() == "2 MB"
    lake.sql("SET ducklake_target_file_size = '1MB'")
    assert target() == "1 MB"


def test_a_large_file_is_not_rewritten_for_little_growth(lake):
    add_file(lake, 1500)
    add_file(lake, 10)
    assert any("min_growth" in reason for reason in reasons(lake.merge(dry_run=True)))
    assert lake.merge() == []
    assert len(lake.merge(min_growth=1)) == 1


@pytest.mark.parametrize("transform", ["kind", "year(at), month(at)", "day(at), hour(at)", "bucket(3, id)"])
def test_partitions_stay_apart_and_in_their_folders(lake, transform):
    transform = transform.replace("(at)", '("at")')
    lake.sql('CREATE TABLE lake.t (id INTEGER, kind VARCHAR, "at" TIMESTAMP)')
    lake.sql(f"ALTER TABLE lake.t SET PARTITIONED BY ({transform})")
    # On Windows no folder's name can end in a dot, so DuckLake cannot insert that value there.
    kinds = f"['a/b', '', NULL, 'x=y z*', '{'..x' if sys.platform == 'win32' else '..'}']"
    for _ in range(2):
        lake.sql(
            f"INSERT INTO lake.t SELECT i, {kinds}[i % 5 + 1], make_timestamp(i * 9e13::BIGINT) FROM range(5) r(i)"
        )
    folders = {Path(path).parent for path in lake.files()}
    with unchanged(lake):
        rows = lake.merge()
    assert sorted(Path(path).parent for path in lake.files()) == sorted(folders)
    assert len({row["partition"] for row in rows}) == len(folders)
    assert len({row["snapshot_id"] for row in rows}) == 1


def test_outputs_stay_out_of_partition_folders_without_the_hive_pattern(lake):
    lake.sql("CREATE TABLE lake.t (id BIGINT, label VARCHAR); ALTER TABLE lake.t SET PARTITIONED BY (label)")
    lake.sql("INSERT INTO lake.t VALUES (1, 'a'); INSERT INTO lake.t VALUES (2, 'a')")
    lake.sql("CALL lake.set_option('hive_file_pattern', false)")
    lake.merge()
    assert Path(lake.files()[0]).parent.name == "t"


def test_the_snapshot_says_who_made_it_and_conflicts_with_inlined_deletes(lake):
    lake.fill()
    lake.merge()
    (changes,) = lake.records(f"FROM {lake.metadata}.ducklake_snapshot_changes ORDER BY snapshot_id DESC LIMIT 1")
    assert changes["changes_made"] == "merge_adjacent:1,inline_flush:1"
    assert (changes["author"], changes["commit_message"]) == ("lake_compactor", "Merge 4 files of main.t into 1")


def test_odd_names_stay_text(open_lake):
    lake = open_lake()
    lake.sql("""CREATE SCHEMA lake."s'.$1"; CREATE TABLE lake."s'.$1"."{lake}""; --É" ("a'""b" INTEGER, c0 VARCHAR)""")
    table = '''lake."s'.$1"."{lake}""; --É"'''
    lake.sql(f"""INSERT INTO {table} VALUES (2, 'x'); INSERT INTO {table} VALUES (1, '''')""")
    lake.sql(f"""ALTER TABLE {table} SET SORTED BY (c0)""")
    with unchanged(lake):
        (row,) = lake.merge("""S'.$1.{lake}"; --é""", verify=True)
    assert (row["schema_name"], row["table_name"]) == ("s'.$1", '{lake}"; --É')


@pytest.mark.damages_lake
def test_verify_finds_damage_in_a_page_that_is_copied(lake):
    for _ in range(2):
        add_file(lake, 200)
    path = Path(lake.files()[1])
    data = path.read_bytes()
    path.write_bytes(data[:5000] + b"\xff" * 5000 + data[10_000:])
    with pytest.raises(duckdb.Error, match="failed"):
        lake.merge(verify=True)
    assert len(lake.files()) == 2
    assert stray_files(lake) == set()


@pytest.mark.parametrize(("option", "cause"), [("read_only", "read-only"), ("snapshot_version", "at a snapshot")])
def test_a_lake_that_cannot_be_written_is_refused(lake, option, cause):
    lake.fill()
    before = history(lake)
    lake.options[option] = True if option == "read_only" else 3
    lake.reopen()
    for call in (lake.merge, lake.rewrite):
        with pytest.raises(duckdb.Error, match=cause):
            call()
    lake.options.clear()
    lake.reopen()
    assert history(lake) == before


def test_only_executing_a_call_changes_the_lake(lake):
    lake.fill()
    call = "FROM merge_adjacent_files('lake')"
    lake.sql(f"EXPLAIN {call}; DESCRIBE {call}; PREPARE compact AS {call}")
    assert len(lake.files()) == 4
    for _ in range(2):
        assert len(lake.sql("EXECUTE compact")) == 1
        lake.fill()


def test_a_table_is_found_on_the_search_path_or_by_its_full_name(lake):
    lake.sql('CREATE SCHEMA lake."a.b,c"')
    for table in ("t", "u", '"a.b,c".t'):
        lake.fill(table, files=2)
    lake.sql('USE lake."a.b,c"')
    names = ("t", "u", "LAKE.main.t", 'lake."a.b,c".t')
    assert [lake.merge(name, dry_run=True)[0]["schema_name"] for name in names] == ["a.b,c", "main", "main", "a.b,c"]


def test_files_that_outgrow_the_target_under_another_codec_are_not_tried_again(lake):
    lake.sql("CALL lake.set_option('parquet_compression', 'zstd'); CREATE TABLE lake.t (v VARCHAR)")
    for file in range(2):
        lake.sql(f"INSERT INTO lake.t SELECT md5(i || ' {file}') FROM range(2500) r(i)")
    lake.sql("CALL lake.set_option('parquet_compression', 'snappy')")
    with unchanged(lake):
        assert [row["status"] for row in lake.merge(target_file_size="100KB")] == ["merged"]
    assert lake.merge(target_file_size="100KB") == []


def test_max_compacted_files_counts_the_outputs_of_a_file_that_is_split(lake):
    lake.fill(files=1, rows=30_000)
    lake.sql("DELETE FROM lake.t WHERE id % 4 = 0")
    assert lake.rewrite(target_file_size="100KB", max_compacted_files=1) == []
    assert 1 < lake.rewrite(target_file_size="100KB", max_compacted_files=4)[0]["files_created"] <= 4


@pytest.mark.parametrize(
    ("window", "files"),
    [
        ("newer_than => now() - INTERVAL 90 MINUTES", 7),
        ("older_than => now()::TIMESTAMP - INTERVAL 90 MINUTES", 2),
        ("newer_than => (now() - INTERVAL 90 MINUTES)::VARCHAR, older_than => INTERVAL 30 MINUTES", 3),
        ("newer_than => current_date - 2", 9),
    ],
)
def test_a_window_of_time_selects_files_by_their_first_snapshot(lake, window, files):
    for count, minutes in ((2, 60), (3, 60), (4, 0)):
        flush(lake, files=count, rows=10)
        wait(lake, minutes)
    lake.sql("SET TimeZone = 'Asia/Tokyo'")
    plan = lake.records(f"CALL merge_adjacent_files('lake', {window}, dry_run => true)")
    assert ["er_than" in reason for reason in reasons(plan)] == [True] * (9 - files)
    assert lake.column(f"SELECT files_processed FROM merge_adjacent_files('lake', {window})") == [files]


def test_a_window_that_ends_before_it_begins_is_refused(lake):
    with pytest.raises(duckdb.Error, match="newer_than: it is later than older_than"):
        lake.merge(newer_than="1 day", older_than="7 days")


def test_a_merged_file_is_as_old_as_its_oldest_input(lake):
    flush(lake, rows=10)
    wait(lake, 60)
    flush(lake, rows=10)
    lake.merge()
    flush(lake, rows=10)
    assert lake.merge(newer_than="30 minutes") == []


@pytest.mark.parametrize("call", ["merge", "rewrite"])
def test_partition_narrows_a_merge_and_a_rewrite(lake, call):
    partitioned(lake)
    for part in (1, 2):
        flush(lake, files=2, rows=10, part=part)
    lake.sql("DELETE FROM lake.t WHERE id % 2 = 0")
    assert [row["partition"] for row in getattr(lake, call)(partition="part=02")] == ["part=2"]


@pytest.mark.parametrize("target", [128, "128", 128.0])
def test_a_target_that_was_surely_meant_in_megabytes_is_warned_of(lake, target):
    lake.fill(files=2)
    lake.sql("CALL enable_logging()")
    (row,) = lake.merge(target_file_size=target)
    assert "means 128 bytes" in row["warning"]
    assert lake.column("SELECT message FROM duckdb_logs WHERE type = 'lake_compactor'") == [f"lake: {row['warning']}"]
    assert lake.merge(target_file_size="128 bytes") == []
    assert [row["warning"] for row in lake.merge(target_file_size=128_000_000)] == [None]


def test_a_call_works_where_no_thread_can_be_started(tmp_path):
    with Lake.local(tmp_path) as lake:
        lake.fill("a")
        lake.fill("b")
    # No thread gets a stack of this size.
    with Child(Lake.local, tmp_path, env={"RUST_MIN_STACK": str(2**60)}) as child:
        assert [row["status"] for row in child.run(Lake.merge, threads=4)] == ["merged", "merged"]
        assert child.run(stray_files) == set()
