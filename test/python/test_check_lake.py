"""`check_lake` finds each kind of damage, and none in a healthy lake."""

from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from upkept import INLINING, add_orphan, backdate_files, catalog_rows, neglect


def errors(lake, *table, **named):
    return [row for row in lake.call("check_lake", *table, **named) if row["severity"] == "error"]


@pytest.mark.parametrize(
    ("catalog", "store", "options"),
    [("duckdb", "local", {"encrypted": True}), ("sqlite", "local", {}), ("postgres", "s3", {})],
)
def test_a_healthy_lake_has_no_error_and_is_not_changed(open_lake, catalog, store, options):
    lake = open_lake(catalog, store, **INLINING, **options)
    orphan = neglect(lake)
    lake.sql("CALL ducklake_flush_inlined_data('lake')")
    lake.rewrite()
    lake.sql(
        """CREATE TABLE lake.kinds AS
           SELECT i::INTEGER AS widened, (i / 10)::FLOAT AS f, if(i = 3, 'nan'::DOUBLE, i) AS d, i % 2 = 0 AS b,
                  repeat('é', 300) || i AS long, encode(chr(200 + i::INTEGER)) AS bytes, uuid() AS u, [i, NULL] AS l,
                  if(i > 0, {'a': i}, NULL) AS s, DATE '2020-01-01' + i::INTEGER AS day, now() AS t,
                  (i / 7)::DECIMAL(30, 5) AS n, i::HUGEINT AS h, to_days(i::INTEGER) AS span, NULL::INTEGER AS nothing
           FROM range(20) r(i);
           ALTER TABLE lake.kinds ALTER widened TYPE BIGINT;
           ALTER TABLE lake.kinds ADD COLUMN added INTEGER DEFAULT 5;
           ALTER TABLE lake.kinds SET PARTITIONED BY (b);
           INSERT INTO lake.kinds FROM lake.kinds;
           CALL lake.set_option('write_deletion_vectors', true, table_name => 'kinds');
           DELETE FROM lake.kinds WHERE widened > 5;
           ALTER TABLE lake.kinds RENAME TO renamed"""
    )
    before = (lake.stored_files(), catalog_rows(lake))
    lake.options["read_only"] = True
    lake.reopen()
    for deep in (False, True):
        rows = lake.call("check_lake", deep=deep)
        assert [(row["severity"], row["path"]) for row in rows if "index" not in row["problem"]] == [("advice", orphan)]
    assert (lake.stored_files(), catalog_rows(lake)) == before


def test_an_imported_file_is_healthy(lake, tmp_path):
    (tmp_path / "part=7").mkdir()
    pq.write_table(pa.table({"label": ["a", None, "ü"], "id": pa.array([1, 2, 3], "int32")}), tmp_path / "part=7/f")
    lake.sql("CREATE TABLE lake.t (id BIGINT, label VARCHAR, part INTEGER)")
    lake.call("ducklake_add_data_files", "t", tmp_path / "part=7/f", hive_partitioning=True)
    assert lake.call("check_lake", deep=True) == []


def import_odd_types(lake, path, **how):
    """As Arrow stores them, and DuckDB does not."""
    amounts = [Decimal("-1.50"), None, Decimal("300.25")]
    columns = {
        "image": ("BLOB", pa.array([b"\x00\xff", None, b"zz"])),
        "note": ("VARCHAR", pa.array(["a" * 300, None, "é" * 300])),
        "notes": ("VARCHAR[]", pa.array([["a" * 300, "b" * 300], [], None])),
        "small": ("DECIMAL(5, 2)", pa.array(amounts, pa.decimal128(5, 2))),
        "medium": ("DECIMAL(18, 2)", pa.array(amounts, pa.decimal128(18, 2))),
        "wide": ("DECIMAL(20, 2)", pa.array(amounts, pa.decimal128(20, 2))),
        "seen": ("TIMESTAMPTZ", pa.array([-1000, None, 2000], pa.timestamp("ms", "UTC"))),
    }
    pq.write_table(pa.table({name: values for name, (_, values) in columns.items()}), path, **how)
    lake.sql(f"CREATE TABLE lake.t ({', '.join(f'{name} {kind}' for name, (kind, _) in columns.items())})")
    lake.call("ducklake_add_data_files", "t", path)


