"""Lakes that ducklakepy writes and judges. It shares no code with DuckLake, and it implements catalog 1.1."""

from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from ducklakepy import DuckLakeCatalog
from ducklakepy.expressions import col
from ducklakepy.schema import Column, Schema
from ducklakepy.types import Int64Type, VarcharType
from plain_catalog import PlainCatalog
from sqlalchemy import text

from harness import literal


class Attached:
    """DuckDB attaches the catalog that ducklakepy uses."""

    def __init__(self, duckdb, address):
        self.duckdb = duckdb
        self.address = address

    def run(self, statements):
        self.duckdb.run(PlainCatalog.attach, self.address)
        try:
            return self.duckdb.run(PlainCatalog.records, statements)
        finally:
            self.duckdb.run(PlainCatalog.detach)


class Copied:
    """DuckDB attaches a DuckDB file, which `copier` fills from PostgreSQL before, and copies back afterwards.

    ducklakepy cannot use a DuckDB file, and DuckDB 2.0.1 has no scanner here for the two catalogs that it can use.
    """

    def __init__(self, duckdb, copier, dsn, path):
        self.file = Attached(duckdb, str(path))
        self.copier = copier
        self.dsn = dsn
        self.path = path

    def run(self, statements):
        self.copier.run(PlainCatalog.copy_to_file, self.dsn, str(self.path))
        try:
            return self.file.run(statements)
        finally:
            self.copier.run(PlainCatalog.copy_from_file, str(self.path), self.dsn)
            self.path.unlink()


def rows(ids, **more):
    """Rows of the table that `SecondLake.create` makes."""
    ids = list(ids)
    return pa.table({"id": pa.array(ids, pa.int64()), "label": [f"row {i}" for i in ids], **more})


def between(low, high):
    return (col("id") >= low) & (col("id") <= high)


class SecondLake:
    """`writer` is ducklakepy, and `host` runs the compactor. Nothing is inlined unless a test sets the option."""

    def __init__(self, url, folder, host, version):
        self.url = url
        self.data = folder / "data"
        self.host = host
        self.writer = DuckLakeCatalog("lake", url=url, data_path=f"{self.data}/", spec_version=version)
        self.writer.initialize(options={"data_inlining_row_limit": 0})

    def migrate(self):
        self.writer.close()
        self.writer = migrated(self.url, f"{self.data}/")

    def close(self):
        self.writer.close()

    def create(self, name="main.t", *columns):
        schema = Schema(Column("id", Int64Type()), Column("label", VarcharType()), *columns)
        return self.writer.create_table(name, schema=schema)

    def table(self, name="main.t"):
        return self.writer.load_table(name)

    def fill(self, name="main.t", files=3, size=100, start=0):
        if not self.writer.table_exists(name):
            self.create(name)
        for first in range(start, start + files * size, size):
            self.table(name).append(rows(range(first, first + size)))

    def files(self, name="main.t"):
        """The catalog's rows of a table's live data files."""
        table_id = self.table(name).table_id
        return self.catalog(f"SELECT * FROM ducklake_data_file WHERE table_id = {table_id} AND end_snapshot IS NULL")

    def expire(self):
        self.writer.expire_snapshots(versions=[each.snapshot_id for each in self.writer.snapshots()[:-1]])

    def catalog(self, statement):
        """Runs a statement on the catalog database itself."""
        with self.writer.engine.begin() as connection:
            result = connection.execute(text(statement))
            return [dict(row) for row in result.mappings()] if result.returns_rows else []

    def call(self, function, *positional, **named):
        arguments = [literal(value) for value in ("lake", *positional)]
        for name, value in named.items():
            arguments.append(f'"{name}" => {value if isinstance(value, list) else literal(value)}')
        return self.host.run(f"FROM {function}({', '.join(arguments)}, metadata_catalog => 'plain')")

    def merge(self, *table, **named):
        return self.call("merge_adjacent_files", *table, **named)

    def rewrite(self, *table, **named):
        return self.call("rewrite_data_files", *table, **named)


def migrated(url, data_path):
    """Opens a catalog, and brings it to version 1.1."""
    writer = DuckLakeCatalog("lake", url=url, data_path=data_path, spec_version="1.1", automatic_migration=True)
    assert writer.spec_version() == "1.1"
    return writer


def _sorted_rows(table):
    """Nanoseconds are compared as integers, since Python's own times cannot hold them."""
    columns = []
    for column in table.columns:
        in_nanoseconds = getattr(column.type, "unit", None) == "ns"
        columns.append((column.cast(pa.int64()) if in_nanoseconds else column).to_pylist())
    return sorted(map(repr, zip(*columns, strict=True)))


