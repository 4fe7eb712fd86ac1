"""A lake's state on one screen. It reads no rows, and changes nothing."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timezone
from unicodedata import east_asian_width

import duckdb

from lake_compactor import page, totals
from lake_compactor.pins import lagging_readers
from lake_compactor.plot import tier_label
from lake_compactor.sql import Record, function_call, literal, records
from lake_compactor.totals import TableStatus
from lake_compactor.wording import count, printable, size

WIDTH = 100
MOST_TABLES = 10
MOST_ERRORS = 3
NAME_WIDTH = 30
INDENT = 8
HEADINGS = ("table", "files", "small", "size", "deleted", "inlined", "due")
#: What `lake_storage` calls each holder, and what the report does.
HOLDERS = {"tables": "live files", "snapshots": "earlier snapshots", "cleanup": "waiting for clean-up"}
#: A dry run with this `older_than` compacts no file, and so does not rewrite a sample of each table for its forecast.
LONG_AGO = datetime(1970, 1, 1, tzinfo=timezone.utc)
#: Words by which an error says that the catalog may not own its data path.
NOT_THE_OWNER = "take them over with CALL claim_lake"
#: Words by which an error says that a file is lost or damaged.
BAD_FILE = ("it was set aside", "an output that replaced them is lost")


@dataclass(frozen=True, repr=False)
class Report:
    """Prints as text, and displays itself in a notebook."""

    lake: str
    #: The rows of `compaction_status`.
    status: list[Record]
    #: The rows of `lake_storage`.
    storage: list[Record]
    #: The rows of a dry run of `maintain_lake`, without those of compaction.
    steps: list[Record]
    #: The rows of `snapshot_pins`, without those that have lapsed.
    pins: list[Record]
    #: Those of `pins` that hold newer rows back, the oldest first.
    lagging_readers: list[Record]
    #: Whether a retention is set for snapshots, and one for files.
    has_retention: bool
    #: The words that name the lake to `lake-compactor`. Without them, the next step is given in SQL.
    command_line: str | None = None

    def __repr__(self) -> str:
        lines = _labelled("Lake", [self._totals()])
        if rows := self._table_rows():
            lines += ["", self._table_title(), *map(_table_line, [HEADINGS, *rows]), ""]
        lines += _labelled("Upkeep", self._upkeep())
        lines += _labelled("Space", [", ".join(f"{name} {size(held)}" for name, held in self._space().items())])
        lines += _labelled("Pins", self._pins())
        lines += _labelled("Errors", self._first_errors())
        why, command = self._next_step()
        lines += _labelled("Next", [why])
        return "\n".join([*lines, textwrap.indent(command, " " * INDENT)] if command else lines)

    def _repr_html_(self) -> str:
        why, command = self._next_step()
        rows = self._table_rows()
        sizes: Counter[str] = Counter()
        for row in self.status:
            for tier in row["size_histogram"]:
                sizes[tier_label(tier["min_file_size"], tier["max_file_size"])] += tier["files"]
        return page.fragment(
            page.section("Lake", page.paragraphs([self._totals()])),
            page.section("Next", page.paragraphs([why]), page.code(command)),
            page.section("Errors", page.paragraphs(self._first_errors())),
            page.section(self._table_title(), page.table(HEADINGS, rows)) if rows else "",
            page.section("Upkeep", page.paragraphs(self._upkeep())),
            page.section("Pins", page.paragraphs(self._pins())) if self.pins else "",
            page.section("Files by size", page.bars(sizes, "{:,}".format)) if sizes else "",
            page.section("What holds space", page.bars(self._space(), size)),
        )

    def html(self) -> str:
        """A whole page, which has no script and makes no request."""
        return page.document(f"Lake report of {datetime.now().astimezone():%Y-%m-%d %H:%M %Z}", self._repr_html_())

    def as_record(self) -> Record:
        tables = totals.by_table(self.status)
        why, command = self._next_step()
        return {
            "tables": len(tables),
            **{name: totals.total(self.status, name) for name in ("files", "bytes", "small_files", "bytes_due")},
            "inlined_rows": sum(table.inlined_rows for table in tables),
            "tables_that_need_work": [asdict(table) for table in self._needing_work()[:MOST_TABLES]],
            "upkeep": self._upkeep(),
            "storage": self.storage,
            "pins": self.pins,
            "errors": self._errors(),
            "next": command,
            "next_reason": why.removesuffix(":"),
        }

    def _totals(self) -> str:
        (history,) = (row for row in self.storage if row["held_by"] == "snapshots")
        since = f" since {history['since']:%Y-%m-%d}" if history["since"] else ""
        return f"{totals.describe_status(self.status)}, {count(history['snapshots'], 'snapshot')}{since}"

    def _flushes(self) -> set[tuple[str, str]]:
        planned = [row for row in self.steps if (row["step"], row["status"]) == ("flush", "planned")]
        return {(row["schema_name"], row["table_name"]) for row in planned}

    def _needing_work(self) -> list[TableStatus]:
        """Those that have failed come first, and then those with the most files due."""
        flushes = self._flushes()
        tables = totals.by_table(self.status)
        due = [one for one in tables if one.due or one.last_failure or (one.schema_name, one.table_name) in flushes]
        return sorted(due, key=lambda one: (not one.last_failure, -one.files_due, -one.bytes_due, -one.inlined_rows))

    def _table_title(self) -> str:
        tables = len(self._needing_work())
        if tables > MOST_TABLES:
            return f"The {MOST_TABLES} tables that most need work, of {tables:,}"
        return "Tables that need work"

    def _table_rows(self) -> list[list[str]]:
        flushes = self._flushes()
        rows = []
        for table in self._needing_work()[:MOST_TABLES]:
            work = ["failed"] if table.last_failure else []
            if (table.schema_name, table.table_name) in flushes:
                work.append("flush")
            if table.due:
                work.append(table.due)
            files = [f"{table.files:,}", f"{table.small_files:,}", size(table.bytes), f"{table.deleted_share:.0%}"]
            rows.append([printable(table.name), *files, f"{table.inlined_rows:,}", ",".join(work)])
        return rows

    def _upkeep(self) -> list[str]:
        lines = []
        if due := totals.total(self.status, "files_due"):
            after, written = totals.total(self.status, "files_after"), totals.total(self.status, "bytes_due")
            lines.append(f"would compact {count(due, 'file')} into about {after:,}, and write about {size(written)}")
        if phrases := totals.describe_work([row for row in self.steps if row["status"] == "planned"]):
            lines.append(", ".join(phrases))
        if self.lagging_readers:
            pin = self.lagging_readers[0]
            name = _shortened(printable(pin["name"]))
            lines.append(f"waits for the reader with pin '{name}' to read past snapshot {pin['snapshot_id']}")
        lines = lines or ["has nothing to do now"]
        if not self.has_retention:
            lines.append("frees old files only once both expire_older_than and delete_older_than are set")
        return lines

    def _space(self) -> dict[str, int]:
        held: dict[str, int] = {row["held_by"]: row["bytes"] for row in self.storage}
        return {HOLDERS.get(holder, holder): held[holder] for holder in held}

    def _pins(self) -> list[str]:
        if not self.pins:
            return []
        oldest = self.pins[0]
        date = f" of {oldest['snapshot_time']:%Y-%m-%d}" if oldest["snapshot_time"] else ""
        name = _shortened(printable(oldest["name"]))
        return [f"{len(self.pins):,}; the oldest is '{name}', on snapshot {oldest['snapshot_id']}{date}"]

    def _errors(self) -> list[str]:
        lost = [f"pin '{pin['name']}': its snapshots have expired" for pin in self.pins if pin["status"] == "lost"]
        tables = [f"{one.name}: {one.last_failure}" for one in totals.by_table(self.status) if one.last_failure]
        return [f"{row['step']}: {row['reason']}" for row in self.steps if row["status"] == "failed"] + tables + lost

    def _first_errors(self) -> list[str]:
        errors = [printable(error) for error in self._errors()]
        if len(errors) > MOST_ERRORS:
            return [*errors[:MOST_ERRORS], f"and {len(errors) - MOST_ERRORS:,} more"]
        return errors or ["none recorded"]

    def _next_step(self) -> tuple[str, str | None]:
        """Why, and the command. None of them destroys what the lake's own retentions would keep."""
        errors = "\n".join(self._errors())
        if NOT_THE_OWNER in errors:
            why = "only if this catalog was moved or restored, and no other uses its files, take them over:"
            return why, self._command("claim")
        if any(words in errors for words in BAD_FILE):
            return "rebuild the lost or damaged files, or learn what to restore:", self._command("repair", deep=True)
        if errors:
            return "find the cause of the errors, and their remedy:", self._command("check", deep=True)
        if self._needing_work() or any(row["status"] == "planned" for row in self.steps):
            return "do the upkeep:", self._command("maintain")
        if not self.has_retention and any(row["bytes"] for row in self.storage if row["held_by"] != "tables"):
            retention = {"expire_older_than": "7d", "delete_older_than": "2d"}
            return "see what a retention would free:", self._command("maintain", dry_run=True, **retention)
        return "nothing is due until that pin moves" if self.lagging_readers else "nothing is due", None

    def _command(self, name: str, **arguments: str | bool) -> str:
        """Several arguments get a second line. A lake whose words fit no line is called LAKE."""
        if self.command_line is None:
            named = [f"{key} => {'true' if value is True else literal(str(value))}" for key, value in arguments.items()]
            call, comma = printable(f"CALL {name}_lake({literal(self.lake)}"), ",\n    " if len(named) > 1 else ", "
            return f"{call}{comma}{', '.join(named)});" if named else f"{call});"
        flags = [f"--{key.replace('_', '-')}{'' if value is True else f' {value}'}" for key, value in arguments.items()]
        ending = f" \\\n    {' '.join(flags)}" if len(flags) > 1 else "".join(f" {flag}" for flag in flags)
        command = f"lake-compactor {name} {printable(self.command_line)}{ending}"
        fits = len(command.splitlines()[0]) <= _characters_in(WIDTH - INDENT, command)
        return command if fits else f"lake-compactor {name} LAKE{ending}"


