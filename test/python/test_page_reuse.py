"""Pages that enter an output without being encoded again. DuckDB's reading of the inputs is the judge."""

import os
import random
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from inspection import chunks, methods

SEEDS = range(*map(int, os.environ.get("SEEDS", "0:10").split(":")))
COLUMNS = """id BIGINT, word VARCHAR, digest VARCHAR, ratio DOUBLE, ok BOOLEAN, price DECIMAL(12, 2), tags VARCHAR[],
             points STRUCT(x INTEGER, y BIGINT)[]"""
LATER_ENCODINGS = {"id": "DELTA_BINARY_PACKED", "digest": "DELTA_BYTE_ARRAY", "ratio": "BYTE_STREAM_SPLIT", "ok": "RLE"}


def random_table(chance, first, rows):
    """Each column is REQUIRED, or has no, some or only NULLs."""
    point = pa.struct([pa.field("x", pa.int32(), chance.random() < 0.5), ("y", pa.int64())])
    columns = [
        ("id", pa.int64(), lambda i: i),
        ("word", pa.string(), lambda i: f"wört {i % 9}"),
        ("digest", pa.string(), lambda i: f"{chance.getrandbits(96):x}"),
        ("ratio", pa.float64(), lambda i: chance.randrange(-rows, rows) / 4),
        ("ok", pa.bool_(), lambda i: i % 3 == 0),
        ("price", pa.decimal128(12, 2), lambda i: Decimal(i * 7 - 900) / 100),
        ("tags", pa.list_(pa.string()), lambda i: [f"tag {i}", None, f"{i} more"][: i % 4]),
        ("points", pa.list_(point), lambda i: [{"x": i % 5, "y": None}, {"x": 1, "y": i}, None][: i % 4]),
    ]
    fields = []
    data = []
    for name, kind, value in columns:
        nulls = chance.choice([None, None, 0, 0.2, 0.2, 1])
        fields.append(pa.field(name, kind, nullable=nulls is not None))
        data.append([None if nulls and chance.random() < nulls else value(i) for i in range(first, first + rows)])
    return pa.table(data, pa.schema(fields))


def write_in_a_random_way(chance, table, path, codec):
    codec = chance.choice([codec, codec, codec, "zstd"])
    if chance.random() < 0.15:
        pl.from_arrow(table).write_parquet(path, compression=codec, data_page_size=20_000)
        return
    options = chance.choice(
        [{}, {}, {"use_dictionary": False}, {"use_dictionary": False, "column_encoding": LATER_ENCODINGS}]
    )
    pq.write_table(
        table,
        path,
        compression="none" if codec == "uncompressed" else codec,
        data_page_version=chance.choice(["1.0", "2.0"]),
        data_page_size=chance.choice([12_000, 1 << 20]),
        dictionary_pagesize_limit=chance.choice([20_000, 1 << 20]),
        write_page_checksum=chance.random() < 0.5,
        write_page_index=chance.random() < 0.5,
        write_statistics=chance.random() < 0.7,
        store_decimal_as_integer=True,
        **options,
    )


def add(lake, path):
    lake.call("ducklake_add_data_files", "t", path)


def rows_of(lake):
    return lake.sql("SELECT rowid, md5(t::VARCHAR) FROM lake.t t ORDER BY rowid")


def assert_true_statistics(lake):
    """Of each row group. DuckDB gives the bounds as text."""
    for path in lake.files():
        start = 0
        for group in range(pq.ParquetFile(path).num_row_groups):
            described = [
                chunk for chunk in chunks(lake) if (chunk["file_name"], chunk["row_group_id"]) == (path, group)
            ]
            end = start + described[0]["row_group_num_rows"]
            rows = f"'{path}' WHERE file_row_number BETWEEN {start} AND {end - 1}"
            for chunk in described[:4]:
                name = chunk["path_in_schema"]
                claims = f"{chunk['stats_null_count']} = count(*) - count({name})"
                claims += f" AND $1 IS NOT DISTINCT FROM min({name}) AND $2 IS NOT DISTINCT FROM max({name})"
                assert lake.value(f"SELECT {claims} FROM {rows}", chunk["stats_min_value"], chunk["stats_max_value"]), (
                    name
                )
            start = end


