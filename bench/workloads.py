"""Which contenders meet on which lake."""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass, replace

from pyarrow import fs

from bench import lakes
from bench.contenders import Contender, SqlCall, delta_rs, delta_table, synced_copy
from bench.race import Settings, in_new_process, race, report
from bench.steps import report_serial_share
from harness.proxy import HttpProxy
from harness.servers import S3

OUR_MERGE = SqlCall("system.merge_adjacent_files")
MERGES: dict[str, Contender] = {"built-in merge": SqlCall("ducklake_merge_adjacent_files"), "our merge": OUR_MERGE}
S3_LATENCY_SECONDS = 0.02


@dataclass(frozen=True)
class Workload:
    title: str
    #: Measures, and prints the results.
    run: Callable[[Settings], None]


def merging(title: str, recipe: lakes.Recipe) -> Workload:
    def run(settings: Settings) -> None:
        subject = settings.subject(recipe)
        in_new_process(delta_table, subject.folder)
        report(race(subject, MERGES | {"delta-rs": delta_rs, "synced copy": synced_copy}, settings.runs))

    return Workload(title, run)


def with_deletes(settings: Settings) -> None:
    every_file = {"delete_threshold": 0.0}
    contenders: dict[str, Contender] = {
        "built-in rewrite": SqlCall("ducklake_rewrite_data_files", every_file),
        "our merge": OUR_MERGE,
        "our rewrite": SqlCall("system.rewrite_data_files", every_file),
        "synced copy": synced_copy,
    }
    report(race(settings.subject(lakes.DELETED), contenders, settings.runs))


def on_slow_s3(settings: Settings) -> None:
    subject = settings.subject(lakes.TINY)
    with S3() as s3, HttpProxy(s3.port, S3_LATENCY_SECONDS) as proxy:
        store = s3.store(port=proxy.port)
        fs.copy_files(subject.store.path, store.path.removeprefix("s3://"), destination_filesystem=s3.files)
        report(race(replace(subject, store=store), MERGES, settings.runs))


def at_scale(settings: Settings) -> None:
    """The built-in needs gigabytes for the larger lake, so it runs on the smaller only."""
    small = race(settings.subject(lakes.TEN_THOUSAND), MERGES, settings.runs)
    large = race(settings.subject(lakes.HUNDRED_THOUSAND), {"our merge": OUR_MERGE}, settings.runs)["our merge"]
    report(small | {"our merge, 10 times the files": large})
    print(f"\nTen times the files take {large.cpu_seconds / small['our merge'].cpu_seconds:.1f} times the CPU.")


def in_steps(settings: Settings) -> None:
    report_serial_share(settings, [lakes.TINY, lakes.SMALL, lakes.MEDIUM, lakes.PARTITIONS])


def simulated(_: Settings) -> None:
    subprocess.run(["cargo", "run", "--quiet", "--locked", "--release", "--example", "simulate"], check=True)


WORKLOADS = {
    "tiny": merging("2,000 files of 100 rows", lakes.TINY),
    "thousands": merging("600 files of 3,000 rows", lakes.THOUSANDS),
    "small": merging("300 files of 1 MB", lakes.SMALL),
    "medium": merging("22 files of 18 MB", lakes.MEDIUM),
    "partitions": merging("3,000 partitions of 3 files", lakes.PARTITIONS),
    "wide": merging("100 files of 200 columns", lakes.WIDE_ROWS),
    "nested": merging("200 files of structs, lists and maps", lakes.NESTED_ROWS),
    "nullable": merging("200 files with many NULLs", lakes.NULLABLE_ROWS),
    "zstd": merging("the rows of `small`, compressed with zstd", lakes.ZSTD),
    "deleted": Workload("300 files of 1 MB with 1% of the rows deleted", with_deletes),
    "s3": Workload("2,000 files of 100 rows on S3, with 20 ms added to each request", on_slow_s3),
    "scale": Workload("10,000 and 100,000 files of 100 rows", at_scale),
    "steps": Workload("the share of a compaction that one machine must do", in_steps),
    "policies": Workload("six traces in the simulator", simulated),
}