def report(con: duckdb.DuckDBPyConnection, lake: str, **location: object) -> Report:
    """The lake's totals, the tables that most need work, what holds space, and what to run next.

    It takes `metadata_catalog`, `metadata_schema` and `data_path`, as every function does.
    """
    forecast = {"dry_run": True, "older_than": LONG_AGO, "on_error": "report"}
    upkeep = function_call("maintain_lake", [lake], location | forecast)
    settings = records(con, function_call("compaction_settings", [lake], location))
    listed = records(con, function_call("snapshot_pins", [lake], location))
    pins = [pin for pin in listed if pin["status"] != "lapsed"]
    return Report(
        lake=lake,
        status=records(con, function_call("compaction_status", [lake], location)),
        storage=records(con, function_call("lake_storage", [lake], location)),
        pins=pins,
        lagging_readers=lagging_readers(con, lake, pins),
        steps=records(con, upkeep._replace(sql=f"{upkeep.sql} WHERE step <> 'compact'")),
        has_retention=all(
            row["value"] for row in settings if row["name"] in ("expire_older_than", "delete_older_than")
        ),
    )


def _labelled(label: str, sentences: list[str]) -> list[str]:
    """Each sentence takes two lines at most, and keeps its end, where an error has its cause."""
    lines = []
    for sentence in sentences:
        room = _characters_in(WIDTH - INDENT, sentence)
        wrapped = textwrap.wrap(sentence, room, break_on_hyphens=False)
        lines += wrapped if len(wrapped) <= 2 else [sentence[:room], "..." + sentence[3 - room :]]
    return [f"{label if number == 0 else '':{INDENT}}{line}" for number, line in enumerate(lines)]


def _table_line(cells: Sequence[str]) -> str:
    name, *figures, due = cells
    name = _shortened(name)
    padding = " " * (NAME_WIDTH - len(name) - sum(map(_is_wide, name)))
    return f"{name}{padding}{''.join(f' {figure:>9}' for figure in figures)}  {due}"


def _shortened(name: str) -> str:
    """Long names differ at their end more often than in their middle."""
    most = _characters_in(NAME_WIDTH, name)
    half = (most - 3) // 2
    return name if len(name) <= most else f"{name[:half]}...{name[-half:]}"


def _characters_in(columns: int, text: str) -> int:
    """How many characters of the text are sure to fit."""
    return columns // 2 if any(map(_is_wide, text)) else columns


def _is_wide(character: str) -> bool:
    """Whether it takes two columns of a terminal, as Chinese does."""
    return east_asian_width(character) in "WF"
