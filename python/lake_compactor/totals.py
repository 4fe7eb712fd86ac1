"""Adds up the rows of `compaction_status` and of `maintain_lake`."""

from collections import Counter
from dataclasses import dataclass

from lake_compactor.sql import Record, only
from lake_compactor.wording import count, size


@dataclass(frozen=True)
class TableStatus:
    """A table's rows of `compaction_status`, over all its partitions."""

    schema_name: str
    table_name: str
    files: int
    bytes: int
    small_files: int
    deleted_share: float
    #: 'minor', 'major' or None.
    due: str | None
    files_due: int
    bytes_due: int
    inlined_rows: int
    last_failure: str | None

    @property
    def name(self) -> str:
        return f"{self.schema_name}.{self.table_name}"


def by_table(status: list[Record]) -> list[TableStatus]:
    partitions: dict[tuple[str, str], list[Record]] = {}
    # The row of dropped tables has no name.
    for row in (row for row in status if row["table_name"] is not None):
        partitions.setdefault((row["schema_name"], row["table_name"]), []).append(row)
    return [_table_status(rows) for rows in partitions.values()]


def _table_status(partitions: list[Record]) -> TableStatus:
    summed = ("files", "bytes", "small_files", "files_due", "bytes_due")
    repeated = ("schema_name", "table_name", "inlined_rows", "last_failure")
    columns: Record = only(partitions[0], repeated) | {name: total(partitions, name) for name in summed}
    deleted_bytes = sum(row["deleted_share"] * row["bytes"] for row in partitions)
    kinds = {row["due"] for row in partitions}
    due = next((kind for kind in ("major", "minor") if kind in kinds), None)
    return TableStatus(**columns, deleted_share=deleted_bytes / max(columns["bytes"], 1), due=due)


def total(rows: list[Record], column: str) -> int:
    return sum(row.get(column) or 0 for row in rows)


def describe_status(status: list[Record]) -> str:
    tables = by_table(status)
    files = f"{count(total(status, 'files'), 'file')} of {size(total(status, 'bytes'))}"
    inlined = count(sum(table.inlined_rows for table in tables), "inlined row")
    return f"{count(len(tables), 'table')}, {files} ({total(status, 'small_files'):,} small), {inlined}"


def describe_work(rows: list[Record]) -> list[str]:
    """What the rows of `maintain_lake` or `compact_lake` have done, or in a dry run would do, in a few phrases."""
    done = [row for row in rows if row["status"] not in ("skipped", "conflict", "failed", "retained")]
    compactions = [row for row in done if row.get("step", "compact") == "compact"]
    deeds = []
    if repairs := [row for row in done if row.get("step") == "repair"]:
        deeds.append(("repaired", "would repair", count(len(repairs), "problem")))
    if deleted := total([row for row in done if row.get("step") == "expire_rows"], "row_count"):
        deeds.append(("deleted", "would delete", count(deleted, "expired row")))
    if flushed := total([row for row in done if row.get("step") == "flush"], "row_count"):
        deeds.append(("flushed", "would flush", count(flushed, "inlined row")))
    if compactions:
        before, after = total(compactions, "files_processed"), total(compactions, "files_created")
        deeds.append(("compacted", "would compact", f"{count(before, 'file')} into {after:,}"))
    if written := total(done, "bytes_written"):
        deeds.append(("wrote", "would write", size(written)))
    if expired := total(done, "snapshots_expired"):
        deeds.append(("expired", "would expire", count(expired, "snapshot")))
    if removed := total(done, "files_removed"):
        deeds.append(("removed", "would remove", f"{count(removed, 'file')} of {size(total(done, 'bytes_removed'))}"))
    statuses = Counter(row["status"] for row in rows)
    phrases = [f"{planned if statuses['planned'] else past} {what}" for past, planned, what in deeds]
    for status, noun in (("conflict", "conflict"), ("failed", "failure")):
        if statuses[status]:
            phrases.append(count(statuses[status], noun))
    return phrases
