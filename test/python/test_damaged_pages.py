"""A flipped bit in one input never reaches the rows of another, and no checksum of ours vouches for it."""

import os
import random
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

SEEDS = range(*map(int, os.environ.get("SEEDS", "0:9").split(":")))
ROWS = 5000

pytestmark = pytest.mark.damages_lake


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


#: Columns with and without a dictionary, NULLs and lists, and each type whose values DuckDB validates.
VARIED = """i AS id, hash(i) / 7 AS ratio, if(i % 5 = 0, NULL, hash(i)::VARCHAR) AS digits, i % 3 = 0 AS flag,
            'wört ' || hash(i) % 11 AS word, 'é' || i AS accented, NULL::INTEGER AS never, range(i, i + i % 3) AS items,
            [{'x': i % 7, 'y': i::VARCHAR}, NULL][:i % 3] AS points, ('{"a": [' || i || ', "b"]}')::JSON AS document,
            make_timestamp(i * 1000)::TIMESTAMP_MS AS seen"""
GEOMETRY = ", ('LINESTRING (0 0, 1 ' || i || ')')::GEOMETRY AS line"
PARTITIONS = int(os.environ.get("FLIPS", "16"))


def flip_in_a_page(chance, path):
    """Headers and levels come first in a page, and get more than their share."""
    group = pq.read_metadata(path).row_group(0)
    chunk = group.column(chance.randrange(group.num_columns))
    first = chunk.dictionary_page_offset or chunk.data_page_offset
    start = chance.choice([first, chunk.data_page_offset])
    reach = min(first + chunk.total_compressed_size - start, chance.choice([24, 60, 1 << 20, 1 << 20]))
    offset, bit = start + chance.randrange(reach), 1 << chance.randrange(8)
    flip(path, offset, bit)
    return f"{chunk.path_in_schema}, byte {offset - start} of the page at {start - first}, bit {bit}"


def duckdb_reads(path):
    # Some damage ends a whole database, so each file gets its own.
    with duckdb.connect(config={"threads": 1}) as con:
        try:
            con.execute("SELECT max(hash(COLUMNS(*))) FROM read_parquet(?)", [str(path)]).fetchall()
        except (duckdb.Error, UnicodeDecodeError):
            return False
    return True


def fill_partitions(lake, chance, folder, rows, codec, imported):
    """Two files in each partition, of which one is given."""
    columns = VARIED if imported else VARIED + GEOMETRY
    lake.sql(f"CREATE TABLE source AS SELECT {columns} FROM range({rows}) r(i)")
    lake.sql("CREATE TABLE lake.t AS SELECT *, 0 AS part FROM source LIMIT 0")
    lake.sql("ALTER TABLE lake.t SET PARTITIONED BY (part)")
    if not imported:
        lake.sql(f"SET threads = 1; CALL lake.set_option('parquet_version', {chance.choice([1, 2])})")
    for number in range(2):
        for part in range(PARTITIONS):
            if not imported:
                lake.sql(f"INSERT INTO lake.t SELECT *, {part} FROM source")
                continue
            path = folder / f"part={part}" / f"{part}-{number}.parquet"
            path.parent.mkdir(exist_ok=True)
            table = lake.con.sql("FROM source").to_arrow_table()
            documents = table["document"].cast(pa.json_())
            pq.write_table(
                table.set_column(table.column_names.index("document"), "document", documents),
                path,
                compression=codec.replace("uncompressed", "none"),
                data_page_version=chance.choice(["1.0", "2.0"]),
                use_dictionary=chance.random() < 0.5,
            )
            lake.call("ducklake_add_data_files", "t", path, hive_partitioning=True)
    return list({path.parent: path for path in map(Path, sorted(lake.files()))}.values())


@pytest.mark.parametrize("seed", SEEDS)
def test_an_input_that_duckdb_cannot_read_is_set_aside(lake, tmp_path, seed):
    """Each flip has a task of its own, since after two failures a task reads its inputs in another way."""
    chance = random.Random(seed)
    codec = ["snappy", "uncompressed", "zstd"][seed // 3 % 3]
    # Files that are copied, stitched and recoded.
    rows, row_group_rows = [(2048, 2048), (6144, 122_880), (200, 122_880)][seed % 3]
    lake.sql(f"SET enable_external_file_cache = false; CALL lake.set_option('parquet_compression', '{codec}')")
    lake.sql(f"CALL lake.set_option('parquet_row_group_size', {row_group_rows})")
    victims = fill_partitions(lake, chance, tmp_path, rows, codec, imported=seed % 4 == 3)
    flips = {path: flip_in_a_page(chance, path) for path in victims}
    unreadable = [path for path in victims if not duckdb_reads(path)]
    assert unreadable

    refused = failures(lake.merge(on_error="report"))
    assert [flips[path] for path in unreadable if path.name not in refused] == []
    for path in map(Path, lake.files()):
        assert path in victims or duckdb_reads(path), flips[next(v for v in victims if v.parent == path.parent)]


def test_an_unknown_encoding_is_refused_even_for_levels_that_a_column_lacks(lake):
    path = fill(lake)
    encodings_of_levels = b"\x15\x06\x15\x06"
    flip(path, path.read_bytes().index(encodings_of_levels) + 3, 64)
    assert not duckdb_reads(path)
    assert path.name in failures(lake.merge(on_error="report"))


@pytest.mark.parametrize(
    "text",
    [
        *["1", "-0.5e+7", "1e999", "01", "1.", "-", "+1", "", " ", "nul", "True", "NaN", "-infinity", "Inf", "infinit"],
        *["[]", "[1,]", "[,]", "[1,,]", "[1 2]", "[[1],]", "[1}", "[", "]", "1,", "[],", "[" * 500 + "]" * 500],
        *['{"a" : 1 , }', '{"a"}', '{"a":}', "{,}", "{1: 2}", '{"a": {"b": []}, "c": null}', '{"a": 1} x'],
        *['"é\\n"', '"\\x"', '"\t"', '"a', '"\\u00e9"', '"\\u00g9"', '"\\ud83d\\ude00"', '"\\ud83d"', '"\\ude00"'],
    ],
    ids=lambda text: text[:20],
)
def test_json_is_judged_as_duckdb_judges_it(lake, tmp_path, text):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"document": pa.array([text], pa.json_())}), path, write_statistics=False)
    lake.sql("CREATE TABLE lake.t (document JSON)")
    lake.call("ducklake_add_data_files", "t", path)
    assert (problems(lake) == []) == duckdb_reads(path)


