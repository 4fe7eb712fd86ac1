"""Merges, on every shape of lake."""

from dataclasses import replace

from pyarrow import fs

from bench import datafusion_merge, lakes
from bench.contenders import Contender, SqlCall, delta_rs, delta_tables
from bench.least_work import LEAST_WORK, least_work
from bench.race import Settings, Workload, in_new_process, race, report
from harness import Catalog
from harness.proxy import HttpProxy
from harness.servers import S3

OUR_MERGE = SqlCall("system.merge_adjacent_files")
BUILT_IN_MERGE = SqlCall("ducklake_merge_adjacent_files")
S3_LATENCY_SECONDS = 0.02


def merges(settings: Settings) -> dict[str, Contender]:
    return {"built-in merge": BUILT_IN_MERGE, **settings.on_each_build("our merge", OUR_MERGE)}


def merging(title: str, recipe: lakes.Recipe) -> Workload:
    def run(settings: Settings) -> None:
        subject = settings.subject(recipe)
        if settings.only in "delta-rs":
            in_new_process(delta_tables, subject.folder)
        results = race(subject, merges(settings) | {"delta-rs": delta_rs, LEAST_WORK: least_work}, settings)
        report(results)
        if "our merge" in results and LEAST_WORK in results:
            ratio = results["our merge"].cpu_seconds / results[LEAST_WORK].cpu_seconds
            print(f"\nOur merge takes {ratio:.2f} times the CPU of the least work.")

    return Workload(title, run)


def on_slow_s3(settings: Settings) -> None:
    subject = settings.subject(lakes.TINY)
    with S3() as s3, HttpProxy(s3.port, S3_LATENCY_SECONDS) as proxy:
        store = s3.store(port=proxy.port)
        fs.copy_files(subject.store.path, store.path.removeprefix("s3://"), destination_filesystem=s3.files)
        report(race(replace(subject, store=store), merges(settings), settings))


def at_scale(settings: Settings) -> None:
    """The built-in needs gigabytes for the larger lake, so it runs on the smaller only."""
    small = race(settings.subject(lakes.TEN_THOUSAND), merges(settings), settings)
    large = race(settings.subject(lakes.HUNDRED_THOUSAND), {"our merge": OUR_MERGE}, settings)["our merge"]
    report(small | {"our merge, 10 times the files": large})
    print(f"\nTen times the files take {large.cpu_seconds / small['our merge'].cpu_seconds:.1f} times the CPU.")


def beside_datafusion(settings: Settings) -> None:
    rival = {"datafusion-ducklake": datafusion_merge.DataFusionMerge(datafusion_merge.build(settings.cache))}
    for recipe in (lakes.TINY, lakes.SMALL, lakes.MEDIUM):
        subject = settings.subject(replace(recipe, name=f"{recipe.name}_on_sqlite", catalog_in=Catalog.sqlite))
        print(f"\n{recipe.name}:\n")
        report(race(subject, merges(settings) | rival, settings))


WORKLOADS = {
    "tiny": merging("2,000 files of 100 rows", lakes.TINY),
    "thousands": merging("600 files of 3,000 rows", lakes.THOUSANDS),
    "small": merging("300 files of 1 MB", lakes.SMALL),
    "medium": merging("22 files of 18 MB", lakes.MEDIUM),
    "remerged": merging("files of 20 MB that an earlier merge of ours wrote", lakes.REMERGED),
    "partitions": merging("3,000 partitions of 3 files", lakes.PARTITIONS),
    "tables": merging("300 tables of 3 files of 100 rows", lakes.TABLES),
    "wide": merging("120 files of 200 columns", lakes.WIDE_ROWS),
    "nested": merging("200 files of structs, lists and maps", lakes.NESTED_ROWS),
    "nullable": merging("200 files with many NULLs", lakes.NULLABLE_ROWS),
    "zstd": merging("the rows of `small`, compressed with zstd", lakes.ZSTD),
    "imported": merging("150 files of 30,000 rows from pyarrow, two columns REQUIRED", lakes.IMPORTED),
    "imported_large": merging("5 files from pyarrow, each one row group of 1M rows", lakes.IMPORTED_LARGE),
    "imported_v2": merging("as `imported`, with V2 pages and zstd, in a table of zstd", lakes.IMPORTED_V2),
    "imported_polars": merging("150 files from Polars, with zstd, in a table of Snappy", lakes.IMPORTED_POLARS),
    "sorted_by_time": merging("150 sorted files in which 2% of the rows come late", lakes.SORTED_BY_TIME),
    "sorted_by_key": merging("150 sorted files that all interleave", lakes.SORTED_BY_KEY),
    "s3": Workload("2,000 files of 100 rows on S3, with 20 ms added to each request", on_slow_s3),
    "datafusion": Workload("the crate `datafusion-ducklake`, on SQLite catalogs", beside_datafusion),
    "scale": Workload("10,000 and 100,000 files of 100 rows", at_scale),
}
