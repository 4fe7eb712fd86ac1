"""What DuckLake reads wrong, and reads right after a compaction. Old list layouts are in test_legacy_lists.py."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import handmade
from harness.handmade import Statistics, field

FASTPARQUET = "fastparquet-python version 2026.11.0 (build 0)"
#: Old writers compared text as signed bytes, which puts 'é' first.
SIGNED_ORDER = (["a", "z", "é"], Statistics("é", "z", deprecated=True), "parquet-mr version 1.6.0")
#: fastparquet's bounds of an ordered categorical are its first and last category.
CATEGORY_ORDER = (["low", "mid", "high"], Statistics("low", "high", deprecated=True), FASTPARQUET)


@pytest.mark.parametrize("copies", [1, 5000])
@pytest.mark.parametrize(("words", "bounds", "writer"), [SIGNED_ORDER, CATEGORY_ORDER], ids=["signed", "categories"])
def test_a_filter_finds_the_rows_that_a_files_wrong_bounds_hid(lake, tmp_path, words, bounds, writer, copies):
    lake.sql("CREATE TABLE lake.t (word VARCHAR); INSERT INTO lake.t VALUES ('A'), ('ü')")
    rows = [{"word": word} for word in words * copies]
    handmade.write(tmp_path / "a.parquet", [field("optional binary word (UTF8)")], rows, {"word": bounds}, writer)
    lake.call("ducklake_add_data_files", "t", tmp_path / "a.parquet")

    def found():
        return [lake.value("SELECT count(*) FROM lake.t WHERE word = ?", word) for word in words]

    assert 0 in found()
    lake.merge()
    assert found() == [copies] * len(words)


def test_a_list_of_structs_that_share_no_field_with_the_table_keeps_its_structs(lake, tmp_path):
    lake.sql("CREATE TABLE lake.t (id BIGINT, c STRUCT(x BIGINT)[]); INSERT INTO lake.t VALUES (0, [{x: 1}])")
    pq.write_table(pa.table({"id": [1, 2, 3], "c": [[{"y": 1}, None], [], None]}), tmp_path / "a.parquet")
    lake.call("ducklake_add_data_files", "t", tmp_path / "a.parquet", allow_missing=True, ignore_extra_columns=True)
    right = [[{"x": 1}], [{"x": None}, None], [], None]
    assert lake.column("SELECT c FROM lake.t ORDER BY id") != right
    lake.merge()
    assert lake.column("SELECT c FROM lake.t ORDER BY id") == right


def test_a_filter_finds_the_rows_of_an_older_bucket_count_once_they_are_repartitioned(lake):
    lake.sql("CREATE TABLE lake.t (id INTEGER); ALTER TABLE lake.t SET PARTITIONED BY (bucket(2, id))")
    lake.sql("INSERT INTO lake.t FROM range(12); ALTER TABLE lake.t SET PARTITIONED BY (bucket(3, id))")

    def found():
        return [lake.value(f"SELECT count(*) FROM lake.t WHERE id = {wanted}") for wanted in range(12)]

    assert 0 in found()
    lake.call("reorganize_files")
    assert found() == [1] * 12
