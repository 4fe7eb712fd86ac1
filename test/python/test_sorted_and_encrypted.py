"""Sorted tables and encrypted lakes."""

from pathlib import Path

import pytest
from inspection import live, methods

from harness import stray_files, unchanged


@pytest.mark.parametrize("keys", ["id % 7 DESC, id", "nullif(label, 'row 3') NULLS FIRST", "backwards(label)"])
def test_the_output_follows_the_sort_keys_and_keeps_ids_and_deletes(lake, keys):
    lake.sql("CREATE MACRO lake.backwards(text) AS reverse(text)")
    lake.fill(files=3, rows=10)
    lake.sql(f"DELETE FROM lake.t WHERE id % 4 = 1; ALTER TABLE lake.t SET SORTED BY ({keys})")
    with unchanged(lake):
        assert methods(lake.merge(verify=True)) == {"engine"}
    lake.sql("USE lake")
    stored = f"SELECT id FROM '{lake.files()[0]}'"
    assert lake.column(stored) == lake.column(f"{stored} ORDER BY {keys}") != list(range(30))


def test_a_sort_key_may_have_been_renamed_or_added_since(lake):
    lake.fill(files=2, rows=5)
    lake.sql("ALTER TABLE lake.t RENAME id TO key; ALTER TABLE lake.t ADD COLUMN extra INTEGER")
    lake.sql("ALTER TABLE lake.t SET SORTED BY (extra, key DESC)")
    with unchanged(lake):
        lake.merge()
    assert lake.column("SELECT key FROM lake.t") == list(range(9, -1, -1))


def test_a_sort_larger_than_the_databases_memory_leaves_no_temporary_file(lake, tmp_path):
    lake.sql("CREATE TABLE lake.t (key VARCHAR, padding VARCHAR)")
    for file in range(4):
        lake.sql(f"INSERT INTO lake.t SELECT md5((i * 4 + {file})::VARCHAR), repeat('x', 400) FROM range(150_000) r(i)")
    lake.sql("ALTER TABLE lake.t SET SORTED BY (key)")
    lake.sql(f"SET temp_directory = '{tmp_path}/spill'; SET memory_limit = '200MB'; SET threads = 2")
    lake.merge()
    assert list(tmp_path.rglob("*")) == []
    assert lake.value("SELECT bool_and(before <= key) FROM (SELECT key, lag(key) OVER () AS before FROM lake.t)")


@pytest.mark.parametrize(
    ("rows", "key", "method"),
    [
        (10, None, "recode"),
        (5000, None, "stitch"),
        (10, "label", "recode"),
        (10, "reverse(label)", "engine"),
        (10, "(label COLLATE nocase)", "engine"),
    ],
)
def test_outputs_of_an_encrypted_lake_have_fresh_keys_and_no_plaintext(open_lake, rows, key, method):
    lake = open_lake(encrypted=True)
    lake.sql("CALL lake.set_option('parquet_compression', 'uncompressed')")
    lake.fill(files=2, rows=rows)
    lake.sql("DELETE FROM lake.t WHERE id = 1")
    if key:
        lake.sql(f"ALTER TABLE lake.t SET SORTED BY ({key} DESC); CALL enable_logging('QueryLog')")
    settings = lake.sql("SELECT name, value FROM duckdb_settings()")
    lake.merge(dry_run=True)
    assert lake.sql("SELECT name, value FROM duckdb_settings()") == settings
    keys = [file["encryption_key"] for kind in ("data", "delete") for file in live(lake, kind)]
    with unchanged(lake):
        assert methods(lake.merge(verify=True)) == {method}
    keys += [file["encryption_key"] for kind in ("data", "delete") for file in live(lake, kind)]
    assert len(set(keys) - {None}) == 5
    assert not any(secret in message for secret in keys for message in lake.column("SELECT message FROM duckdb_logs"))
    assert not any(b"row 7" in Path(path).read_bytes() for path in lake.stored_files())
    assert lake.sql("SELECT name, value FROM duckdb_settings()") == settings
    with unchanged(lake):
        assert len(lake.rewrite(delete_threshold=0, verify=True)) == 1


@pytest.mark.parametrize("key", ["id", "id + 1"])
def test_more_encrypted_files_than_one_statement_reads_are_sorted_as_one(open_lake, key):
    lake = open_lake(encrypted=True)
    lake.fill(files=70, rows=2)
    lake.sql(f"DELETE FROM lake.t WHERE id IN (1, 139); ALTER TABLE lake.t SET SORTED BY ({key} DESC)")
    lake.merge(verify=True)
    assert lake.sql("SELECT id, rowid FROM lake.t") == [(i, i) for i in range(138, -1, -1) if i != 1]
    assert stray_files(lake) == set()


@pytest.mark.parametrize(
    ("files", "encrypted", "key"), [(3, False, "id"), (3, False, "id // 3"), (70, True, "id // 3")]
)
@pytest.mark.parametrize("straggler", [False, True])
def test_rows_that_are_in_order_already_are_not_sorted(open_lake, files, encrypted, key, straggler):
    lake = open_lake(encrypted=encrypted)
    lake.fill(files=files - 1, rows=4)
    lake.sql(f"INSERT INTO lake.t VALUES ({-5 if straggler else 1000}, 'last')")
    lake.sql(f"ALTER TABLE lake.t SET SORTED BY ({key})")
    assert methods(lake.merge(verify=True)) == {"engine" if straggler and key != "id" else "recode"}
    assert lake.column("SELECT id FROM lake.t") == lake.column("SELECT id FROM lake.t ORDER BY id")
    assert (live(lake, "data")[0]["row_id_start"] is None) == straggler


@pytest.mark.parametrize(
    ("setup", "key", "values"),
    [
        ("SELECT 1", "lower(v) COLLATE noaccent", ["f", "é"]),
        ("CREATE MACRO lake.folded(text) AS text::VARCHAR COLLATE nocase", "folded(v)", ["B", "a"]),
        ("SET GLOBAL default_collation = 'nocase'", "v", ["B", "a"]),
        ("CREATE MACRO backwards(text) AS reverse(text)", "backwards(v)", ["ab", "ba"]),
        ("SELECT 1", "v COLLATE de", ["z", "ä"]),
        ("SELECT 1", "v COLLATE sv.nocase", ["Ä", "z"]),
        ("SELECT 1", "v COLLATE nfc", ["e\u0301", "f"]),
    ],
)
def test_sort_keys_mean_what_they_mean_to_the_caller(lake, setup, key, values):
    lake.sql(f"{setup}; CREATE TABLE lake.t (v VARCHAR)")
    for value in values:
        lake.sql("INSERT INTO lake.t VALUES (?)", value)
    lake.sql(f"ALTER TABLE lake.t SET SORTED BY (({key}))")
    lake.merge()
    assert lake.column("FROM lake.t") == values[::-1]


def test_row_ids_that_sorting_has_moved_take_little_room(lake):
    lake.sql("CREATE TABLE lake.t AS SELECT 2 AS key FROM range(100_000); INSERT INTO lake.t SELECT 1 FROM lake.t")
    lake.sql("ALTER TABLE lake.t SET SORTED BY (key)")
    (row,) = lake.merge(verify=True)
    assert row["bytes_written"] < 20_000
