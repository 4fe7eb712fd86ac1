"""Every type, through each way of rewriting."""

import json

import pyarrow.parquet as pq
import pytest
from inspection import chunks, live, methods, statistics

from harness import unchanged

#: For each type, a few awkward values.
VALUES = {
    "BOOLEAN": ["true", "false"],
    "TINYINT": ["-128", "127", "9"],
    "SMALLINT": ["-32768", "32767", "10"],
    "INTEGER": ["-2147483648", "2147483647", "9"],
    "BIGINT": ["-9223372036854775807", "9223372036854775807", "10"],
    "HUGEINT": ["-1e30", "5", "1e30"],
    "UTINYINT": ["0", "255"],
    "USMALLINT": ["0", "65535"],
    "UINTEGER": ["1", "4294967295"],
    "UBIGINT": ["1", "18446744073709551615"],
    "UHUGEINT": ["0", "1e30"],
    "FLOAT": ["-1.5", "0.1", "3e30"],
    "DOUBLE": ["-inf", "0.1", "nan", "-0.0"],
    "DECIMAL(4, 2)": ["-0.05", "99.99"],
    "DECIMAL(18, 0)": ["-9", "100000000000000000"],
    "DECIMAL(38, 10)": ["-10.25", "9.5", "1e27"],
    "DATE": ["0044-03-15 (BC)", "0999-12-31", "12000-01-01", "infinity"],
    "TIME": ["00:00:00", "10:20:30.5", "24:00:00"],
    "TIMETZ": ["01:00:00+00", "23:00:00+00"],
    "TIMESTAMP": ["-infinity", "1969-12-31 23:59:59.999999", "2026-01-01 00:00:10"],
    "TIMESTAMP_S": ["1900-01-01 00:00:01", "2026-01-01"],
    "TIMESTAMP_MS": ["1900-01-01 00:00:00.001", "2026-01-01"],
    "TIMESTAMP_NS": ["1900-01-01 00:00:00.000000001", "2026-01-01"],
    "TIMESTAMPTZ": ["1900-01-01 00:00:00+05", "2026-01-01 12:00:00.25-08"],
    "INTERVAL": ["1 month", "3 days 4 seconds"],
    "VARCHAR": ["", "it''s", "é" * 200, "z" * 300],
    "BLOB": ["", "\\x00\\xFF", "abc"],
    "JSON": ['{"a": 1}', "[]"],
    "UUID": ["00000000-0000-0000-0000-000000000001", "ffffffff-0000-4000-8000-000000000000"],
    "GEOMETRY": ["POINT (1 2)", "LINESTRING Z (-3 0 1, 5 9 2)", "POINT EMPTY"],
    "VARIANT": ["text", "more"],
    "INTEGER[]": ["[1, NULL]", "[]", "[-5]"],
    "STRUCT(a VARCHAR, b DOUBLE[])": ["{a: x, b: []}", "{a: NULL, b: [NULL, 2]}"],
    "MAP(VARCHAR, STRUCT(n INTEGER)[])": ["{k=[{n: 1}, NULL]}", "{}", "{j=NULL, k=[]}"],
}


def select(rows, shift=0):
    """Each column cycles through its values and NULL."""

    def column(kind, values):
        listed = ", ".join(f"'{value}'" for value in values)
        return f"[{listed}, NULL][(i + {shift}) % {len(values) + 1} + 1]::{kind}"

    columns = ", ".join(f"{column(*item)} AS c{number}" for number, item in enumerate(VALUES.items()))
    return f"SELECT {columns} FROM range({rows}) r(i)"


def digest(lake):
    return [
        lake.sql(f"SELECT count(*), sum(hash(rowid, snapshot_id, t::VARCHAR)) FROM lake.t t AT (VERSION => {at})")
        for at in lake.snapshots()[1:]
    ]


def test_tiny_files_of_every_type_read_and_filter_the_same(lake):
    lake.sql(f"CREATE TABLE lake.t AS {select(2)}; INSERT INTO lake.t {select(3, shift=2)}")
    with unchanged(lake):
        assert methods(lake.merge(verify=True)) == {"recode"}
    assert len(lake.files()) == 1


@pytest.mark.parametrize(
    ("method", "rows", "setup"),
    [
        ("stitch", 5000, "SELECT 1"),
        ("copy", 2048, "CALL lake.set_option('parquet_row_group_size', 2048)"),
        ("recode", 5000, "CALL lake.set_option('parquet_version', 2)"),
    ],
)
def test_every_type_passes_each_way(lake, method, rows, setup):
    lake.sql(f"{setup}; CREATE TABLE lake.t AS {select(rows)}; INSERT INTO lake.t {select(rows, shift=1)}")
    if method == "recode":
        lake.sql("CALL lake.set_option('parquet_compression', 'zstd')")
    before = digest(lake)
    assert methods(lake.merge(verify=True)) == {method}
    assert digest(lake)[:-1] == before
    assert pq.read_table(lake.files()[0], columns=["c3", "c25", "c33"]).num_rows == 2 * rows
    assert [row for row in lake.call("check_lake", deep=True) if row["severity"] == "error"] == []


