"""Every kind of catalog, and every way to attach one."""

import shutil
import uuid
from dataclasses import replace

import duckdb
import pytest

import lake_compactor
from harness import Catalog, Lake, Store, identifier, literal, unchanged
from harness.child import Child
from harness.trials import fill_with_deletes

ODD_NAME = 'it\'s "my" meta'


def assert_merges(lake, **arguments):
    with unchanged(lake):
        assert [group["status"] for group in lake.merge(**arguments)] == ["merged"]
    assert len(lake.files()) == 1


def test_a_merge_keeps_history_and_ducklake_carries_on(open_lake, catalog_kind):
    lake = open_lake(catalog_kind, data_inlining_row_limit=10)
    fill_with_deletes(lake)
    assert_merges(lake)

    lake.sql("DELETE FROM lake.t WHERE id = 7; INSERT INTO lake.t VALUES (400, 'new'); CHECKPOINT lake")
    assert lake.column("SELECT id FROM lake.t ORDER BY id") == sorted({*range(401)} - {7, *range(200, 250), 350})


def test_a_rewrite_keeps_history(open_lake, catalog_kind):
    lake = open_lake(catalog_kind, data_inlining_row_limit=10)
    fill_with_deletes(lake)
    with unchanged(lake):
        assert {group["status"] for group in lake.rewrite(delete_threshold=0.001)} == {"rewritten"}
    assert lake.value("SELECT count(delete_file) FROM ducklake_list_files('lake', 't')") == 0


def test_partitions_with_awkward_values_and_statistics_are_merged(any_lake):
    any_lake.sql("CREATE TABLE lake.t (part VARCHAR, x DOUBLE, note VARCHAR, v VARIANT)")
    any_lake.sql("ALTER TABLE lake.t SET PARTITIONED BY (part)")
    for x in ("1.5", "nan"):
        any_lake.sql(
            f"""INSERT INTO lake.t SELECT unnest(['it''s', 'a\\b/$1', NULL]), '{x}', E'''{x}\\t\\\\N\\n☃', {{'a': 1}}"""
        )
    with unchanged(any_lake):
        any_lake.merge()
    assert len(any_lake.files()) == 3


def test_the_metadata_catalog_can_have_any_name(open_lake, catalog_kind):
    lake = open_lake(catalog_kind, metadata_catalog=ODD_NAME)
    lake.metadata = identifier(ODD_NAME)
    lake.fill(files=2)
    assert_merges(lake)


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_lakes_in_other_metadata_schemas_stay_apart(open_lake, kind):
    first = open_lake(kind)
    first.fill(files=2)
    first.detach()
    second = open_lake(first.catalog, metadata_schema="Other Lake")
    second.metadata += '."Other Lake"'
    second.fill(files=3)
    assert_merges(second)

    second.detach()
    first.reopen()
    assert len(first.files()) == 2


@pytest.mark.damages_lake
def test_outputs_go_to_the_overriding_data_path(open_lake, catalog_kind, tmp_path):
    original = open_lake(catalog_kind)
    original.fill(files=2)
    original.close()
    moved = Store.local(tmp_path)
    shutil.move(original.store.path, moved.path)

    lake = open_lake(original.catalog, moved, override_data_path=True)
    assert_merges(lake)
    assert set(lake.files()) < lake.stored_files()


def open_with_secret(open_lake, catalog: Catalog, store: Store, fields: str = "") -> Lake:
    paths = f"METADATA_PATH {literal(catalog.address)}, DATA_PATH {literal(store.path)}"
    secret = f"CREATE OR REPLACE SECRET my_lake (TYPE ducklake, {paths}{fields})"
    return open_lake(Catalog("my_lake", catalog.extensions), Store(store.path, secret=secret), data_path=None)


def test_a_lake_attached_through_a_secret_is_found(open_lake, any_lake):
    any_lake.fill(files=2)
    any_lake.close()
    assert_merges(open_with_secret(open_lake, any_lake.catalog, any_lake.store))


def test_metadata_names_in_a_secret_are_found_or_can_be_given(open_lake, postgres, tmp_path):
    fields = ", METADATA_CATALOG 'hidden', METADATA_SCHEMA 'inner'"
    lake = open_with_secret(open_lake, postgres.catalog(), Store.local(tmp_path), fields)
    lake.metadata = 'hidden."inner"'
    lake.fill(files=2)
    assert_merges(lake)
    lake.fill(files=2)
    lake.sql("DROP SECRET my_lake")
    assert_merges(lake, metadata_catalog="hidden", metadata_schema="inner")


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
@pytest.mark.parametrize("hidden", ["METADATA_CATALOG 'hidden'", "METADATA_SCHEMA 'inner'"])
def test_names_from_a_dropped_secret_are_asked_for_and_no_other_lake_is_taken(open_lake, kind, hidden, tmp_path):
    other = open_lake(kind)
    other.fill(files=2)
    other.close()
    store = Store.local(tmp_path) if "SCHEMA" in hidden else other.store
    lake = open_with_secret(open_lake, other.catalog, store, f", {hidden}")
    tables = [row["table_name"] for row in lake.call("compaction_status")]
    assert tables == ([] if "SCHEMA" in hidden else ["t"])
    lake.sql("DROP SECRET my_lake")
    with pytest.raises(duckdb.Error, match="name it with metadata_catalog => and metadata_schema =>"):
        lake.call("set_compaction_policy", merge_factor=4)


