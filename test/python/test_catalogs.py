"""Every kind of catalog, and every way to attach one."""

import shutil

import duckdb
import pytest

from harness import Catalog, Lake, Store, identifier, literal, unchanged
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


def test_metadata_names_that_a_secret_hides_can_be_given(open_lake, postgres, tmp_path):
    fields = ", METADATA_CATALOG 'hidden', METADATA_SCHEMA 'inner'"
    lake = open_with_secret(open_lake, postgres.catalog(), Store.local(tmp_path), fields)
    lake.metadata = 'hidden."inner"'
    lake.fill(files=2)
    assert_merges(lake, metadata_catalog="hidden", metadata_schema="inner")


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
@pytest.mark.parametrize("hidden", ["METADATA_CATALOG 'hidden'", "METADATA_SCHEMA 'inner'"])
def test_names_that_a_secret_hides_are_asked_for_and_no_other_lake_is_taken(open_lake, kind, hidden, tmp_path):
    other = open_lake(kind)
    other.fill(files=2)
    other.close()
    store = Store.local(tmp_path) if "SCHEMA" in hidden else other.store
    lake = open_with_secret(open_lake, other.catalog, store, f", {hidden}")
    with pytest.raises(duckdb.Error, match="name it with metadata_catalog => and metadata_schema =>"):
        lake.call("set_compaction_policy", merge_factor=4)
