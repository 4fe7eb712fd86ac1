"""One small lake, copied anew for each fault that is tried on it."""

from __future__ import annotations

import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyarrow import fs

from harness.checks import History, catalog_faults, differences, history
from harness.lake import Catalog, Lake, Store
from harness.proxy import Fault, HttpProxy, Request, TcpProxy
from harness.servers import S3, Postgres
from harness.waiting import wait_until as wait_until

#: A copy has a data path of its own. Small deletes are inlined, as they are by default.
ATTACH: dict[str, Any] = {"override_data_path": True, "data_inlining_row_limit": 10}

#: The steps of a compaction on PostgreSQL and S3, in order, each with how its first request is known.
STEPS: dict[str, Callable[[Request], bool]] = {
    "read": lambda request: request.method == "GET",
    "upload": lambda request: request.method == "PUT",
    "check": lambda request: b"BEGIN" in request.body,
    "record": lambda request: b"COPY" in request.body and b"FROM STDIN" in request.body,
    "retire inputs": lambda request: b"DELETE FROM" in request.body,
    "commit": lambda request: b"COMMIT" in request.body,
}


def fill_with_deletes(lake: Lake) -> None:
    """Four files: two plain, one with a delete file, one with an inlined delete."""
    lake.fill(files=4)
    lake.sql("DELETE FROM lake.t WHERE id BETWEEN 200 AND 249; DELETE FROM lake.t WHERE id = 350")


@dataclass
class Trials:
    """`judge` is attached to the copy directly, and `before` is what it read of the original."""

    judge: Lake
    before: History

    @staticmethod
    def of(judge: Lake) -> Trials:
        fill_with_deletes(judge)
        # Filters and partial feeds are left to other tests, as there are hundreds of trials.
        whole_feed = f", 0, {judge.snapshots()[-1]})"
        before = {q: rows for q, rows in history(judge, present=False).items() if "VERSION" in q or whole_feed in q}
        judge.detach()
        return Trials(judge, before)

    def assert_intact(self, context: object) -> None:
        if problems := differences(self.before, self.judge) + catalog_faults(self.judge):
            raise AssertionError(f"{context}: {problems}")

    def assert_recovers(self, context: object, caller: Lake | None = None) -> None:
        """The history is as it was, also once the next call has finished the job."""
        self.assert_intact(context)
        merged = (caller or self.judge).merge()
        if len(self.judge.files()) != 1:
            raise AssertionError(f"{context}: the next call gave {merged}")
        if merged:
            self.assert_intact(context)


class LocalCopies:
    """Copies of a lake whose catalog is a file."""

    def __init__(self, original: Lake) -> None:
        self.folder = Path(original.store.path).parent
        self.catalog = original.catalog

    @contextmanager
    def copy(self) -> Iterator[tuple[Catalog, Store]]:
        folder = self.folder.with_name(self.folder.name + "-copy")
        shutil.copytree(self.folder, folder)
        address = self.catalog.address.replace(str(self.folder), str(folder))
        yield Catalog(address, self.catalog.extensions), Store.local(folder)
        shutil.rmtree(folder)


class RemoteCopies:
    """Copies of a lake on PostgreSQL and S3, which `caller` reaches through proxies."""

    def __init__(self, postgres: Postgres, s3: S3, folder: Path) -> None:
        self.postgres = postgres
        self.s3 = s3
        self.files = Store.local(folder)
        self.original = self.database = postgres.database()
        self.trials = Trials.of(Lake(postgres.catalog(self.original), self.files, **ATTACH))
        self.judge = self.trials.judge
        self.catalog_proxy = TcpProxy(postgres.port)
        self.store_proxy = HttpProxy(s3.port)
        self.caller = self.judge.twin()
        self.caller.sql("SET GLOBAL http_retry_wait_ms = 1")
        self.caller.detach()

    @contextmanager
    def copy(self) -> Iterator[Lake]:
        """Attaches the judge and the caller to a new copy, and yields the caller."""
        self.database = self.postgres.database(self.original)
        store = self.s3.store()
        fs.copy_files(self.files.path, store.path.removeprefix("s3://"), destination_filesystem=self.s3.files)
        self.judge.attach(self.postgres.catalog(self.database), store)
        self.caller.attach(
            self.postgres.catalog(self.database, self.catalog_proxy.port),
            self.s3.store(store.path, self.store_proxy.port),
        )
        self.catalog_proxy.requests.clear()
        self.store_proxy.requests.clear()
        try:
            yield self.caller
        finally:
            self.heal()
            self.postgres.drop(self.database)

    def at(self, step: str, action: Callable[[], Fault | None]) -> threading.Event:
        """Runs the action once, before the step's first request goes through. The event tells that it has begun."""
        names = list(STEPS)
        lock = threading.Lock()
        reached = threading.Event()
        awaited = names[: names.index(step) + 1]

        def intercept(request: Request) -> Fault | None:
            with lock:
                if reached.is_set() or not STEPS[awaited[0]](request):
                    return None
                awaited.pop(0)
                if awaited:
                    return None
                reached.set()
            return action()

        self.catalog_proxy.intercept = self.store_proxy.intercept = intercept
        return reached

    def sessions(self, condition: str) -> int:
        """How many of the server's sessions on this copy meet a condition on `pg_stat_activity`."""
        with self.postgres.connect() as admin:
            query = f"SELECT 1 FROM pg_stat_activity WHERE datname = %s AND {condition}"
            return admin.execute(query, [self.database]).rowcount

    def heal(self) -> None:
        self.catalog_proxy.intercept = self.store_proxy.intercept = lambda _: None

    def close(self) -> None:
        with self.catalog_proxy, self.store_proxy:
            self.caller.close()
            self.judge.close()
