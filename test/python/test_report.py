"""The report of a lake: in a terminal, as a page, and in a notebook."""

import re
import shlex
import shutil
from html.parser import HTMLParser
from pathlib import Path
from unicodedata import east_asian_width

import pytest
from IPython.core.formatters import DisplayFormatter
from psycopg.conninfo import conninfo_to_dict

import lake_compactor
from harness import Catalog, identifier, unchanged

pytest_plugins = ["commands"]

HOSTILE = '<script>alert("x")</script><img src=x>&amp;\x1b[2J\n'


def columns(line):
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in line)


def bytes_of(paths):
    return sum(Path(path).stat().st_size for path in paths)


def test_storage_is_counted_by_what_holds_it(any_lake):
    lake = any_lake
    for table in ("merged", "emptied", "dropped", "renamed"):
        lake.fill(table, files=2)
    replaced, dropped = lake.files("merged"), lake.files("dropped")
    lake.sql("DELETE FROM lake.emptied WHERE id = 1")
    emptied = {path for path in lake.stored_files() if "emptied" in Path(path).parts}
    lake.merge("merged")
    lake.sql("DELETE FROM lake.emptied; DROP TABLE lake.dropped; ALTER TABLE lake.renamed RENAME TO other")
    live = lake.files("merged") + lake.files("other")
    held = {"tables": live, "snapshots": emptied, "dropped tables": dropped, "cleanup": replaced}
    rows = {row["held_by"]: row for row in lake.call("lake_storage")}
    assert {holder: (row["files"], row["bytes"]) for holder, row in rows.items()} == {
        holder: (len(paths), bytes_of(paths)) for holder, paths in held.items()
    }
    history = lake.sql("SELECT count(*), min(snapshot_time) FROM lake.snapshots()")
    assert [(rows["snapshots"]["snapshots"], rows["snapshots"]["since"])] == history


@pytest.mark.damages_lake
def test_it_fits_one_screen_and_puts_failures_and_the_most_files_first(run, lake):
    for number in range(2, 10):
        lake.fill(f"t{number}", files=number, rows=20)
    for name in ("a" * 120, "表" * 60, "b", "c"):
        lake.fill(name, files=2)
        Path(lake.files(name)[0]).unlink()
    lake.call("set_compaction_policy", policy="bin_pack")
    for name in ("a" * 120, "表" * 60, "b", "c"):
        lake.call("compact_lake", name, on_error="report")
    lake.call("pin_snapshot", "p" * 60, changes=True)
    lake.sql("CREATE SCHEMA lake.unread")
    snapshots = lake.snapshots()
    ended = run("report", lake)
    lines = ended.out.splitlines()
    assert (ended.status, lake.snapshots()) == (0, snapshots)
    assert max(map(columns, lines)) <= 100
    assert len(lines) <= 30
    assert re.match(rf"Lake +12 tables, 52 files of \S+ \(52 small\), 0 inlined rows, {len(snapshots)} snap", lines[0])
    assert lines[2] == "The 10 tables that most need work, of 12"
    assert all("failed" in line for line in lines[4:8])
    assert [line.split()[0] for line in lines[8:14]] == [f"main.t{number}" for number in range(9, 3, -1)]
    assert "and 1 more" in ended.out
    assert re.fullmatch(" +lake-compactor repair .* --deep", lines[-1])


def follow_next_step(lake):
    """Returns the report's `Next` lines, after running their statement."""
    _, step = str(lake_compactor.report(lake.con, "lake")).split("\nNext ")
    lake.sql(step[step.index("CALL ") :])
    return step


def errors(lake):
    return lake_compactor.report(lake.con, "lake").as_record()["errors"]


def test_a_moved_catalog_is_told_when_to_claim_its_files(lake, tmp_path):
    lake.fill()
    lake.call("set_compaction_policy", orphans_older_than="2 days")
    lake.detach()
    moved = shutil.move(lake.catalog.address, tmp_path / "moved.ducklake")
    lake.attach(Catalog(str(moved)), lake.store)
    assert "no other uses its files" in lake_compactor.report(lake.con, "lake").as_record()["next_reason"]
    assert re.search(r"only if this catalog was moved .*\n +CALL claim_lake", follow_next_step(lake))
    assert errors(lake) == []


