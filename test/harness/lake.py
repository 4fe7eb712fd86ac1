"""A DuckLake attached as `lake`."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.database import connect, has_extension, literal

Rows = list[tuple[Any, ...]]
Records = list[dict[str, Any]]


@dataclass(frozen=True)
class Catalog:
    """Where a lake keeps its metadata."""

    address: str
    extensions: tuple[str, ...] = ()

    @staticmethod
    def duckdb(folder: Path) -> Catalog:
        return Catalog(f"{folder}/lake.ducklake")

    @staticmethod
    def sqlite(folder: Path) -> Catalog:
        return Catalog(f"sqlite:{folder}/lake.sqlite", ("sqlite_scanner",))


@dataclass(frozen=True)
class Store:
    """Where a lake keeps its files, and the statement that gives DuckDB access."""

    path: str
    extensions: tuple[str, ...] = ()
    secret: str = ""

    @staticmethod
    def local(folder: Path) -> Store:
        return Store(f"{folder}/data/")


class Lake:
    """Keyword arguments are ATTACH options. Inlining is off unless asked for, so that every INSERT makes a file."""

    #: Qualifies the catalog's tables.
    metadata = "__ducklake_metadata_lake"

    def __init__(self, catalog: Catalog, store: Store, *, compactor: bool = True, **options: object) -> None:
        self.catalog = catalog
        self.store = store
        self.compactor = compactor
        self.options = options
        self._open()

    @staticmethod
    def local(folder: Path, **options: Any) -> Lake:
        return Lake(Catalog.duckdb(folder), Store.local(folder), **options)

    def _open(self) -> None:
        extensions = ["ducklake", *self.catalog.extensions, *self.store.extensions]
        # httpfs also brings the cipher that writes encrypted lakes. Other local lakes can do without it.
        if has_extension("httpfs") or self.options.get("encrypted"):
            extensions.insert(1, "httpfs")
        self.con = connect(*extensions, *(["lake_compactor"] if self.compactor else []))
        self.attach(self.catalog, self.store)

    def attach(self, catalog: Catalog, store: Store) -> None:
        """Makes `lake` another lake of the same kind, which is quicker than opening a new DuckDB."""
        self.catalog = catalog
        self.store = store
        options = {"data_path": store.path, "data_inlining_row_limit": 0} | self.options
        listed = ", ".join(f"{name} {literal(value)}" for name, value in options.items() if value is not None)
        self.detach()
        self.con.execute(f"{store.secret}; ATTACH {literal('ducklake:' + catalog.address)} AS lake ({listed})")

    def detach(self) -> None:
        self.con.execute("DETACH DATABASE IF EXISTS lake")

    def close(self) -> None:
        self.con.close()

    def reopen(self) -> None:
        """Attaches the lake in a new DuckDB, which has nothing cached."""
        self.close()
        self._open()

    def cursor(self) -> Lake:
        """Another connection to the same DuckDB, with its own transaction."""
        other = copy.copy(self)
        other.con = self.con.cursor()
        return other

    def twin(self) -> Lake:
        """The same lake in another DuckDB."""
        return Lake(self.catalog, self.store, compactor=self.compactor, **self.options)

    def __enter__(self) -> Lake:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def sql(self, statements: str, *parameters: object) -> Rows:
        # DuckLake's threads race while they scan deletions, and now and then misdate those of a file, in any lake.
        scans_deletions = "table_deletions(" in statements or "table_changes(" in statements
        with self._one_thread() if scans_deletions else nullcontext():
            return self.con.execute(statements, parameters or None).fetchall()

    @contextmanager
    def _one_thread(self) -> Iterator[None]:
        with self.con.cursor() as other:
            ((threads,),) = other.execute("SELECT current_setting('threads')").fetchall()
            if threads == 1:
                yield
                return
            other.execute("SET threads = 1")
            try:
                yield
            finally:
                other.execute(f"SET threads = {threads}")

    def value(self, query: str, *parameters: object) -> Any:
        ((value,),) = self.sql(query, *parameters)
        return value

    def column(self, query: str, *parameters: object) -> list[Any]:
        return [value for (value,) in self.sql(query, *parameters)]

    def records(self, query: str, *parameters: object) -> Records:
        rows = self.sql(query, *parameters)
        names = [column[0] for column in self.con.description]
        return [dict(zip(names, row, strict=True)) for row in rows]

    def call(self, function: str, *positional: object, **named: object) -> Records:
        """`CALL function('lake', ...)`."""
        arguments = [literal(value) for value in ("lake", *positional)]
        arguments += [f'"{name}" => {literal(value)}' for name, value in named.items()]
        return self.records(f"CALL {function}({', '.join(arguments)})")

    def merge(self, *table: str, **named: object) -> Records:
        return self.call("system.merge_adjacent_files", *table, **named)

    def rewrite(self, *table: str, **named: object) -> Records:
        return self.call("system.rewrite_data_files", *table, **named)

    def fill(self, table: str = "t", files: int = 4, rows: int = 100, start: int = 0) -> None:
        """Appends files to a table `(id, label)`, which is created if need be. Ids count up from `start`."""
        self.sql(f"CREATE TABLE IF NOT EXISTS lake.{table} (id BIGINT, label VARCHAR)")
        for first in range(start, start + files * rows, rows):
            self.sql(f"INSERT INTO lake.{table} SELECT i, 'row ' || i FROM range({first}, {first + rows}) r(i)")

    def snapshots(self) -> list[int]:
        return self.column(f"SELECT snapshot_id FROM {self.metadata}.ducklake_snapshot ORDER BY ALL")

    def files(self, table: str = "t", schema: str = "main") -> list[str]:
        """The paths of a table's live data files."""
        return self.column("SELECT data_file FROM ducklake_list_files('lake', ?, schema => ?)", table, schema)

    def stored_files(self) -> set[str]:
        """Every path under the data path, whether the catalog knows it or not, but for the mark of its owner."""
        return set(self.column("FROM glob(?) WHERE NOT suffix(file, 'lake_compactor.owner')", self.store.path + "**"))

    def expire(self, *snapshots: int) -> None:
        """Expires the given snapshots, or all but the latest."""
        if versions := list(snapshots) or self.snapshots()[:-1]:
            self.sql(f"CALL ducklake_expire_snapshots('lake', versions => {versions})")
