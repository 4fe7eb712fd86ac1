"""Catalog 1.1, on lakes that ducklakepy writes and judges."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from functools import partial
from unittest.mock import patch

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from compactors import holding
from ducklakepy import partitioning, types
from ducklakepy.exceptions import CommitConflictError
from ducklakepy.expressions import col
from ducklakepy.maintenance._versions import SchemaVersions
from ducklakepy.schema import Column
from plain_catalog import PlainCatalog
from second_writer import Attached, Copied, SecondLake, between, migrated, rows, stored_path, unchanged

import harness
from harness.child import Child
from harness.database import TOOLS, extension_file
from harness.servers import HOST

#: The catalog database that the compactor commits to. The first two run in the pinned DuckDB, the last in 2.0.1.
HOSTS = ["sqlite", "postgres", "duckdb-2.0.1"]
on_every_host = pytest.mark.parametrize("lake", HOSTS, indirect=True)
on_both_duckdbs = pytest.mark.parametrize("lake", ["sqlite", "duckdb-2.0.1"], indirect=True)
on_duckdb_2 = pytest.mark.parametrize("lake", ["duckdb-2.0.1"], indirect=True)


@pytest.fixture(scope="module")
def pinned_duckdb():
    scanners = ["sqlite_scanner", "postgres_scanner"]
    for scanner in scanners:
        extension_file(scanner)
    with Child(PlainCatalog, *scanners) as child:
        yield child


@pytest.fixture(scope="module")
def duckdb_2():
    with Child(PlainCatalog, env={"PYTHONPATH": str(TOOLS / "duckdb-2.0.1")}) as child:
        assert child.run(PlainCatalog.records, "SELECT version() AS version") == [{"version": "v2.0.1"}]
        yield child


def postgres_url(server, database):
    return f"postgresql+psycopg://{server.user}:{server.password}@{HOST}:{server.port}/{database}"


@pytest.fixture
def open_second_lake(request, tmp_path, pinned_duckdb):
    def opened(kind, version="1.1"):
        if kind == "sqlite":
            url = f"sqlite:///{tmp_path}/lake.sqlite"
            host = Attached(pinned_duckdb, f"sqlite:{tmp_path}/lake.sqlite")
        else:
            server = request.getfixturevalue("postgres")
            database = server.database()
            url = postgres_url(server, database)
            host = Attached(pinned_duckdb, f"postgres:{server.dsn(database)}")
        if kind == "duckdb-2.0.1":
            duckdb_2 = request.getfixturevalue("duckdb_2")
            host = Copied(duckdb_2, pinned_duckdb, server.dsn(database), tmp_path / "lake.duckdb")
        return lakes.enter_context(closing(SecondLake(url, tmp_path, host, version)))

    with ExitStack() as lakes:
        yield opened


@pytest.fixture
def lake(request, open_second_lake):
    """An empty lake of version 1.1, on SQLite unless the test names its hosts."""
    return open_second_lake(getattr(request, "param", "sqlite"))


def outcomes(groups):
    return [(group["status"], group["files_processed"], group["files_created"]) for group in groups]


def tables_of(groups):
    return sorted((group["schema_name"], group["table_name"]) for group in groups)


def statistics(lake, column, table="main.t"):
    """The catalog's statistics of a column in a table's only file."""
    (file,) = lake.files(table)
    field = lake.table(table).schema().column_by_name(column).column_id
    where = f"data_file_id = {file['data_file_id']} AND column_id = {field}"
    (row,) = lake.catalog(f"SELECT * FROM ducklake_file_column_stats WHERE {where}")
    return row


def bounds(lake, column):
    row = statistics(lake, column)
    return row["min_value"], row["max_value"]


def values(lake, column):
    return lake.table().to_arrow().sort_by("id")[column].to_pylist()


# History


@on_every_host
def test_a_merge_keeps_deletes_and_time_travel_and_the_writer_carries_on(lake):
    lake.fill(files=4)
    lake.table().delete(between(10, 29))
    lake.table().delete(between(20, 39))
    lake.writer.set_option("data_inlining_row_limit", 5)
    lake.table().delete(between(150, 151))
    lake.table().append(rows([1000]))
    with unchanged(lake):
        assert outcomes(lake.merge(verify=True)) == [("merged", 4, 1)]

    lake.fill(files=1, start=400)
    lake.table().delete(between(300, 349))
    lake.table().update(between(0, 0), {"label": "changed"})
    lake.writer.flush_inlined_data("main.t")
    gone = {*range(10, 40), 150, 151, *range(300, 350)}
    assert values(lake, "id") == [i for i in [*range(500), 1000] if i not in gone]
    with unchanged(lake):
        assert {group["status"] for group in lake.rewrite(delete_threshold=0.1, verify=True)} == {"rewritten"}


@on_every_host
def test_a_flush_keeps_every_snapshot_and_the_writer_carries_on(lake):
    lake.fill(files=1)
    lake.writer.set_option("data_inlining_row_limit", 5)
    lake.fill(files=3, size=4, start=100)
    lake.table().delete(between(10, 11))
    lake.table().delete(between(101, 102))
    lake.table().update(between(105, 105), {"label": "changed"})
    with unchanged(lake):
        steps = lake.call("maintain_lake", flush_threshold=1, major=False, verify=True)
    assert [row["status"] for row in steps if row["step"] == "flush"] == ["flushed"]
    assert sum(file["record_count"] for file in lake.files()) == 112

    lake.table().delete(between(105, 106))
    assert values(lake, "id") == [i for i in range(112) if i not in {10, 11, 101, 102, 105, 106}]


@on_every_host
def test_files_of_some_size_are_stitched(lake):
    lake.fill(size=6000)
    with unchanged(lake):
        assert [group["method"] for group in lake.merge()] == ["stitch"]


@on_duckdb_2
def test_files_that_duckdb_2_writes_with_and_without_definition_levels_are_stitched(lake, tmp_path):
    """DuckDB 2.0 writes a column as REQUIRED where it knows that there is no NULL, so one table has both kinds."""
    lake.create()
    for file, label in enumerate(["'row ' || i", "if(i % 9 = 0, NULL, 'row ' || i)", "'row ' || i"]):
        lake.host.run(
            f"""CREATE OR REPLACE TEMP TABLE source AS
                    SELECT i AS id, {label} AS label FROM range({file * 6000}, {(file + 1) * 6000}) r(i);
                COPY source TO '{tmp_path}/{file}.parquet' (FIELD_IDS {{id: 1, label: 2}})"""
        )
        lake.table().add_files(f"{tmp_path}/{file}.parquet")
    assert [pq.read_schema(tmp_path / f"{file}.parquet").field("label").nullable for file in (0, 1)] == [False, True]
    with unchanged(lake):
        assert [group["method"] for group in lake.merge(verify=True)] == ["stitch"]


def test_the_writers_own_maintenance_keeps_what_we_merged(lake):
    lake.fill()
    lake.table().update(between(5, 15), {"label": "changed"})
    assert {group["status"] for group in lake.merge()} == {"merged"}
    lake.fill(files=2, start=300)
    with unchanged(lake, ours=False):
        assert lake.writer.merge_adjacent_files()
        assert lake.writer.rewrite_data_files(delete_threshold=0.01)
        lake.writer.cleanup_old_files(older_than=timedelta(0), exclusive=True)


@pytest.mark.parametrize("inlining", [0, 10])
def test_a_delete_that_is_open_across_our_commit_is_told_that_it_failed(lake, inlining):
    lake.fill()
    lake.writer.set_option("data_inlining_row_limit", inlining)
    with lake.writer.transaction() as transaction:
        transaction.delete(lake.table(), between(7, 7))
        assert outcomes(lake.merge()) == [("merged", 3, 1)]
        with pytest.raises(CommitConflictError):
            transaction.commit()
    assert values(lake, "id") == list(range(300))


def test_an_insert_that_is_open_across_our_commit_succeeds(lake):
    lake.fill()
    with lake.writer.transaction() as transaction:
        transaction.append(lake.table(), rows(range(300, 400)))
        assert outcomes(lake.merge()) == [("merged", 3, 1)]
        transaction.commit()
    assert values(lake, "id") == list(range(400))


# Deletion vectors


def delete_twice_with_vectors(lake):
    lake.writer.set_option("write_deletion_vectors", True)
    lake.fill()
    lake.table().delete(between(10, 29))
    lake.table().delete(between(50, 69))
    lake.table().delete(between(110, 139))
    with_two_vectors, with_one = lake.catalog("SELECT * FROM ducklake_delete_file ORDER BY data_file_id")
    assert stored_path(lake, with_two_vectors).read_bytes().count(b"ducklake-snapshot-id") == 2
    assert with_one["format"] == "puffin"


@on_every_host
def test_a_puffin_file_with_a_vector_for_each_snapshot_is_rewritten(lake):
    delete_twice_with_vectors(lake)
    with unchanged(lake):
        assert outcomes(lake.rewrite(verify=True)) == [("rewritten", 3, 1)]
    assert [file["record_count"] for file in lake.files()] == [230]


def test_a_merge_keeps_the_history_of_deletion_vectors_also_through_the_next_delete(lake):
    delete_twice_with_vectors(lake)
    with unchanged(lake):
        assert outcomes(lake.merge(verify=True)) == [("merged", 3, 1)]
    with unchanged(lake, ours=False, today=False):
        lake.table().delete(between(200, 219))
    assert lake.table().scan().count() == 210


# A file that holds a later column than its first snapshot knows


def add_a_column_and_a_file_with_it(lake):
    lake.table().update_schema().add_column("later", types.Int32Type()).commit()
    lake.table().append(rows(range(10, 20), later=pa.array([7] * 10, pa.int32())))


def merge_across_an_added_column(lake):
    """Leaves two files that begin before the ALTER. The smaller one holds the new column.

    DuckLake for DuckDB 2.0 merges like this. ducklakepy does so only if it takes every file to have today's schema.
    """
    lake.fill(files=1, size=1000, start=1000)
    lake.fill(files=1, size=10)
    add_a_column_and_a_file_with_it(lake)
    lake.writer.set_option("target_file_size", "5KB")
    with patch.object(SchemaVersions, "named_by", return_value=lake.table().schema().schema_version):
        assert lake.writer.merge_adjacent_files()
    lake.writer.set_option("target_file_size", "512MB")
    assert len(lake.files()) == 2


def test_the_files_that_the_writer_merged_on_each_side_of_an_added_column_are_joined_after_expiry(lake):
    lake.fill(files=2, size=5)
    add_a_column_and_a_file_with_it(lake)
    lake.table().append(rows([20], later=pa.array([8], pa.int32())))
    assert len(lake.writer.merge_adjacent_files().groups) == 2
    lake.expire()
    with unchanged(lake):
        assert outcomes(lake.merge(verify=True)) == [("merged", 2, 1)]


@on_every_host
def test_a_column_that_the_writer_merged_into_an_older_file_survives(lake):
    merge_across_an_added_column(lake)
    with unchanged(lake):
        assert {group["status"] for group in lake.merge(min_growth=1, verify=True)} <= {"merged"}
    lake.expire()
    with unchanged(lake):
        lake.merge(min_growth=1, verify=True)
    assert len(lake.files()) == 1
    assert values(lake, "later").count(7) == 10


def test_such_a_column_survives_its_drop_while_a_snapshot_sees_it(lake):
    merge_across_an_added_column(lake)
    lake.table().update_schema().drop_column("later").commit()
    lake.fill(files=2, start=3000)
    with unchanged(lake):
        assert {group["status"] for group in lake.merge(min_growth=1, verify=True)} == {"merged"}


def test_such_a_column_survives_a_major_compaction_and_a_reorganization(lake):
    merge_across_an_added_column(lake)
    with unchanged(lake):
        lake.call("reorganize_files", "t", cluster_by=["label"], verify=True)
    lake.table().delete(between(0, 4))
    with unchanged(lake):
        assert {group["status"] for group in lake.rewrite(delete_threshold=0, verify=True)} == {"rewritten"}
    assert values(lake, "later").count(7) == 10


def test_a_column_that_an_import_ignored_stays_hidden_when_one_of_its_name_is_added(lake, tmp_path):
    lake.create()
    for file in range(2):
        pq.write_table(rows([file], extra=[7]), tmp_path / f"{file}.parquet")
        lake.table().add_files(f"{tmp_path}/{file}.parquet", ignore_extra_columns=True)
    lake.table().update_schema().add_column("extra", types.Int64Type()).commit()
    with unchanged(lake):
        assert outcomes(lake.merge(verify=True)) == [("merged", 2, 1)]
    assert values(lake, "extra") == [None, None]


# Statistics


@on_every_host
def test_a_commit_counts_row_groups_and_mends_the_size_of_the_table(lake):
    lake.writer.set_option("parquet_row_group_size", 2048)
    lake.fill(size=2000)
    lake.table().delete(between(0, 9))
    lake.catalog("UPDATE ducklake_table_stats SET file_size_bytes = 1")
    with unchanged(lake):
        assert outcomes(lake.merge()) == [("merged", 3, 1)]
    (file,) = lake.files()
    assert file["row_group_count"] > 1
    assert [row["row_group_count"] for row in lake.catalog("SELECT * FROM ducklake_delete_file")] == [1]


@on_every_host
def test_a_bound_is_called_exact_only_if_a_row_has_it(lake):
    lake.create()
    for ids, labels in [([1, 2], ["a", "b"]), ([3, 4], ["c", "z" * 5000])]:
        lake.table().append(pa.table({"id": ids, "label": labels}))
    with unchanged(lake):
        lake.merge()
    label = statistics(lake, "label")
    assert (label["min_value"], bool(label["max_is_exact"])) == ("a", label["max_value"] == "z" * 5000)
    assert statistics(lake, "id")["min_is_exact"]

    lake.table().delete((col("id") == 1) | (col("id") == 4))
    with unchanged(lake):
        lake.rewrite()
    label = statistics(lake, "label")
    assert (label["min_value"], label["max_value"]) == ("b", "c")
    assert label["min_is_exact"]
    assert label["max_is_exact"]
    # The table's own bounds still have the deleted rows. They answer min and max if this count is that of the rows.
    assert [row["record_count"] for row in lake.catalog("SELECT * FROM ducklake_table_stats")] == [4]


def test_columns_in_skip_stats_columns_get_counts_but_no_bounds(lake):
    point = types.StructType((Column("x", types.Int64Type()),))
    lake.create("main.t", Column("point", point))
    for ids in ([1, 2], [3, 4]):
        lake.table().append(rows(ids, point=[{"x": 5}, {"x": None}]))
    lake.table().set_option("skip_stats_columns", ["label", "point"])
    with unchanged(lake):
        assert outcomes(lake.merge()) == [("merged", 2, 1)]
    stored = lake.catalog(
        "SELECT min_value, max_value, min_is_exact, null_count FROM ducklake_file_column_stats ORDER BY column_id"
    )
    assert [tuple(row.values()) for row in stored] == [
        ("1", "4", True, 0),
        (None, None, None, 0),
        (None, None, None, 2),
    ]


# Nested schemas


def fill_nested_schemas(lake):
    for schema in ["sales", "sales.eu", "sales.eu.north", "eu"]:
        lake.writer.create_namespace(schema)
        lake.fill(f"{schema}.orders", files=2, size=10)


@on_every_host
def test_a_nested_schema_is_named_by_its_path(lake):
    fill_nested_schemas(lake)
    with unchanged(lake):
        assert tables_of(lake.merge("sales.eu.orders")) == [("sales.eu", "orders")]
        assert tables_of(lake.merge(schema="eu")) == [("eu", "orders")]
        assert tables_of(lake.merge()) == [("sales", "orders"), ("sales.eu.north", "orders")]
    (file,) = lake.files("sales.eu.north.orders")
    assert str(stored_path(lake, file)).startswith(lake.table("sales.eu.north.orders").location)


def test_every_spelling_of_a_nested_name_finds_that_table_alone(lake):
    fill_nested_schemas(lake)
    for table, named in [
        (["orders"], {"schema": "sales.eu"}),
        ([], {"schema": "sales.eu"}),
        ([], {"schema": "Sales.EU"}),
        ([], {"schema": '"sales"."eu"'}),
        (["plain.sales.eu.orders"], {}),
        (['sales."eu".Orders'], {}),
    ]:
        assert tables_of(lake.merge(*table, dry_run=True, **named)) == [("sales.eu", "orders")], (table, named)
    assert tables_of(lake.merge("eu.orders", dry_run=True)) == [("eu", "orders")]
    for table, named in [([], {"schema": "north"}), (["north.orders"], {}), (["eu.north.orders"], {})]:
        with pytest.raises(duckdb.Error, match="north"):
            lake.merge(*table, **named)


def test_a_top_level_schema_with_a_dot_in_its_name_keeps_that_name(lake):
    for schema in [("sales",), ("sales", "eu"), ("sales.eu",)]:
        lake.writer.create_namespace(schema)
    lake.fill(("sales", "eu", "orders"), files=2, size=10)
    lake.fill(("sales.eu", "orders"), files=3, size=10)
    for name, files in [("sales.eu", 3), ('"sales.eu"', 3), ('"sales"."eu"', 2)]:
        assert [group["files_processed"] for group in lake.merge("orders", schema=name, dry_run=True)] == [files], name
    with unchanged(lake):
        assert sorted(outcomes(lake.merge())) == [("merged", 2, 1), ("merged", 3, 1)]


def test_an_option_of_a_schema_holds_neither_for_its_children_nor_for_its_namesake(lake):
    fill_nested_schemas(lake)
    lake.writer.set_option("auto_compact", False, schema="sales.eu")
    assert [schema for schema, _ in tables_of(lake.merge(dry_run=True))] == ["eu", "sales", "sales.eu.north"]
    assert tables_of(lake.merge("sales.eu.orders")) == [("sales.eu", "orders")]


def test_policies_and_requests_tell_a_nested_schema_from_its_namesake(lake):
    fill_nested_schemas(lake)
    lake.call("set_compaction_policy", "sales.eu.orders", policy="bin_pack")
    assert tables_of(lake.call("compaction_policies")) == [("sales.eu", "orders")]
    assert tables_of(row for row in lake.call("compaction_status") if row["due"]) == [("sales.eu", "orders")]
    lake.call("request_compaction", "orders", schema="sales.eu.north")
    with unchanged(lake):
        done = lake.call("run_compactor", cleaner=False)
    assert tables_of(done) == [("sales.eu", "orders"), ("sales.eu.north", "orders")]
    assert len(lake.files("eu.orders")) == 2


# Types

NANOSECONDS = [1_700_000_000_123_456_789, None, -1]
NEW_TYPES = {
    "nothing": (types.NullType(), pa.nulls(3)),
    "nothings": (
        types.ListType(Column("element", types.NullType())),
        pa.array([[None], [], None], pa.list_(pa.null())),
    ),
    "instant": (types.TimestampTzNsType(), pa.array(NANOSECONDS, pa.timestamp("ns", "UTC"))),
    "clock": (types.TimeNsType(), pa.array([45_000_123_456_789, None, 1], pa.time64("ns"))),
    "zoned_clock": (types.TimeTzType(), pa.array([37_800_000_000, None, 1], pa.time64("us"))),
}


def fill_new_types(lake, names):
    lake.create("main.t", *(Column(name, NEW_TYPES[name][0]) for name in names))
    for first in range(3):
        lake.table().append(rows(range(first, 9, 3), **{name: NEW_TYPES[name][1] for name in names}))


@on_both_duckdbs
def test_the_new_types_pass_through_a_merge_and_a_major_compaction(lake):
    fill_new_types(lake, NEW_TYPES)
    with unchanged(lake):
        assert outcomes(lake.merge(verify=True)) == [("merged", 3, 1)]
    assert bounds(lake, "nothing") == (None, None)
    assert bounds(lake, "instant") == ("1969-12-31 23:59:59.999999999+00", "2023-11-14 22:13:20.123456789+00")
    assert bounds(lake, "clock") == ("00:00:00.000000001", "12:30:00.123456789")
    assert bounds(lake, "zoned_clock") == (None, None)
    lake.table().delete(between(2, 4))
    with unchanged(lake):
        assert outcomes(lake.rewrite(verify=True)) == [("rewritten", 1, 1)]


@on_both_duckdbs
def test_the_new_types_survive_a_sort(lake):
    fill_new_types(lake, NEW_TYPES)
    lake.table().set_sort_order("id")
    with unchanged(lake):
        assert outcomes(lake.merge(verify=True)) == [("merged", 3, 1)]
    assert pq.read_table(stored_path(lake, *lake.files()), columns=["id"])["id"].to_pylist() == list(range(9))


@on_both_duckdbs
def test_a_null_column_is_promoted(lake):
    fill_new_types(lake, ["nothing"])
    lake.table().update_schema().set_column_type("nothing", types.VarcharType()).commit()
    lake.table().append(rows([9], nothing=["something"]))
    with unchanged(lake):
        assert outcomes(lake.merge(verify=True)) == [("merged", 3, 1)]
    lake.expire()
    with unchanged(lake):
        assert outcomes(lake.merge(verify=True)) == [("merged", 2, 1)]
    assert bounds(lake, "nothing") == ("something", "something")


@on_both_duckdbs
def test_imports_of_half_floats_and_nanosecond_times_are_merged(lake, tmp_path):
    names = ["instant", "clock"]
    lake.create("main.t", Column("half", types.Float32Type()), *(Column(name, NEW_TYPES[name][0]) for name in names))
    columns = {name: NEW_TYPES[name][1] for name in names}
    for file in range(2):
        half = pa.array([1.5, None, -65504], pa.float32()).cast(pa.float16())
        pq.write_table(rows(range(3 * file, 3 * file + 3), half=half, **columns), tmp_path / f"{file}.parquet")
        lake.table().add_files(f"{tmp_path}/{file}.parquet")
    with unchanged(lake):
        assert outcomes(lake.merge(verify=True)) == [("merged", 2, 1)]
    assert [float(bound) for bound in bounds(lake, "half")] == [-65504, 1.5]


@on_both_duckdbs
def test_imports_of_variants_that_are_shredded_in_different_ways_are_merged(lake, tmp_path):
    lake.create()
    for file, value in enumerate(["42", "'text'", "{'user': 'alice'}"]):
        row = f"SELECT {file}::BIGINT AS id, 'row' AS label, {value}::VARIANT AS anything"
        lake.host.run(f"COPY ({row}) TO '{tmp_path}/{file}.parquet'")
        lake.table().add_files(f"{tmp_path}/{file}.parquet", ignore_extra_columns=True)
    # ducklakepy reads such imports but does not make them, so the column joins the files' name mappings afterwards.
    lake.table().update_schema().add_column("anything", types.VariantType()).commit()
    lake.catalog(
        """INSERT INTO ducklake_name_mapping (mapping_id, column_id, source_name, target_field_id, is_partition)
           SELECT mapping_id, 2, 'anything', 3, false FROM ducklake_column_mapping"""
    )
    lake.fill("main.other", files=1)
    lake.expire()
    assert None not in values(lake, "anything")
    with unchanged(lake):
        assert outcomes(lake.merge(verify=True)) == [("merged", 3, 1)]


@pytest.mark.parametrize("lake", ["sqlite", "postgres"], indirect=True)
def test_inlined_rows_are_counted_beside_a_variant_and_a_column_name_that_1_0_had_reserved(lake):
    lake.fill(files=2, size=20)
    change = lake.table().update_schema()
    change.add_column("end_snapshot", types.Int64Type()).add_column("anything", types.VariantType()).commit()
    lake.writer.set_option("data_inlining_row_limit", 10)
    forty_two = {"metadata": b"\x01\x00\x00", "value": b"\x0c\x2a"}
    lake.table().append(rows(range(40, 43), end_snapshot=[1] * 3, anything=[forty_two] * 3))
    assert [row["inlined_rows"] for row in lake.call("compaction_status")] == [3]
    with unchanged(lake):
        assert outcomes(lake.merge()) == [("merged", 2, 1)]


# Partitions

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MOMENTS = [EPOCH - timedelta(microseconds=1), EPOCH, datetime(2024, 2, 29, 23, 30, tzinfo=UTC), None]
EPOCH_VALUES = {"epoch_year": 54, "epoch_month": 649, "epoch_day": 19782, "epoch_hour": 474791}


def append_moments(lake, first):
    lake.table().append(rows(range(first, first + 4), seen=pa.array(MOMENTS, pa.timestamp("us", "UTC"))))


def folders(lake):
    return sorted(file["path"].rpartition("/")[0] for file in lake.files())


def partition_values(lake):
    live = "SELECT data_file_id FROM ducklake_data_file WHERE end_snapshot IS NULL"
    stored = lake.catalog(f"SELECT * FROM ducklake_file_partition_value WHERE data_file_id IN ({live})")
    return {(row["partition_key_index"], row["partition_value"]) for row in stored}


def test_epoch_partitions_keep_their_values_and_folders_and_can_be_chosen(lake):
    lake.create("main.t", Column("seen", types.TimestampTzType()))
    lake.table().set_partitioning(partitioning.epoch_month("seen"), partitioning.epoch_hour("seen"))
    append_moments(lake, 0)
    expected = folders(lake), partition_values(lake)
    append_moments(lake, 4)
    with unchanged(lake):
        chosen = lake.call("compact_lake", policy="bin_pack", partition="epoch_month=-1")
        assert [group["partition"] for group in chosen] == ["epoch_month=-1/epoch_hour=-1"]
        assert outcomes(lake.merge()) == [("merged", 2, 1)] * 3
    assert (folders(lake), partition_values(lake)) == expected


@on_both_duckdbs
def test_old_rows_move_into_the_epoch_partitions_that_the_writer_chooses(lake):
    lake.create("main.t", Column("seen", types.TimestampTzType()))
    append_moments(lake, 0)
    lake.table().set_partitioning(*(getattr(partitioning, transform)("seen") for transform in EPOCH_VALUES))
    with unchanged(lake):
        lake.call("reorganize_files", "t", verify=True)
    ours = folders(lake), partition_values(lake)
    assert "/".join(f"{key}={value}" for key, value in EPOCH_VALUES.items()) in ours[0]
    lake.table().delete(between(0, 3))
    append_moments(lake, 4)
    assert (folders(lake), partition_values(lake)) == ours


# Arguments and functions


@on_every_host
def test_a_window_of_time_takes_the_files_that_entered_the_lake_in_it(lake):
    lake.fill(files=6, size=10)
    begins = sorted(file["begin_snapshot"] for file in lake.files())
    for day, snapshot in enumerate(begins, start=1):
        lake.catalog(
            f"UPDATE ducklake_snapshot SET snapshot_time = '2026-01-0{day} 07:00:00-05' WHERE snapshot_id = {snapshot}"
        )
    window = {"newer_than": "2026-01-02 11:00:00+00", "older_than": "2026-01-05 11:00:00+00"}
    assert outcomes(lake.merge("t", **window)) == [("merged", 3, 1)]
    assert sorted(file["begin_snapshot"] for file in lake.files()) == [*begins[:2], *begins[4:]]


def test_the_window_takes_what_the_built_in_takes_and_a_rewrite_takes_a_limit(lake):
    lake.create("main.t", Column("part", types.Int64Type()))
    lake.table().set_partitioning("part")
    for first in (0, 4):
        lake.table().append(rows(range(first, first + 4), part=[0, 0, 1, 1]))
    for since in ["now()::TIMESTAMP - INTERVAL 7 DAYS", "now() - INTERVAL 1 HOUR", "DATE '2020-01-01'", "'2020-01-01'"]:
        call = f"merge_adjacent_files('lake', 't', dry_run => true, metadata_catalog => 'plain', newer_than => {since})"
        assert [row["status"] for row in lake.host.run(f"FROM {call}")] == ["planned"] * 2, since
    lake.table().delete(between(1, 2))
    assert len(lake.rewrite(max_compacted_files=1)) == 1


@on_every_host
def test_the_policy_the_queue_and_the_steps_work(lake):
    for name in ["by_policy", "by_request", "by_steps"]:
        lake.fill(f"main.{name}", files=2, size=10)
    with unchanged(lake):
        lake.call("set_compaction_policy", "by_policy", policy="bin_pack")
        assert [row["due"] for row in lake.call("compaction_status", "by_policy")] == ["minor"]
        assert tables_of(lake.call("compact_lake")) == [("main", "by_policy")]

        (task,) = lake.call("plan_compaction", "by_steps", policy="bin_pack")
        (result,) = lake.host.run(f"FROM execute_compaction({harness.literal(task['task'])})")
        assert outcomes(lake.call("commit_compaction", result["result"])) == [("merged", 2, 1)]

        (withdrawn,) = lake.call("request_compaction", "by_request", type="major")
        lake.call("abort_compaction", withdrawn["id"])
        lake.call("request_compaction", "by_request")
        lake.call("run_compactor", cleaner=False)
        assert sorted(row["state"] for row in lake.call("show_compactions")) == ["aborted", "ready for cleaning"]
    assert [len(lake.files(f"main.{name}")) for name in ["by_policy", "by_request", "by_steps"]] == [1, 1, 1]


@pytest.mark.damages_lake
@on_every_host
def test_check_lake_passes_a_healthy_lake_and_names_a_missing_file(lake):
    delete_twice_with_vectors(lake)
    for schema in ["sales", "sales.eu"]:
        lake.writer.create_namespace(schema)
    lake.fill("sales.eu.orders", files=1)
    assert [row for row in lake.call("check_lake", deep=True) if row["severity"] != "advice"] == []
    missing = stored_path(lake, *lake.files("sales.eu.orders"))
    missing.unlink()
    errors = [row for row in lake.call("check_lake") if row["severity"] == "error"]
    assert [(row["schema_name"], row["path"]) for row in errors] == [("sales.eu", str(missing))]


@on_every_host
def test_maintain_lake_compacts(lake):
    lake.fill()
    with unchanged(lake):
        steps = lake.call("maintain_lake", policy="bin_pack")
    assert [(row["step"], row["status"]) for row in steps if row["status"] != "skipped"] == [("compact", "merged")]


# Versions


@pytest.mark.parametrize("version", ["0.4", "1.1-dev2", "1.2", "1.10", "2.0"])
def test_another_version_is_refused_by_name(lake, version):
    lake.fill(files=2, size=1)
    lake.catalog(f"UPDATE ducklake_metadata SET value = '{version}' WHERE key = 'version'")
    with pytest.raises(duckdb.Error, match=f"version {version}"):
        lake.merge()


@pytest.mark.parametrize("missing", [[], ["min_is_exact", "max_is_exact"]])
def test_both_layouts_that_call_themselves_1_1_dev1_are_compacted(lake, missing):
    lake.fill()
    with unchanged(lake):
        lake.catalog("UPDATE ducklake_metadata SET value = '1.1-dev1' WHERE key = 'version'")
        lake.catalog("ALTER TABLE ducklake_schema DROP COLUMN parent_schema_id")
        for column in missing:
            lake.catalog(f"ALTER TABLE ducklake_file_column_stats DROP COLUMN {column}")
            lake.catalog(f"ALTER TABLE ducklake_table_column_stats DROP COLUMN {column}")
        assert outcomes(lake.merge()) == [("merged", 3, 1)]
        lake.migrate()


@pytest.mark.parametrize("kind", HOSTS)
def test_a_lake_is_migrated_with_our_policies_and_queue_in_it(open_second_lake, kind):
    lake = open_second_lake(kind, version="1.0")
    lake.fill()
    lake.fill("main.waiting")
    lake.writer.set_option("data_inlining_row_limit", 10)
    lake.table().append(rows([1000]))
    lake.table().delete(between(5, 5))
    lake.call("set_compaction_policy", "t", policy="bin_pack")
    (policy,) = lake.call("compaction_policies")
    lake.call("run_compactor")
    lake.call("request_compaction", "waiting")
    with unchanged(lake, ours=False):
        lake.migrate()

    assert lake.call("compaction_policies") == [policy]
    lake.fill(files=2, start=300)
    with unchanged(lake):
        lake.call("run_compactor", cleaner=False)
    history = [(row["table_name"], row["state"]) for row in lake.call("show_compactions")]
    assert sorted(history) == [("t", "ready for cleaning")] * 2 + [("waiting", "ready for cleaning")]
    assert (len(lake.files()), len(lake.files("main.waiting"))) == (1, 1)


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_migration_in_the_middle_of_a_call_fails_its_commit_and_leaves_nothing(open_lake, postgres, s3, proxy, kind):
    database = postgres.database()
    catalog = postgres.catalog(database) if kind == "postgres" else kind
    lake = open_lake(catalog, s3.store(port=proxy.port))
    url = postgres_url(postgres, database) if kind == "postgres" else lake.catalog.address.replace(":", ":///", 1)
    lake.fill()
    before = lake.snapshots(), lake.stored_files()
    with ThreadPoolExecutor() as pool:
        with holding(proxy, "PUT") as uploading:
            merge = pool.submit(lake.cursor().merge)
            assert uploading.wait(60)
            migrated(url, lake.store.path).close()
        with pytest.raises(duckdb.Error, match=r"1\.0.*1\.1|1\.1.*1\.0"):
            merge.result()
    assert (lake.snapshots(), lake.stored_files()) == before


# Random histories


class RandomWriter:
    """Each public method is one thing that users of a 1.1 lake do."""

    def __init__(self, lake, seed):
        self.lake = lake
        self.random = random.Random(seed)
        self.next_id = 0
        self.columns_added = 0

    def _added_columns(self):
        return self.lake.table().schema().column_names()[2:]

    def _some_rows(self):
        low = self.random.randrange(self.next_id)
        return between(low, low + self.random.choice([0, 5, 30]))

    def append(self):
        ids = range(self.next_id, self.next_id + self.random.choice([2, 20]))
        self.next_id = ids.stop
        self.lake.table().append(rows(ids, **{name: pa.array(ids, pa.int32()) for name in self._added_columns()}))

    def delete(self):
        self.lake.table().delete(self._some_rows())

    def update(self):
        self.lake.table().update(self._some_rows(), {"label": f"changed {self.random.random()}"})

    def flush(self):
        self.lake.writer.flush_inlined_data("main.t")

    def add_column(self):
        self.columns_added += 1
        default = self.random.choice([None, 7])
        self.lake.table().update_schema().add_column(
            f"c{self.columns_added}", types.Int32Type(), default=default
        ).commit()

    def drop_column(self):
        for name in self._added_columns()[:1]:
            self.lake.table().update_schema().drop_column(name).commit()

    def switch_vectors(self):
        self.lake.writer.set_option("write_deletion_vectors", self.random.random() < 0.7)

    def merge(self):
        self.lake.writer.merge_adjacent_files()

    def expire_half(self):
        snapshots = [snapshot.snapshot_id for snapshot in self.lake.writer.snapshots()]
        self.lake.writer.expire_snapshots(versions=snapshots[: len(snapshots) // 2])


@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("SEEDS", "0:3").split(":"))))
def test_a_random_history_reads_the_same_after_each_compaction(lake, seed):
    lake.create()
    lake.writer.set_option("data_inlining_row_limit", 3)
    writer = RandomWriter(lake, seed)
    common = [writer.append, writer.append, writer.append, writer.delete, writer.delete, writer.update]
    rare = [
        writer.flush,
        writer.add_column,
        writer.drop_column,
        writer.switch_vectors,
        writer.merge,
        writer.expire_half,
    ]
    compactions = [
        partial(lake.merge, min_growth=1),
        partial(lake.rewrite, delete_threshold=0),
        partial(lake.call, "reorganize_files", "t", cluster_by=["label"]),
    ]
    lake.fill(files=2, size=20)
    writer.next_id = 40
    writer.switch_vectors()
    statuses = set()
    for compact in writer.random.choices(compactions, weights=[3, 1, 1], k=3):
        for step in writer.random.choices(common + rare, k=6):
            step()
        with unchanged(lake):
            statuses |= {group["status"] for group in compact(verify=True)}
    assert statuses <= {"merged", "rewritten", "skipped"}