@pytest.mark.parametrize(
    ("key", "memory_limit", "method"), [("c3", "1GB", "recode"), ("c3", "1KB", "recode"), ("c3 // 2", "1KB", "engine")]
)
def test_every_type_passes_through_a_sort(lake, key, memory_limit, method):
    lake.sql(f"CREATE TABLE lake.t AS {select(2000)}; INSERT INTO lake.t {select(2000, shift=1)}")
    lake.sql(f"CALL lake.set_option('parquet_row_group_size', 2048); ALTER TABLE lake.t SET SORTED BY ({key} DESC)")
    before = digest(lake)
    assert methods(lake.merge(verify=True, memory_limit=memory_limit)) == {method}
    assert digest(lake)[:-1] == before
    assert pq.read_table(lake.files()[0], columns=["c3", "c25", "c33"]).num_rows == 4000


def test_filters_find_every_value_once_a_merge_has_given_it_a_dictionary_and_a_bloom_filter(lake):
    lake.sql(f"CREATE TABLE lake.t AS {select(0)}" + f"; INSERT INTO lake.t {select(4)}" * 8)
    simple = [(number, *item) for number, item in enumerate(VALUES.items()) if "[]" not in item[0]]
    filters = [f"c{number} = '{value}'::{kind}" for number, kind, values in simple for value in values]

    def counts():
        return {where: lake.value(f"SELECT count(*) FROM lake.t WHERE {where}") for where in filters}

    before = counts()
    lake.merge()
    assert counts() == before
    assert before["c26 = '\\x00\\xFF'::BLOB"] == 8


def test_statistics_are_those_that_ducklake_writes_for_the_same_rows(lake):
    lake.sql(f"CREATE TABLE lake.t AS {select(2)}; INSERT INTO lake.t {select(3, shift=2)}")
    lake.sql("CREATE TABLE lake.stock AS FROM lake.t")
    lake.merge("t")
    ours, stock = statistics(lake), statistics(lake, "stock")
    assert ours.keys() == stock.keys()
    kinds = dict(lake.sql(f"SELECT column_id, column_type FROM {lake.metadata}.ducklake_column"))

    def comparable(kind, low, high, has_nan, extra):
        if kind.startswith("float"):
            # DuckLake keeps bounds beside a NaN, and some of its filters then lose the NaN. We keep none.
            low, high = (None, None) if has_nan else (float(low), float(high))
        if kind == "variant":
            extra = json.dumps([field | {"column_size_bytes": 0} for field in json.loads(extra)])
        if kind == "geometry":
            extra = json.dumps(json.loads(extra) | {"types": sorted(json.loads(extra)["types"])})
        return low, high, has_nan, extra and json.loads(extra)

    for field, row in stock.items():
        assert comparable(kinds[field], *ours[field][2:]) == comparable(kinds[field], *row[2:]), kinds[field]
    # DuckLake counts no values in intervals, in times with a zone, and in the struct within the map's lists.
    uncounted = {field for field, row in stock.items() if row[0] == 0}
    assert [ours[field][:2] for field in sorted(uncounted)] == [(4, 1), (4, 1), (2, 6)]
    assert all(ours[field][:2] == stock[field][:2] for field in stock.keys() - uncounted)


def test_differently_shredded_variants_are_merged_and_keep_statistics(lake):
    lake.sql("CREATE TABLE lake.t (v VARIANT, w VARIANT)")
    for value in ["{a: i, b: 'x'}", "{a: i + 10, b: 'y', c: [i]}", "{a: i - 5}"]:
        lake.sql(f"INSERT INTO lake.t SELECT {value}, i FROM range(3) r(i)")
    with unchanged(lake):
        assert methods(lake.merge(verify=True)) == {"engine"}
    found = lake.sql(f"SELECT variant_path, min_value, max_value FROM {lake.metadata}.ducklake_file_variant_stats")
    assert {('"a"', "-5", "12"), ("root", "0", "2")} <= set(found)
    assert lake.value("SELECT count(*) FROM lake.t WHERE v.a::INTEGER >= 10") == 3