def test_the_python_functions_work_while_the_lake_is_in_use(any_lake):
    any_lake.fill(files=2)
    any_lake.sql("USE lake")
    assert [group.status for group in lake_compactor.merge_adjacent_files(any_lake.con, "lake")] == ["merged"]


def test_immediate_transactions_do_not_make_a_call_lock_itself_out(any_lake):
    any_lake.fill(files=2)
    any_lake.sql("SET immediate_transaction_mode = true")
    assert_merges(any_lake)


def test_a_locked_configuration_allows_a_merge_and_intervals_as_text(any_lake, tmp_path):
    any_lake.fill(files=2)
    # The checks read the change feed with one thread, and could not set that later.
    any_lake.sql("SET threads = 1")
    any_lake.sql(f"SET SESSION home_directory = '{tmp_path}'; SET lock_configuration = true")
    assert any_lake.call("compact_lake", older_than="1 hour") == []
    assert_merges(any_lake)


def test_a_missing_privilege_is_not_taken_for_a_busy_catalog(open_lake):
    lake = open_lake("postgres")
    role = f"role_{uuid.uuid4().hex}"
    grants = f"CREATE ROLE {role} LOGIN PASSWORD 'test'; GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}"
    lake.sql(f"CALL postgres_execute('{lake.metadata}', {literal(grants)})")
    guest = open_lake(replace(lake.catalog, address=f"{lake.catalog.address} user={role} password=test"), lake.store)
    with pytest.raises(duckdb.Error, match="permission denied") as raised:
        guest.call("run_compactor")
    assert "busy" not in str(raised.value)


@pytest.mark.parametrize(
    ("prefix", "meta_type"), [("", "SQLITE"), ("", "sqlite3"), ("sqlite3:", None), ("SQLITE:", None), ("", "DuckDB")]
)
def test_a_catalogs_kind_can_be_spelled_in_any_way_that_duckdb_takes(open_lake, tmp_path, prefix, meta_type):
    lake = open_lake(Catalog(f"{prefix}{tmp_path}/catalog.db", ("sqlite_scanner",)), meta_type=meta_type)
    lake.fill(files=2)
    assert_merges(lake)


def test_a_postgres_catalog_is_found_in_its_meta_schema(open_lake, postgres):
    database = postgres.database()
    with postgres.connect(database) as server:
        server.execute('CREATE SCHEMA "Other Lake"')
    in_public = open_lake(postgres.catalog(database))
    in_public.fill(files=3)
    address = Catalog(postgres.dsn(database), in_public.catalog.extensions)
    lake = open_lake(address, meta_type="POSTGRES", meta_schema="Other Lake")
    lake.fill(files=2)
    assert_merges(lake)
    assert len(in_public.files()) == 3


def test_a_table_after_the_lakes_name_gets_the_right_call(lake):
    with pytest.raises(duckdb.Error, match=r"give it as the second argument: \('lake', 'main.events'\)"):
        lake.sql("CALL compact_lake('Lake.main.events')")


def test_a_plain_database_gets_the_argument_that_opens_it(lake):
    with pytest.raises(duckdb.Error, match="add metadata_catalog => 'memory'"):
        lake.sql("CALL compact_lake('memory')")


def test_calls_work_after_the_default_database_is_detached(any_lake, tmp_path):
    any_lake.fill(files=2)
    any_lake.sql(f"ALTER TABLE lake.t SET SORTED BY (upper(label) DESC); SET SESSION home_directory = '{tmp_path}'")
    any_lake.sql("ATTACH ':memory:' AS other; USE other; DETACH memory")
    assert [group["status"] for group in any_lake.merge(verify=True)] == ["merged"]
    assert any_lake.call("compact_lake", older_than="1 hour") == []
    assert any_lake.call("run_compactor") == []


def test_the_log_can_be_narrowed_to_the_compactors_entries(lake):
    lake.fill(files=2)
    lake.sql("SET logging_mode = 'enable_selected'; SET enabled_log_types = 'lake_compactor'")
    lake.sql("SET logging_level = 'info'; SET enable_logging = true")
    lake.merge()
    assert lake.column("SELECT DISTINCT type FROM duckdb_logs") == ["lake_compactor"]


def test_a_lakes_name_does_not_make_a_lasting_error_look_like_a_race(open_lake, catalog_kind):
    lake = open_lake(catalog_kind, metadata_catalog="unique conflict: deadlock detected")
    lake.sql('CREATE TABLE lake.t (id INTEGER); DROP TABLE "unique conflict: deadlock detected".ducklake_sort_info')
    with pytest.raises(duckdb.Error, match="ducklake_sort_info") as raised:
        lake.merge()
    assert "stayed busy" not in str(raised.value)


def test_a_call_that_can_start_no_thread_still_reads_the_catalog(lake):
    lake.fill(files=2)
    lake.close()
    # No system has room for a stack of this size, so each new thread is refused as at the limit.
    with Child(Lake, lake.catalog, lake.store, env={"RUST_MIN_STACK": str(2**60)}) as child:
        assert child.run(Lake.column, "SELECT table_name FROM compaction_status('lake')") == ["t"]
