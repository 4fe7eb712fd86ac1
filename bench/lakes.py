"""The lakes that the benchmark compacts. Each has one table, `t`, and is built once by stock DuckLake."""

import math
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import Lake, literal
from harness.bulk import multiply
from harness.database import extension_file

EVENTS = """i AS id, TIMESTAMP '2026-01-01' + i * INTERVAL 1 SECOND AS seen, 'kind' || (hash(i) % 8) AS kind,
            md5(i::VARCHAR) AS visitor, (hash(i) % 100000) / 100 AS amount"""
WIDE = ", ".join(
    [
        "(hash(i, {0}) % 1000)::INTEGER AS c{0}",
        "hash(i, {0}) % 1000000 / 7 AS c{0}",
        "'v' || hash(i, {0}) % 50 AS c{0}",
    ][column % 3].format(column)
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


def generated(columns: str, rows: int) -> Filler:
    def fill(lake: Lake, files: int) -> None:
        lake.sql(f"CREATE TABLE lake.t AS SELECT {columns} FROM range(0) r(i)")
        for file in range(files):
            lake.sql(f"INSERT INTO lake.t SELECT {columns} FROM range({file * rows}, {(file + 1) * rows}) r(i)")

    return fill


def lineitem(rows: int, codec: str = "snappy", then: str = "") -> Filler:
    def fill(lake: Lake, files: int) -> None:
        lake.sql(f"LOAD {literal(extension_file('tpch'))}; CALL dbgen(sf = {math.ceil(files * rows / 59_000) / 100})")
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


def repeated(lake: Lake, files: int) -> None:
    """Links to a few hundred distinct files of 100 rows, since that many INSERTs would take hours."""
    generated(EVENTS, 100)(lake, min(files, 500))
    multiply(lake, files)


@dataclass(frozen=True)
class Recipe:
    name: str
    files: int
    fill: Filler
    target_megabytes: int = 128

    def build(self, cache: Path, scale: float) -> Path:
        """The folder of this lake, with `scale` times its files."""
        files = max(3, round(self.files * scale))
        folder = cache / f"{self.name}-{files}"
        if not (folder / "built").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            with Lake.local(folder, compactor=False) as lake:
                self.fill(lake, files)
                lake.sql(f"CALL lake.set_option('target_file_size', '{self.target_megabytes}MB')")
            (folder / "built").touch()
        return folder


TINY = Recipe("tiny", 2000, generated(EVENTS, 100))
THOUSANDS = Recipe("thousands", 600, generated(EVENTS, 3000))
SMALL = Recipe("small", 300, lineitem(26_000))
MEDIUM = Recipe("medium", 22, lineitem(545_000), target_megabytes=256)
PARTITIONS = Recipe("partitions", 9000, partitioned)
WIDE_ROWS = Recipe("wide", 100, generated(WIDE, 5000))
NESTED_ROWS = Recipe("nested", 200, generated(NESTED, 20_000))
NULLABLE_ROWS = Recipe("nullable", 200, generated(NULLABLE, 30_000))
ZSTD = Recipe("zstd", 300, lineitem(26_000, codec="zstd"))
DELETED = Recipe("deleted", 300, lineitem(26_000, then="DELETE FROM lake.t WHERE hash(rowid) % 100 = 0"))
TEN_THOUSAND = Recipe("repeated", 10_000, repeated)
HUNDRED_THOUSAND = Recipe("repeated", 100_000, repeated)
