"""`partition =>` compares values at their keys' types, and never matches nothing by a mistake of spelling."""

import duckdb
import pytest

from harness import Lake

#: For each table: its column's type, its partition key, and the values that its files have.
TABLES = {
    "numbers": ("INTEGER", "k", ["1", "10", "-3", "NULL"]),
    "months": ("DATE", "year(k), month(k)", ["'2026-01-05'", "'2026-10-05'"]),
    "dates": ("DATE", "k", ["'2026-01-05'", "'2026-01-15'"]),
    "moments": ("TIMESTAMP", "k", ["'2026-01-05 07:00'", "'2026-01-05 08:00'"]),
    "zoned": ("TIMESTAMPTZ", "k", ["'2026-01-05 07:00:00+00'", "'2026-01-05 08:00:00+00'"]),
    "flags": ("BOOLEAN", "k", ["true", "false"]),
    "prices": ("DECIMAL(6, 2)", "k", ["1.5", "15"]),
    "texts": ("VARCHAR", "k", ["'01'", "'1'", "'eu'", "'''eu'''", "'a b'", "'it''s'", "'a/b=c'", "'NULL'", "NULL"]),
}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    with Lake.local(tmp_path_factory.mktemp("lake")) as lake:
        lake.sql("SET TimeZone = 'UTC'; CREATE TABLE lake.plain (k INTEGER)")
        for name, (kind, key, values) in TABLES.items():
            lake.sql(f"CREATE TABLE lake.{name} (id INTEGER, k {kind})")
            lake.sql(f"ALTER TABLE lake.{name} SET PARTITIONED BY ({key})")
            lake.sql(f"INSERT INTO lake.{name} VALUES {', '.join(f'(0, {value})' for value in values)};" * 2)
        lake.sql("SET TimeZone = 'Europe/Paris'")
        yield lake


def chosen(lake, partition, *table):
    groups = lake.call("compact_lake", *table, policy="bin_pack", dry_run=True, partition=partition)
    return sorted(group["partition"] for group in groups)


@pytest.mark.parametrize(
    ("table", "spellings", "label"),
    [
        ("numbers", ["k=1", "k=01", "K=+1", "k='1'", 'k="01"', '"k"=1', " k = 1 ", "k= 1", "k=1/"], "k=1"),
        ("numbers", ["k=-03"], "k=-3"),
        ("numbers", ["k=NULL", "k=null", "k=__HIVE_DEFAULT_PARTITION__"], "k=NULL"),
        ("months", ["month=01", "year=2026/month=01/", "/month=1/year='2026'"], "year=2026/month=1"),
        ("dates", ["k=2026-1-5", "k='2026-01-05'", "k=2026/01/05"], "k=2026-01-05"),
        ("moments", ["k=2026-1-5T07:00", "k=2026-01-05%2007%3A00%3A00"], "k=2026-01-05 07:00:00"),
        ("zoned", ["k=2026-01-05 08:00", "k=2026-01-05T07:00:00Z"], "k=2026-01-05 07:00:00+00"),
        ("flags", ["k=TRUE", "k=1"], "k=true"),
        ("prices", ["k=1.5", "k=01.500"], "k=1.50"),
        ("texts", ["k=01", "k='01'"], "k=01"),
        ("texts", ["k=eu", 'k="eu"'], "k=eu"),
        ("texts", ["k='eu'"], "k='eu'"),
        ("texts", ["k=a b", "k=a%20b"], "k=a b"),
        ("texts", ["k=it's", "k='it''s'"], "k=it's"),
        ("texts", ["k=a/b=c", "k='a/b=c'"], "k=a/b=c"),
        ("texts", ["k='NULL'"], "k=NULL"),
    ],
)
def test_each_spelling_of_a_value_finds_its_partition_and_no_other(lake, table, spellings, label):
    for spelling in spellings:
        assert chosen(lake, spelling, table) == [label], spelling


@pytest.mark.parametrize(("table", "partition"), [("numbers", "k=2"), ("dates", "k=2030-1-1"), ("texts", "k=us")])
def test_a_value_that_no_file_has_yet_is_no_error(lake, table, partition):
    assert chosen(lake, partition, table) == []


@pytest.mark.parametrize(
    ("table", "partition", "message"),
    [
        ("months", "mnth=1", "partitioned by the keys of 'mnth=1', only by 'year/month'"),
        ("months", "year=2026/mnth=1", "partitioned by the keys of"),
        ("texts", "k=eu/region=1", "partitioned by the keys of"),
        ("plain", "k=1", "partitioned by the keys of"),
        ("months", "month=January", "'January' is no value of 'month', which is a whole number"),
        ("months", "year=2026, month=1", "write key=value/key=value"),
        ("numbers", "k=1.4", "a whole number"),
        ("dates", "k=05.01.2026", "which is of type DATE"),
        ("texts", "k=EU", "did you mean k=eu"),
        ("texts", "k=eu AND id=0", "join several keys with a slash"),
    ],
)
def test_a_mistake_is_named(lake, table, partition, message):
    with pytest.raises(duckdb.Error, match=message):
        chosen(lake, partition, table)


def test_a_filter_on_a_whole_lake_takes_the_tables_that_it_fits(lake):
    assert chosen(lake, "k=-03") == ["k=-3"]


def test_a_filter_is_typed_on_every_catalog(any_lake):
    any_lake.sql("CREATE TABLE lake.t (id INTEGER, k DATE); ALTER TABLE lake.t SET PARTITIONED BY (k)")
    any_lake.sql("INSERT INTO lake.t VALUES (1, '2026-01-05'), (2, '2026-01-06');" * 2)
    assert chosen(any_lake, "k='2026-1-5'") == ["k=2026-01-05"]
