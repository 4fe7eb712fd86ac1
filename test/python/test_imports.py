"""Files that other writers made, added with `ducklake_add_data_files`."""

from datetime import datetime
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from inspection import live, reasons

from harness import literal, unchanged

CREATE = """CREATE TABLE lake.t (id BIGINT, name VARCHAR, seen TIMESTAMP, price DECIMAL(9, 2), ratio DOUBLE, ok BOOLEAN,
                                 tags VARCHAR[], point STRUCT(x INTEGER, y INTEGER), scores MAP(VARCHAR, INTEGER))"""


def table(nullable=True):
    """In another order and letter case than the lake's columns."""
    point = pa.struct([pa.field("Y", pa.int32(), nullable), pa.field("x", pa.int32())])
    columns = [
        ("Name", pa.string(), lambda i: f"name {i % 7}"),
        ("ID", pa.int64(), lambda i: i),
        ("seen", pa.timestamp("us"), lambda i: datetime(2026, 1, 1 + i % 28)),
        ("price", pa.decimal128(9, 2), lambda i: Decimal(i - 20) / 4),
        ("ratio", pa.float64(), lambda i: i / 2),
        ("ok", pa.bool_(), lambda i: i % 3 == 0),
        ("tags", pa.list_(pa.field("element", pa.string(), nullable)), lambda i: ["a", "b"][: i % 3]),
        ("point", point, lambda i: {"Y": i, "x": None}),
        ("scores", pa.map_(pa.string(), pa.int32()), lambda i: [("k", i)][: i % 2]),
    ]
    data = [[None if nullable and i % 11 == 5 else value(i) for i in range(40)] for _, _, value in columns]
    return pa.table(data, pa.schema([pa.field(name, kind, nullable) for name, kind, _ in columns]))


def arrow(nullable=True, **options):
    return lambda path: pq.write_table(table(nullable), path, **{"store_decimal_as_integer": True} | options)


DELTAS = {"ID": "DELTA_BINARY_PACKED", "Name": "DELTA_BYTE_ARRAY", "ratio": "BYTE_STREAM_SPLIT", "ok": "RLE"}
WRITERS = {
    "pyarrow": arrow(),
    "required fields": arrow(nullable=False),
    "v2 pages": arrow(data_page_version="2.0", compression="zstd", data_page_size=64, write_batch_size=8),
    "deltas": arrow(use_dictionary=False, column_encoding=DELTAS, compression="gzip"),
    "row groups without statistics": arrow(row_group_size=7, write_statistics=False, compression="brotli"),
    "spark": arrow(flavor="spark", store_decimal_as_integer=False, use_compliant_nested_type=False, compression="lz4"),
    "polars": lambda path: pl.from_arrow(table().drop(["scores"])).write_parquet(path),
}


def add(lake, path, options="allow_missing => true, ignore_extra_columns => true"):
    lake.sql(f"CALL ducklake_add_data_files('lake', 't', {literal(path)}, {options})")


@pytest.mark.parametrize("writer", WRITERS)
def test_an_imported_file_merges_with_the_lakes_own(lake, tmp_path, writer):
    WRITERS[writer](tmp_path / "a.parquet")
    lake.sql(CREATE)
    add(lake, tmp_path / "a.parquet")
    lake.sql("INSERT INTO lake.t FROM lake.t; DELETE FROM lake.t WHERE id = 8")
    with unchanged(lake):
        (row,) = lake.merge(verify=True)
    assert (row["method"] == "engine") == (writer == "spark")
    assert [file["mapping_id"] for file in live(lake, "data")] == [None]


@pytest.mark.damages_lake
def test_a_footer_field_that_another_writer_uses_for_its_own_ends_is_skipped(lake, tmp_path):
    """The file lacks a column, and DuckLake does not note its NULLs in the table's statistics."""
    lake.fill(files=1)
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"id": [1, 2]}), path, write_statistics=False, use_dictionary=False)
    content = path.read_bytes()
    # After the chunk's encoding statistics (field 13), the struct in field 16 becomes a struct in field 15.
    encoding_statistics = b"\x1c\x15\x00\x15\x00\x15\x02\x00"
    assert content.count(encoding_statistics + b"\x3c") == 1
    path.write_bytes(content.replace(encoding_statistics + b"\x3c", encoding_statistics + b"\x2c"))
    add(lake, path)
    with unchanged(lake):
        assert [group["status"] for group in lake.merge()] == ["merged"]


def test_a_nan_that_another_writer_left_out_of_its_bounds_is_found(lake, tmp_path):
    lake.sql("CREATE TABLE lake.t AS SELECT 1e0 AS ratio")
    pq.write_table(pa.table({"ratio": [2, float("nan")] * 3000}), tmp_path / "a.parquet")
    add(lake, tmp_path / "a.parquet")
    lake.merge()
    assert lake.value("SELECT count(*) FROM lake.t WHERE ratio > 5") == 3000