def test_a_lost_output_leads_to_its_repair(lake):
    lake.fill()
    lake.call("set_compaction_policy", expire_older_than="0s", delete_older_than="0s", longest_transaction="0s")
    lake.merge()
    Path(lake.files()[0]).unlink()
    assert "CALL repair_lake" in follow_next_step(lake)
    assert (errors(lake), lake.value("SELECT sum(id) FROM lake.t")) == ([], 79800)


@pytest.mark.damages_lake
def test_any_other_error_leads_to_a_check(lake):
    lake.fill()
    lake.call("pin_snapshot", "audit", snapshot_id=2)
    lake.expire()
    assert "CALL check_lake" in follow_next_step(lake)


def test_it_names_a_readers_pin_only_while_that_is_behind(lake):
    lake.call("pin_snapshot", "audit")
    lake.fill(files=1)
    lake.call("pin_snapshot", "replica", changes=True)
    assert "Upkeep  has nothing to do now" in str(lake_compactor.report(lake.con, "lake"))
    lake.fill()
    text = str(lake_compactor.report(lake.con, "lake"))
    assert "Upkeep  waits for the reader with pin 'replica' to read past snapshot 2" in text
    assert text.endswith("nothing is due until that pin moves")


def test_its_forecast_comes_true_and_its_next_steps_lead_to_a_lake_with_nothing_due(open_lake):
    lake = open_lake(data_inlining_row_limit=10)
    lake.fill()
    lake.fill("slow", files=2, rows=3)
    lake.call("set_compaction_policy", policy="bin_pack", flush_threshold=5)

    def follow():
        text = str(lake_compactor.report(lake.con, "lake"))
        assert max(map(columns, text.splitlines())) <= 100
        return text, lake.records(text[text.index("CALL ") :])

    with unchanged(lake):
        text, _ = follow()
    assert "would compact 4 files into about 1" in text
    assert "would flush 6 inlined rows" in text
    assert (len(lake.files()), len(lake.files("slow"))) == (1, 1)

    text, steps = follow()
    assert "see what a retention would free" in text
    assert {step["status"] for step in steps} == {"skipped"}

    lake.call("set_compaction_policy", expire_older_than="0s", delete_older_than="0s", longest_transaction="0s")
    expirable = len(lake.snapshots()) - 1
    text, _ = follow()
    assert f"would expire {expirable} snapshots, would remove 4 files" in text
    assert str(lake_compactor.report(lake.con, "lake")).endswith("Next    nothing is due")


def test_an_empty_lake_has_a_report(run, any_lake, tmp_path):
    ended = run("report", any_lake, "--json", "--html", str(tmp_path / "report.html"))
    (report,) = ended.rows
    assert (ended.status, report["tables"], report["errors"], report["next"]) == (0, 0, [], None)
    assert "0 tables, 0 files" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_next_command_reaches_the_same_lake_and_shows_no_password(run, open_lake, monkeypatch, tmp_path):
    lake = open_lake("postgres")
    lake.fill()
    lake.call("set_compaction_policy", policy="bin_pack")
    monkeypatch.setattr("lake_compactor.reporting.WIDTH", 1000)
    password = conninfo_to_dict(lake.catalog.address.removeprefix("postgres:"))["password"]
    ended = run("report", lake, "--html", str(tmp_path / "report.html"))
    address = f"ducklake:{lake.catalog.address}".replace(f"password={password}", "password=***")
    words = ["lake-compactor", "maintain", address, "--init", str(tmp_path / "init.sql")]
    assert shlex.split(ended.out.splitlines()[-1]) == words
    assert password not in (tmp_path / "report.html").read_text(encoding="utf-8")


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, text):
        self.texts.append(text)


def test_names_stay_text_in_the_terminal_the_page_and_a_notebook(run, lake, tmp_path):
    lake.fill(identifier(HOSTILE))
    lake.call("set_compaction_policy", policy="bin_pack")
    assert "\x1b" not in run("report", lake, "--html", str(tmp_path / "report.html")).out
    shown, _ = DisplayFormatter().format(lake_compactor.report(lake.con, "lake"))
    assert shown["text/plain"].startswith("Lake    1 table, 4 files")
    for html in ((tmp_path / "report.html").read_text(encoding="utf-8"), shown["text/html"]):
        page = Parsed(html)
        assert 'main.<script>alert("x")</script><img src=x>&amp;\\x1b[2J\\n' in page.texts
        assert "svg" in page.tags
        assert not page.tags & {"script", "img", "link", "iframe"}
        assert not page.attributes & {"src", "href"}
        assert "url(" not in html
