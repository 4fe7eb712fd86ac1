"""A file is removed only if it is the lake's own, and done with."""

import os
import random
import re
import shutil
import threading
import uuid
from collections import Counter
from dataclasses import replace
from pathlib import Path

import duckdb
import pytest
from upkept import AT_ONCE, NOW, add_orphan, live_paths, maintain, of_step, total

from harness import Catalog, Store


def test_files_that_vanish_while_they_are_listed_fail_no_step(lake):
    lake.fill(files=1)
    folder, stop = Path(lake.store.path, "main/t"), threading.Event()

    def come_and_go():
        paths = [folder / f"{number}.parquet" for number in range(200)]
        while not stop.is_set():
            for change in (Path.touch, Path.unlink):
                for path in paths:
                    change(path)

    other_program = threading.Thread(target=come_and_go)
    other_program.start()
    try:
        statuses = {row["status"] for _ in range(20) for row in maintain(lake, orphans_older_than="1 day")}
    finally:
        stop.set()
        other_program.join()
    assert statuses == {"skipped"}


def test_an_object_that_vanishes_after_the_listing_fails_no_step(open_lake, s3, proxy):
    lake = open_lake(store=s3.store(port=proxy.port))
    lake.fill(files=1)
    lake.sql(f"COPY lake.t TO '{lake.store.path}main/t/gone.parquet'")
    opened = []
    proxy.intercept = lambda request: opened.append(request) if "gone.parquet" in request.path else None
    assert of_step(maintain(lake, orphans_older_than="1 day"), "orphans", "skipped")
    assert opened == []


def schedule(lake):
    return lake.column(f"SELECT path FROM {lake.metadata}.ducklake_files_scheduled_for_deletion ORDER BY ALL")


def reasons(rows, step):
    return "\n".join(row["reason"] for row in of_step(rows, step))


def export(lake, path, table="t", first=1000, spelled=None):
    """Writes a file for a table `(id, label)`, and imports it."""
    if "://" not in str(path):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    lake.sql(f"COPY (SELECT i AS id, 'export' AS label FROM range({first}, {first + 10}) r(i)) TO '{path}'")
    lake.call("ducklake_add_data_files", table, spelled or path)
    return str(path)


ENDINGS = {
    "merge": "CALL system.merge_adjacent_files('lake')",
    "major": "DELETE FROM lake.t WHERE id = 1000; CALL system.rewrite_data_files('lake', delete_threshold => 0.01)",
    "delete": "DELETE FROM lake.t WHERE id >= 1000",
    "drop": "DROP TABLE lake.t",
}


@pytest.mark.parametrize(
    ("catalog", "ending"), [("postgres", "merge"), ("sqlite", "major"), ("duckdb", "delete"), ("duckdb", "drop")]
)
def test_imported_files_stay_until_they_are_handed_over(open_lake, tmp_path, catalog, ending):
    lake = open_lake(catalog)
    lake.fill(files=1)
    in_disguise = export(lake, lake.store.path + f"main/t/ducklake-{uuid.uuid4()}.parquet")
    imports = [in_disguise, export(lake, tmp_path / "a.parquet"), export(lake, lake.store.path + "in/b.parquet")]
    lake.sql(ENDINGS[ending])
    maintain(lake, min_input_files=100, expire_older_than=NOW, longest_transaction=NOW)
    lake.sql("CALL ducklake_cleanup_old_files('lake', cleanup_all => true)")
    rows = maintain(lake, **AT_ONCE)
    assert all(Path(path).exists() for path in imports)
    assert "keeps 3 file(s)" in reasons(rows, "cleanup")
    assert "keep_imported_files => false" in reasons(rows, "cleanup")

    lake.call("set_compaction_policy", keep_imported_files=False)
    assert total(maintain(lake, **AT_ONCE), "cleanup", "files_removed") == 3
    assert lake.stored_files() == (set() if ending == "drop" else live_paths(lake))
    assert not (tmp_path / "a.parquet").exists()


def test_an_import_stays_that_ducklakes_own_expiry_has_scheduled(lake, tmp_path):
    lake.fill(files=1)
    name = f"ducklake-{uuid.uuid4()}.parquet"
    imports = [
        export(lake, path)
        for path in (tmp_path / name, f"{lake.store.path}in/{name}", f"{lake.store.path}main/t/a.parquet")
    ]
    lake.sql("DROP TABLE lake.t")
    lake.expire()
    assert total(maintain(lake, **AT_ONCE), "cleanup", "files_removed") == 1
    assert all(Path(path).exists() for path in imports)
    assert schedule(lake) == []


