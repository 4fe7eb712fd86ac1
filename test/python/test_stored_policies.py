from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import duckdb
import pytest
from streams import flush, statuses, stream
from upkept import AT_ONCE, maintain

from harness.checks import unchanged


def store(lake, *table, **named):
    return lake.call("set_compaction_policy", *table, **named)


def stored(lake):
    rows = lake.call("compaction_policies")
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def own_tables(lake):
    """Asked of a new DuckDB, since one may have cached the list of a PostgreSQL schema's tables."""
    lake.reopen()
    found = []
    for name in ("lake_compactor_format", "lake_compactor_policy"):
        try:
            lake.sql(f"FROM {lake.metadata}.{name}")
            found.append(name)
        except duckdb.CatalogException:
            pass
    return found


def test_every_setting_is_kept_as_it_was_given(any_lake):
    flush(any_lake)
    settings = {
        "policy": "adaptive",
        "merge_factor": 4.5,
        "major": False,
        "delete_threshold": 0.1,
        "min_file_size": 1,
        "max_file_size": 2000,
        "target_file_size": 3000,
        "min_input_files": 3,
        "min_growth": 2.0,
        "enabled": False,
        "small_file_threshold": 7,
        "no_cleanup": True,
        "pool": 'it\'s \\ a "pool" of $1 {lake} é',
    }
    store(any_lake, "T", cleaner_retention="36 hours", **settings)
    any_lake.sql("CALL set_compaction_policy('lake', tiers => [{'max_file_size': 10, 'target_file_size': '1KB'}])")
    any_lake.reopen()
    assert stored(any_lake) == [
        {"policy": "tiered", "tiers": [{"max_file_size": 10, "target_file_size": 1000}]},
        {"schema_name": "main", "table_name": "t", "cleaner_retention": timedelta(hours=36), **settings},
    ]


def test_a_call_overrides_the_table_and_the_table_the_lake(any_lake):
    for table in "ab":
        stream(any_lake, 3, table)
    store(any_lake, policy="bin_pack")
    store(any_lake, "a", min_input_files=4)
    assert [row["table_name"] for row in any_lake.call("compact_lake")] == ["b"]
    assert statuses(any_lake.call("compact_lake", "a", min_input_files=3)) == ["merged"]


def test_settings_add_up_until_they_are_reset(any_lake):
    store(any_lake, policy="bin_pack", major=False)
    store(any_lake, major=True, pool="heavy")
    assert stored(any_lake) == [{"policy": "bin_pack", "major": True, "pool": "heavy"}]
    store(any_lake, reset=True, enabled=False)
    assert stored(any_lake) == [{"enabled": False}]
    store(any_lake, reset=True)
    assert stored(any_lake) == []


def test_null_unsets_one_setting(any_lake):
    store(any_lake, merge_factor=4, major=False)
    any_lake.sql("CALL set_compaction_policy('lake', merge_factor => NULL, pool => 'heavy')")
    assert stored(any_lake) == [{"major": False, "pool": "heavy"}]
    any_lake.sql("CALL set_compaction_policy('lake', major => NULL, pool => NULL)")
    assert row_count(any_lake) == 0


def test_tiers_or_merge_factor_alone_replaces_the_stored_policy(lake):
    for setting, policy in [
        ("policy => 'bin_pack'", "bin_pack"),
        ("merge_factor => 4", "adaptive"),
        ("tiers => [{'max_file_size': 1, 'target_file_size': 9}]", "tiered"),
        ("merge_factor => 5", "adaptive"),
    ]:
        assert lake.value(f"SELECT policy FROM set_compaction_policy('lake', {setting})") == policy


def test_a_schemas_policy_lies_between_the_lakes_and_the_tables(any_lake):
    any_lake.sql("CREATE SCHEMA lake.raw")
    store(any_lake, policy="bin_pack", min_input_files=9)
    store(any_lake, schema="RAW", min_input_files=2)
    for table in ("t", "raw.t", "raw.u"):
        any_lake.fill(table, files=2)
    store(any_lake, "raw.u", min_input_files=9)
    assert [(row.get("schema_name"), row.get("table_name")) for row in stored(any_lake)] == [
        (None, None),
        ("raw", None),
        ("raw", "u"),
    ]
    assert [(row["schema_name"], row["table_name"]) for row in any_lake.call("compact_lake")] == [("raw", "t")]
    any_lake.sql("DROP TABLE lake.raw.t; DROP TABLE lake.raw.u; DROP SCHEMA lake.raw")
    maintain(any_lake, **AT_ONCE)
    assert row_count(any_lake) == 1


