"""`repair_lake` writes a lost output of a compaction again, from its inputs."""

import os
import random
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import duckdb
import pytest
from compactors import NOW
from upkept import AT_ONCE, INLINING, live_paths, maintain, of_step

from harness import Catalog, Lake, Store, catalog_faults, differences, history, stray_files
from harness.child import Child, Died
from harness.disk_faults import Disk, preload
from harness.proxy import Fault, TcpProxy
from harness.trials import ATTACH, LocalCopies
from harness.twins import Twins

SEEDS = range(*map(int, os.environ.get("SEEDS", "0:8").split(":")))


def statuses(rows):
    return [row["status"] for row in rows]


def lose(paths):
    for path in paths:
        Path(path).unlink()


def flip_a_bit(paths):
    for path in map(Path, paths):
        content = bytearray(path.read_bytes())
        content[100] ^= 1
        path.write_bytes(content)


def assert_comes_back(lake, paths, damage=lose, **named):
    before, strays = history(lake), stray_files(lake)
    damage(paths)
    rows = lake.call("repair_lake", **named)
    assert sorted((row["path"], row["status"]) for row in rows) == sorted((path, "repaired") for path in paths)
    assert differences(before, lake) + catalog_faults(lake) == []
    assert stray_files(lake) == strays
    assert lake.call("repair_lake", deep=True) == []


def journal(lake):
    return lake.column(f"SELECT entry FROM {lake.metadata}.lake_compactor_journal")


def merge_between_deletes(lake):
    """The output has deletes from before its merge and after it, in a file and in the catalog."""
    lake.fill()
    lake.sql("DELETE FROM lake.t WHERE id % 7 = 0 AND id < 200; DELETE FROM lake.t WHERE id = 250")
    lake.merge()
    lake.sql("DELETE FROM lake.t WHERE id % 5 = 1; DELETE FROM lake.t WHERE id = 333")


@pytest.mark.parametrize("encrypted", [False, True])
def test_a_lost_output_comes_back_with_its_later_deletes_and_can_be_lost_again(open_lake, catalog_kind, encrypted):
    lake = open_lake(catalog_kind, encrypted=encrypted, **INLINING)
    merge_between_deletes(lake)
    assert_comes_back(lake, lake.files())
    assert_comes_back(lake, lake.files())
    lake.sql("DELETE FROM lake.t WHERE id % 2 = 0")
    maintain(lake, **AT_ONCE)
    assert lake.stored_files() == live_paths(lake)
    assert journal(lake) == []


@pytest.mark.parametrize("kept", [slice(-20), slice(0), slice(None, None, -1)], ids=["cut short", "empty", "garbled"])
def test_a_damaged_output_is_replaced(lake, kept):
    lake.fill()
    lake.merge()
    path = Path(*lake.files())
    assert_comes_back(lake, [str(path)], lambda _: path.write_bytes(path.read_bytes()[kept]))
    assert_comes_back(lake, lake.files(), flip_a_bit, deep=True)


def test_a_dry_run_changes_nothing_and_works_on_a_read_only_lake(lake):
    lake.fill()
    lake.merge()
    lose(lake.files())
    files, snapshots = lake.stored_files(), lake.snapshots()
    assert "repair_lake" in lake.call("check_lake")[0]["remedy"]
    lake.options["read_only"] = True
    lake.reopen()
    (row,) = lake.call("repair_lake", dry_run=True)
    assert (row["status"], row["reason"]) == ("planned", "it is rebuilt from 4 input(s)")
    assert (lake.stored_files(), lake.snapshots()) == (files, snapshots)
    del lake.options["read_only"]
    lake.reopen()
    assert statuses(lake.call("repair_lake", "t")) == ["repaired"]


@pytest.mark.parametrize("how", ["plain", "sorted", "sorted by an expression", "clustered", "repartitioned"])
def test_each_of_several_outputs_gets_its_own_rows_under_other_limits(lake, how):
    lake.sql("CREATE TABLE lake.t (id BIGINT, x BIGINT, y BIGINT)")
    for first in range(0, 24_000, 4000):
        lake.sql(f"INSERT INTO lake.t SELECT i, hash(i) % 50, hash(-i) % 999 FROM range({first}, {first + 4000}) r(i)")
    layouts = {
        "sorted": "SORTED BY (x)",
        "sorted by an expression": "SORTED BY (x + y)",
        "repartitioned": "PARTITIONED BY (bucket(7, x))",
    }
    if how in layouts:
        lake.sql(f"ALTER TABLE lake.t SET {layouts[how]}")
    if how == "plain":
        lake.sql("DELETE FROM lake.t WHERE id % 17 = 0")
        lake.rewrite(delete_threshold=0, target_file_size="20KB")
    else:
        keys = {"cluster_by": ["x", "y"]} if how == "clustered" else {}
        lake.call("reorganize_files", "t", target_file_size="30KB", **keys)
    lake.sql("DELETE FROM lake.t WHERE id % 11 = 0; DELETE FROM lake.t WHERE id % 13 = 0")
    ours = f"SELECT rowid, * FROM lake.t AT (VERSION => {lake.snapshots()[-1]}) ORDER BY ALL"
    before, files = lake.sql(ours), lake.files()
    assert len(files) > 2
    lose(files[1:])
    assert statuses(lake.call("repair_lake", threads=1, memory_limit="16MB")) == ["repaired"] * len(files[1:])
    assert lake.sql(ours) == before