def _tables(writer, snapshot):
    for namespace in writer.list_namespaces(snapshot=snapshot):
        for name in writer.list_tables(namespace, snapshot=snapshot):
            yield writer.load_table(name, snapshot=snapshot)


def history(lake, snapshots):
    """Each table's rows at each snapshot, and its whole change feed, which has the row ids and the snapshot ids."""
    answers = {}
    for snapshot in snapshots:
        for table in _tables(lake.writer, snapshot):
            answers[f"rows of {table.identifier} at {snapshot.snapshot_id}"] = _sorted_rows(table.to_arrow())
    for table in _tables(lake.writer, snapshots[-1]):
        answers[f"changes of {table.identifier}"] = _sorted_rows(table.changes(snapshots[0], snapshots[-1]).to_arrow())
    return answers


def present(lake):
    """Today's rows, and the two ends of each table, which a wrong bound would hide."""
    answers = {}
    for table in _tables(lake.writer, lake.writer.current_snapshot()):
        everything = table.to_arrow()
        answers[f"rows of {table.identifier}"] = _sorted_rows(everything)
        for name in ("id", "label"):
            values = sorted(everything[name].drop_null().to_pylist())
            for value in values[:1] + values[-1:]:
                found = table.scan(row_filter=col(name) == value).to_arrow()
                answers[f"{name} = {value} in {table.identifier}"] = _sorted_rows(found)
    return answers


def stored_path(lake, file):
    """Where the file of a catalog row is. Joining a path that is absolute drops what comes before it."""
    (folders,) = lake.catalog(
        f"""SELECT DISTINCT s.path AS schema_path, t.path AS table_path
            FROM ducklake_table t JOIN ducklake_schema s USING (schema_id) WHERE table_id = {file["table_id"]}"""
    )
    return Path(lake.data, folders["schema_path"], folders["table_path"], file["path"])


def _faults_of_file(lake, file):
    path = stored_path(lake, file)
    if path.stat().st_size != file["file_size_bytes"]:
        yield f"{path} does not have the size in the catalog"
    if "row_group_count" in file:
        row_groups = pq.read_metadata(path).num_row_groups if path.suffix == ".parquet" else None
        if file["row_group_count"] != row_groups:
            yield f"{path} has {row_groups} row groups, and the catalog says {file['row_group_count']}"


def _faults_of_table(lake, table_id):
    (table,) = lake.catalog(f"SELECT * FROM ducklake_table_stats WHERE table_id = {table_id}")
    live = lake.catalog(f"SELECT * FROM ducklake_data_file WHERE table_id = {table_id} AND end_snapshot IS NULL")
    size = sum(file["file_size_bytes"] for file in live)
    if table["file_size_bytes"] != size:
        yield f"the files of table {table_id} have {size} bytes, and its statistics say {table['file_size_bytes']}"


def _listed_files(lake):
    files = lake.catalog("SELECT * FROM ducklake_data_file") + lake.catalog("SELECT * FROM ducklake_delete_file")
    return {file["path"]: file for file in files}


def _faults_of_new_files(lake, old_files):
    new_files = [file for path, file in _listed_files(lake).items() if path not in old_files]
    for file in new_files:
        yield from _faults_of_file(lake, file)
    for table_id in {file["table_id"] for file in new_files}:
        yield from _faults_of_table(lake, table_id)
    for path in lake.writer.delete_orphaned_files(older_than=datetime.now(UTC), dry_run=True).paths:
        yield f"{path} was left behind"


@contextmanager
def unchanged(lake, ours=True, today=True):
    """Fails if the block changes what ducklakepy reads.

    With `ours`, the block is the compactor's, and must also describe its files rightly and leave no other behind.
    Without `today`, the block may write, and only the snapshots before it are compared.
    """
    snapshots = lake.writer.snapshots()

    def read():
        return history(lake, snapshots) | (present(lake) if today else {})

    before = read()
    old_files = _listed_files(lake)
    yield
    after = read()
    problems = []
    for question, answer in before.items():
        now = after.get(question, [])
        if now != answer:
            lost = sorted(set(answer) - set(now))[:3]
            gained = sorted(set(now) - set(answer))[:3]
            problems.append(f"{question}: {len(answer)} rows became {len(now)}, lost {lost}, gained {gained}")
    if ours:
        problems += _faults_of_new_files(lake, old_files)
    assert not problems, "\n".join(problems)
