"""What a call may take, and which files it refuses."""

import threading
from pathlib import Path

import duckdb
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import Lake, wait_until
from harness.bulk import multiply
from harness.child import Child
from harness.inlined import inline_in_bulk
from harness.usage import peak_memory_mib


def held(threads):
    process = psutil.Process()
    # A thread that has done its work takes a moment to end.
    wait_until(lambda: process.num_threads() <= threads)
    return process.num_threads(), process.num_fds(), process.memory_info().rss / 2**20


def call_many_times(lake, calls):
    """Calls that merge, find nothing, only plan, and fail. Returns what the process then holds."""
    threads = psutil.Process().num_threads()
    for number in range(calls):
        if number % 50 == 0:
            lake.fill(files=2, rows=10)
        assert bool(lake.merge(dry_run=number % 2 == 1, min_growth=1)) == (number % 50 == 0 or number % 2 == 1)
        if number % 10 == 0:
            with pytest.raises(duckdb.Error, match="absent"):
                lake.merge("absent")
    return held(threads)


def test_a_thousand_calls_leak_no_memory_threads_or_file_handles(tmp_path):
    with Child(Lake.local, tmp_path) as child:
        threads, handles, memory = child.run(call_many_times, 200)
        after = child.run(call_many_times, 1000)
    assert after[:2] == (threads, handles)
    assert after[2] < memory + 16


def growth_of_peak(lake, function="compact_files", **arguments):
    lake.merge(dry_run=True, max_file_size=1)
    before = peak_memory_mib()
    return lake.call(function, **arguments), peak_memory_mib() - before


def test_inputs_far_larger_than_the_memory_limit_stream_through_it(lake):
    lake.sql("CREATE TABLE lake.t AS SELECT i, md5(i::VARCHAR) AS text FROM range(50_000) r(i)")
    multiply(lake, 200)
    lake.close()
    with Child(Lake, lake.catalog, lake.store) as child:
        (group,), growth = child.run(growth_of_peak, memory_limit="64MiB", threads=16)
    assert group["bytes_read"] > 5 * 64 * 2**20
    assert growth < 64


def test_a_table_of_ten_times_the_memory_limit_is_clustered_within_it(lake):
    columns = "hash(i) AS a, hash(i, 1) % 1000 AS b, md5(i::VARCHAR) || md5((-i)::VARCHAR) AS text"
    lake.sql(f"CREATE TABLE lake.t AS SELECT {columns} FROM range(50_000) r(i)")
    multiply(lake, 180)
    lake.close()
    with Child(Lake, lake.catalog, lake.store) as child:
        arguments = {"cluster_by": ["a", "b"], "target_file_size": "32MB", "memory_limit": "64MiB"}
        rows, growth = child.run(growth_of_peak, "reorganize_files", **arguments)
    assert sum(row["bytes_read"] for row in rows) > 10 * 64 * 2**20
    assert growth < 64


@pytest.mark.parametrize("catalog", ["postgres", "sqlite"])
def test_a_million_inlined_rows_are_flushed_within_the_memory_limit(open_lake, catalog):
    lake = open_lake(catalog, data_inlining_row_limit=10)
    inline_in_bulk(lake, 1_000_000, note_bytes=128)
    lake.close()
    with Child(Lake, lake.catalog, lake.store) as child:
        steps, growth = child.run(growth_of_peak, "maintain_lake", memory_limit="128MiB")
    assert [step["row_count"] for step in steps if step["step"] == "flush"] == [1_000_000]
    assert growth < 128


def test_millions_of_deleted_rows_take_little_memory(lake):
    lake.sql("CREATE TABLE lake.t AS SELECT (i % 10)::TINYINT AS digit FROM range(4_000_000) r(i)")
    lake.sql("INSERT INTO lake.t FROM lake.t; DELETE FROM lake.t WHERE digit < 7")
    lake.close()
    with Child(Lake, lake.catalog, lake.store) as child:
        (group,), growth = child.run(growth_of_peak, memory_limit="64MB")
    assert (group["status"], group["row_count"]) == ("merged", 8_000_000)
    assert growth < 50
    lake.reopen()
    assert lake.sql("SELECT count(*), min(digit) FROM lake.t") == [(2_400_000, 7)]


