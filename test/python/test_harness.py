"""The checks that judge every other test must be able to fail."""

from pathlib import Path

import pytest

from harness import sqllogic, unchanged


@pytest.fixture
def stock(open_lake):
    lake = open_lake(compactor=False)
    lake.fill(files=2)
    return lake


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        ("UPDATE {}.ducklake_data_file SET row_id_start = row_id_start + 1", "SELECT rowid, snapshot_id"),
        ("UPDATE {}.ducklake_data_file SET begin_snapshot = 3", "ducklake_table_changes"),
        ("UPDATE {}.ducklake_file_column_stats SET max_value = '150' WHERE max_value = '199'", '"id" >= '),
        ("UPDATE {}.ducklake_data_file SET file_size_bytes = file_size_bytes + 1", "size"),
        ("INSERT INTO {}.ducklake_file_partition_value (data_file_id) VALUES (99)", "data file that is gone"),
    ],
)
def test_a_damaged_catalog_is_noticed(stock, damage, complaint):
    with pytest.raises(AssertionError, match=complaint), unchanged(stock):
        stock.sql(damage.format(stock.metadata))


def test_a_stray_file_is_noticed(stock):
    with pytest.raises(AssertionError, match="left behind"), unchanged(stock):
        Path(stock.store.path, "stray.parquet").touch()


def test_a_missing_file_is_noticed(stock):
    with pytest.raises(AssertionError, match="could not be read"), unchanged(stock):
        Path(stock.files()[0]).unlink()


@pytest.mark.parametrize(
    "script",
    [
        "query I\nSELECT 1\n----\n2",
        "query I\nSELECT 1\n----",
        "query I\nSELECT 1, 2 LIMIT 0\n----",
        "statement ok\nSELECT nothing",
        "statement error\nSELECT 1\n----\nBinder",
        "statement error\nSELECT nothing\n----\nanother cause",
        "loop i 0 2\n\nquery I\nSELECT ${i}\n----\n0\n\nendloop",
        "mode skip",
    ],
)
def test_a_wrong_sqllogictest_record_fails(script, tmp_path):
    (tmp_path / "wrong.test").write_text(script)
    with pytest.raises(AssertionError, match=r"wrong\.test:\d"):
        sqllogic.run(tmp_path / "wrong.test", tmp_path)
