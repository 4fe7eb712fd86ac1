"""Where new files go, and that staged ones do not stay."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import Lake, stray_files, unchanged, wait_until
from harness.child import Child


def test_long_partition_values_get_folders_of_their_own(lake):
    values = ["語" * 29, "語" * 300 + "a", "語" * 300 + "b", "x/" * 200]
    lake.sql("CREATE TABLE lake.t (k VARCHAR, id INTEGER); ALTER TABLE lake.t SET PARTITIONED BY (k)")
    # DuckLake itself cannot make these folders.
    lake.sql("CALL lake.set_option('hive_file_pattern', false)")
    for number in range(2):
        lake.sql("INSERT INTO lake.t SELECT unnest(?), ?", values, number)
    lake.sql("CALL lake.set_option('hive_file_pattern', true)")
    with unchanged(lake):
        assert len(lake.merge()) == len(values)
    folders = {Path(path).parent.name for path in lake.files()}
    assert len(folders) == len(values)
    assert "k=" + values[0] in folders


def test_a_long_value_in_an_imported_path_is_kept(lake, tmp_path):
    lake.sql("CREATE TABLE lake.t (id BIGINT, k VARCHAR); ALTER TABLE lake.t SET PARTITIONED BY (k)")
    folder = tmp_path / f"k={'語' * 29}"
    folder.mkdir()
    for number in range(2):
        pq.write_table(pa.table({"id": [number]}), folder / f"{number}.parquet")
    lake.sql(f"CALL ducklake_add_data_files('lake', 't', '{folder}/*.parquet', hive_partitioning => true)")
    with unchanged(lake):
        lake.merge()
    assert len(lake.files()) == 1


@pytest.mark.parametrize("store", ["local", "s3"])
def test_the_next_call_removes_the_staged_file_of_a_terminated_one(open_lake, tmp_path, monkeypatch, store):
    lake = open_lake(store=store)
    lake.fill(files=2, rows=20_000)
    lake.sql("ALTER TABLE lake.t SET SORTED BY (reverse(label))")
    lake.close()
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    folder = Path(lake.store.path) if store == "local" else tmp_path

    def staged():
        return list(folder.rglob("*-staged.*"))

    with Child(Lake, lake.catalog, lake.store) as child:
        # At this rate the outputs would take hours, and the staged file is there until they are done.
        child.start(Lake.call, "compact_lake", policy="bin_pack", max_bytes_per_second=10)
        wait_until(lambda: len(staged()) == 2)
        child.process.terminate()
        child.process.wait()
    assert len(staged()) == 2
    lake.reopen()
    assert [row["status"] for row in lake.merge()] == ["merged"]
    assert staged() == []
    assert not any("staged" in path for path in stray_files(lake))
