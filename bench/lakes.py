"""The lakes that the benchmark compacts. Each has a table `t`, and is built once."""

import math
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import duckdb

from harness import EXTENSION, Catalog, Lake, Store, literal
from harness.bulk import multiply
from harness.database import extension_file

EVENTS = """i AS id, TIMESTAMP '2026-01-01' + i * INTERVAL 1 SECOND AS seen, 'kind' || (hash(i) % 8) AS kind,
            md5(i::VARCHAR) AS visitor, (hash(i) % 100000) / 100 AS amount"""
#: 2% of the rows are up to 20,000 seconds late.
LATE_EVENTS = EVENTS.replace("+ i *", "+ (i - if(hash(i, 1) % 50 = 0, hash(i, 2) % 20000, 0)::BIGINT) *")
#: Three types, each with 10 to 100,000 distinct values.
WIDE = ", ".join(
    f"(hash(i, {column}) % {10 ** (1 + column % 5)})::{['INTEGER', 'DOUBLE', 'VARCHAR'][column % 3]} AS c{column}"
    for column in range(200)
)
NESTED = """i AS id, {'city': 'city' || hash(i) % 300, 'at': {'x': hash(i, 1) % 9999 / 7, 'y': i % 360}} AS place,
            list_transform(range((hash(i, 2) % 6)::INTEGER), lambda n: hash(i, n) % 100000) AS items,
            MAP {'source': 'app' || hash(i, 3) % 9, 'trace': left(md5(i::VARCHAR), 12)} AS tags"""
NULLABLE = """i AS id, if(hash(i, 1) % 2 = 0, md5(i::VARCHAR), NULL) AS half, if(hash(i, 2) % 50 = 0, i, NULL) AS rare,
              if(hash(i, 3) % 10 > 0, hash(i) % 100000 / 100, NULL) AS most, NULL::DATE AS never,
              if(hash(i, 4) % 3 > 0, 'kind' || hash(i) % 8, NULL) AS kind"""

#: Fills an empty lake with the given number of files.
Filler = Callable[[Lake, int], None]


def generated(columns: str, rows: int, sorted_by: str = "") -> Filler:
    def fill(lake: Lake, files: int) -> None:
        lake.sql(f"CREATE TABLE lake.t AS SELECT {columns} FROM range(0) r(i)")
        if sorted_by:
            lake.sql(f"ALTER TABLE lake.t SET SORTED BY ({sorted_by})")
        for file in range(files):
            lake.sql(f"INSERT INTO lake.t SELECT {columns} FROM range({file * rows}, {(file + 1) * rows}) r(i)")

    return fill


def lineitem(rows: int, codec: str = "snappy", then: str = "") -> Filler:
    def fill(lake: Lake, files: int) -> None:
        scale_factor = math.ceil(files * rows / 59_000) / 100
        # Above one, dbgen rounds it down.
        if scale_factor > 1:
            scale_factor = math.ceil(files * rows / 5_998_000)
        lake.sql(f"LOAD {literal(extension_file('tpch'))}; CALL dbgen(sf = {scale_factor})")
        lake.sql(
            f"CALL lake.set_option('parquet_compression', '{codec}'); CREATE TABLE lake.t AS FROM lineitem LIMIT 0"
        )
        for file in range(files):
            lake.sql(f"INSERT INTO lake.t FROM lineitem WHERE rowid BETWEEN {file * rows} AND {(file + 1) * rows - 1}")
        lake.con.execute(then)

    return fill


