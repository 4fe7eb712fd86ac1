"""What Prometheus is told: by `serve` at each scrape, and by the other commands in a file."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
from prometheus_client import CollectorRegistry, start_http_server, write_to_textfile
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from lake_compactor import totals
from lake_compactor.command.errors import FAILED, CommandError, without_secrets
from lake_compactor.command.flags import LAKE
from lake_compactor.pins import lagging_readers
from lake_compactor.sql import Record, function_call, records

PREFIX = "lake_compactor_"
#: Each is a field of `TableStatus`, and becomes a gauge of its name.
TABLE_GAUGES = {
    "files": "Live data files.",
    "small_files": "Data files that the policy counts as small.",
    "bytes_due": "Bytes that the policy wants to compact now.",
    "inlined_rows": "Rows that are still in the catalog, and in no file.",
}


@dataclass
class Counts:
    """What has happened since `serve` began, or in all the runs that wrote one metrics file."""

    failures: float = 0
    conflicts: float = 0
    #: When a run last committed a compaction, in seconds since 1970. The lake's history has only requests.
    last_success: float = 0

    def add(self, rows: list[Record]) -> None:
        self.failures += sum(map(is_failure, rows))
        self.conflicts += sum(row.get("status") == "conflict" for row in rows)
        if any(row.get("status") in ("merged", "rewritten") for row in rows):
            self.last_success = time.time()


def is_failure(row: Record) -> bool:
    return row.get("status") == "failed" or row.get("severity") == "error"


class LakeMetrics(Collector):
    def __init__(self, con: duckdb.DuckDBPyConnection, location: dict[str, object], counts: Counts) -> None:
        self._con = con.cursor()
        self._location = location
        self._counts = counts
        self._one_scrape_at_a_time = threading.Lock()

    def collect(self) -> Iterator[Metric]:
        try:
            with self._one_scrape_at_a_time:
                gauges = [*self._table_gauges(), *self._storage_gauges(), *self._pin_gauges(), *self._request_gauges()]
        except duckdb.Error as error:
            print(f"lake-compactor: cannot collect metrics: {without_secrets(error)}", file=sys.stderr)
            gauges = []
        yield from _own_metrics(self._counts, is_up=bool(gauges))
        yield from gauges

    def close(self) -> None:
        self._con.interrupt()
        with self._one_scrape_at_a_time:
            self._con.close()

    def _table_gauges(self) -> Iterator[Metric]:
        tables = totals.by_table(records(self._con, function_call("compaction_status", [LAKE], self._location)))
        for name, meaning in TABLE_GAUGES.items():
            gauge = GaugeMetricFamily(PREFIX + name, meaning, labels=["schema", "table"])
            for table in tables:
                gauge.add_metric([table.schema_name, table.table_name], getattr(table, name))
            yield gauge

    def _storage_gauges(self) -> Iterator[Metric]:
        storage = records(self._con, function_call("lake_storage", [LAKE], self._location))
        freeable = totals.total([row for row in storage if row["held_by"] != "tables"], "bytes")
        yield _gauge("snapshots", "Retained snapshots.", totals.total(storage, "snapshots"))
        yield _gauge("freeable_bytes", "Bytes of the files that no table's present rows need.", freeable)

    def _pin_gauges(self) -> Iterator[Metric]:
        listed = records(self._con, function_call("snapshot_pins", [LAKE], self._location))
        pins = [pin for pin in listed if pin["status"] != "lapsed"]
        yield _gauge("pins", "Pins that have not lapsed.", len(pins))

        # Other pins are meant to grow old, so an alert must be able to tell them apart.
        lagging = lagging_readers(self._con, LAKE, pins)
        meaning = "The date of the oldest pinned snapshot, or 0."
        oldest = GaugeMetricFamily(f"{PREFIX}oldest_pin_timestamp_seconds", meaning, labels=["lagging_reader"])
        oldest.add_metric(["true"], _oldest_date(lagging))
        oldest.add_metric(["false"], _oldest_date([pin for pin in pins if pin not in lagging]))
        yield oldest

    def _request_gauges(self) -> Iterator[Metric]:
        history = function_call("show_compactions", [LAKE], self._location)
        query = f"""SELECT count(*) FILTER (state = 'failed'),
                           epoch(max(ended_at) FILTER (state IN ('succeeded', 'ready for cleaning')))
                    FROM {history.sql}"""
        ((failed, last_request),) = self._con.execute(query, history.parameters).fetchall()
        yield _gauge("failed_requests", "Failed requests in the lake's history.", failed)
        yield _last_success(max(last_request or 0, self._counts.last_success))


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(PREFIX + name, meaning, value)


def _oldest_date(pins: list[Record]) -> float:
    """A pin whose snapshot has expired has no date."""
    dates: list[float] = [pin["snapshot_time"].timestamp() for pin in pins if pin["snapshot_time"]]
    return min(dates, default=0)


def _last_success(seconds: float) -> Metric:
    return _gauge("last_success_timestamp_seconds", "When a compaction last ended well, or 0.", seconds)


def _own_metrics(counts: Counts, is_up: bool) -> Iterator[Metric]:
    """Those that are there even if the lake does not answer."""
    yield CounterMetricFamily(f"{PREFIX}failures", "Groups, steps, requests and runs that failed.", counts.failures)
    yield CounterMetricFamily(f"{PREFIX}conflicts", "Groups and steps that lost to another commit.", counts.conflicts)
    yield _gauge("up", "1 if the lake's catalog answered.", is_up)


@contextmanager
def serving(metrics: LakeMetrics, host: str, port: int) -> Iterator[int]:
    """Yields the port, which the system chooses if `port` is 0."""
    registry = CollectorRegistry()
    registry.register(metrics)
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise CommandError(f"cannot serve metrics on {host}:{port}: {error.strerror}", FAILED) from None
    with server:
        try:
            yield server.server_port
        finally:
            server.shutdown()


class MetricsFile(Collector):
    """A file for the node exporter's textfile collector. Its counters go on from those of the run before."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lake: LakeMetrics | None = None
        self.counts = self._earlier_counts()

    def write(self, lake: LakeMetrics | None) -> None:
        """Replaces the file in one step. `lake` is None if it could not be attached."""
        self._lake = lake
        registry = CollectorRegistry()
        registry.register(self)
        try:
            write_to_textfile(str(self._path), registry)
        except OSError as error:
            raise CommandError(f"--metrics-file {self._path}: {error.strerror}", FAILED) from None

    def collect(self) -> Iterator[Metric]:
        if self._lake:
            metrics = list(self._lake.collect())
        else:
            metrics = [*_own_metrics(self.counts, is_up=False), _last_success(self.counts.last_success)]
        for metric in (*metrics, _gauge("last_run_timestamp_seconds", "When the last run ended.", time.time())):
            # One exporter can serve the files of several lakes, whose series must differ.
            label = {"lake": self._path.stem}
            metric.samples = [sample._replace(labels=sample.labels | label) for sample in metric.samples]
            yield metric

    def _earlier_counts(self) -> Counts:
        try:
            families = list(text_string_to_metric_families(self._path.read_text(encoding="utf-8")))
        except (OSError, ValueError):
            # Prometheus expects a counter to begin again at times.
            return Counts()
        values = {sample.name: sample.value for family in families for sample in family.samples}
        names = ("failures_total", "conflicts_total", "last_success_timestamp_seconds")
        return Counts(*(values.get(PREFIX + name, 0) for name in names))