def test_an_import_that_a_merge_was_told_to_hand_over_goes_with_the_next_clean_up(lake, tmp_path):
    lake.fill(files=1)
    export(lake, tmp_path / "a.parquet")
    lake.merge(keep_imported_files=False)
    assert total(maintain(lake, **AT_ONCE), "cleanup", "files_removed") == 2
    assert not (tmp_path / "a.parquet").exists()


def test_a_relative_import_is_not_removed_from_another_folder(lake, tmp_path, monkeypatch):
    lake.fill(files=1)
    for project in ("blog", "shop"):
        (tmp_path / project).mkdir()
        (tmp_path / project / "a.parquet").touch()
    monkeypatch.chdir(tmp_path / "shop")
    export(lake, "a.parquet")
    lake.merge()
    monkeypatch.chdir(tmp_path / "blog")
    assert "relative path" in reasons(maintain(lake, keep_imported_files=False, **AT_ONCE), "cleanup")
    assert Path("a.parquet").exists()


@pytest.mark.parametrize("spelling", ["plain", "dots", "url", "link", "linked folder", "s3", "s3a"])
def test_a_file_stays_while_another_table_reads_it(open_lake, tmp_path, spelling):
    lake = open_lake(store="s3" if spelling.startswith("s3") else "local")
    lake.fill(files=2)
    path = lake.files()[0]
    (tmp_path / "latest.parquet").symlink_to(path)
    (tmp_path / "folder").symlink_to(Path(path).parent)
    spelled = {
        "dots": path.replace("/main/", "/main/../main/./"),
        "url": f"file://{path}",
        "link": tmp_path / "latest.parquet",
        "linked folder": tmp_path / "folder" / Path(path).name,
        "s3a": path.replace("s3://", "s3a://"),
    }.get(spelling, path)
    lake.sql("CREATE TABLE lake.u AS FROM lake.t LIMIT 0")
    lake.call("ducklake_add_data_files", "u", spelled)
    rows = maintain(lake, policy="bin_pack", keep_imported_files=False, **AT_ONCE)
    assert "a table still reads them" in reasons(rows, "cleanup")
    assert (lake.stored_files(), schedule(lake)) == ({path, *lake.files()}, [])


def test_only_what_this_lake_may_have_written_is_an_orphan(open_lake, tmp_path):
    outer = open_lake(store=Store(f"{tmp_path}/"))
    inner = open_lake(store=Store(f"{tmp_path}/blog/"))
    for lake in (outer, inner):
        lake.fill(files=1)
    add_orphan(outer, "main/t/report.parquet")
    kept = outer.stored_files()
    add_orphan(outer)
    rows = maintain(outer, **AT_ONCE)
    assert outer.stored_files() == kept
    assert "the lake did not write them" in reasons(rows, "orphans")


def copy_of(lake, open_lake, request, folder):
    """A copy of the catalog, with the same data path."""
    address = lake.catalog.address.removeprefix("sqlite:")
    lake.detach()
    if address.startswith("postgres:"):
        server = request.getfixturevalue("postgres")
        lake.close()
        catalog = server.catalog(server.database(template=re.search(r"dbname=(\w+)", address)[1]))
    else:
        catalog = replace(lake.catalog, address=lake.catalog.address.replace(address, shutil.copy(address, folder)))
    lake.reopen()
    return open_lake(catalog, lake.store)


@pytest.mark.parametrize(
    ("catalog", "store"), [("sqlite", "local"), ("postgres", "local"), ("duckdb", "s3"), ("duckdb", "azurite")]
)
@pytest.mark.damages_lake
def test_a_copy_of_the_catalog_removes_nothing_until_it_claims_the_lake(open_lake, request, tmp_path, catalog, store):
    lake = open_lake(catalog, store)
    lake.fill()
    lake.call("set_compaction_policy", policy="bin_pack", **AT_ONCE)
    copy = copy_of(lake, open_lake, request, tmp_path)
    lake.fill(files=1, start=400)
    originals = lake.stored_files()

    rows = maintain(copy, on_error="report")
    assert [row["status"] for row in rows] == ["skipped", "merged", "expired", "failed", "failed"]
    assert "CALL claim_lake('lake')" in reasons(rows, "cleanup")
    with pytest.raises(duckdb.Error, match="may not own it"):
        copy.call("run_compactor")
    assert originals < lake.stored_files()
    assert len(schedule(copy)) == 4

    (claim,) = copy.call("claim_lake")
    assert claim["previous_owner"] not in (None, claim["owner"])
    assert "password" not in str(claim)
    maintain(copy)
    assert copy.stored_files() == live_paths(copy)
    with pytest.raises(duckdb.Error, match="may not own it"):
        maintain(lake, min_input_files=100)


