"""The command `lake-compactor`. It runs in this process, unless a signal or a terminal is the subject."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from psycopg.conninfo import conninfo_to_dict

from harness import EXTENSION, identifier, literal, stray_files, wait_until
from harness.database import TOOLS, extension_file
from harness.user import ROOT
from lake_compactor.command import flags, main


@dataclass
class Ended:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture(autouse=True)
def surroundings(monkeypatch):
    monkeypatch.setenv("LAKE_COMPACTOR", str(EXTENSION))
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def command_line(tmp_path):
    """The words of a command on a lake, with an --init file that loads what the lake needs."""

    def words(command, lake, *further, address=None, init=""):
        extensions = ["ducklake", *lake.catalog.extensions, *lake.store.extensions]
        script = f"SET autoinstall_known_extensions = false; SET secret_directory = {literal(TOOLS / 'secrets')};"
        script += "".join(f"LOAD {literal(extension_file(name))};" for name in extensions)
        (tmp_path / "init.sql").write_text(f"{script}{lake.store.secret};\n{init}", encoding="utf-8-sig")
        return [command, address or f"ducklake:{lake.catalog.address}", "--init", str(tmp_path / "init.sql"), *further]

    return words


@pytest.fixture
def run(command_line, capsys):
    def ended(command, lake, *further, **changes):
        lake.detach()
        try:
            status = main(command_line(command, lake, *further, **changes))
        except SystemExit as usage:
            status = usage.code
        lake.attach(lake.catalog, lake.store)
        return Ended(status, *capsys.readouterr())

    return ended


@pytest.fixture
def start(command_line):
    @contextmanager
    def started(command, lake, *further, stderr=None):
        words = [sys.executable, "-m", "lake_compactor", *command_line(command, lake, *further)]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        with subprocess.Popen(words, env=environment, stdout=subprocess.PIPE, stderr=stderr, text=True) as process:
            try:
                yield process
            finally:
                process.kill()

    return started


def test_compact_takes_sql_arguments_as_flags_and_prints_an_object_for_each_row(run, any_lake):
    any_lake.fill()
    any_lake.fill("other")
    words = ["--table", "t", "--policy", "bin_pack", "--target-file-size", "10MB", "--max-duration", "1 hour"]
    ended = run("compact", any_lake, *words, "--verify", "--no-major", "--threads", "1", "--json")
    (row,) = ended.rows
    assert (ended.status, ended.err) == (0, "")
    assert list(row) == any_lake.con.sql("FROM compact_lake('lake')").columns
    assert (row["status"], row["files_processed"], row["partition"]) == ("merged", 4, None)
    assert isinstance(row["duration"], float)
    assert (len(any_lake.files()), len(any_lake.files("other"))) == (1, 4)


def test_lists_are_given_as_json_or_with_commas(run, lake):
    lake.fill(files=12)
    tiers = '[{"max_file_size": "2KB", "target_file_size": "4KB"}]'
    planned = run("compact", lake, "--tiers", tiers, "--dry-run", "--json")
    assert "planned" in {row["status"] for row in planned.rows}
    assert len(lake.files()) == 12
    words = ["compact", "ducklake:x", "--cluster-by", 'a, "b,c"', "--cluster-by", "d"]
    assert flags.parse(lake.con, words).arguments == {"cluster_by": ["a", "b,c", "d"]}


def test_the_switches_are_the_arguments_that_must_be_true_or_false(lake):
    switches = set()
    for function, arguments in flags.named_arguments(lake.con).items():
        for argument in arguments:
            with pytest.raises(duckdb.Error) as raised:
                lake.sql(f"CALL {function}('lake', {identifier(argument)} => [[1]])")
            if "true or false" in str(raised.value):
                switches.add(argument)
    assert switches == flags.SWITCHES


def test_people_get_a_table_in_which_names_are_only_text(run, lake):
    lake.fill(identifier("a\n\x1b[2Jb"))
    header, _, row = run("status", lake).out.splitlines()
    assert header.split()[:5] == ["schema_name", "table_name", "policy", "files", "bytes"]
    assert re.match(r"main +a\\n\\x1b\[2Jb +adaptive +4 +[\d.]+kB ", row)
    assert run("status", lake, "--json").rows[0]["table_name"] == "a\n\x1b[2Jb"


def test_maintain_destroys_nothing_until_a_retention_is_given(run, open_lake):
    lake = open_lake("postgres", "s3")
    lake.fill()
    snapshots = lake.snapshots()
    assert run("maintain", lake, "--dry-run").status == 0
    first = run("maintain", lake, "--policy", "bin_pack", "--json")
    assert {row["step"] for row in first.rows} == {"flush", "compact", "expire", "cleanup", "orphans"}
    assert (first.status, len(lake.files()), len(lake.stored_files())) == (0, 1, 5)
    assert lake.snapshots()[:-1] == snapshots

    retention = ["--expire-older-than=0 seconds", "--delete-older-than=0 seconds", "--longest-transaction=0 seconds"]
    assert run("maintain", lake, *retention).status == 0
    assert (len(lake.snapshots()), len(lake.stored_files())) == (1, 1)


@pytest.mark.parametrize("command", ["compact", "maintain"])
def test_a_failed_group_is_printed_beside_the_others_and_exits_with_1(run, lake, command):
    lake.fill()
    lake.fill("broken", files=2)
    Path(lake.files("broken")[0]).unlink()
    ended = run(command, lake, "--policy", "bin_pack", "--json")
    assert ended.status == 1
    assert {("broken", "failed"), ("t", "merged")} <= {(row["table_name"], row["status"]) for row in ended.rows}


def test_check_exits_with_1_only_for_an_error(run, lake):
    lake.fill()
    assert run("check", lake, "--deep").status == 0
    missing = lake.files()[0]
    Path(missing).unlink()
    ended = run("check", lake)
    assert ended.status == 1
    assert re.search(f"error .* {re.escape(missing)} ", ended.out)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["compact", "--colour", "red"], "unrecognized arguments: --colour"),
        (["compact", "--policy", "best"], "--policy: "),
        (["compact", "--target-file-size", "1') --"], "--target-file-size: "),
        (["compact", "--tiers", "1MB"], "must be JSON"),
        (["maintain", "--expire-older-than", "a while"], "--expire-older-than: "),
        (["status", "--init", "absent.sql"], "absent.sql: No such file"),
        (["serve", "--workers", "-1"], "--workers: "),
        (["serve", "--metrics-port", "70000"], "from 0 to 65535"),
        (["tidy"], "invalid choice"),
    ],
)
def test_bad_usage_exits_with_2_and_changes_nothing(run, lake, words, complaint):
    lake.fill(files=2)
    ended = run(words[0], lake, *words[1:])
    assert (ended.status, ended.out, len(lake.files())) == (2, "", 2)
    assert complaint in ended.err


def test_a_mistyped_address_makes_no_new_lake(run, lake, tmp_path):
    ended = run("maintain", lake, address=f"ducklake:{tmp_path}/typo.ducklake")
    assert (ended.status, list(tmp_path.glob("typo*"))) == (1, [])
    assert "cannot attach" in ended.err
    assert run("maintain", lake, address=lake.catalog.address).status == 2


def test_a_lake_is_found_in_another_schema_or_through_secrets(run, open_lake):
    lake = open_lake("postgres", metadata_schema="elsewhere")
    lake.fill()
    assert run("status", lake, "--metadata-schema", "elsewhere", "--json").rows[0]["files"] == 4
    settings = conninfo_to_dict(lake.catalog.address.removeprefix("postgres:"))
    fields = ", ".join(f"{name} {literal(value)}" for name, value in settings.items())
    secret = f"""CREATE SECRET catalog (TYPE postgres, {fields});
                 CREATE SECRET shop (TYPE ducklake, METADATA_PATH '', METADATA_SCHEMA 'elsewhere',
                                     METADATA_PARAMETERS MAP {{'TYPE': 'postgres', 'SECRET': 'catalog'}})"""
    assert run("status", lake, "--json", address="ducklake:shop", init=secret).rows[0]["files"] == 4


@pytest.mark.parametrize(
    ("init", "status", "place"),
    [
        ("CREATE SECRET (TYPE s3 SECRET 'hunter2')", 2, "line 2"),
        ("CREATE SECRET (TYPE s3, SECRET 'hunter2", 2, "line 2"),
        ("SELECT 'hunter2', absent", 1, "statement"),
    ],
)
def test_an_error_in_the_init_file_is_placed_without_quoting_it(run, lake, init, status, place):
    ended = run("status", lake, init=init)
    assert ended.status == status
    assert place in ended.err
    assert "hunter2" not in ended.err


def test_a_failed_attach_does_not_show_the_password(run, open_lake, postgres):
    lake = open_lake("postgres")
    for address in (
        f"postgres:host=127.0.0.1 port={postgres.port} dbname=absent user=nobody password=hunter2",
        f"postgres:postgresql://nobody:hunter2@127.0.0.1:{postgres.port}/absent",
    ):
        ended = run("status", lake, address=f"ducklake:{address}")
        assert ended.status == 1
        assert "nobody" in ended.err
        assert "hunter2" not in ended.err


def test_a_terminal_gets_a_bar_and_sigterm_leaves_nothing_behind(start, lake):
    lake.fill(files=4, rows=3000)
    lake.sql("CALL lake.set_option('parquet_row_group_size', 6000)")
    lake.detach()
    screen, terminal = pty.openpty()
    subprocess.run(["stty", "cols", "100", "rows", "24"], stdin=terminal, check=True)
    with start("compact", lake, "--policy", "bin_pack", "--max-bytes-per-second", "100", stderr=terminal) as process:
        os.close(terminal)
        drawn = b""
        while b"main.t, 12,000 rows" not in drawn:
            drawn += os.read(screen, 1000)
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    os.close(screen)
    lake.attach(lake.catalog, lake.store)
    assert (len(lake.files()), stray_files(lake)) == (4, set())


def scrape(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url) as answer:
        families = text_string_to_metric_families(answer.read().decode())
    return {
        (sample.name.removeprefix("lake_compactor_"), sample.labels.get("table")): sample.value
        for family in families
        for sample in family.samples
    }


def test_serve_compacts_tells_prometheus_on_loopback_and_stops_on_sigterm(start, open_lake):
    lake = open_lake("postgres")
    odd = 'it\'s "odd"\n'
    lake.fill(identifier(odd), files=3)
    lake.fill("broken", files=2)
    Path(lake.files("broken")[0]).unlink()
    lake.call("set_compaction_policy", policy="bin_pack")
    lake.call("set_compaction_policy", odd, enabled=False)
    with start("serve", lake, "--check-interval", "100 ms", "--metrics-port", "0", "--json") as process:
        url = json.loads(process.stdout.readline())["message"].split()[-1]
        listening = [end.laddr.ip for end in psutil.Process(process.pid).net_connections() if end.status == "LISTEN"]
        assert listening == ["127.0.0.1"]
        wait_until(lambda: scrape(url)["failures_total", None] > 0)
        waiting = scrape(url)
        assert (waiting["up", None], waiting["small_files", odd]) == (1, 3)
        assert waiting["bytes_due", odd] > 0
        documented = re.findall(r"lake_compactor_(\w+)", (ROOT / "docs" / "running-a-lake.md").read_text())
        assert set(documented) == {name for name, _ in waiting}

        lake.call("set_compaction_policy", odd, enabled=True)
        wait_until(lambda: scrape(url)["files", odd] == 1)
        wait_until(lambda: scrape(url)["last_success_timestamp_seconds", None] > 0)
        assert scrape(url)["bytes_due", odd] == 0

        process.terminate()
        log = [json.loads(line)["message"] for line in process.stdout]
        assert process.wait() == 0
    assert any("merged 3 file" in message for message in log)
    assert log[-1].endswith("has stopped")
    assert "working" not in lake.column("SELECT state FROM show_compactions('lake')")


def test_serve_says_when_its_port_is_taken(run, lake, postgres):
    ended = run("serve", lake, "--metrics-port", str(postgres.port))
    assert ended.status == 1
    assert "cannot serve metrics" in ended.err