@pytest.mark.parametrize("as_integers", [False, True])
def test_statistics_that_are_right_or_that_no_filter_uses_are_no_error(lake, tmp_path, as_integers):
    import_odd_types(lake, tmp_path / "odd.parquet", store_decimal_as_integer=as_integers)
    lake.sql("CREATE TABLE lake.u AS FROM (VALUES (to_hours(1), TIMETZ '12:00:00+00'), (NULL, NULL)) v(took, opens)")
    assert lake.sql("SELECT count(*) FROM lake.u WHERE took IS NULL AND opens IS NULL") == [(1,)]
    assert lake.call("check_lake", deep=True) == []


@pytest.mark.damages_lake
def test_a_deep_check_finds_wrong_bounds_in_an_imported_file(lake, tmp_path):
    import_odd_types(lake, tmp_path / "odd.parquet")
    wrong = {"note": "é" * 299, "small": "300.24", "medium": "300.24", "wide": "-1", "seen": "1970-01-01 00:00:01+00"}
    for name, bound in wrong.items():
        lake.sql(
            f"""UPDATE {lake.metadata}.ducklake_file_column_stats SET max_value = ?
                WHERE column_id = (SELECT column_id FROM {lake.metadata}.ducklake_column WHERE column_name = ?)""",
            bound,
            name,
        )
    assert [row["problem"].split("'")[2] for row in errors(lake, deep=True)] == list(wrong)


@pytest.mark.parametrize("where", ["inlined", "in both", "in the file"])
def test_a_delete_that_is_recorded_twice_is_an_error_that_its_remedy_ends(open_lake, where):
    lake = open_lake(**INLINING)
    lake.fill(files=1)
    lake.sql("DELETE FROM lake.t WHERE id < 20; DELETE FROM lake.t WHERE id = 50")
    inlined = f"{lake.metadata}.ducklake_inlined_delete_1"
    lake.sql(f"INSERT INTO {inlined} SELECT * REPLACE ({7 if where == 'in both' else 50} AS row_id) FROM {inlined}")
    if where == "in the file":
        lake.sql(f"DELETE FROM {inlined}")
        path = lake.value("SELECT delete_file FROM ducklake_list_files('lake', 't')")
        pq.write_table(pq.read_table(path).take([0, *range(20)]), path)
        figures = f"delete_count = 21, footer_size = NULL, file_size_bytes = {Path(path).stat().st_size}"
        lake.sql(f"UPDATE {lake.metadata}.ducklake_delete_file SET {figures}")
    (row,) = errors(lake)
    assert (row["path"], row["problem"]) == (
        lake.files()[0],
        "1 of its deletes are recorded twice, so count(*) is too low",
    )
    lake.rewrite(delete_threshold=0)
    assert errors(lake, deep=True) == []
    assert lake.value("SELECT count(*) FROM lake.t") == len(lake.sql("FROM lake.t"))


@pytest.mark.damages_lake
def test_two_live_delete_files_of_one_data_file_are_an_error(lake):
    lake.fill(files=1)
    deletes = f"{lake.metadata}.ducklake_delete_file"
    lake.sql(
        f"DELETE FROM lake.t WHERE id < 20; INSERT INTO {deletes} SELECT * REPLACE (9 AS delete_file_id) FROM {deletes}"
    )
    assert len(lake.sql("FROM lake.t")) == 160
    (row,) = errors(lake)
    assert "2 delete files at once" in row["problem"]


@pytest.mark.damages_lake
@pytest.mark.parametrize("damage", ["missing", "truncated", "footer"])
@pytest.mark.parametrize("which", ["data", "deletes", "ended"])
def test_a_bad_file_is_an_error_by_name(lake, which, damage):
    lake.fill(files=3)
    lake.fill("other", files=1)
    ended, data, _ = lake.files()
    lake.sql("DELETE FROM lake.t WHERE id < 100 OR id = 250")
    deletes = lake.value("SELECT max(delete_file) FROM ducklake_list_files('lake', 't')")
    path = Path({"data": data, "deletes": deletes, "ended": ended}[which])
    content = path.read_bytes()
    path.unlink()
    if damage != "missing":
        path.write_bytes(content[:-20] if damage == "truncated" else content[:-200] + bytes([255]) * 200)
    for deep in (False, True):
        (row,) = lake.call("check_lake", deep=deep)
        assert (row["severity"], row["schema_name"], row["table_name"]) == ("error", "main", "t")
        assert row["path"] == str(path)
        assert "restore" in row["remedy"]
    assert lake.call("check_lake", "other") == []


