"""Sorts by plain columns, which need no engine. DuckDB's own ORDER BY is the judge."""

import os
import random

import pytest
from inspection import chunks, live, methods
from test_types import VALUES

from harness import unchanged

SEEDS = range(*map(int, os.environ.get("SEEDS", "0:6").split(":")))
#: The types whose stored values do not compare as DuckDB compares them.
NEED_THE_ENGINE = ("HUGEINT", "UHUGEINT", "TIMETZ", "INTERVAL", "INTEGER[]", "STRUCT(a VARCHAR, b DOUBLE[])")
UNORDERED = ("GEOMETRY", "VARIANT", "MAP(VARCHAR, STRUCT(n INTEGER)[])")
DIRECTIONS = ["ASC NULLS LAST", "ASC NULLS FIRST", "DESC NULLS LAST", "DESC NULLS FIRST"]
#: SQL for a key, from a random number `n`.
KEYS = [
    "n::BIGINT - 500",
    "(n % 3)::TINYINT",
    "n % 2 = 0",
    "[-0.0, 0.0, 'nan', '-nan', 'inf', '-inf', n / 7, -n / 7][n % 8 + 1]::DOUBLE",
    "repeat('prefix', 50) || n",
    "['', chr(0), 'a', 'a' || chr(0), 'é', 'z'][n % 6 + 1] || repeat('a', n % 3)",
    "(n - 500)::DECIMAL(30, 2)",
    "md5(n::VARCHAR)::UUID",
    "DATE '1970-01-01' + n::INTEGER - 500",
]


def stored_order(lake):
    """The ids of all stored rows, deleted ones too, file after file."""
    files = sorted(live(lake, "data"), key=lambda file: file["data_file_id"])
    paths = [next(path for path in lake.files() if path.endswith(file["path"])) for file in files]
    return [row for path in paths for row in lake.column("SELECT id FROM read_parquet(?)", path)]


@pytest.mark.parametrize("kind", [kind for kind in VALUES if kind not in UNORDERED])
def test_each_type_is_ordered_as_duckdb_orders_it(lake, kind):
    listed = ", ".join(f"'{value}'" for value in VALUES[kind])
    rows = f"SELECT i AS id, [{listed}, NULL][(hash(i) % {len(VALUES[kind]) + 1})::BIGINT + 1]::{kind} AS k"
    direction = random.Random(kind).choice(DIRECTIONS)
    lake.sql(f"CREATE TABLE lake.t AS {rows} FROM range(30) r(i); INSERT INTO lake.t {rows} FROM range(30, 60) r(i)")
    expected = lake.column(f"SELECT id FROM lake.t ORDER BY k {direction}, id")
    lake.sql(f"ALTER TABLE lake.t SET SORTED BY (k {direction})")
    assert methods(lake.merge(verify=True)) == {"engine" if kind in NEED_THE_ENGINE else "recode"}
    assert stored_order(lake) == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_random_keys_are_sorted_stably_across_slices_and_files(open_lake, seed):
    chance = random.Random(seed)
    lake = open_lake(encrypted=seed % 3 == 2)
    lake.sql("CALL lake.set_option('parquet_row_group_size', 2048)")
    columns = ["i AS id", "CASE WHEN i % 7 > 0 THEN [i, NULL, i % 5][:i % 4] END AS list", "md5(i::VARCHAR) AS text"]
    order = []
    for number, key in enumerate(chance.sample(KEYS, chance.randint(1, 3))):
        spread = chance.choice([f"hash(i, {number}) % 1000", f"i // 20 + hash(i, {number}) % 50"])
        value = f"list_transform([({spread})::BIGINT], lambda n: {key})[1]"
        columns.append(f"CASE WHEN hash(i) % 100 >= {chance.choice([0, 10])} THEN {value} END AS k{number}")
        order.append(f"k{number} {chance.choice(DIRECTIONS)}")
    select = f"SELECT {', '.join(columns)} FROM range"
    lake.sql(f"CREATE TABLE lake.t AS {select}(0) r(i)")
    first = 0
    for rows in [*chance.choices([1, 300, 2048, 7000], k=5), 9000]:
        lake.sql(f"INSERT INTO lake.t {select}({first}, {first + rows}) r(i)")
        first += rows
    expected = lake.column(f"SELECT id FROM lake.t ORDER BY {', '.join(order)}, id")
    lake.sql("DELETE FROM lake.t WHERE id % 11 = 3; DELETE FROM lake.t WHERE id % 13 = 3")
    lake.sql(f"ALTER TABLE lake.t SET SORTED BY ({', '.join(order)})")
    digests = [f"SELECT sum(hash(rowid, snapshot_id, t)) FROM lake.t t AT (VERSION => {at})" for at in lake.snapshots()]
    before = [lake.value(digest) for digest in digests[-4:]]
    # So little memory makes most rows wait in the temporary file.
    (row,) = lake.merge(memory_limit=chance.choice(["2MB", "1GB"]), min_growth=1)
    assert row["method"] != "engine"
    assert [lake.value(digest) for digest in digests[-4:]] == before
    assert lake.column("SELECT id FROM lake.t") == [id_ for id_ in expected if id_ % 11 != 3 and id_ % 13 != 3]


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_integer_keys_compare_alike_with_and_without_nulls_or_a_dictionary(lake, direction):
    lake.sql("CALL lake.set_option('parquet_row_group_size', 2048); CREATE TABLE lake.t (id BIGINT, k BIGINT)")
    unique = "(hash(i)::HUGEINT - 9223372036854775808)::BIGINT"
    for number, key in enumerate([unique, f"if(i % 9 > 0, {unique}, NULL)", "i % 5 - 2", "i - 7000"]):
        lake.sql(f"INSERT INTO lake.t SELECT i, {key} FROM range({2048 * number}, {2048 * (number + 1)}) r(i)")
    expected = lake.column(f"SELECT id FROM lake.t ORDER BY k {direction}, id")
    lake.sql(f"ALTER TABLE lake.t SET SORTED BY (k {direction})")
    assert methods(lake.merge()) == {"recode"}
    assert stored_order(lake) == expected


