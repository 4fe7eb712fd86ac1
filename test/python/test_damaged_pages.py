"""A flipped bit in one input never reaches the rows of another."""

import os
import random
from pathlib import Path

import pyarrow.parquet as pq
import pytest

SEEDS = range(*map(int, os.environ.get("SEEDS", "0:12").split(":")))
ROWS = 5000


def fill(lake, codec="uncompressed"):
    """Three files, of which the second is given."""
    lake.sql(f"SET enable_external_file_cache = false; CALL lake.set_option('parquet_compression', '{codec}')")
    lake.sql("CREATE TABLE lake.t (day INTEGER, kind VARCHAR, note VARCHAR, items BIGINT[])")
    for day in range(3):
        lake.sql(
            f"""INSERT INTO lake.t
                SELECT {day}, ['click', 'view', 'purchase', NULL][1 + i % 4], md5(i::VARCHAR),
                       range(4 * i, 4 * i + i % 4)
                FROM range({day * ROWS}, {(day + 1) * ROWS}) r(i)"""
        )
    return Path(sorted(lake.files())[1])


def flip(path, offset, bit):
    content = bytearray(path.read_bytes())
    content[offset] ^= bit
    path.write_bytes(content)


def healthy_rows(lake):
    return lake.sql(
        "SELECT rowid, hash(t) FROM lake.t t WHERE day = 0 UNION ALL SELECT rowid, hash(t) FROM lake.t t WHERE day = 2"
    )


def failures(groups):
    return " ".join(group["reason"] for group in groups if group["status"] == "failed")


@pytest.mark.parametrize("check_pages", [False, True])
def test_a_damaged_dictionary_is_refused_by_the_name_of_its_file(lake, check_pages):
    path = fill(lake)
    before = healthy_rows(lake)
    flip(path, path.read_bytes().index(b"purchase"), 128)
    assert path.name in failures(lake.merge(on_error="report", check_pages=check_pages))
    assert healthy_rows(lake) == before


@pytest.mark.parametrize("function", ["merge_adjacent_files", "compact_lake", "maintain_lake"])
def test_damage_in_a_page_that_is_copied_is_found_by_default(lake, function):
    path = fill(lake)
    flip(path, path.read_bytes().index(lake.value("SELECT md5('7000')").encode()), 128)
    lake.call("set_compaction_policy", policy="bin_pack")
    assert path.name in failures(lake.call(function, on_error="report"))


def test_a_stored_check_pages_holds_for_its_own_table_in_any_function(lake):
    path = fill(lake)
    flip(path, path.read_bytes().index(lake.value("SELECT md5('7000')").encode()), 128)
    lake.fill("other", files=2)
    lake.call("set_compaction_policy", "other", check_pages=False)
    assert path.name in failures(lake.call("compact_lake", policy="bin_pack", on_error="report"))


def test_a_damaged_repetition_level_is_refused_without_check_pages(lake):
    path = fill(lake)
    flip(path, pq.read_metadata(path).row_group(0).column(3).data_page_offset + 40, 1)
    assert "count of rows" in failures(lake.merge(on_error="report", check_pages=False))


@pytest.mark.parametrize("seed", SEEDS)
def test_with_check_pages_a_random_flip_is_refused_or_changes_only_its_own_rows(lake, seed):
    chance = random.Random(seed)
    path = fill(lake, chance.choice(["uncompressed", "snappy", "zstd"]))
    before = healthy_rows(lake)
    chunk = pq.read_metadata(path).row_group(0).column(chance.randint(1, 3))
    reach = min(chunk.total_compressed_size, chance.choice([60, 2000, 1 << 20]))
    flip(
        path,
        (chunk.dictionary_page_offset or chunk.data_page_offset) + chance.randrange(reach),
        1 << chance.randrange(8),
    )
    refused = failures(lake.merge(on_error="report", check_pages=True))
    assert healthy_rows(lake) == before
    if refused:
        assert path.name in refused
    else:
        assert lake.value("SELECT count(hash(t)) FROM lake.t t") == 3 * ROWS