@pytest.mark.damages_lake
@pytest.mark.parametrize("seed", SEEDS)
def test_random_files_of_other_writers_read_the_same_after_a_merge_and_a_rewrite(open_lake, tmp_path, seed):
    chance = random.Random(seed)
    lake = open_lake()
    # DuckLake leaves an import without statistics out of the table's bounds, and a sort that trusts those goes wrong.
    lake.sql("SET disabled_optimizers = 'compressed_materialization'")
    codec = chance.choice(["snappy", "snappy", "zstd", "zstd", "uncompressed", "gzip"])
    lake.sql(f"CREATE TABLE lake.t ({COLUMNS}); CALL lake.set_option('parquet_compression', '{codec}')")
    # At 4,096 rows the larger inputs are cut, and at 6,144 they are row groups of their own.
    lake.sql(f"CALL lake.set_option('parquet_row_group_size', {chance.choice([4096, 6144, 122880])})")
    if version := chance.choice([None, None, 1, 2]):
        lake.sql(f"CALL lake.set_option('parquet_version', {version})")
    first = 0
    for number in range(3):
        rows = chance.choice([50, 6500, 6500, 9000])
        write_in_a_random_way(chance, random_table(chance, first, rows), tmp_path / f"{number}.parquet", codec)
        add(lake, tmp_path / f"{number}.parquet")
        first += rows
    before = rows_of(lake)
    assert "engine" not in methods(lake.merge())
    assert (len(lake.files()), rows_of(lake)) == (1, before)
    assert_true_statistics(lake)
    (path,) = lake.files()
    expected = lake.con.sql("FROM lake.t ORDER BY rowid").to_arrow_table()
    read = pq.read_table(path, columns=expected.column_names, page_checksum_verification=True)
    assert read.to_pylist() == expected.to_pylist()
    assert pl.read_parquet(path, columns=expected.column_names).equals(pl.from_arrow(expected))

    lake.sql(f"DELETE FROM lake.t WHERE rowid % 97 = 1 AND rowid < {chance.choice([40, 3000, first])}")
    before = rows_of(lake)
    assert [group["status"] for group in lake.rewrite(delete_threshold=0)] == ["rewritten"]
    assert rows_of(lake) == before
    assert_true_statistics(lake)


def import_digests(lake, folder, files=2, rows=9000, **options):
    lake.sql("CREATE TABLE lake.t (id BIGINT, digest VARCHAR)")
    schema = pa.schema([pa.field("id", pa.int64(), nullable=False), ("digest", pa.string())])
    for number in range(files):
        select = f"SELECT i, md5(i::VARCHAR) FROM range({number * rows}, {(number + 1) * rows}) r(i)"
        table = lake.con.sql(select).to_arrow_table().rename_columns(schema.names).cast(schema)
        pq.write_table(table, folder / f"{number}.parquet", **options)
        add(lake, folder / f"{number}.parquet")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_dictionary": False},
        {"data_page_version": "2.0", "use_dictionary": False, "compression": "zstd"},
        {"compression": "zstd"},
    ],
    ids=str,
)
def test_another_writers_unique_values_are_stitched(lake, tmp_path, options):
    lake.sql(f"CALL lake.set_option('parquet_compression', '{options.get('compression', 'snappy')}')")
    import_digests(lake, tmp_path, **options)
    before = rows_of(lake)
    assert methods(lake.merge()) == {"stitch"}
    assert rows_of(lake) == before
    assert [chunk["dictionary_page_offset"] for chunk in chunks(lake)[:2]] == [None, None]


def test_a_large_row_group_is_cut_at_the_tables_size_and_its_whole_pages_are_kept(lake, tmp_path):
    lake.sql("CALL lake.set_option('parquet_row_group_size', 20480)")
    import_digests(lake, tmp_path, rows=50_000, max_rows_per_page=3000, dictionary_pagesize_limit=50_000)
    before = rows_of(lake)
    assert methods(lake.merge()) == {"stitch"}
    assert rows_of(lake) == before
    assert max(chunk["row_group_num_rows"] for chunk in chunks(lake)) == 20480