def test_a_copy_does_not_remove_the_files_of_a_result_that_the_original_has_committed(open_lake, request, tmp_path):
    lake = open_lake()
    lake.fill()
    lake.call("claim_lake")
    result = lake.value("FROM execute_compaction(?)", lake.call("plan_compaction", policy="bin_pack")[0]["task"])
    copy = copy_of(lake, open_lake, request, tmp_path)
    lake.call("commit_compaction", result)
    copy.merge()
    assert [row["status"] for row in copy.call("commit_compaction", result)] == ["conflict"]
    assert live_paths(lake) <= lake.stored_files()


@pytest.mark.parametrize("files", [0, 2])
@pytest.mark.damages_lake
def test_a_relative_data_path_is_refused_from_another_folder(open_lake, tmp_path, monkeypatch, files):
    for project in ("shop", "blog"):
        (tmp_path / project).mkdir()
    monkeypatch.chdir(tmp_path / "shop")
    shop = open_lake(store=Store("data/"))
    shop.fill(files=files)
    shop.merge()
    monkeypatch.chdir(tmp_path / "blog")
    open_lake(store=Store("data/")).fill()
    before = (set(tmp_path.rglob("*")), schedule(shop))
    with pytest.raises(duckdb.Error, match="relative to the working directory"):
        maintain(shop, **AT_ONCE)
    if files:
        with pytest.raises(duckdb.Error, match="none of its files is there"):
            shop.call("claim_lake")
    assert (set(tmp_path.rglob("*")), schedule(shop)) == before
    monkeypatch.chdir(tmp_path / "shop")
    assert total(maintain(shop, **AT_ONCE), "cleanup", "files_removed") == files


def test_a_catalog_is_the_same_owner_by_any_path(open_lake, tmp_path):
    lake = open_lake()
    lake.fill()
    maintain(lake, min_input_files=100, **AT_ONCE)
    (tmp_path / "link").symlink_to(Path(lake.catalog.address).parent)
    lake.attach(Catalog(f"duckdb:{tmp_path}/link/./lake.ducklake"), lake.store)
    assert total(maintain(lake, policy="bin_pack", **AT_ONCE), "cleanup", "files_removed") == 4


def test_a_role_without_privileges_on_the_server_is_the_same_owner(open_lake, postgres):
    database, role = postgres.database(), f"role{uuid.uuid4().hex}"
    with postgres.connect(database) as admin:
        admin.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{postgres.password}'; GRANT ALL ON SCHEMA public TO {role}")
    catalog = postgres.catalog(database)
    lake = open_lake(replace(catalog, address=catalog.address.replace(f"user={postgres.user}", f"user={role}")))
    lake.fill()
    assert total(maintain(lake, policy="bin_pack", **AT_ONCE), "cleanup", "files_removed") == 4
    (claim,) = open_lake(catalog, lake.store).call("claim_lake")
    assert claim["previous_owner"] == claim["owner"]


@pytest.mark.damages_lake
@pytest.mark.parametrize("case", ["unmarked", "merged twice", "by ducklake", "rewritten", "truncated", "deletes"])
def test_inputs_stay_while_their_output_is_lost(lake, case):
    for table in "tu":
        lake.fill(table)
    if case != "unmarked":
        lake.call("claim_lake")
    lake.sql("DELETE FROM lake.t WHERE id % 2 = 0" if case in ("rewritten", "deletes") else "SELECT 1")
    if case == "by ducklake":
        lake.sql("CALL ducklake_merge_adjacent_files('lake', 't')")
    lake.rewrite("t") if case == "rewritten" else lake.merge("t")
    if case == "merged twice":
        lake.fill(files=1, start=400)
    lake.merge()
    (output,) = (Path(path) for path in live_paths(lake) if ("-delete" in path) == (case == "deletes"))
    of_t, content = {path for path in lake.stored_files() if "t" in Path(path).parts}, output.read_bytes()
    output.write_bytes(content[:-1]) if case == "truncated" else output.unlink()

    with pytest.raises(duckdb.Error, match=f"last copy.*{output.name}"):
        maintain(lake, major=False, **AT_ONCE)
    assert lake.stored_files() | {str(output)} == of_t | live_paths(lake, "u")
    output.write_bytes(content)
    maintain(lake, major=False, **AT_ONCE)
    assert lake.stored_files() == live_paths(lake) | live_paths(lake, "u")


