"""The command line. The flags of a command are the named arguments of its SQL function."""

import argparse
import csv
import json
from dataclasses import dataclass
from pathlib import Path

import duckdb

from lake_compactor.sql import Record, function_call, records

#: The name under which the lake is attached.
LAKE = "lake"
LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Command:
    function: str
    summary: str


COMMANDS = {
    "report": Command("lake_storage", "show on one screen how the lake is, and what to run next"),
    "maintain": Command("maintain_lake", "flush, compact, expire snapshots, and remove files that are not needed"),
    "compact": Command("compact_lake", "do the compactions that each table's policy finds due"),
    "check": Command("check_lake", "list the lake's problems, and change nothing"),
    "repair": Command("repair_lake", "mend what check finds"),
    "claim": Command("claim_lake", "let this catalog remove the lake's files, after a move or a restore"),
    "status": Command("compaction_status", "show each table's files, and what is due"),
    "pin": Command("pin_snapshot", "keep a snapshot from expiring, or move a pin"),
    "unpin": Command("unpin_snapshot", "remove a pin"),
    "pins": Command("snapshot_pins", "list the pins"),
    "serve": Command("start_compactor", "compact unattended, until SIGTERM or Ctrl-C"),
}
POLICY_COMMANDS = {
    "show": "print the stored policies as TOML",
    "apply": "store the policies of a TOML file in place of the present ones",
}
#: The arguments that are no settings, and so are not in `compaction_settings`.
PLACES = {
    "table_name": "only this table",
    "schema": "only the tables of this schema",
    "metadata_catalog": "the name under which the catalog database is attached",
    "metadata_schema": "the schema of the catalog database that holds the lake",
    "data_path": "the folder of the lake's files, if they have moved",
}
#: The arguments that say where a lake is. ATTACH needs them as well as each function.
LOCATION = ("metadata_catalog", "metadata_schema", "data_path")
EXIT_STATUS = "It exits with 0, with 1 if work failed or check found an error, and with 2 for bad usage."


@dataclass(frozen=True)
class Invocation:
    """What one command line asks for."""

    command: str
    address: str
    init: Path | None
    as_json: bool
    metrics_host: str
    metrics_port: int | None
    metrics_file: Path | None
    show_all: bool
    html: Path | None
    policy_file: Path | None
    #: The named arguments of the SQL function.
    arguments: dict[str, object]

    @property
    def function(self) -> str:
        return COMMANDS[self.command].function

    @property
    def location(self) -> dict[str, object]:
        return {name: value for name, value in self.arguments.items() if name in LOCATION}


def parse(con: duckdb.DuckDBPyConnection, words: list[str] | None) -> Invocation:
    """Exits with 2 on bad usage."""
    parser = argparse.ArgumentParser("lake-compactor", description="Keeps a DuckLake in shape.", epilog=EXIT_STATUS)
    parser.add_argument("--version", action="version", version=versions(con))
    commands = parser.add_subparsers(dest="command", required=True)
    signatures = named_arguments(con)
    settings = records(con, function_call("compaction_settings", [], {}))
    for name, command in COMMANDS.items():
        own = commands.add_parser(name, help=command.summary, description=command.summary, allow_abbrev=False)
        _add_common_flags(own)
        _add_output_flags(own, name)
        _add_pin_flags(own, name)
        _add_sql_flags(own, signatures.get(command.function, []), settings)
    _add_policy_commands(commands.add_parser("policy", help="keep the stored policies in a file"))

    given = vars(parser.parse_args(words))
    return Invocation(
        command=given.pop("command"),
        address=given.pop("address"),
        init=given.pop("init"),
        as_json=given.pop("json"),
        metrics_host=given.pop("metrics_host", LOOPBACK),
        metrics_port=given.pop("metrics_port", None),
        metrics_file=given.pop("metrics_file", None),
        show_all=given.pop("all", False),
        html=given.pop("html", None),
        policy_file=given.pop("policy_file", None),
        arguments={name: value for name, value in given.items() if value is not None},
    )


def versions(con: duckdb.DuckDBPyConnection) -> str:
    query = "SELECT ltrim(extension_version, 'v') FROM duckdb_extensions() WHERE extension_name = 'lake_compactor'"
    ((version,),) = con.execute(query).fetchall()
    return f"lake-compactor {version}, on DuckDB {duckdb.__version__}"


def named_arguments(con: duckdb.DuckDBPyConnection) -> dict[str, list[str]]:
    """Those of each command's function."""
    functions = [command.function for command in COMMANDS.values()]
    query = "SELECT function_name, parameters FROM duckdb_functions() WHERE list_contains(?, function_name)"
    rows = con.execute(query, [functions]).fetchall()
    # The first parameter is the lake.
    return {function: sorted(parameters[1:]) for function, parameters in rows}


