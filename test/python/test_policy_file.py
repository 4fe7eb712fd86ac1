"""`lake-compactor policy show` and `policy apply`."""

from datetime import timedelta

import pytest
import tomllib

from harness import identifier

pytest_plugins = ["commands"]

ODD = 'it\'s "odd".表\n'


@pytest.fixture
def apply(run, tmp_path):
    def applied(lake, text, *further, encoding="utf-8"):
        (tmp_path / "policies.toml").write_bytes(text.encode(encoding))
        return run("policy apply", lake, str(tmp_path / "policies.toml"), *further)

    return applied


def stored(lake):
    rows = lake.call("compaction_policies")
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def test_what_is_shown_restores_the_same_policies(run, apply, any_lake):
    lake = any_lake
    lake.sql('CREATE SCHEMA lake."a.b"')
    lake.fill(identifier("a.b", ODD), files=0)
    lake.call("set_compaction_policy", expire_older_than="36 hours", longest_transaction="1500 ms", min_growth=1.25)
    lake.call("set_compaction_policy", schema="a.b", min_file_size=1234, pool=ODD, enabled=False)
    lake.call("set_compaction_policy", ODD, schema="a.b", cluster_by=["id", "label"])
    tiers = "[{'max_file_size': '1MiB', 'target_file_size': '10MB'}]"
    lake.sql(f"CALL set_compaction_policy('lake', ?, schema => 'a.b', tiers => {tiers})", ODD)
    before, text = stored(lake), run("policy show", lake).out
    shown = tomllib.loads(text)
    assert shown["lake"] == {"min_growth": 1.25, "expire_older_than": "36 hours", "longest_transaction": "1.5 seconds"}
    assert shown["tables"]["a.b"][ODD]["tiers"] == [{"max_file_size": "1MiB", "target_file_size": "10MB"}]

    assert apply(lake, text).out == "Total: changed 0 settings.\n"
    assert (apply(lake, "[lake]").status, stored(lake), run("policy show", lake).out) == (0, [], "[lake]\n")
    assert (apply(lake, text).status, stored(lake)) == (0, before)


def test_a_dry_run_shows_the_difference_that_apply_then_makes(run, apply, lake):
    lake.fill(files=0)
    lake.call("set_compaction_policy", expire_older_than="7 days", merge_factor=4, target_file_size="1GB")
    text = '[lake]\nexpire_older_than = "168 hours"\ntarget_file_size = "64 mb"\n[tables.t]\nmajor = false'
    difference = """[lake]
- merge_factor = 4.0
- target_file_size = "1GB"
+ target_file_size = "64MB"
[tables.main.t]
+ major = false
"""
    before = stored(lake)
    assert apply(lake, text, "--dry-run").out == difference + "Total: would change 3 settings.\n"
    assert [row["after"] for row in apply(lake, text, "--dry-run", "--json").rows] == [None, "64MB", False]
    assert stored(lake) == before
    assert apply(lake, text).out == difference + "Total: changed 3 settings.\n"
    assert stored(lake) == [
        {"target_file_size": 64_000_000, "expire_older_than": timedelta(days=7)},
        {"schema_name": "main", "table_name": "t", "major": False},
    ]
    assert [row["value"] for row in run("policy show", lake, "--json").rows] == ["64MB", "7 days", False]


def test_a_file_may_be_saved_and_spelled_in_other_ways(apply, lake):
    lake.fill(files=0)
    for text in (
        '[tables."main.t"]\r\ntarget_file_size = "1MB"\r\n',
        "[Tables.MAIN.T]\nTarget-File-Size = 1_000_000",
        "tables.t = { target_file_size = '1 mb' }\n[schemas]",
    ):
        lake.call("set_compaction_policy", "t", reset=True)
        assert apply(lake, text, encoding="utf-8-sig").status == 0
        assert stored(lake) == [{"schema_name": "main", "table_name": "t", "target_file_size": 1_000_000}]
    assert "not UTF-8" in apply(lake, "[lake]", encoding="utf-16").err
    assert "Warning: target_file_size => 128 means 128 bytes" in apply(lake, "[lake]\ntarget_file_size = 128").out


def test_a_bad_file_is_refused_by_its_cause_and_nothing_of_it_is_stored(apply, lake):
    lake.fill(files=0)
    lake.call("set_compaction_policy", merge_factor=4)
    before = stored(lake)
    good = "[lake]\nmax_file_size = '1MB'\n"
    for text, complaint in [
        (good + "[tables.absent]", "no table 'absent'"),
        (good + "[schemas.absent]\nmajor = true", "no schema 'absent'"),
        (good + "[tables.t]\nmayor = true", "for table t: mayor: no setting"),
        (good + "[tables.t]\nexpire_older_than = '1 day'", "for the whole lake"),
        (good + "expire_older_than = 7", "has no unit"),
        (good + "[tables.t]\ncluster_by = ['absent']", "absent"),
        (good + "[tables.t]\nmin_file_size = '2MB'", "is above max_file_size"),
        (good + "[tables.t]\n[tables.main.T]", "named twice"),
        (good + "MAX_FILE_SIZE = '2MB'", "given twice"),
        (good + "[table.t]", "unknown key 'table'"),
        (good + "[tables]\nmajor = true", "[tables]: a setting belongs under"),
        (good + "major = yes", "line 3"),
        ("# nothing\n", "it is empty"),
    ]:
        ended = apply(lake, text)
        assert (ended.status, ended.out, stored(lake)) == (2, "", before), text
        assert complaint in ended.err


def test_a_write_that_the_catalog_refuses_takes_the_earlier_ones_back(apply, open_lake):
    lake = open_lake("postgres")
    lake.fill(files=0)
    lake.call("set_compaction_policy", merge_factor=4)
    before = stored(lake)
    only_the_lake = "ALTER TABLE lake_compactor_policy ADD CHECK (table_id < 0)"
    lake.sql("CALL postgres_execute(?, ?)", lake.metadata, only_the_lake)
    assert apply(lake, "[lake]\nmerge_factor = 5\n[tables.t]\nmajor = false").status == 1
    assert stored(lake) == before


def test_a_hold_for_a_backup_stays_until_the_file_lifts_it(apply, lake):
    lake.call("set_compaction_policy", no_cleanup=True, merge_factor=4)
    assert "no_cleanup stays set in [lake]" in apply(lake, "[lake]").out
    assert stored(lake) == [{"no_cleanup": True}]
    apply(lake, "[lake]\nno_cleanup = false")
    assert stored(lake) == [{"no_cleanup": False}]