def test_sorted_prices_keep_their_values_and_shrink(lake):
    rows = "SELECT hash(i, 1) AS id, hash(i) % 100000 / 100 AS price FROM range"
    lake.sql(f"CREATE TABLE lake.t AS {rows}(20000) r(i); INSERT INTO lake.t {rows}(20000, 40000) r(i)")
    lake.sql("ALTER TABLE lake.t SET SORTED BY (id)")
    with unchanged(lake):
        assert methods(lake.merge()) == {"recode"}
    query = "SELECT total_compressed_size / total_uncompressed_size FROM parquet_metadata(?) WHERE column_id = 1"
    assert lake.value(query, *lake.files()) < 0.7


def test_row_groups_outside_the_overlap_are_copied(lake):
    lake.sql("CALL lake.set_option('parquet_row_group_size', 2048)")
    lake.fill(files=10, rows=2048)
    lake.sql("INSERT INTO lake.t VALUES (5000, 'late'); ALTER TABLE lake.t SET SORTED BY (id)")
    with unchanged(lake):
        assert methods(lake.merge(verify=True)) == {"copy"}
    assert stored_order(lake) == sorted([*range(20480), 5000])
    assert max(chunk["row_group_num_rows"] for chunk in chunks(lake)) == 2048


def test_a_sort_that_may_not_spill_says_so_and_changes_nothing(lake):
    lake.sql("CREATE TABLE lake.t (key VARCHAR); ALTER TABLE lake.t SET SORTED BY (key)")
    for file in range(4):
        lake.sql(f"INSERT INTO lake.t SELECT md5((4 * i + {file})::VARCHAR) FROM range(20_000) r(i)")
    lake.sql("SET temp_directory = ''")
    (row,) = lake.merge(memory_limit="2MB", on_error="report")
    assert row["status"] == "failed"
    assert "temp_directory is empty" in row["reason"]
    assert lake.stored_files() == set(lake.files())
    assert [row["status"] for row in lake.merge(memory_limit="64MB")] == ["merged"]