def problems(lake):
    return [Path(row["path"]).name for row in lake.call("check_lake", deep=True) if row["severity"] == "error"]


def merged_and_one_more(lake, codec):
    """A file that we wrote, which is given, and a new one to merge it with."""
    fill(lake, codec)
    lake.merge()
    (path,) = lake.files()
    lake.sql("INSERT INTO lake.t VALUES (3, 'view', 'new', [])")
    return Path(path)


def test_check_lake_finds_every_flipped_bit_in_the_pages_of_an_output(lake):
    lake.sql("SET enable_external_file_cache = false; CREATE TABLE lake.t (word VARCHAR)")
    for _ in range(2):
        lake.sql("INSERT INTO lake.t SELECT 'a' FROM range(9)")
    lake.merge()
    path = Path(*lake.files())
    assert problems(lake) == []
    chunk = pq.read_metadata(path).row_group(0).column(0)
    for offset in range(chunk.dictionary_page_offset, chunk.dictionary_page_offset + chunk.total_compressed_size):
        flip(path, offset, 1 << offset % 8)
        assert problems(lake) == [path.name], offset
        flip(path, offset, 1 << offset % 8)


def test_check_lake_finds_a_flipped_bit_in_a_delete_file_that_we_wrote(lake):
    fill(lake)
    lake.sql("DELETE FROM lake.t WHERE rowid % 100 = 0")
    lake.merge()
    path = Path(lake.value("SELECT delete_file FROM ducklake_list_files('lake', 't')"))
    flip(path, path.read_bytes().index(b".parquet") + 1, 1)
    assert problems(lake) == [path.name]


@pytest.mark.parametrize("check_pages", [False, True])
@pytest.mark.parametrize("place", ["a value", "a header", "a bound"])
def test_an_output_with_a_flipped_bit_is_not_merged_again(lake, place, check_pages):
    path = merged_and_one_more(lake, "uncompressed")
    content = path.read_bytes()
    notes = pq.read_metadata(path).row_group(0).column(2)
    offset = {
        "a value": content.index(lake.value("SELECT md5('7000')").encode()),
        "a header": notes.data_page_offset + 3,
        "a bound": content.rindex(notes.statistics.max.encode()),
    }[place]
    flip(path, offset, 2)
    assert "checksum" in failures(lake.merge(on_error="report", check_pages=check_pages))


def test_damage_that_an_unchecked_merge_copied_is_found_by_the_next(lake):
    path = fill(lake)
    flip(path, path.read_bytes().index(lake.value("SELECT md5('7000')").encode()), 128)
    lake.sql(f"CALL lake.set_option('parquet_row_group_size', {ROWS})")
    for _ in range(2):
        assert len(lake.merge(check_pages=False)) == 1
        lake.sql("INSERT INTO lake.t VALUES (3, 'view', 'new', [])")
    assert "UTF-8" in failures(lake.merge(on_error="report"))


@pytest.mark.parametrize("unchecked_first", [False, True])
def test_another_writers_checksum_does_not_spare_a_page_its_check(lake, tmp_path, unchecked_first):
    lake.sql(f"CREATE TABLE lake.t (note VARCHAR); CALL lake.set_option('parquet_row_group_size', {2 * ROWS + 1})")
    notes = [b"note %d" % row for row in range(ROWS)]
    for name, middle in (("sound", b"note 4"), ("unsound", b"note 4\xff")):
        column = pa.array([*notes, middle, *notes]).view(pa.string())
        path = tmp_path / f"{name}.parquet"
        pq.write_table(pa.table({"note": column}), path, write_page_checksum=True, use_dictionary=False)
        lake.call("ducklake_add_data_files", "t", path)
    if unchecked_first:
        assert len(lake.merge(check_pages=False)) == 1
        lake.sql("INSERT INTO lake.t VALUES ('new')")
    assert "UTF-8" in failures(lake.merge(on_error="report"))


def test_our_checksums_mean_nothing_in_a_file_that_another_writer_made_of_ours(lake, tmp_path):
    path = merged_and_one_more(lake, "snappy")
    copy = tmp_path / "copy.parquet"
    table = pq.read_table(path)
    table = table.select(["day", "kind", "note", "items"]).replace_schema_metadata(pq.read_metadata(path).metadata)
    pq.write_table(table, copy)
    assert b"lake_compactor.chunk_checksums" in pq.read_metadata(copy).metadata
    lake.call("ducklake_add_data_files", "t", copy)
    assert problems(lake) == []


def test_an_encrypted_output_merges_again_unless_a_bit_of_it_has_flipped(open_lake):
    lake = open_lake(encrypted=True)
    path = merged_and_one_more(lake, "snappy")
    before = healthy_rows(lake)
    flip(path, path.stat().st_size // 2, 1)
    assert problems(lake) == [path.name]
    assert "checksum" in failures(lake.merge(on_error="report"))
    flip(path, path.stat().st_size // 2, 1)
    assert len(lake.merge()) == 1
    assert healthy_rows(lake) == before