def test_a_sort_that_comes_out_otherwise_is_refused(lake):
    lake.sql("CREATE MACRO lake.rank_of(id) AS id % 7")
    lake.fill()
    lake.sql("USE lake; ALTER TABLE t SET SORTED BY (rank_of(id)); USE memory")
    lake.merge()
    (output,) = lake.files()
    content = Path(output).read_bytes()
    lose([output])
    lake.sql("CREATE OR REPLACE MACRO lake.rank_of(id) AS id % 9")
    with pytest.raises(duckdb.Error, match="same rows in the same order"):
        lake.call("repair_lake")
    assert not stray_files(lake)
    Path(output).write_bytes(content)


@pytest.mark.parametrize("major", [False, True])
def test_deletes_that_came_during_the_compaction_come_back_too(open_lake, major):
    lake = open_lake(**INLINING)
    lake.fill()
    lake.sql("DELETE FROM lake.t WHERE id % 3 = 0; DELETE FROM lake.t WHERE id = 7")
    tasks = lake.call("plan_compaction", policy="bin_pack", major=major, delete_threshold=0.1)
    results = [lake.value("SELECT result FROM execute_compaction(?)", task["task"]) for task in tasks]
    lake.sql("DELETE FROM lake.t WHERE id % 5 = 0 AND id < 150 OR id >= 300; DELETE FROM lake.t WHERE id = 202")
    committed = lake.column("SELECT status FROM commit_compaction('lake', ?)", results)
    assert committed == ["rewritten" if major else "merged"]
    assert len(live_paths(lake)) == 2
    assert_comes_back(lake, live_paths(lake))


def test_a_delete_file_that_a_call_has_dated_comes_back(lake):
    lake.fill()
    lake.merge()
    lake.sql("DELETE FROM lake.t WHERE id % 50 = 0")
    assert statuses(lake.merge()) == ["dated"]
    assert_comes_back(lake, live_paths(lake) - set(lake.files()))


@pytest.mark.parametrize("encrypted", [False, True])
def test_rows_that_were_flushed_into_a_merge_come_back(open_lake, encrypted):
    lake = open_lake(encrypted=encrypted, **INLINING)
    lake.fill(files=3)
    lake.fill(files=2, rows=5, start=1000)
    lake.sql("DELETE FROM lake.t WHERE id = 1003")
    maintain(lake, policy="bin_pack", flush_threshold=1)
    assert len(lake.files()) == 1
    assert_comes_back(lake, live_paths(lake))


@pytest.mark.parametrize("damage", [lose, flip_a_bit])
def test_a_bad_input_is_rebuilt_from_its_own_inputs(open_lake, damage):
    lake = open_lake(encrypted=True)
    lake.fill()
    lake.merge()
    earlier = lake.files()
    lake.fill(start=400)
    lake.merge()
    damage(earlier)
    assert_comes_back(lake, lake.files())


@pytest.mark.drops_checks("misdated deletes")
def test_an_input_that_was_rebuilt_is_found_under_its_new_name(lake):
    lake.fill()
    lake.merge()
    merged = lake.files()
    lake.sql("DELETE FROM lake.t WHERE id % 2 = 0")
    lake.rewrite()
    assert_comes_back(lake, merged)
    lake.call("ducklake_cleanup_old_files", cleanup_all=True)
    assert_comes_back(lake, lake.files())


@pytest.mark.parametrize("damage", [lose, flip_a_bit])
def test_an_output_that_only_earlier_snapshots_read_comes_back(lake, damage):
    lake.fill()
    lake.merge()
    ended = lake.files()
    lake.sql("DELETE FROM lake.t; ALTER TABLE lake.t ADD COLUMN added INTEGER DEFAULT 7")
    assert_comes_back(lake, ended, damage, deep=True)