def row_count(lake):
    lake.reopen()
    return lake.value(f"SELECT count(*) FROM {lake.metadata}.lake_compactor_policy")


def pools(lake):
    return {row["table_name"]: row["pool"] for row in lake.call("compaction_policies")}


SWAP = [
    "CREATE TABLE lake.t__tmp (id INTEGER)",
    "ALTER TABLE lake.t RENAME TO t__backup",
    "ALTER TABLE lake.t__tmp RENAME TO t",
    "DROP TABLE lake.t__backup",
]
REPLACEMENTS = {
    "replace": ["CREATE OR REPLACE TABLE lake.t (id INTEGER)"],
    "drop and create": ["DROP TABLE lake.t; CREATE TABLE lake.t (id INTEGER)"],
    "swap": SWAP,
    "swap in a transaction": [SWAP[0], f"BEGIN; {SWAP[1]}; {SWAP[2]}; COMMIT", SWAP[3]],
}


@pytest.mark.parametrize("between", ["nothing", "our upkeep", "ducklake's expiry"])
@pytest.mark.parametrize("statements", REPLACEMENTS.values(), ids=REPLACEMENTS)
def test_a_policy_passes_to_the_table_that_takes_the_name(lake, statements, between):
    lake.sql("CREATE TABLE lake.t (id INTEGER)")
    store(lake, "t", pool="heavy")
    for statement in statements * 2:
        lake.sql(statement)
        if between == "our upkeep":
            maintain(lake, **AT_ONCE)
        elif between == "ducklake's expiry":
            lake.expire()
    assert pools(lake) == {"t": "heavy"}
    maintain(lake)
    assert row_count(lake) == 1
    store(lake, "t", reset=True)
    lake.sql("CREATE OR REPLACE TABLE lake.t (id INTEGER)")
    assert (pools(lake), row_count(lake)) == ({}, 0)


def test_a_policy_follows_a_rename_and_passes_on_only_under_names_that_it_has_held_for(any_lake):
    lake = any_lake
    lake.sql("CREATE TABLE lake.staging (id INTEGER); ALTER TABLE lake.staging RENAME TO t")
    store(lake, "t", pool="heavy")
    lake.sql("ALTER TABLE lake.t RENAME TO u; CREATE TABLE lake.staging (id INTEGER); CREATE TABLE lake.T (id INTEGER)")
    assert pools(lake) == {"T": "heavy", "u": "heavy"}
    store(lake, "t", reset=True)
    lake.sql("CREATE OR REPLACE TABLE lake.u (id INTEGER); CREATE OR REPLACE TABLE lake.t (id INTEGER)")
    assert pools(lake) == {"u": "heavy"}
    lake.sql("DROP TABLE lake.u")
    maintain(lake, **AT_ONCE)
    assert row_count(lake) == 0


def test_a_successor_keeps_its_own_policy_and_takes_over_only_a_hold(lake):
    lake.sql(f"CREATE TABLE lake.t (id INTEGER); {SWAP[0]}")
    store(lake, "t", no_cleanup=True, pool="old", major=False)
    store(lake, "t__tmp", pool="new")
    lake.sql("; ".join(SWAP[1:]))
    assert stored(lake) == [{"schema_name": "main", "table_name": "t", "no_cleanup": True, "pool": "new"}]


def test_a_hold_outlasts_its_table_and_is_lifted_on_the_successor(lake):
    lake.fill(files=2)
    store(lake, "t", no_cleanup=True)
    files = lake.stored_files()
    lake.sql("CREATE OR REPLACE TABLE lake.t (id INTEGER)")
    maintain(lake, **AT_ONCE)
    assert lake.stored_files() == files
    lake.sql("CALL set_compaction_policy('lake', 't', no_cleanup => NULL)")
    maintain(lake, **AT_ONCE)
    assert (lake.stored_files(), row_count(lake)) == (set(), 0)


