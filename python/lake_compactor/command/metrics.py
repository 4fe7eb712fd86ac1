"""What `serve` tells Prometheus. The lake is asked at each scrape."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from lake_compactor.command.errors import FAILED, CommandError, without_secrets
from lake_compactor.command.flags import LAKE
from lake_compactor.sql import function_call

#: Columns of `compaction_status`. Each is summed over a table's partitions, and becomes a gauge of its name.
TABLE_GAUGES = {
    "files": "Live data files.",
    "small_files": "Data files that the policy counts as small.",
    "bytes_due": "Bytes that the policy wants to compact now.",
}


class LakeMetrics(Collector):
    def __init__(self, con: duckdb.DuckDBPyConnection, location: dict[str, object]) -> None:
        self._con = con.cursor()
        self._location = location
        self._one_scrape_at_a_time = threading.Lock()
        #: The warnings that this process's compactor has logged.
        self.failures = 0

    def collect(self) -> Iterator[Metric]:
        yield CounterMetricFamily("lake_compactor_failures", "Failures that this process has logged.", self.failures)
        try:
            with self._one_scrape_at_a_time:
                gauges = [*self._table_gauges(), *self._request_gauges()]
        except duckdb.Error as error:
            print(f"lake-compactor: cannot collect metrics: {without_secrets(error)}", file=sys.stderr)
            gauges = []
        yield GaugeMetricFamily("lake_compactor_up", "1 if the lake's catalog answered this scrape.", bool(gauges))
        yield from gauges

    def close(self) -> None:
        self._con.interrupt()
        with self._one_scrape_at_a_time:
            self._con.close()

    def _table_gauges(self) -> Iterator[Metric]:
        status = function_call("compaction_status", [LAKE], self._location)
        sums = ", ".join(f"coalesce(sum({column}), 0)" for column in TABLE_GAUGES)
        query = f"SELECT schema_name, table_name, [{sums}] FROM {status.sql} GROUP BY ALL"
        tables = self._con.execute(query, status.parameters).fetchall()
        for position, (column, meaning) in enumerate(TABLE_GAUGES.items()):
            gauge = GaugeMetricFamily(f"lake_compactor_{column}", meaning, labels=["schema", "table"])
            for schema, table, values in tables:
                gauge.add_metric([schema, table], values[position])
            yield gauge

    def _request_gauges(self) -> Iterator[Metric]:
        history = function_call("show_compactions", [LAKE], self._location)
        query = f"""SELECT count(*) FILTER (state = 'failed'),
                           epoch(max(ended_at) FILTER (state IN ('succeeded', 'ready for cleaning')))
                    FROM {history.sql}"""
        ((failed, last_success),) = self._con.execute(query, history.parameters).fetchall()
        yield GaugeMetricFamily("lake_compactor_failed_requests", "Failed requests in the lake's history.", failed)
        yield GaugeMetricFamily(
            "lake_compactor_last_success_timestamp_seconds",
            "When a request last ended well, or 0 if the history has none.",
            last_success or 0,
        )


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