@pytest.mark.parametrize(
    "values", [("{userId: 1}", "{userid: 2}"), ("[{a: {K: 1}}]", "[{a: {k: 2}}]"), ("1.5", "2.125::DECIMAL(20, 3)")]
)
def test_variants_that_duckdb_cannot_shred_together_are_kept_whole(lake, values):
    lake.sql("CREATE TABLE lake.t (v VARIANT)" + "".join(f"; INSERT INTO lake.t SELECT {value}" for value in values))
    with unchanged(lake):
        lake.merge()
    assert len(lake.files()) == 1


@pytest.mark.parametrize("rows", [300, 5000])
def test_outputs_keep_statistics_and_bloom_filters_that_readers_use(lake, rows):
    lake.sql("CREATE TABLE lake.t (id BIGINT, kind VARCHAR, amount DOUBLE)")
    for file in range(3):
        lake.sql(f"INSERT INTO lake.t SELECT i, 'k' || (i % 3 + {2 * file}), i % 2 * -1e0 FROM range({rows}) r(i)")
    lake.merge()
    (path,) = lake.files()
    excludes = "SELECT bool_and(bloom_filter_excludes) FROM parquet_bloom_probe(?, 'kind', ?)"
    assert [lake.value(excludes, path, kind) for kind in ("k0", "k6", "k25")] == [False, False, True]
    assert lake.value("SELECT count(*) FROM lake.t WHERE amount = 0") == 3 * rows // 2
    group = pq.ParquetFile(path).metadata.row_group(0)
    bounds = [(group.column(n).statistics.min, group.column(n).statistics.max) for n in range(3)]
    assert bounds == [(0, rows - 1), ("k0", "k6"), (-1, 0)]


def test_values_that_repeat_only_across_files_get_a_dictionary(lake):
    lake.sql("CREATE TABLE lake.t (visitor VARCHAR)")
    for _ in range(12):
        lake.sql("INSERT INTO lake.t SELECT md5(i::VARCHAR) FROM range(5000) r(i)")
    (row,) = lake.merge(verify=True)
    assert row["bytes_written"] < row["bytes_read"] / 4


def test_a_partition_too_small_for_a_dictionary_does_not_decide_for_a_larger_one(lake):
    lake.sql("CREATE TABLE lake.t (part INTEGER, visitor VARCHAR); ALTER TABLE lake.t SET PARTITIONED BY (part)")
    for part in [0] * 2 + [1] * 12:
        lake.sql(f"INSERT INTO lake.t SELECT {part}, md5(i::VARCHAR) FROM range(5000) r(i)")
    small, large = lake.merge(threads=1)
    assert large["bytes_written"] < small["bytes_written"]


@pytest.mark.parametrize(("rows", "method"), [(300, "recode"), (1000, "stitch")])
def test_a_chunk_is_stitched_by_its_size_before_compression(lake, rows, method):
    lake.sql("CALL lake.set_option('parquet_compression', 'zstd'); CREATE TABLE lake.t (visitor VARCHAR)")
    for file in range(3):
        lake.sql(f"INSERT INTO lake.t SELECT md5(i || ' {file}') FROM range({rows}) r(i)")
    with unchanged(lake):
        assert methods(lake.merge()) == {method}


@pytest.mark.parametrize("codec", ["uncompressed", "gzip", "zstd", "brotli", "lz4"])
def test_outputs_follow_the_parquet_options(lake, codec):
    lake.fill(files=2, rows=5000)
    for option, value in [("compression", codec), ("version", 2), ("row_group_size", 3000)]:
        lake.sql(f"CALL lake.set_option('parquet_{option}', '{value}', table_name => 't')")
    lake.merge(verify=True)
    found = chunks(lake)
    assert {chunk["compression"] for chunk in found} == {codec.upper().replace("LZ4", "LZ4_RAW")}
    assert max(chunk["row_group_num_rows"] for chunk in found) == 3000
    assert "DELTA_BINARY_PACKED" in found[0]["encodings"]
    assert pq.read_table(lake.files()[0])["label"].to_pylist() == [f"row {i}" for i in range(10_000)]


def test_files_of_zero_rows_are_merged_away(lake, tmp_path):
    lake.fill(files=1)
    lake.sql(f"COPY (FROM lake.t LIMIT 0) TO '{tmp_path}/empty.parquet'")
    lake.sql(
        f"""INSERT INTO {lake.metadata}.ducklake_data_file BY NAME
            SELECT * REPLACE (99 AS data_file_id, '{tmp_path}/empty.parquet' AS path, false AS path_is_relative,
                              0 AS record_count, {(tmp_path / "empty.parquet").stat().st_size} AS file_size_bytes,
                              NULL AS footer_size)
            FROM {lake.metadata}.ducklake_data_file"""
    )
    with unchanged(lake):
        lake.merge()
    assert [file["record_count"] for file in live(lake, "data")] == [100]
