"""How settings are read, and where each one's value comes from."""

import inspect
import re
from datetime import timedelta
from pathlib import Path

import duckdb
import pytest
from upkept import add_orphan, backdate_files

import lake_compactor
from harness.user import ROOT


def store(lake, *table, **named):
    return lake.call("set_compaction_policy", *table, **named)


def test_a_duration_needs_its_unit_unless_it_is_zero(lake):
    lake.fill(files=2)
    for function, name in [
        ("maintain_lake", "expire_older_than"),
        ("set_compaction_policy", "cleaner_retention"),
        ("merge_adjacent_files", "older_than"),
        ("compact_lake", "max_duration"),
        ("run_compactor", "run_for"),
    ]:
        for number in (7, 0.5, "7", " 7 ", "7.5", "@ 7", "07"):
            with pytest.raises(duckdb.Error, match=f"{name}: .* unit"):
                lake.call(function, **{name: number})
    for given, hours in [(0, 0), ("0", 0), ("7h", 7), ("07:00:00", 7), ("1 DAY", 24), ("400 days", 9600)]:
        assert store(lake, delete_older_than=given)[0]["delete_older_than"] == timedelta(hours=hours)


@pytest.mark.parametrize("option", ["expire_older_than", "delete_older_than"])
def test_an_option_of_ducklake_needs_its_unit_too(lake, option):
    lake.sql(f"CALL lake.set_option('{option}', '7')")
    with pytest.raises(duckdb.Error, match=f"option {option} .* no unit"):
        lake.call("maintain_lake")


def test_ducklakes_option_removes_no_orphan(lake):
    lake.fill(files=1)
    orphan = add_orphan(lake)
    backdate_files([orphan], hours=100)
    lake.sql("CALL lake.set_option('delete_older_than', '1 day')")
    lake.call("maintain_lake")
    assert Path(orphan).exists()


def in_force(lake, name, *table, **named):
    (row,) = [row for row in lake.call("compaction_settings", *table, **named) if row["name"] == name]
    return row["value"], row["source"]


def test_each_source_overrides_the_one_before_and_is_named(any_lake):
    lake = any_lake
    lake.fill(files=1)
    assert in_force(lake, "target_file_size", "t") == ("512MiB", "default")
    lake.sql("CALL lake.set_option('target_file_size', '4MB', schema => 'main')")
    assert in_force(lake, "target_file_size") == ("512MiB", "default")
    assert in_force(lake, "target_file_size", schema="main") == ("4MB", "ducklake")
    assert in_force(lake, "max_file_size", "t") == ("3MB", "default")
    for source, table, schema in [("lake", [], {}), ("schema", [], {"schema": "main"}), ("table", ["t"], {})]:
        store(lake, *table, **schema, target_file_size=f"{len(source)}GB", delete_older_than="36 hours")
        assert in_force(lake, "target_file_size", "t") == (f"{len(source)}GB", source)
        assert in_force(lake, "cleaner_retention", "t") == ("36 hours", source)
    store(lake, no_cleanup=True)
    store(lake, "t", no_cleanup=False)
    assert in_force(lake, "no_cleanup", "t") == ("true", "lake")
    lake.sql("SET threads = 3")
    assert in_force(lake, "threads") == ("3", "session")


def test_a_merge_and_a_rewrite_go_by_the_stored_sizes(lake):
    lake.fill(files=3)
    store(lake, "t", policy="tiered", min_input_files=4, delete_threshold=0.9)
    lake.sql("DELETE FROM lake.t WHERE id % 2 = 0")
    assert (lake.merge(), lake.rewrite()) == ([], [])
    assert [row["status"] for row in lake.merge(min_input_files=3)] == ["merged"]


def test_each_table_of_one_call_goes_by_its_own_keep_imported_files(lake, tmp_path):
    for table in "tu":
        lake.sql(f"CREATE TABLE lake.{table} (id BIGINT)")
        for number in range(2):
            path = tmp_path / f"{table}{number}.parquet"
            lake.sql(f"COPY (SELECT {number}::BIGINT AS id) TO '{path}'")
            lake.sql(f"CALL ducklake_add_data_files('lake', '{table}', '{path}')")
    store(lake, "u", keep_imported_files=False)
    lake.merge()
    lake.call("maintain_lake", delete_older_than=0)
    assert sorted(path.name for path in tmp_path.glob("*.parquet")) == ["t0.parquet", "t1.parquet"]


def test_a_bad_option_of_ducklake_stops_nothing_where_it_is_not_used(lake):
    lake.fill(files=2)
    lake.sql("CALL lake.set_option('expire_older_than', '7')")
    snapshots = lake.snapshots()
    lake.call("run_compactor", on_error="raise")
    lake.call("maintain_lake", expire_older_than="7 days")
    assert set(snapshots) <= set(lake.snapshots())


def test_every_function_that_a_setting_names_takes_it(lake):
    taken = dict(lake.sql("SELECT function_name, parameters FROM duckdb_functions() WHERE function_type = 'table'"))
    for name, function in lake.sql("SELECT name, unnest(functions) FROM compaction_settings()"):
        assert name in taken[function]


def manual_row(setting):
    scopes = ", ".join(setting["scopes"]).replace("lake, schema, table", "any")
    return f"| `{setting['name']}` | {setting['description']} | {setting['default_value']} | {scopes} |"


def test_the_manual_lists_each_setting_under_its_topic_as_it_is_declared(lake):
    listed = {}
    for section in (ROOT / "docs/settings.md").read_text().split("\n### ")[1:]:
        topic, *lines = section.splitlines()
        listed[topic.lower()] = [line for line in lines if line.startswith("| `")]
    declared = {}
    for setting in lake.records("FROM compaction_settings()"):
        declared.setdefault(setting["topic"], []).append(manual_row(setting))
    assert listed == declared


def test_each_python_function_passes_on_every_setting_of_its_sql_function(lake):
    taken = lake.sql("SELECT name, unnest(functions) FROM compaction_settings()")
    wrapped = [
        (name, getattr(lake_compactor, function)) for name, function in taken if function in lake_compactor.__all__
    ]
    assert len(wrapped) > 100
    for name, function in wrapped:
        of_pins = ["a_pin"] if "name" in inspect.signature(function).parameters else []
        with pytest.raises(duckdb.Error, match=f"Error: {name}: "):
            function(lake.con, "lake", *of_pins, **{name: [[1]]})


def test_dbt_calls_compact_lake_for_each_setting_that_a_merge_lacks(lake):
    macro = (ROOT / "dbt/macros/compact.sql").read_text()
    listed = re.findall(r"'(\w+)'", re.search(r"set of_policies = \[(.*?)\]", macro, re.DOTALL)[1])
    of_policies = "'compact_lake' IN functions AND 'merge_adjacent_files' NOT IN functions"
    assert set(lake.column(f"SELECT name FROM compaction_settings() WHERE {of_policies}")) < set(listed)