def test_a_sort_by_a_collated_expression_keeps_to_a_memory_limit_below_the_databases(lake, tmp_path):
    lake.sql(
        "CREATE TABLE lake.t AS SELECT md5(i::VARCHAR) AS key, repeat('x', 200) AS padding FROM range(50_000) r(i)"
    )
    multiply(lake, 60)
    lake.sql(
        "CREATE MACRO lake.backwards(text) AS reverse(text) COLLATE nocase; DELETE FROM lake.t WHERE rowid % 1000 = 0"
    )
    lake.sql("ALTER TABLE lake.t SET SORTED BY (backwards(key) DESC)")
    checksum = "SELECT sum(hash(rowid, snapshot_id, key)) FROM lake.t"
    before = lake.value(checksum)
    lake.close()
    with Child(Lake, lake.catalog, lake.store) as child:
        child.run(Lake.sql, f"SET temp_directory = '{tmp_path}'; SET threads = 2")
        (group,), growth = child.run(growth_of_peak, memory_limit="400MiB")
    assert (group["method"], list(tmp_path.iterdir())) == ("engine", [])
    # Without the limit it takes 1.5 GiB.
    assert growth < 400
    lake.reopen()
    assert lake.value(checksum) == before
    pairs = "SELECT reverse(key) AS key, lag(reverse(key)) OVER () AS before FROM lake.t"
    assert lake.value(f"SELECT bool_and(before >= key) FROM ({pairs})")


def test_the_limits_of_a_collated_sort_in_an_encrypted_lake_change_no_setting(open_lake):
    lake = open_lake(encrypted=True)
    lake.fill(files=2)
    lake.sql("ALTER TABLE lake.t SET SORTED BY ((label COLLATE nocase) DESC)")
    settings = "SELECT name, value FROM duckdb_settings()"
    before = lake.sql(settings)
    (group,) = lake.merge(memory_limit="400MiB", threads=1)
    assert group["method"] == "engine"
    assert lake.sql(settings) == before


def most_new_threads(lake, threads):
    counts, done = [], threading.Event()

    def watch():
        while not done.wait(0.001):
            counts.append(psutil.Process().num_threads())

    before, watcher = psutil.Process().num_threads(), threading.Thread(target=watch)
    watcher.start()
    lake.merge(threads=threads, max_compacted_files=1, target_file_size="100MB")
    done.set()
    watcher.join()
    return max(counts) - before


def test_threads_caps_the_threads_of_a_call(lake):
    lake.sql("CREATE TABLE lake.t AS SELECT i, md5(i::VARCHAR) AS text FROM range(50_000) r(i)")
    multiply(lake, 150)
    lake.close()
    with Child(Lake, lake.catalog, lake.store) as child:
        # Beside the one that computes: the test's watcher, and ours that wait for an interrupt and for the disk.
        # A thread that has just synced can still be counted beside the next one.
        assert child.run(most_new_threads, 1) <= 6
        assert child.run(most_new_threads, 8) >= 8


def replace_file(lake, write):
    """Writes over the first of two files, and gives the catalog its new size."""
    lake.fill(files=2)
    path = Path(lake.files()[0])
    write(path)
    files = f"{lake.metadata}.ducklake_data_file"
    lake.sql(f"UPDATE {files} SET file_size_bytes = ? WHERE path = ?", path.stat().st_size, path.name)
    return path


def with_huge_footer(path):
    path.write_bytes(path.read_bytes()[:-8] + (2**31).to_bytes(4, "little") + b"PAR1")


def with_deep_nesting(path):
    kind = pa.int32()
    for _ in range(130):
        kind = pa.struct([("inner", kind)])
    pq.write_table(pa.table({"id": pa.nulls(100, kind)}), path, store_schema=False)


@pytest.mark.damages_lake
@pytest.mark.parametrize(
    ("write", "cause"), [(with_huge_footer, "and the limit is"), (with_deep_nesting, "the limit of 120 levels")]
)
def test_a_file_past_a_limit_is_refused_by_name(lake, write, cause):
    path = replace_file(lake, write)
    (group,) = lake.merge(on_error="report")
    assert group["status"] == "failed"
    assert path.name in group["reason"]
    assert cause in group["reason"]
    assert lake.stored_files() == set(lake.files())
