"""What stock DuckLake shows of a lake, and whether its catalog and files agree."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import duckdb

from harness.database import identifier, literal
from harness.lake import Lake, Rows

#: Queries with their answers.
History = dict[str, Rows]

UNORDERED_TYPES = ("[]", "GEOMETRY", "JSON", "MAP(", "STRUCT(", "VARIANT")
FILE_DETAILS = ("delete_file", "file_column_stats", "file_partition_value", "file_variant_stats")


#: Why a check can be dropped. A test names those that it expects, as in `@pytest.mark.drops_checks("failed feed")`.
CAUSES = {
    "misdated deletes": "DuckLake misdates a delete, so the change feed is compared without the deletes' snapshots",
    "widened column": "a test for NULL on a widened column can end in an internal error of DuckDB's",
    "failed feed": "DuckLake fails on the change feed before any compaction",
    "failed filter": "DuckLake fails on the filter or aggregate before any compaction",
}


@dataclass(frozen=True)
class DroppedCheck:
    cause: str
    query: str
    error: str = ""


#: Every check that `history` has dropped in this process. `conftest.py` empties and judges it after each test.
dropped: list[DroppedCheck] = []


def history(lake: Lake, present: bool = True, across_holes: bool = True) -> History:
    """Rows, `rowid`, `snapshot_id` and the change feed of every table at every retained snapshot.

    `present` adds today's rows, and the filters and aggregates that statistics answer. Turn it off
    if the lake is written to before the comparison. `across_holes` asks for change feeds that span expired
    snapshots. Turn it off where pins or thinning have left those.
    """
    snapshots = lake.snapshots()
    answers: History = {}

    def ask(query: str) -> None:
        answers[query] = _answer(lake, query)

    def ask_or_drop(query: str, cause: str) -> None:
        try:
            ask(query)
        except duckdb.Error as error:
            dropped.append(DroppedCheck(cause, query, str(error)))

    misdated = _tables_with_misdated_deletes(lake)
    first = snapshots[0]
    for at in snapshots:
        if not across_holes and at - 1 not in snapshots:
            first = at
        for table_id, schema, table in _tables(lake, at):
            source = identifier("lake", schema, table)
            ask(f"SELECT rowid, snapshot_id, * FROM {source} AT (VERSION => {at})")
            for since in {first, at}:
                span = f"'lake', {literal(schema)}, {literal(table)}, {since}, {at}"
                for query in _feed_queries(span, table_id in misdated):
                    ask_or_drop(query, "failed feed")
            if present and at == snapshots[-1]:
                ask(f"SELECT rowid, * FROM {source}")
                ask(f"SELECT count(*) FROM {source}")
                for query in _pruning_queries(lake, source, table_id):
                    ask_or_drop(query, "failed filter")
    return answers


def unexpected_drops(expected: list[str]) -> str:
    """Describes the first dropped check of each cause that is not expected. It is empty if there is none."""
    complaints: dict[str, str] = {}
    for check in dropped:
        if check.cause not in expected and check.cause not in complaints:
            complaints[check.cause] = (
                f"A check was dropped, because {CAUSES[check.cause]}:\n  {check.query}\n  {check.error}\n"
                f'If the test has to bring that about, mark it with @pytest.mark.drops_checks("{check.cause}").'
            )
    return "\n".join(complaints.values())


def differences(before: History, lake: Lake) -> list[str]:
    """Asks the queries again, and describes each answer that has changed."""
    found = []
    for query, rows in before.items():
        try:
            now = _answer(lake, query)
        except duckdb.Error as error:
            found.append(f"{query}: {error}")
            continue
        if now != rows:
            lost = list(set(rows) - set(now))[:3]
            gained = list(set(now) - set(rows))[:3]
            found.append(f"{query}: {len(rows)} rows became {len(now)}, lost {lost}, gained {gained}")
    return found


def catalog_faults(lake: Lake) -> list[str]:
    """Catalog rows that disagree with the files, or with each other."""
    faults = []
    listed = _listed_files(lake)
    stored: dict[str, bytes] = {}
    if listed:
        with suppress(duckdb.IOException, duckdb.HTTPException):
            stored = dict(lake.sql("SELECT filename, content FROM read_blob(?)", [row[0] for row in listed]))
    for path, size, footer_size in listed:
        content = stored.get(path)
        if content is None:
            faults.append(f"{path} could not be read")
        elif len(content) != size or (
            path.endswith(".parquet") and footer_size not in (None, int.from_bytes(content[-8:-4], "little"))
        ):
            faults.append(f"{path} does not have the size or the footer size in the catalog")
    faults += [f"{path} is in use but scheduled for deletion" for path in _scheduled_files(lake) & set(stored)]
    for name in FILE_DETAILS:
        table = f"{lake.metadata}.ducklake_{name}"
        files = f"{lake.metadata}.ducklake_data_file"
        if lake.value(f"SELECT count(*) FROM {table} ANTI JOIN {files} USING (data_file_id)"):
            faults.append(f"ducklake_{name} has rows for a data file that is gone")
    return faults


def stray_files(lake: Lake) -> set[str]:
    """Stored files that are neither in use nor scheduled for deletion."""
    # On Windows the catalog's paths mix both separators.
    known = {path.replace(os.sep, "/") for path in {row[0] for row in _listed_files(lake)} | _scheduled_files(lake)}
    return {path for path in lake.stored_files() if path.replace(os.sep, "/") not in known}


@contextmanager
def unchanged(lake: Lake, present: bool = True, across_holes: bool = True) -> Iterator[None]:
    """Fails if the block changes what readers see, damages the catalog or leaves a file behind."""
    before = history(lake, present, across_holes)
    strays = stray_files(lake)
    yield
    problems = differences(before, lake) + catalog_faults(lake)
    problems += [f"{path} was left behind" for path in stray_files(lake) - strays]
    if problems:
        raise AssertionError("\n".join(problems))


def _answer(lake: Lake, query: str) -> Rows:
    """As text, which tells -0.0 from 0.0 and makes NaN equal to itself."""
    return sorted(lake.sql(f"SELECT CAST(COLUMNS(*) AS VARCHAR) FROM ({query})"), key=repr)


def _tables_with_misdated_deletes(lake: Lake) -> list[int]:
    """Those where a file with a snapshot column has a delete file without one, which its first DELETE gives it.

    DuckLake's change feed then dates those deletes at the rows' insertion, until a merge carries them over.
    """
    files = f"{lake.metadata}.ducklake_data_file f JOIN {lake.metadata}.ducklake_delete_file d USING (data_file_id)"
    return lake.column(f"SELECT f.table_id FROM {files} WHERE f.partial_max IS NOT NULL AND d.partial_max IS NULL")


def _feed_queries(span: str, misdates_deletes: bool) -> list[str]:
    changes = f"FROM ducklake_table_changes({span})"
    if not misdates_deletes:
        return [changes]
    dropped.append(DroppedCheck("misdated deletes", changes))
    return [
        f"SELECT rowid, snapshot_id, * FROM ducklake_table_insertions({span})",
        f"SELECT rowid, * FROM ducklake_table_deletions({span})",
    ]


def _tables(lake: Lake, at: int) -> Rows:
    def alive(table: str) -> str:
        lifetime = f"{at} >= begin_snapshot AND ({at} < end_snapshot OR end_snapshot IS NULL)"
        return f"(FROM {lake.metadata}.{table} WHERE {lifetime})"

    tables = f"{alive('ducklake_schema')} JOIN {alive('ducklake_table')} USING (schema_id)"
    return lake.sql(f"SELECT table_id, schema_name, table_name FROM {tables}")


def _pruning_queries(lake: Lake, source: str, table_id: int) -> Iterator[str]:
    """Filters at both ends and the middle of each column, where a wrong bound loses rows."""
    columns = [(identifier(name), kind) for name, kind, *_ in lake.sql(f"DESCRIBE {source}")]
    widened = lake.column(
        f"""SELECT unnest(list(column_name)) FROM {lake.metadata}.ducklake_column WHERE table_id = {table_id}
            GROUP BY column_id HAVING count(DISTINCT column_type) > 1"""
    )
    for column, kind in columns:
        nulls = f"SELECT rowid FROM {source} WHERE {column} IS NULL"
        if column in map(identifier, widened):
            dropped.append(DroppedCheck("widened column", nulls))
        else:
            yield nulls
        if any(word in kind for word in UNORDERED_TYPES):
            continue
        yield f"SELECT min({column}), max({column}) FROM {source}"
        distinct = lake.column(f"SELECT v::VARCHAR FROM (SELECT DISTINCT {column} AS v FROM {source}) ORDER BY v")
        values = [value for value in distinct if value is not None]
        for operator, index in (("<=", 0), ("=", len(values) // 2), (">=", -1)) if values else ():
            yield f"SELECT rowid FROM {source} WHERE {column} {operator} {literal(values[index])}::{kind}"


def _listed_files(lake: Lake) -> Rows:
    """Path, size and footer size of each data and delete file, ended ones too."""

    def under(parent: str, row: str) -> str:
        return f"CASE WHEN {row}.path_is_relative::BOOLEAN THEN {parent} || {row}.path ELSE {row}.path END"

    files = " UNION ALL ".join(
        f"SELECT table_id, path, path_is_relative, file_size_bytes, footer_size FROM {lake.metadata}.{table}"
        for table in ("ducklake_data_file", "ducklake_delete_file")
    )
    return lake.sql(
        f"""SELECT DISTINCT {under(under(under("$1", "s"), "t"), "f")}, file_size_bytes, footer_size
            FROM ({files}) f
            JOIN {lake.metadata}.ducklake_table t USING (table_id)
            JOIN {lake.metadata}.ducklake_schema s USING (schema_id)""",
        lake.store.path,
    )


def _scheduled_files(lake: Lake) -> set[str]:
    rows = lake.sql(f"SELECT path, path_is_relative FROM {lake.metadata}.ducklake_files_scheduled_for_deletion")
    return {lake.store.path + path if relative else path for path, relative in rows}