def test_an_output_of_imports_comes_back_in_a_lake_that_was_moved(open_lake, tmp_path):
    lake = open_lake()
    lake.fill(files=2)
    lake.sql(f"COPY (SELECT 'imported' AS label, 7::INTEGER AS id) TO '{tmp_path}/import.parquet'")
    lake.call("ducklake_add_data_files", "t", tmp_path / "import.parquet")
    lake.merge()
    shutil.move(lake.store.path, tmp_path / "data")
    lake.sql(f"UPDATE {lake.metadata}.ducklake_metadata SET value = '{tmp_path}/data/' WHERE key = 'data_path'")
    lake.attach(lake.catalog, Store.local(tmp_path))
    assert_comes_back(lake, lake.files())


@pytest.mark.damages_lake
@pytest.mark.parametrize("cause", ["cleaned up", "lost", "damaged"])
def test_without_an_input_the_call_fails_and_names_the_way_out(lake, cause):
    lake.fill()
    an_input = Path(lake.files()[2])
    lake.merge()
    if cause == "cleaned up":
        lake.call("ducklake_cleanup_old_files", cleanup_all=True)
    elif cause == "lost":
        an_input.unlink()
    else:
        an_input.write_bytes(bytes(an_input.stat().st_size))
    lose(lake.files())
    snapshots = lake.snapshots()
    with pytest.raises(duckdb.Error, match=r"cannot be rebuilt, .* give up 400 row.* drop_unreadable"):
        lake.call("repair_lake")
    assert (lake.snapshots(), stray_files(lake)) == (snapshots, set())


def test_no_row_is_given_up_while_an_input_or_the_output_is_out_of_reach(open_lake, s3, proxy):
    lake = open_lake(store=s3.store(port=proxy.port))
    lake.sql("SET GLOBAL http_retries = 0")
    lake.fill()
    an_input = Path(lake.files()[2]).name
    lake.merge()
    before = history(lake)
    (output,) = lake.files()
    proxy.intercept = lambda request: Fault.DENY if Path(output).name in request.path else None
    assert statuses(lake.call("repair_lake", drop_unreadable=True, on_error="report")) == ["failed"]
    s3.files.delete_file(output.removeprefix("s3://"))
    for is_refused in (lambda request: an_input in request.path, lambda request: request.method == "PUT"):
        proxy.intercept = lambda request, is_refused=is_refused: Fault.DENY if is_refused(request) else None
        assert statuses(lake.call("repair_lake", drop_unreadable=True, on_error="report")) == ["failed"]
    proxy.intercept = lambda _: None
    assert statuses(lake.call("repair_lake")) == ["repaired"]
    assert (differences(before, lake), stray_files(lake)) == ([], set())


def test_the_journal_ends_with_the_inputs_also_after_ducklakes_own_clean_up(any_lake):
    lake = any_lake
    for _ in range(3):
        lake.fill()
        lake.merge()
        lake.call("ducklake_cleanup_old_files", cleanup_all=True)
    assert len(journal(lake)) == 1


def test_a_journal_that_was_dropped_is_begun_again(lake):
    for _ in range(2):
        lake.fill()
        lake.merge()
        assert_comes_back(lake, lake.files())
        lake.sql(f"DROP TABLE {lake.metadata}.lake_compactor_journal")


def test_a_role_that_may_create_no_table_uses_the_journal_once_another_has_begun_it(open_lake, postgres):
    database = postgres.database()
    owner = open_lake(postgres.catalog(database))
    role = f'"Merger$1 of {database}"'
    with postgres.connect(database) as server:
        server.execute(f"CREATE ROLE {role}; GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}")
        server.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC")
        owner.fill()
        server.execute(f"ALTER DATABASE {database} SET role {role}")
        with owner.twin() as merger:
            assert statuses(merger.merge()) == ["merged"]
        assert server.execute("SELECT to_regclass('lake_compactor_journal')").fetchall() == [(None,)]

        server.execute(f"ALTER DATABASE {database} RESET role")
        owner.fill()
        owner.merge()
        owner.fill()
        server.execute(f"ALTER DATABASE {database} SET role {role}")
        with owner.twin() as merger:
            merger.merge()
            assert_comes_back(merger, merger.files())


def test_upkeep_repairs_only_where_it_is_asked_to(lake):
    lake.fill()
    lake.merge()
    lose(lake.files())
    assert of_step(maintain(lake), "repair") == []
    assert statuses(of_step(maintain(lake, repair=True, dry_run=True), "repair")) == ["planned"]
    assert statuses(of_step(maintain(lake, repair=True), "repair")) == ["repaired"]
    lose(lake.files())
    lake.call("set_compaction_policy", "t", repair=True)
    lake.call("run_compactor", cleaner_retention=NOW)
    assert lake.sql("SELECT count(label) FROM lake.t") == [(400,)]