def flag_of(argument: str) -> str:
    return "--" + argument.replace("_", "-")


def _add_policy_commands(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(metavar="{show,apply}", required=True)
    for name, summary in POLICY_COMMANDS.items():
        own = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        own.set_defaults(command=f"policy {name}")
        _add_common_flags(own)
        _add_sql_flags(own, list(LOCATION), [])
        if name == "apply":
            own.add_argument("policy_file", metavar="FILE.toml", type=Path, help="as `policy show` prints it")
            own.add_argument("--dry-run", action="store_true", help="only print the difference")


def _add_common_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("address", metavar="ducklake:…", type=_address, help="the lake, as ATTACH names it")
    parser.add_argument("--init", metavar="FILE.sql", type=Path, help="SQL to run before the attach, such as secrets")
    parser.add_argument("--json", action="store_true", help="print one JSON object for each row")


def _add_output_flags(parser: argparse.ArgumentParser, command: str) -> None:
    if command == "serve":
        parser.add_argument("--metrics-port", metavar="PORT", type=_port, help="serve Prometheus metrics on this port")
        parser.add_argument("--metrics-host", metavar="HOST", default=LOOPBACK, help="their address (%(default)s)")
    else:
        parser.add_argument("--metrics-file", metavar="FILE.prom", type=_output, help="write Prometheus metrics to it")
    if command in ("maintain", "compact", "status"):
        parser.add_argument("--all", action="store_true", help="also print the rows on what is left alone")
    if command == "report":
        parser.add_argument("--html", metavar="FILE", type=_output, help="also write the report as a page with plots")


def _add_pin_flags(parser: argparse.ArgumentParser, command: str) -> None:
    if command in ("pin", "unpin"):
        parser.add_argument("name", help="the name of the pin")
    if command == "pin":
        parser.add_argument("--snapshot-id", metavar="ID", help="the snapshot to pin; by default the latest")
        parser.add_argument("--snapshot-time", metavar="TIME", help="pin the snapshot that time travel to then reads")
        parser.add_argument(
            "--changes",
            action=argparse.BooleanOptionalAction,
            help="for a reader of the change feed: keep all later snapshots too, and leave their rows unmerged",
        )
        parser.add_argument("--expires-after", metavar="DURATION", help="let the pin lapse unless it is moved by then")


def _add_sql_flags(parser: argparse.ArgumentParser, arguments: list[str], settings: list[Record]) -> None:
    places = parser.add_argument_group("where")
    for name, sentence in PLACES.items():
        if name in arguments:
            spellings = ["--table", flag_of(name)] if name == "table_name" else [flag_of(name)]
            places.add_argument(*spellings, dest=name, metavar="PATH" if name == "data_path" else "NAME", help=sentence)
    taken = [setting for setting in settings if setting["name"] in arguments]
    for topic in dict.fromkeys(setting["topic"] for setting in taken):
        group = parser.add_argument_group(topic)
        for setting in taken:
            if setting["topic"] == topic:
                _add_setting_flag(group, setting)


def _add_setting_flag(group: argparse._ArgumentGroup, setting: Record) -> None:
    flag, kind = flag_of(setting["name"]), setting["type"]
    values = "" if kind == "flag" else " Give {accepts}.".format_map(setting)
    default = "the stored policy's, else {default_value}" if setting["scopes"] else "{default_value}"
    text = f"{setting['description']}{values} Default: {default.format_map(setting)}.".replace("%", "%%")
    if flag.startswith("--no-"):
        group.add_argument(flag, action="store_true", default=None, help=text)
    elif kind == "flag":
        group.add_argument(flag, action=argparse.BooleanOptionalAction, help=text)
    elif kind == "columns":
        group.add_argument(flag, metavar="A,B", type=_names, action="extend", help=text)
    elif kind == "tiers":
        group.add_argument(flag, metavar="JSON", type=_tiers, help=text)
    else:
        group.add_argument(flag, metavar=kind.upper(), help=text)


def _address(text: str) -> str:
    # The message does not repeat the text, which may hold a password.
    if not text.lower().startswith("ducklake:"):
        raise argparse.ArgumentTypeError("it must begin with ducklake:, as in ducklake:shop.ducklake")
    return text


def _output(text: str) -> Path:
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"{path} is not a file in a folder that exists")
    return path


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError("it must be a number from 0 to 65535")
    return int(text)


def _names(text: str) -> list[str]:
    """A name with a comma in it is written in double quotes."""
    return [name.strip() for row in csv.reader([text], skipinitialspace=True) for name in row]


def _tiers(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        example = '[{"max_file_size": "1MB", "target_file_size": "10MB"}]'
        raise argparse.ArgumentTypeError(f"it must be JSON, such as {example}") from None