@pytest.mark.damages_lake
@pytest.mark.parametrize(
    ("table", "column"),
    [("data_file", name) for name in ("record_count", "file_size_bytes", "footer_size")]
    + [("delete_file", name) for name in ("delete_count", "file_size_bytes", "footer_size")],
)
def test_a_figure_that_disagrees_with_the_file_is_an_error(lake, table, column):
    lake.fill(files=1)
    lake.sql(f"DELETE FROM lake.t WHERE id < 5; UPDATE {lake.metadata}.ducklake_{table} SET {column} = {column} + 1")
    (row,) = errors(lake)
    assert row["path"].endswith(lake.value(f"SELECT path FROM {lake.metadata}.ducklake_{table}"))


@pytest.mark.damages_lake
def test_rows_that_name_nothing_are_found(any_lake):
    lake = any_lake
    lake.fill(files=2)
    lake.sql(f"DELETE FROM lake.t WHERE id < 5; DELETE FROM {lake.metadata}.ducklake_data_file WHERE data_file_id = 0")
    found = {
        row["problem"].split()[3]: row["severity"] for row in lake.call("check_lake") if "name a" in row["problem"]
    }
    assert found == {"ducklake_delete_file": "error", "ducklake_file_column_stats": "warning"}


def test_an_old_orphan_is_a_warning(lake):
    lake.fill(files=1)
    orphan = add_orphan(lake)
    backdate_files([orphan], hours=2)
    (row,) = lake.call("check_lake")
    assert (row["severity"], row["table_name"], row["path"]) == ("warning", "t", orphan)
    assert "orphans_older_than" in row["remedy"]


@pytest.mark.damages_lake
def test_only_a_deep_check_finds_a_damaged_page(lake):
    lake.fill(files=2, rows=30_000)
    path = Path(lake.files()[0])
    content = bytearray(path.read_bytes())
    content[50:2000] = bytes([255]) * 1950
    path.write_bytes(content)
    assert errors(lake) == []
    assert [row["path"] for row in errors(lake, deep=True)] == [str(path)]


@pytest.mark.damages_lake
@pytest.mark.parametrize(
    ("table", "change", "words"),
    [
        ("file", "max_value = '99' WHERE column_id = 1", "column 'id' have a maximum below"),
        ("file", "min_value = 'row 2' WHERE column_id = 2", "column 'label' have a minimum above"),
        ("file", "min_value = 'soon' WHERE column_id = 1", "no value of its type"),
        ("file", "null_count = 0", "deny the NULLs"),
        ("table", "max_value = '99' WHERE column_id = 1", "the table's statistics for column 'id'"),
    ],
)
def test_a_deep_check_finds_bounds_that_lose_rows(lake, table, change, words):
    lake.sql("CREATE TABLE lake.t AS SELECT i AS id, if(i > 0, 'row ' || i, NULL) AS label FROM range(101) r(i)")
    lake.sql(f"UPDATE {lake.metadata}.ducklake_{table}_column_stats SET {change}")
    assert errors(lake) == []
    (row,) = errors(lake, deep=True)
    assert words in row["problem"]
    assert row["path"] == lake.files()[0]


def test_the_advised_indexes_can_be_created_and_end_the_advice(open_lake, postgres):
    database = postgres.database()
    lake = open_lake(postgres.catalog(database), metadata_schema="Odd name")
    lake.fill(files=1)
    rows = lake.call("check_lake")
    assert {row["severity"] for row in rows} == {"advice"}
    assert "ducklake_file_column_stats (table_id, column_id)" in rows[0]["remedy"]
    with postgres.connect(database) as server:
        server.execute('CREATE INDEX ON "Odd name".ducklake_file_column_stats (data_file_id, table_id, column_id)')
        assert lake.call("check_lake") == rows
        for row in rows:
            server.execute(row["remedy"])
    assert lake.call("check_lake") == []