def test_two_repairs_beside_a_writer_rebuild_the_file_once(open_lake, catalog_kind):
    lake = open_lake(catalog_kind)
    lake.fill()
    lake.merge()
    lose(lake.files())
    with ThreadPoolExecutor(2) as pool:
        calls = [pool.submit(lake.cursor().call, "repair_lake") for _ in range(2)]
        written = 0
        while not all(call.done() for call in calls):
            try:
                lake.sql("INSERT INTO lake.t VALUES (-1, 'new')")
                written += 1
            except duckdb.Error:
                assert catalog_kind == "sqlite"
    found = sorted(status for call in calls for status in statuses(call.result()))
    assert found in (["repaired"], ["conflict", "repaired"], ["repaired", "skipped"])
    assert lake.sql("SELECT count(label) FROM lake.t") == [(400 + written,)]
    assert catalog_kind == "sqlite" or not stray_files(lake)


@pytest.mark.parametrize("mended_by", ["another repair", "a backup of the data file"])
def test_a_repair_gets_on_whenever_its_files_are_mended_beside_it(open_lake, postgres, mended_by):
    database = postgres.database()
    lake = open_lake(postgres.catalog(database))
    lake.fill(files=2)
    lake.sql("DELETE FROM lake.t WHERE id % 7 = 0")
    lake.merge()
    before = history(lake)

    def mend_before_a_transaction(request):
        if b"BEGIN" not in request.body or next(transactions) != chosen:
            return
        if mended_by == "another repair":
            lake.call("repair_lake")
        else:
            data_file.write_bytes(backup)

    with TcpProxy(postgres.port) as proxy:
        caller = open_lake(postgres.catalog(database, proxy.port), lake.store)
        proxy.intercept = mend_before_a_transaction
        for chosen in count():
            data_file = Path(*lake.files())
            backup = data_file.read_bytes()
            lose(live_paths(lake))
            transactions = count()
            assert "failed" not in statuses(caller.call("repair_lake", on_error="report")), chosen
            assert catalog_faults(lake) == [], chosen
            if next(transactions) <= chosen:
                break
    assert chosen >= 8
    assert differences(before, lake) == []


def test_a_repair_can_be_killed_at_any_step(open_lake, tmp_path):
    lake = open_lake(**ATTACH)
    lake.fill(files=2)
    lake.merge()
    rows = lake.sql("SELECT rowid, snapshot_id, * FROM lake.t ORDER BY ALL")
    lose(lake.files())
    copies, env = LocalCopies(lake), preload(tmp_path)
    for step in count():
        with copies.copy() as place, Child(Disk, kills=True, env=env) as child:
            try:
                assert child.run(Disk.call, *place, step, "repair_lake") == ("", "")
                break
            except Died as death:
                (status,) = death.args
            assert status == -signal.SIGKILL
            lake.attach(*place)
            lake.call("repair_lake")
            assert lake.sql("SELECT rowid, snapshot_id, * FROM lake.t ORDER BY ALL") == rows, step
            lake.detach()
    assert step > 5


@pytest.mark.parametrize("seed", SEEDS)
def test_every_output_of_a_random_history_comes_back(open_lake, seed):
    lake = open_lake(["duckdb", "sqlite", "duckdb", "postgres"][seed % 4], data_inlining_row_limit=4 * (seed % 3 > 0))
    with Lake(Catalog(":memory:"), Store(lake.store.path + "../twin/"), **lake.options) as twin:
        twins, chance, outputs = Twins(lake, twin, seed), random.Random(seed), set()
        for _ in range(3):
            for step in [twins.insert, *chance.choices([twins.insert, twins.delete, twins.update, twins.alter], k=5)]:
                step()
            if chance.random() < 0.4:
                lake.expire()
            before = lake.stored_files()
            lake.merge() if chance.random() < 0.7 else lake.rewrite(delete_threshold=0)
            outputs |= {path for path in lake.stored_files() - before if not path.endswith("-delete.parquet")}
        twins.delete()
    query = "SELECT rowid, snapshot_id, * FROM lake.t AT (VERSION => {}) ORDER BY ALL"
    past = {at: lake.sql(query.format(at)) for at in lake.snapshots() if at}
    lose(outputs)
    assert set(statuses(lake.call("repair_lake", deep=True))) <= {"repaired"}
    assert {at: lake.sql(query.format(at)) for at in past} == past