def test_stock_ducklake_does_not_notice_a_stored_policy(open_lake, any_lake):
    flush(any_lake, files=2)
    snapshots = any_lake.snapshots()
    with unchanged(any_lake):
        store(any_lake, policy="tiered")
    assert own_tables(any_lake) == ["lake_compactor_format", "lake_compactor_policy"]
    any_lake.close()
    stock = open_lake(any_lake.catalog, any_lake.store, compactor=False)
    assert stock.snapshots() == snapshots
    assert stock.column("SELECT table_name FROM duckdb_tables() WHERE database_name = 'lake'") == ["t"]
    stock.sql("INSERT INTO lake.t VALUES (-1, 0, ''); CHECKPOINT lake")
    assert stock.value("SELECT count(*) FROM lake.t") == 2001


def test_reading_and_refused_settings_create_nothing(any_lake):
    flush(any_lake, files=2)
    for function in ("compaction_policies", "compaction_status", "compact_lake"):
        any_lake.call(function)
    with pytest.raises(duckdb.Error, match="min_file_size"):
        store(any_lake, min_file_size="1GB")
    assert own_tables(any_lake) == []


def test_a_read_only_lake_can_be_read_and_not_set(open_lake, any_lake):
    flush(any_lake, files=2)
    store(any_lake, policy="bin_pack")
    any_lake.close()
    lake = open_lake(any_lake.catalog, any_lake.store, read_only=True)
    assert stored(lake) == [{"policy": "bin_pack"}]
    assert lake.value("SELECT due FROM compaction_status('lake')") == "minor"
    assert statuses(lake.call("compact_lake", dry_run=True)) == ["planned"]
    with pytest.raises(duckdb.Error, match="read-only"):
        store(lake, major=False)


@pytest.mark.damages_lake
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("lake_compactor_format SET version = 99", "has format 99, .* upgrade lake_compactor"),
        ("lake_compactor_policy SET settings = 'none'", "table_id -1 of lake_compactor_policy .* cannot be read"),
    ],
)
def test_a_newer_format_or_a_damaged_row_is_refused(any_lake, damage, message):
    store(any_lake, major=False)
    any_lake.reopen()
    any_lake.sql(f"UPDATE {any_lake.metadata}.{damage}")
    for call in (stored, lambda lake: store(lake, major=True), lambda lake: lake.call("compact_lake")):
        with pytest.raises(duckdb.Error, match=message):
            call(any_lake)


def test_first_calls_at_once_lose_no_setting(any_lake):
    settings = {"major": False, "enabled": False, "pool": "heavy", "min_input_files": 3}
    cursors = {name: any_lake.cursor() for name in settings}
    with ThreadPoolExecutor(len(settings)) as pool:
        list(pool.map(lambda name: store(cursors[name], **{name: settings[name]}), settings))
    assert stored(any_lake) == [settings]


def test_the_settings_of_reorganizing_and_upkeep_are_kept(any_lake):
    any_lake.fill(files=1)
    of_table = {"reorganize": True, "cluster_by": ["id", "label"], "max_overlap": 2.5, "check_pages": False}
    of_lake = {"flush_threshold": 5, "purge": True}
    hours = {"expire_older_than": 1, "delete_older_than": 2, "orphans_older_than": 3, "longest_transaction": 4}
    store(any_lake, "t", **of_table)
    store(any_lake, **of_lake, **{name: f"{count} hours" for name, count in hours.items()})
    assert stored(any_lake) == [
        of_lake | {name: timedelta(hours=count) for name, count in hours.items()},
        {"schema_name": "main", "table_name": "t"} | of_table,
    ]


def test_a_setting_is_refused_for_a_scope_that_it_cannot_hold_for(lake):
    lake.fill(files=1)
    with pytest.raises(duckdb.Error, match="expire_older_than: it holds for the whole lake"):
        store(lake, "t", expire_older_than="1 day")
    with pytest.raises(duckdb.Error, match="cluster_by: it is about the columns of one table"):
        store(lake, cluster_by=["id"])


def test_a_size_that_looks_like_megabytes_is_stored_with_a_warning(lake):
    (row,) = store(lake, target_file_size=128)
    assert (row["target_file_size"], "bytes" in row["warning"]) == (128, True)