@pytest.mark.parametrize(
    ("catalog", "held", "ending"),
    [
        ("postgres", {"table_name": "s.t"}, "DROP TABLE lake.s.t"),
        ("duckdb", {"table_name": "s.t"}, "CREATE OR REPLACE TABLE lake.s.t (id BIGINT)"),
        ("sqlite", {"schema": "s"}, "DROP TABLE lake.s.t"),
        ("duckdb", {"schema": "s"}, "DROP SCHEMA lake.s CASCADE"),
    ],
)
def test_a_hold_outlasts_its_table_until_it_is_lifted(open_lake, catalog, held, ending):
    lake = open_lake(catalog)
    lake.sql("CREATE SCHEMA lake.s")
    lake.fill("s.t")
    lake.merge()
    add_orphan(lake, "s/t/ducklake-stray.parquet")
    lake.call("set_compaction_policy", **held, no_cleanup=True)
    files = lake.stored_files()
    lake.sql(ending)
    lake.expire()
    for _ in range(2):
        assert "no_cleanup" in reasons(maintain(lake, **AT_ONCE), "cleanup")
        assert lake.stored_files() == files
    lake.sql("CREATE SCHEMA IF NOT EXISTS lake.s; CREATE TABLE IF NOT EXISTS lake.s.t (id BIGINT)")
    lake.call("set_compaction_policy", **held, no_cleanup=False)
    maintain(lake, **AT_ONCE)
    assert lake.stored_files() == set()


def neglected(lake, tmp_path):
    """Leaves files that each step frees, and some that must stay."""
    for table in ("t", "dropped", "replaced", "merged"):
        lake.fill(table, files=3)
    for table in ("t", "dropped"):
        export(lake, tmp_path / f"{table}.parquet", table)
    lake.merge("merged")
    lake.sql("""DELETE FROM lake.t WHERE id < 10; DELETE FROM lake.t WHERE id < 150;
                DELETE FROM lake.dropped WHERE id = 1; DROP TABLE lake.dropped;
                CREATE OR REPLACE TABLE lake.replaced (id BIGINT)""")


@pytest.mark.parametrize(
    ("catalog", "settings"),
    [
        ("postgres", {}),
        ("sqlite", {"keep_imported_files": False}),
        ("duckdb", {"major": False}),
        ("duckdb", {"expire_older_than": "1 day"}),
        ("duckdb", {"delete_older_than": "1 day"}),
        ("duckdb", {"table_name": "t"}),
    ],
)
def test_a_dry_run_forecasts_what_the_whole_call_frees(open_lake, tmp_path, catalog, settings):
    lake = open_lake(catalog)
    neglected(lake, tmp_path)
    add_orphan(lake)

    def freed(**named):
        rows = maintain(lake, policy="bin_pack", **AT_ONCE | settings | named)
        return [sum(row[column] for row in rows) for column in ("files_removed", "bytes_removed")]

    before = set(Path(lake.store.path).rglob("*"))
    forecast = freed(dry_run=True)
    assert set(Path(lake.store.path).rglob("*")) == before
    assert forecast == freed() > [0, 0]


@pytest.mark.parametrize("keep", [False, True])
def test_freeable_bytes_are_what_expiry_and_clean_up_free(lake, tmp_path, keep):
    neglected(lake, tmp_path)
    lake.call("set_compaction_policy", keep_imported_files=keep)
    freeable = {row["table_name"]: row["freeable_bytes"] for row in lake.call("compaction_status")}
    rows = of_step(maintain(lake, min_input_files=100, major=False, **AT_ONCE), "cleanup", "removed")
    assert sum((Counter({row["table_name"]: row["bytes_removed"]}) for row in rows), Counter()) == freeable
    assert {row["table_name"]: row["freeable_bytes"] for row in lake.call("compaction_status")} == dict.fromkeys(
        ("t", "replaced", "merged"), 0
    )