def test_a_large_row_group_that_stays_whole_keeps_its_columns_in_order(lake, tmp_path):
    """They are built side by side, the largest first."""
    lake.sql("CREATE TABLE lake.t (a INTEGER, b BIGINT, c BOOLEAN)")
    rows = lake.con.sql("SELECT i::INTEGER AS a, -i AS b, i % 3 = 0 AS c FROM range(270_000) r(i)").to_arrow_table()
    for name in "xy":
        pq.write_table(rows, tmp_path / f"{name}.parquet", use_dictionary=False)
        add(lake, tmp_path / f"{name}.parquet")
    lake.merge(threads=4)
    assert {chunk["row_group_num_rows"] for chunk in chunks(lake)} == {270_000}
    assert pq.read_table(*lake.files(), columns=rows.column_names).equals(pa.concat_tables([rows, rows]))


def test_a_deleted_value_is_in_no_part_of_a_row_group_that_was_cut(lake, tmp_path):
    lake.sql("CALL lake.set_option('parquet_row_group_size', 8192); CREATE TABLE lake.t (word VARCHAR)")
    lake.sql("CALL lake.set_option('parquet_compression', 'uncompressed')")
    words = pa.table({"word": ["secret"] + ["open", "plain"] * 12_000})
    pq.write_table(words, tmp_path / "a.parquet", compression="none", max_rows_per_page=2048)
    add(lake, tmp_path / "a.parquet")
    lake.sql("DELETE FROM lake.t WHERE word = 'secret'")
    lake.rewrite(delete_threshold=0)
    content = Path(*lake.files()).read_bytes()
    assert b"plain" in content
    assert b"secret" not in content


@pytest.mark.damages_lake
def test_another_writers_checksums_stay_on_pages_that_are_kept_unchecked(lake, tmp_path):
    lake.sql("CALL lake.set_option('parquet_compression', 'uncompressed')")
    import_digests(lake, tmp_path, compression="none", write_page_checksum=True)
    lake.merge(check_pages=False)
    (path,) = lake.files()
    assert pq.read_table(path, page_checksum_verification=True).num_rows == 18_000
    with Path(path).open("r+b") as output:
        output.seek(output.read().index(lake.value("SELECT md5('12345')").encode()))
        output.write(b"X")
    with pytest.raises(OSError, match="CRC"):
        pq.read_table(path, page_checksum_verification=True)


def test_an_output_names_no_page_index_of_its_inputs(lake, tmp_path):
    """A reader that followed one would land at the wrong bytes."""

    def page_indexes(path):
        column = pq.read_metadata(path).row_group(0).column(0)
        return (column.has_column_index, column.has_offset_index)

    lake.sql("CALL lake.set_option('parquet_row_group_size', 9000)")
    import_digests(lake, tmp_path, write_page_index=True)
    assert page_indexes(tmp_path / "0.parquet") == (True, True)
    before = rows_of(lake)
    lake.merge()
    assert rows_of(lake) == before
    assert page_indexes(*lake.files()) == (False, False)


def test_an_encrypted_lake_gets_no_pages_that_duckdb_cannot_decrypt(open_lake):
    lake = open_lake(encrypted=True)
    lake.sql("CALL lake.set_option('parquet_compression', 'zstd'); CREATE TABLE lake.t (id BIGINT NOT NULL)")
    lake.sql("CALL lake.set_option('parquet_row_group_size', 122880); INSERT INTO lake.t FROM range(30000)")
    lake.sql("INSERT INTO lake.t FROM range(30000, 60000); CALL lake.set_option('parquet_row_group_size', 8192)")
    before = rows_of(lake)
    assert len(lake.merge(check_pages=True)) == 1
    assert rows_of(lake) == before


def test_the_nulls_of_a_struct_in_a_list_are_counted_as_the_format_counts_them(lake):
    lake.sql("CREATE TABLE lake.t (points STRUCT(x BIGINT)[])")
    for _ in range(2):
        lake.sql(
            "INSERT INTO lake.t SELECT if(i % 2 = 0, [], [{'x': hash(i) % 1000000007}, NULL]) FROM range(9000) r(i)"
        )
    assert methods(lake.merge()) == {"stitch"}
    (chunk, _) = chunks(lake)
    assert (chunk["num_values"], chunk["stats_null_count"]) == (27_000, 18_000)
