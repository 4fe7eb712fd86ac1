"""Readers that share no code with DuckDB: pyarrow on the files, and ducklake-sdk on the lake."""

from pathlib import Path

import ducklake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import Store

COLUMNS = """i AS id, 'kind' || i % 5 AS kind, if(i % 7 = 0, NULL, md5(i::VARCHAR)) AS text, i / 4 AS amount,
             TIMESTAMP '2026-01-01' + to_seconds(i) AS seen"""
NESTED = ", range(i % 3) AS items, {'x': i % 9, 'name': 'n' || i % 4} AS point"


def fill(lake, rows, columns=COLUMNS):
    lake.sql(f"CREATE TABLE lake.t AS SELECT {columns} FROM range(0) r(i)")
    for file in range(3):
        lake.sql(f"INSERT INTO lake.t SELECT {columns} FROM range({file * rows}, {(file + 1) * rows}) r(i)")


@pytest.mark.parametrize(("rows", "method"), [(100, "recode"), (10_000, "stitch"), (70_000, "copy")])
def test_pyarrow_reads_an_output_as_it_read_the_inputs(lake, rows, method):
    fill(lake, rows, COLUMNS + NESTED)
    before = pq.read_table(sorted(lake.files()))
    assert [group["method"] for group in lake.merge()] == [method]
    (output,) = lake.files()
    assert pq.read_table(output, columns=before.column_names, page_checksum_verification=True).equals(before)
    assert pq.read_table(output, filters=[("id", ">=", 3 * rows - 5)]).num_rows == 5


@pytest.mark.parametrize("rows", [100, 10_000, 70_000])
def test_pyarrow_finds_a_flipped_bit_in_each_column_of_an_output(lake, rows):
    fill(lake, rows, COLUMNS + NESTED)
    lake.merge()
    path = Path(*lake.files())
    group = pq.read_metadata(path).row_group(0)
    for chunk in map(group.column, range(group.num_columns)):
        content = bytearray(path.read_bytes())
        content[(chunk.dictionary_page_offset or chunk.data_page_offset) + chunk.total_compressed_size - 1] ^= 1
        with pytest.raises(OSError, match="CRC"):
            pq.read_table(pa.BufferReader(content), page_checksum_verification=True)


def read(lake, at=None):
    url = "sqlite:///" + lake.catalog.address.removeprefix("sqlite:")
    return ducklake.connect(url, at=at).table("t").read_polars().sort("id").rows()


@pytest.mark.parametrize("rows", [100, 10_000])
def test_a_second_client_reads_the_lake_after_a_merge_and_a_rewrite(open_lake, tmp_path, rows):
    # The client loses the last folder of a data path that is no URL.
    lake = open_lake("sqlite", Store(f"{tmp_path.as_uri()}/data/"))
    fill(lake, rows)
    lake.sql("DELETE FROM lake.t WHERE id % 4 = 1")
    latest, expected = lake.snapshots()[-1], lake.sql("FROM lake.t ORDER BY id")
    for compact in (lake.merge, lake.rewrite):
        assert compact()
        # It reads no snapshot column, so it cannot travel into the span of a merged file, whoever merged it.
        assert read(lake) == read(lake, at=latest) == expected
