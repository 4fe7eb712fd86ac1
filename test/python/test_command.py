"""The command `lake-compactor`. It runs in this process, unless a signal or a terminal is the subject."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import urllib.request
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import duckdb
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from psycopg.conninfo import conninfo_to_dict

from harness import identifier, literal, stray_files, wait_until
from harness.user import ROOT
from lake_compactor import claim_lake
from lake_compactor.command import flags

pytest_plugins = ["commands"]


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
    assert list(row) == [*any_lake.con.sql("FROM compact_lake('lake')").columns, "time"]
    assert datetime.fromisoformat(row["time"]).tzinfo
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


@pytest.mark.parametrize("command", flags.COMMANDS)
def test_help_has_every_argument_and_describes_each_setting(lake, command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    with pytest.raises(SystemExit):
        flags.parse(lake.con, [command, "--help"])
    text = capsys.readouterr().out
    arguments = flags.named_arguments(lake.con)[flags.COMMANDS[command].function]
    assert {flags.flag_of(name) for name in arguments if name != "name"} <= set(re.findall(r"--[a-z-]+", text))
    for setting in lake.records("FROM compaction_settings() WHERE list_contains(?, name)", arguments):
        (line,) = [line for line in text.splitlines() if setting["description"] in line]
        assert line.endswith(f"{setting['default_value']}.")
        assert setting["type"] == "flag" or setting["accepts"] in line


def test_people_get_a_table_in_which_names_are_only_text(run, lake):
    lake.fill(identifier("a\n\x1b[2Jb"))
    header, _, row, *_ = run("status", lake, "--all").out.splitlines()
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


@pytest.mark.damages_lake
@pytest.mark.parametrize("command", ["compact", "maintain"])
def test_a_failed_group_is_printed_beside_the_others_and_exits_with_1(run, lake, command):
    lake.fill()
    lake.fill("broken", files=2)
    Path(lake.files("broken")[0]).unlink()
    ended = run(command, lake, "--policy", "bin_pack", "--json")
    assert ended.status == 1
    assert {("broken", "failed"), ("t", "merged")} <= {(row["table_name"], row["status"]) for row in ended.rows}


@pytest.mark.damages_lake
def test_claim_takes_a_data_path_over_as_the_python_function_does(run, lake):
    lake.fill(files=1)
    mark = Path(lake.store.path, "lake_compactor.owner")
    mark.write_text("another catalog")
    takeover = claim_lake(lake.con, "lake")
    assert Path(takeover.data_path) == Path(lake.store.path)
    assert takeover[1:] == (mark.read_text().strip(), "another catalog")
    mark.write_text("a third")
    (row,) = run("claim", lake, "--json").rows
    assert (row["owner"], row["previous_owner"]) == (takeover.owner, "a third")


@pytest.mark.damages_lake
def test_check_exits_with_1_only_for_an_error(run, lake):
    lake.fill()
    assert run("check", lake, "--deep").status == 0
    missing = lake.files()[0]
    Path(missing).unlink()
    ended = run("check", lake)
    assert ended.status == 1
    assert re.search(f"error .*{re.escape(Path(missing).name)} ", ended.out)


@pytest.mark.damages_lake
def test_repair_exits_with_1_while_a_problem_remains(run, lake):
    lake.fill()
    Path(lake.files()[0]).unlink()
    assert run("repair", lake).status == 1
    ended = run("repair", lake, "--drop-unreadable", "--json")
    assert (ended.status, [(row["status"], row["rows_lost"]) for row in ended.rows]) == (0, [("dropped", 100)])
    Path(lake.files()[0]).unlink()
    assert "snapshot_id" in run("repair", lake, "--drop-unreadable").out


def test_the_commands_for_pins_show_the_snapshot(run, lake):
    lake.fill()
    for command, *words in (["pin", "audit", "--snapshot-id", "3"], ["pins"], ["unpin", "audit"]):
        header, _, row = run(command, lake, *words).out.splitlines()
        assert (header.split()[:2], row.split()[:2]) == (["name", "snapshot_id"], ["audit", "3"])


def test_work_that_waits_for_a_reader_names_its_pin_once(run, open_lake):
    lake = open_lake(data_inlining_row_limit=10)
    lake.fill(files=1)
    lake.call("pin_snapshot", "replica", changes=True)
    for table in ("t", "other"):
        lake.fill(table, files=2)
        lake.fill(table, files=1, rows=3)
    for command, *words in (["status"], ["maintain", "--flush-threshold", "1"]):
        assert run(command, lake, *words).out.count("Waiting: no rows newer than pin 'replica' on snapshot 2 ") == 1
    lake.call("pin_snapshot", "replica")
    assert "Waiting" not in run("status", lake).out


def test_the_metrics_tell_a_lagging_reader_from_other_pins(run, any_lake, tmp_path):
    lake, file = any_lake, tmp_path / "shop.prom"

    def oldest_pins():
        run("pins", lake, "--metrics-file", str(file))
        dates = re.findall(r'lagging_reader="(\w+)".* (\S+)', file.read_text())
        return {label: float(date) for label, date in dates}

    (audit,) = lake.call("pin_snapshot", "audit")
    lake.fill(files=1)
    (reader,) = lake.call("pin_snapshot", "replica", changes=True)
    assert oldest_pins() == {"true": 0, "false": audit["snapshot_time"].timestamp()}
    lake.fill(files=1)
    assert oldest_pins() == {"true": reader["snapshot_time"].timestamp(), "false": audit["snapshot_time"].timestamp()}


def test_maintain_deletes_expired_rows_and_thins_snapshots(run, lake):
    lake.sql("CREATE TABLE lake.t (id INTEGER, seen TIMESTAMPTZ)")
    for number in range(4):
        lake.sql(f"INSERT INTO lake.t VALUES ({number}, now() - INTERVAL {number * 60} DAYS)")
    rows = ["--expire-rows-by", "seen", "--expire-rows-after", "90 days"]
    snapshots = ["--expire-older-than=0s", "--longest-transaction=0s", "--keep-last", "3"]
    assert "Total: deleted 2 expired rows" in run("maintain", lake, "--table", "t", *rows).out
    latest = lake.snapshots()[-3:]
    assert run("maintain", lake, *snapshots).status == 0
    assert (lake.column("SELECT id FROM lake.t ORDER BY id"), lake.snapshots()) == ([0, 1], latest)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["compact", "--colour", "red"], "unrecognized arguments: --colour"),
        (["compact", "--policy", "best"], "--policy: "),
        (["compact", "--target-file-size", "1') --"], "--target-file-size: "),
        (["compact", "--tiers", "1MB"], "must be JSON"),
        (["maintain", "--expire-older-than", "a while"], "--expire-older-than: "),
        (["maintain", "--expire-older-than", "7"], "has no unit"),
        (["status", "--init", "absent.sql"], "absent.sql: No such file"),
        (["serve", "--workers", "-1"], "--workers: "),
        (["serve", "--metrics-port", "70000"], "from 0 to 65535"),
        (["maintain", "--metrics-file", "absent/lake.prom"], "a folder that exists"),
        (["report", "--html", "."], "a folder that exists"),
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


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has neither a pty nor SIGTERM")
def test_a_terminal_gets_a_bar_and_sigterm_leaves_nothing_behind(start, lake):
    lake.fill(files=4, rows=3000)
    lake.sql("CALL lake.set_option('parquet_row_group_size', 6000)")
    lake.detach()
    screen, terminal = os.openpty()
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
        return samples(answer.read().decode())


def metrics_in(file):
    return set(re.findall(r"lake_compactor_(\w+)", (ROOT / file).read_text()))


def samples(text):
    return {
        (sample.name.removeprefix("lake_compactor_"), sample.labels.get("table")): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


@pytest.mark.damages_lake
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
        assert metrics_in("docs/running-a-lake.md") == {name for name, _ in waiting} | {"last_run_timestamp_seconds"}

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


def test_serve_counts_the_groups_that_lose_to_another_commit(start, open_lake, s3, proxy):
    lake = open_lake("postgres", s3.store(port=proxy.port))
    lake.fill()
    lake.call("set_compaction_policy", policy="bin_pack")
    drop_during_the_next_upload(lake, proxy)
    with start("serve", lake, "--check-interval", "100 ms", "--metrics-port", "0", "--json") as process:
        url = json.loads(process.stdout.readline())["message"].split()[-1]
        wait_until(lambda: scrape(url)["conflicts_total", None] == 1)


def drop_during_the_next_upload(lake, proxy):
    once = threading.Lock()

    def drop(request):
        if request.method == "PUT" and ".parquet" in request.path and once.acquire(blocking=False):
            with lake.twin() as writer:
                writer.sql("DROP TABLE lake.t")

    proxy.intercept = drop


def test_a_metrics_file_has_every_metric_and_its_counters_go_on_from_run_to_run(run, open_lake, s3, proxy, tmp_path):
    lake = open_lake("postgres", s3.store(port=proxy.port), data_inlining_row_limit=10)
    lake.fill()
    lake.fill("slow", files=1, rows=3)
    file = tmp_path / "shop.prom"
    file.write_text("not metrics {")
    words = ["--policy", "bin_pack", "--metrics-file", str(file)]
    drop_during_the_next_upload(lake, proxy)
    assert run("compact", lake, *words).out.endswith("Total: 1 conflict.\n")
    first = samples(file.read_text())
    assert metrics_in("examples/alerts.yml") <= {name for name, _ in first} == metrics_in("docs/running-a-lake.md")
    assert (first["conflicts_total", None], first["inlined_rows", "slow"]) == (1, 3)
    assert first["snapshots", None] == len(lake.snapshots())
    assert first["freeable_bytes", None] == lake.value("SELECT sum(size) FROM read_blob(?)", lake.store.path + "*/t/*")
    assert first["last_success_timestamp_seconds", None] == 0

    lake.fill("other")
    assert run("maintain", lake, *words).status == 0
    assert run("maintain", lake, *words, address=f"ducklake:{tmp_path}/typo.ducklake").status == 1
    down = samples(file.read_text())
    assert [down[name, None] for name in ("up", "failures_total", "conflicts_total")] == [0, 1, 1]
    assert down["last_success_timestamp_seconds", None] > first["last_run_timestamp_seconds", None]
    assert 'lake_compactor_up{lake="shop"} 0' in file.read_text()


def test_people_get_what_was_done_and_a_total_and_the_rest_on_request(run, lake):
    lake.fill("busy")
    lake.fill("idle", files=1)
    lake.call("set_compaction_policy", policy="bin_pack")
    status = run("status", lake).out
    assert re.search(r"Total: 2 tables, 5 files of [\d.]+kB \(5 small\), 0 inlined rows; 4 files due.\n$", status)
    assert ("busy" in status, "idle" in status, "idle" in run("status", lake, "--all").out) == (True, False, True)

    planned = run("maintain", lake, "--dry-run").out
    assert re.search(r"Total: would compact 4 files into 1, would write [\d.]+kB.\n$", planned)
    assert ("skipped" in planned, "skipped" in run("maintain", lake, "--dry-run", "--all").out) == (False, True)
    retention = ["--expire-older-than=0s", "--delete-older-than=0s", "--longest-transaction=0s"]
    done = run("maintain", lake, *retention).out
    assert re.search(r"Total: compacted 4 files into 1, wrote \S+, expired 8 snapshots, removed 4 files of ", done)
    idle = run("maintain", lake, "--target-file-size", "128").out
    assert re.fullmatch(r"--all adds .*\nWarning: .*128.*\nTotal: nothing to do.\n", idle)


def test_no_reason_quotes_the_statement_that_failed(run, any_lake):
    any_lake.fill()
    table = f"{any_lake.metadata}.ducklake_files_scheduled_for_deletion"
    any_lake.sql(f"ALTER TABLE {table} RENAME schedule_start TO other")
    ended = run("maintain", any_lake, "--policy", "bin_pack", "--delete-older-than", "1 day", "--json")
    reasons = [row["reason"] for row in ended.rows if row["status"] == "failed"]
    assert any("schedule_start" in reason for reason in reasons)
    assert [reason for reason in reasons if re.search("SELECT|INSERT INTO|LINE ", reason)] == []


@pytest.mark.damages_lake
def test_a_lake_is_worked_on_under_another_data_path_only_if_its_files_are_there(run, open_lake, tmp_path):
    lake = open_lake(data_inlining_row_limit=10)
    lake.fill()
    lake.fill("slow", files=1, rows=3)
    stored, moved = Path(lake.store.path), tmp_path / "moved"
    shutil.move(stored, moved)
    words = ["--policy", "bin_pack", "--flush-threshold", "1", "--data-path"]
    mistyped = run("maintain", lake, *words, str(tmp_path / "typo"))
    assert (mistyped.status, list(tmp_path.glob("typo/**/*.parquet"))) == (1, [])
    assert "the lake's files are not there" in mistyped.err

    assert run("maintain", lake, *words, str(moved)).status == 0
    assert run("check", lake, "--data-path", str(moved)).status == 0
    shutil.copytree(moved, stored, dirs_exist_ok=True)
    assert (len(lake.files()), len(lake.files("slow"))) == (1, 1)
    assert lake.sql("SELECT sum(id) FROM lake.t UNION ALL SELECT sum(id) FROM lake.slow") == [(79800,), (3,)]


def test_the_version_is_that_of_the_extension(run, lake):
    built = lake.value("SELECT extension_version FROM duckdb_extensions() WHERE extension_name = 'lake_compactor'")
    ended = run("--version", lake)
    assert (ended.status, ended.out) == (0, f"lake-compactor {built[1:]}, on DuckDB {duckdb.__version__}\n")