class TwoLakes:
    """Random work on two lakes under one folder. It remembers what must outlast that."""

    def __init__(self, open_lake, folder, seed):
        self.random, self.folder = random.Random(seed), folder
        second = self.random.choice(["data2/", "data/blog/", "data/main/blog/"])
        self.lakes = [open_lake(store=Store(f"{folder}/{path}")) for path in ("data/", second)]
        self.foreign = []
        #: By the lake and the table.
        self.held = {}
        for lake in self.lakes:
            for table in "tu":
                lake.fill(table, files=2, rows=10)

    def step(self):
        steps = [self.insert, self.delete, self.add_foreign, self.add_foreign, self.share, self.replace, self.hold]
        steps += [self.expire, self.maintain, self.maintain]
        self.random.choice(steps)(self.random.choice(self.lakes), self.random.choice("tu"))

    def insert(self, lake, table):
        lake.fill(table, files=2, rows=10)

    def delete(self, lake, table):
        lake.sql(f"DELETE FROM lake.{table} WHERE {self.random.choice(['id % 2 = 0', 'id >= 1000', 'true'])}")

    def add_foreign(self, lake, table):
        folder = self.random.choice([f"{self.folder}/exports/", lake.store.path + "in/", lake.store.path + "main/t/"])
        # Once DuckLake has forgotten an import, only its name or its place can tell it from the lake's own.
        prefix = "" if "/main/t/" in folder else self.random.choice(["", "ducklake-"])
        path = Path(f"{folder}{prefix}{uuid.UUID(int=self.random.getrandbits(128))}.parquet")
        path.parent.mkdir(parents=True, exist_ok=True)
        lake.sql(f"COPY (SELECT i AS id, 'export' AS label FROM range(1000, 1010) r(i)) TO '{path}'")
        self.foreign.append(path)
        for reader in self.random.sample(self.lakes, self.random.randrange(3)):
            reader.call("ducklake_add_data_files", table, self.respelled(path))

    def share(self, lake, table):
        if files := [path for path in lake.files("u" if table == "t" else "t") if path.startswith(lake.store.path)]:
            path = Path(self.random.choice(files))
            if lake.column(f"SELECT name FROM parquet_schema('{path}') OFFSET 1") == ["id", "label"]:
                lake.call("ducklake_add_data_files", table, self.respelled(path))

    def respelled(self, path):
        link = self.folder / f"link{self.random.getrandbits(64)}"
        match self.random.randrange(5):
            case 0:
                return f"file://{path}"
            case 1:
                return f"{path.parent}/../{path.parent.name}/./{path.name}"
            case 2:
                link.symlink_to(path.parent)
                return link / path.name
            case 3:
                link.with_suffix(".parquet").symlink_to(path)
                return link.with_suffix(".parquet")
        return path

    def replace(self, lake, table):
        drop = self.random.choice(["", f"DROP TABLE lake.{table};"])
        lake.sql(f"{drop} CREATE OR REPLACE TABLE lake.{table} (id BIGINT, label VARCHAR)")

    def hold(self, lake, table):
        is_on = self.held.pop((lake, table), None) is None
        lake.call("set_compaction_policy", table, no_cleanup=is_on)
        if is_on:
            self.held[lake, table] = list(Path(lake.store.path, "main", table).glob("*.parquet"))

    def expire(self, lake, _):
        lake.expire()

    def maintain(self, lake, table):
        retention = AT_ONCE | self.random.choice([{}, {"expire_older_than": "1 day"}])
        maintain(lake, *self.random.choice([[], [], [table]]), policy="bin_pack", **retention)
        self.check()

    def check(self):
        kept = self.foreign + [path for paths in self.held.values() for path in paths]
        assert [path for path in kept if not path.exists()] == []

    def read_every_snapshot(self):
        for lake in self.lakes:
            lake.reopen()
            for snapshot in lake.snapshots():
                sql = f"SELECT table_name FROM {lake.metadata}.ducklake_table WHERE $1 >= begin_snapshot"
                for table in lake.column(f"{sql} AND $1 < coalesce(end_snapshot, $1 + 1)", snapshot):
                    lake.sql(f"SELECT sum(hash(id, label)) FROM lake.{table} AT (VERSION => {snapshot})")


@pytest.mark.parametrize("seed", range(int(os.environ.get("REMOVAL_SEEDS", "2"))))
def test_random_upkeep_of_two_lakes_removes_nothing_that_is_needed_or_foreign(open_lake, tmp_path, seed):
    lakes = TwoLakes(open_lake, tmp_path, seed)
    for _ in range(40):
        lakes.step()
    lakes.read_every_snapshot()
    for lake in lakes.lakes:
        maintain(lake, policy="bin_pack", **AT_ONCE)
    lakes.check()
    lakes.read_every_snapshot()
    # It must also remove something: a gate that let nothing pass would satisfy all of the above.
    for lake in lakes.lakes:
        for table in "tu":
            lake.call("set_compaction_policy", table, no_cleanup=False)
        maintain(lake, policy="bin_pack", **AT_ONCE)
        assert schedule(lake) == []