def partitioned(lake: Lake, files: int) -> None:
    """Three files of 100 rows in each partition."""
    select = f"SELECT {EVENTS}, i // 100 % {files // 3} AS part"
    lake.sql(f"CREATE TABLE lake.t AS {select} FROM range(0) r(i); ALTER TABLE lake.t SET PARTITIONED BY (part)")
    step = min(100, files // 3)
    for file in range(0, files, step):
        lake.sql(f"INSERT INTO lake.t {select} FROM range({file * 100}, {min(files, file + step) * 100}) r(i)")


def many_tables(lake: Lake, files: int) -> None:
    """Three files of 100 rows in each table."""
    names = ["t", *(f"t{number}" for number in range(1, files // 3))]
    for first in (0, 100, 200):
        statement = "INSERT INTO lake.{}" if first else "CREATE TABLE lake.{} AS"
        lake.sql("BEGIN")
        for name in names:
            lake.sql(f"{statement.format(name)} SELECT {EVENTS} FROM range({first}, {first + 100}) r(i)")
        lake.sql("COMMIT")


def altered(lake: Lake, files: int) -> None:
    """A new column with a default before each file of 1,000 rows, and a deleted row in each file."""
    lake.sql("CREATE TABLE lake.t (id BIGINT)")
    for file in range(files):
        lake.sql(f"ALTER TABLE lake.t ADD COLUMN c{file} INTEGER DEFAULT {file}")
        lake.sql(f"INSERT INTO lake.t (id) FROM range({file * 1000}, {(file + 1) * 1000})")
    lake.sql("DELETE FROM lake.t WHERE id % 1000 = 0")


def write_with_pyarrow(rows: duckdb.DuckDBPyRelation, path: Path, **options: object) -> None:
    # Imported here so that it adds nothing to the contenders' memory.
    import pyarrow.parquet

    table = rows.to_arrow_table()
    schema = pyarrow.schema([field.with_nullable(field.name not in ("id", "kind")) for field in table.schema])
    pyarrow.parquet.write_table(table.cast(schema), path, **options)


def write_v2_pages(rows: duckdb.DuckDBPyRelation, path: Path) -> None:
    write_with_pyarrow(rows, path, data_page_version="2.0", compression="zstd")


def write_with_polars(rows: duckdb.DuckDBPyRelation, path: Path) -> None:
    rows.pl().write_parquet(path)


def imported(write: Callable[[duckdb.DuckDBPyRelation, Path], None], rows: int, codec: str = "") -> Filler:
    def fill(lake: Lake, files: int) -> None:
        lake.sql(f"CREATE TABLE lake.t AS SELECT {EVENTS} FROM range(0) r(i)")
        if codec:
            lake.sql(f"CALL lake.set_option('parquet_compression', '{codec}')")
        folder = Path(lake.store.path) / "main" / "t"
        folder.mkdir(parents=True, exist_ok=True)
        for file in range(files):
            path = folder / f"imported-{file:04}.parquet"
            write(lake.con.sql(f"SELECT {EVENTS} FROM range({file * rows}, {(file + 1) * rows}) r(i)"), path)
            lake.call("ducklake_add_data_files", "t", path)

    return fill


def with_clustered_deletes(lake: Lake, files: int) -> None:
    """Files of ten row groups of 61,440 rows. The first row group of each loses 10% of its rows."""
    lake.sql("SET threads = 1; CALL lake.set_option('parquet_row_group_size', 61440)")
    lineitem(614_400, then="DELETE FROM lake.t WHERE rowid % 614400 < 61440 AND hash(rowid) % 10 = 0")(lake, files)


def merged_once(lake: Lake, files: int) -> None:
    """The extension merges the files into some of 20 MB."""
    lineitem(109_000)(lake, files)
    lake.sql(f"LOAD {literal(EXTENSION)}")
    lake.merge(target_file_size="20MB")
    lake.call("ducklake_cleanup_old_files", cleanup_all=True)


def repeated(distinct: Filler, most_distinct: int) -> Filler:
    """Links to a few hundred distinct files, since that many INSERTs would take hours."""

    def fill(lake: Lake, files: int) -> None:
        distinct(lake, min(files, most_distinct))
        multiply(lake, files)

    return fill


@dataclass(frozen=True)
class Recipe:
    name: str
    files: int
    fill: Filler
    target_megabytes: int = 128
    catalog_in: Callable[[Path], Catalog] = Catalog.duckdb

    def build(self, cache: Path, scale: float) -> Path:
        """The folder of this lake, with `scale` times its files."""
        files = max(3, round(self.files * scale))
        folder = cache / f"{self.name}-{files}"
        if not (folder / "built").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            with Lake(self.catalog_in(folder), Store.local(folder), compactor=False) as lake:
                self.fill(lake, files)
                lake.sql(f"CALL lake.set_option('target_file_size', '{self.target_megabytes}MB')")
            (folder / "built").touch()
        return folder


TINY = Recipe("tiny", 2000, generated(EVENTS, 100))
THOUSANDS = Recipe("thousands", 600, generated(EVENTS, 3000))
SMALL = Recipe("small", 300, lineitem(26_000))
MEDIUM = Recipe("medium", 22, lineitem(545_000), target_megabytes=256)
REMERGED = Recipe("remerged", 110, merged_once, target_megabytes=256)
PARTITIONS = Recipe("partitions", 9000, partitioned)
WIDE_ROWS = Recipe("wide", 120, generated(WIDE, 3000), target_megabytes=512)
NESTED_ROWS = Recipe("nested", 200, generated(NESTED, 20_000))
NULLABLE_ROWS = Recipe("nullable", 200, generated(NULLABLE, 30_000))
ZSTD = Recipe("zstd", 300, lineitem(26_000, codec="zstd"))
DELETED = Recipe("deleted", 300, lineitem(26_000, then="DELETE FROM lake.t WHERE hash(rowid) % 100 = 0"))
DELETED_CLUSTERED = Recipe("deleted_clustered", 12, with_clustered_deletes, target_megabytes=512)
FEW_ALTERS = Recipe("altered", 20, altered)
MANY_ALTERS = Recipe("altered", 140, altered)
TABLES = Recipe("tables", 900, many_tables)
IMPORTED = Recipe("imported", 150, imported(write_with_pyarrow, 30_000))
IMPORTED_LARGE = Recipe("imported_large", 5, imported(write_with_pyarrow, 1_000_000), target_megabytes=512)
IMPORTED_V2 = Recipe("imported_v2", 150, imported(write_v2_pages, 30_000, codec="zstd"))
IMPORTED_POLARS = Recipe("imported_polars", 150, imported(write_with_polars, 30_000))
SORTED_BY_TIME = Recipe("sorted_by_time", 150, generated(LATE_EVENTS, 30_000, "seen"), target_megabytes=512)
SORTED_BY_KEY = Recipe("sorted_by_key", 150, generated(EVENTS, 30_000, "visitor"), target_megabytes=512)
TEN_THOUSAND = Recipe("repeated", 10_000, repeated(TINY.fill, 500))
HUNDRED_THOUSAND = Recipe("repeated", 100_000, repeated(TINY.fill, 500))
THOUSAND_TASKS = Recipe("thousand_tasks", 130_000, repeated(SMALL.fill, 150))