def test_partition_values_that_are_only_in_the_path_enter_the_output(lake, tmp_path):
    lake.sql("CREATE TABLE lake.t (id BIGINT, shop VARCHAR, day DATE)")
    for number, (shop, day) in enumerate([("a%2Fb", "2026-01-02"), ("it's", "__HIVE_DEFAULT_PARTITION__")]):
        folder = tmp_path / f"shop={shop}" / f"day={day}"
        folder.mkdir(parents=True)
        pq.write_table(pa.table({"extra": ["x"], "id": [number]}), folder / "a.parquet")
        add(lake, folder / "a.parquet", "hive_partitioning => true, ignore_extra_columns => true")
    with unchanged(lake):
        lake.merge(verify=True)
    assert pq.read_table(lake.files()[0])["shop"].to_pylist() == ["a/b", "it's"]


def test_a_file_that_another_table_has_imported_too_is_not_scheduled_for_deletion(any_lake, tmp_path):
    any_lake.fill(files=1)
    any_lake.sql(f"COPY lake.t TO '{tmp_path}/shared.parquet'; CREATE TABLE lake.u AS FROM lake.t LIMIT 0")
    for name in "tu":
        any_lake.call("ducklake_add_data_files", name, tmp_path / "shared.parquet")
    with unchanged(any_lake):
        assert len(any_lake.merge("t", keep_imported_files=False)) == 1
        any_lake.sql("CALL ducklake_cleanup_old_files('lake', cleanup_all => true)")


@pytest.mark.parametrize("keep", [False, True])
def test_imported_files_can_be_kept_from_deletion(lake, tmp_path, keep):
    lake.fill(files=1)
    (own,) = lake.files()
    lake.sql(f"COPY lake.t TO '{tmp_path}/mine.parquet'")
    add(lake, tmp_path / "mine.parquet")
    lake.merge(keep_imported_files=keep)
    lake.sql("CALL ducklake_cleanup_old_files('lake', cleanup_all => true)")
    assert (tmp_path / "mine.parquet").exists() == keep
    assert own not in lake.stored_files()
    assert lake.value("SELECT count(*) FROM lake.t") == 200


@pytest.mark.parametrize(
    ("folders", "value"),
    [
        *[(f"p={word}", None if duckdb.__version__.startswith("1.5.") else word) for word in ("NULL", "null")],
        ("p=__HIVE_DEFAULT_PARTITION__", None),
        ("p=", ""),
        ("p=outer/p=inner", "outer"),
        ("p=a=b/p=plain", "plain"),
    ],
)
def test_a_value_in_a_path_is_read_as_ducklake_reads_it(lake, tmp_path, folders, value):
    lake.sql("CREATE TABLE lake.t (id BIGINT, p VARCHAR); INSERT INTO lake.t VALUES (1, 'own')")
    (tmp_path / folders).mkdir(parents=True)
    pq.write_table(pa.table({"id": [2]}), tmp_path / folders / "a.parquet")
    add(lake, tmp_path / folders / "a.parquet", "hive_partitioning => true")
    with unchanged(lake):
        lake.merge()
    assert pq.read_table(lake.files()[0])["p"].to_pylist() == ["own", value]


@pytest.mark.drops_checks("widened column")
@pytest.mark.parametrize(("column", "wider"), [("p", "DOUBLE"), ("seen", "TIMESTAMP_NS")])
def test_values_that_are_finer_than_their_old_type_wait_for_its_expiry(lake, tmp_path, column, wider):
    lake.sql("CREATE TABLE lake.t (seen TIMESTAMP, p FLOAT)")
    (tmp_path / "p=0.1").mkdir()
    for name in "ab":
        pq.write_table(pa.table({"seen": pa.array([1999], pa.timestamp("ns"))}), tmp_path / "p=0.1" / name)
        add(lake, tmp_path / "p=0.1" / name, "hive_partitioning => true")
    lake.sql(f"ALTER TABLE lake.t ALTER {column} TYPE {wider}; CREATE TABLE lake.later (id INTEGER)")
    assert ["may read differently" in reason for reason in reasons(lake.merge(dry_run=True))] == [True, True]
    lake.expire()
    with unchanged(lake):
        assert len(lake.merge()) == 1


def test_columns_whose_names_differ_only_in_case_are_numbered_as_duckdb_numbers_them(lake, tmp_path):
    lake.sql("CREATE TABLE lake.t (a BIGINT, a_1 BIGINT); INSERT INTO lake.t VALUES (0, 0)")
    pq.write_table(pa.table({"a": [1], "A": [2], "A_1": [3]}), tmp_path / "a.parquet")
    add(lake, tmp_path / "a.parquet")
    assert lake.sql("FROM lake.t") == [(0, 0), (1, 2)]
    lake.merge()
    assert (lake.sql("FROM lake.t"), len(lake.files())) == ([(0, 0), (1, 2)], 1)
