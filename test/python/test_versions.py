"""One binary in every supported DuckDB."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import duckdb
import pytest

from harness import EXTENSION, Lake, connect, literal, unchanged, wait_until
from harness.child import Child
from harness.database import OTHER_DUCKDB, TOOLS, extension_file
from harness.trials import fill_with_deletes

pytestmark = pytest.mark.skipif(bool(OTHER_DUCKDB), reason="these tests choose their own versions of DuckDB")


def in_duckdb(version, *arguments, **named):
    return Child(*arguments, env={"PYTHONPATH": str(TOOLS / f"duckdb-{version}")}, **named)


def execute(con, statements):
    return con.execute(statements).fetchall()


@pytest.mark.parametrize("version", ["1.5.2", "1.5.6", "2.0.1"])
def test_a_catalog_attached_as_a_plain_database_is_compacted(open_lake, version):
    lake = open_lake(data_inlining_row_limit=10)
    fill_with_deletes(lake)
    lake.fill("other", files=2)
    where = f"metadata_catalog => 'plain', data_path => {literal(lake.store.path)}"
    with unchanged(lake), in_duckdb(version, connect, "lake_compactor") as child:
        lake.close()
        assert child.run(execute, f"ATTACH {literal(lake.catalog.address)} AS plain; SELECT version()") == [
            (f"v{version}",)
        ]
        with pytest.raises(duckdb.Error, match="dry_rum"):
            child.run(execute, f"CALL merge_adjacent_files('lake', dry_rum => true, {where})")
        for call, expected in [
            (f"merge_adjacent_files('lake', 't', verify => true, {where})", ("t", "merged")),
            (f"compact_files('lake', {where})", ("other", "merged")),
            (f"rewrite_data_files('lake', table_name => 't', delete_threshold => 0.1, {where})", ("t", "rewritten")),
        ]:
            assert child.run(execute, f"SELECT table_name, status FROM {call}") == [expected]
        child.run(execute, "DETACH plain")
        lake.reopen()


@pytest.mark.parametrize(("version", "values"), [("1.5.6", [None, None]), ("2.0.1", ["NULL", "null"])])
def test_the_word_null_in_a_path_is_merged_as_each_duckdb_reads_it(lake, tmp_path, version, values):
    lake.sql("CREATE TABLE lake.t (id INTEGER, p VARCHAR)")
    paths = [tmp_path / "p=NULL" / "a.parquet", tmp_path / "p=null" / "a.parquet"]
    for number, path in enumerate(paths):
        path.parent.mkdir()
        lake.sql(f"COPY (SELECT {number} AS id) TO {literal(path)}")
        lake.sql(f"CALL ducklake_add_data_files('lake', 't', {literal(path)}, hive_partitioning => true)")
    lake.close()
    with in_duckdb(version, connect, "lake_compactor") as child:
        reading = f"SELECT list(p ORDER BY id) FROM read_parquet({literal(paths)}, hive_types = {{'p': 'VARCHAR'}})"
        assert child.run(execute, reading) == [(values,)]
        child.run(execute, f"ATTACH {literal(lake.catalog.address)} AS plain")
        child.run(execute, "CALL merge_adjacent_files('lake', metadata_catalog => 'plain'); DETACH plain")
    lake.reopen()
    (merged,) = lake.files()
    assert lake.column("SELECT p FROM read_parquet(?) ORDER BY id", merged) == values


def wait_for_an_idle_caller(con):
    """Starts a call that only waits, and interrupts it once the caller's thread is seen to be idle."""
    call = "SELECT count(*) FROM run_compactor('lake', metadata_catalog => 'plain', run_for => '1 hour')"
    caller = con.cursor()
    with ThreadPoolExecutor(1) as pool:
        clock = time.pthread_getcpuclockid(pool.submit(threading.get_ident).result())
        running = pool.submit(execute, caller, call)

        def is_idle():
            before = time.clock_gettime(clock)
            ended, _ = wait([running], timeout=0.2)
            return ended or time.clock_gettime(clock) - before < 0.005

        try:
            wait_until(lambda: running.done() or execute(con, "FROM compaction_progress()"))
            wait_until(is_idle, seconds=20)
        finally:
            caller.interrupt()
        return type(running.exception()).__name__


