"""Random schemas, sizes and encodings through each way of rewriting, read back by DuckLake and by pyarrow."""

import os
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from inspection import methods

SEEDS = range(*map(int, os.environ.get("SEEDS", "0:5").split(":")))
LEAVES = ["{} % 2 = 0", "({} % 100)::TINYINT", "({} % 2000000000)::INTEGER", "{}::UBIGINT", "{} / 7", "'text ' || {}"]
LEAVES += ["({} % 99999)::DECIMAL(25, 3)", "DATE '2000-01-01' + ({} % 9999)::INTEGER", "encode({}::VARCHAR)"]
#: For each way, the rows of the files.
WAYS = {"recode": [1, 300, 0, 700], "stitch": [9000, 10, 4100, 7000], "copy": [4096, 8192], "engine": [700, 4100]}
WAYS["sort"] = [700, 4100, 3]


def expression(chance, depth, row="i"):
    """SQL for a value of a random type, with a random share of NULLs and of repeats."""
    noise = f"hash({row}, {chance.randrange(99)})"
    item = f"x{depth}"
    kind = chance.choice(["leaf", "leaf", "list", "struct", "map"] if depth else ["leaf"])
    if kind == "leaf":
        value = chance.choice(LEAVES).format(f"({noise} % {chance.choice([1, 5, 400, 10**18])})")
    elif kind == "struct":
        value = f"{{a: {expression(chance, depth - 1, row)}, b: {expression(chance, depth - 1, row)}}}"
    else:
        keys = f"range(({noise} % 3)::BIGINT)"
        value = f"list_transform({keys}, lambda {item}: {expression(chance, depth - 1, f'{row} + {item}')})"
        value = f"map({keys}, {value})" if kind == "map" else value
    return f"CASE WHEN hash({noise}) % 100 >= {chance.choice([0, 0, 10, 95])} THEN {value} END"


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_table_keeps_its_rows(lake, seed, way):
    chance = random.Random(f"{seed} {way}")
    options = {"compression": chance.choice(["snappy", "zstd", "uncompressed"]), "version": chance.choice([1, 2])}
    for name, value in (options | ({"row_group_size": 4096} if way == "copy" else {})).items():
        lake.sql(f"CALL lake.set_option('parquet_{name}', '{value}')")
    columns = ", ".join(f"{expression(chance, 3)} AS c{number}" for number in range(4))
    lake.sql(f"CREATE TABLE lake.t AS SELECT i, {columns} FROM range(0) r(i)")
    first = 0
    for rows in WAYS[way]:
        lake.sql(f"INSERT INTO lake.t SELECT i, {columns} FROM range({first}, {first + rows}) r(i)")
        first += rows
    if way == "engine":
        lake.sql("ALTER TABLE lake.t SET SORTED BY (hash(i))")
    if way == "sort":
        lake.sql("CALL lake.set_option('parquet_row_group_size', 2048); ALTER TABLE lake.t SET SORTED BY (i DESC)")

    def in_pyarrow():
        whole = pa.concat_tables(pq.read_table(path, columns=["i", "c0", "c1", "c2", "c3"]) for path in lake.files())
        return whole.sort_by("i")

    digest = "SELECT count(*), sum(hash(rowid, t)) FROM lake.t t"
    expected = lake.sql(digest)
    expected_in_pyarrow = in_pyarrow()
    assert methods(lake.merge()) == {"recode" if way == "sort" else way}
    assert lake.sql(digest) == expected
    assert in_pyarrow().equals(expected_in_pyarrow)

    lake.sql(f"DELETE FROM lake.t WHERE hash(i // {chance.choice([1, 50])}) % 9 = 0")
    expected = lake.sql(digest)
    assert len(lake.rewrite(delete_threshold=0)) == 1
    assert lake.sql(digest) == expected