@pytest.mark.parametrize("version", ["1.5.2", "1.5.6", "2.0.1"])
def test_the_callers_thread_is_idle_while_a_call_waits(lake, version):
    lake.close()
    with in_duckdb(version, connect, "lake_compactor") as child:
        child.run(execute, f"ATTACH {literal(lake.catalog.address)} AS plain; SET threads = 16")
        # DuckDB's threads race the caller's for a query's tasks, so one call would prove little.
        for _ in range(4):
            assert child.run(wait_for_an_idle_caller) == "InterruptException"


def test_an_older_duckdb_is_refused():
    with in_duckdb("1.5.1", connect) as child, pytest.raises(duckdb.Error, match=r"1\.5\.2 or later.*1\.5\.1"):
        child.run(execute, f"LOAD {literal(EXTENSION)}")


def test_the_shell_runs_a_merge(lake):
    lake.fill(files=3)
    script = f"""LOAD {literal(extension_file("ducklake"))}; LOAD {literal(EXTENSION)};
                 ATTACH {literal("ducklake:" + lake.catalog.address)} AS lake;
                 SELECT files_processed, status FROM merge_adjacent_files('lake', 't', target_file_size => '50MB')"""
    shell = [Path(sys.executable).with_name("duckdb"), "-unsigned", "-no-init", "-csv", "-noheader", "-c", script]
    with unchanged(lake):
        lake.close()
        assert subprocess.run(shell, capture_output=True, text=True, check=True).stdout == "3,merged\n"
        lake.reopen()


def merge_a_new_lake(lake):
    fill_with_deletes(lake)
    with unchanged(lake):
        return lake.value("SELECT version()"), [group["status"] for group in lake.merge("t")]


def test_the_oldest_duckdb_runs_a_merge_beside_its_own_ducklake(tmp_path):
    with in_duckdb("1.5.2", Lake.local, tmp_path, data_inlining_row_limit=10) as child:
        assert child.run(merge_a_new_lake) == ("v1.5.2", ["merged"])


def test_duckdb_2_0_sorts_an_encrypted_lake_by_a_collation(open_lake):
    lake = open_lake(encrypted=True)
    lake.sql("CREATE TABLE lake.t (v VARCHAR); INSERT INTO lake.t VALUES ('z'), ('B'); INSERT INTO lake.t VALUES ('ä')")
    lake.sql("ALTER TABLE lake.t SET SORTED BY ((v COLLATE de))")
    with unchanged(lake), in_duckdb("2.0.1", connect, "lake_compactor") as child:
        lake.close()
        # This lets DuckDB encrypt without httpfs.
        child.run(execute, f"SET force_mbedtls_unsafe = true; ATTACH {literal(lake.catalog.address)} AS plain")
        child.run(
            execute, "CALL merge_adjacent_files('lake', verify => true, metadata_catalog => 'plain'); DETACH plain"
        )
        lake.reopen()
    assert (lake.column("FROM lake.t"), len(lake.files())) == (["ä", "B", "z"], 1)


def test_duckdb_2_0_is_told_which_chunks_have_no_nan(lake):
    lake.sql("CREATE TABLE lake.t AS SELECT 1::FLOAT AS f, 1::DOUBLE AS d, 'nan'::DOUBLE AS n")
    lake.sql("INSERT INTO lake.t VALUES (2, 2, 2)")
    lake.merge()
    counts = f"SELECT list(stats_nan_count ORDER BY column_id)[:3] FROM parquet_metadata({literal(lake.files()[0])})"
    with in_duckdb("2.0.1", connect) as child:
        assert child.run(execute, counts) == [([0, 0, None],)]
