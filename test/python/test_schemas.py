"""Merging across schema versions."""

import duckdb
import pytest
from inspection import methods, reasons, statistics

from harness import unchanged

CREATE = (
    "CREATE TABLE lake.t (id INTEGER, n SMALLINT, note VARCHAR, s STRUCT(a INTEGER, b VARCHAR), l STRUCT(x INTEGER)[])"
)
FIRST = "INSERT INTO lake.t VALUES (1, -5, 'one', {a: 1, b: 'x'}, [{x: 1}, NULL]), (2, NULL, NULL, NULL, NULL)"

FREE = [
    "RENAME COLUMN n TO m",
    "RENAME COLUMN s.a TO c",
    "DROP COLUMN note",
    "DROP COLUMN s.a",
    "DROP COLUMN l",
    "ALTER COLUMN n SET DEFAULT 7",
]
SEAMS = [
    "ADD COLUMN extra VARCHAR",
    "ADD COLUMN extra STRUCT(p INTEGER[], q DATE)",
    "ADD COLUMN extra VARCHAR DEFAULT 'it''s'",
    "ADD COLUMN extra TIMESTAMP DEFAULT '2026-01-01 10:00:00'",
    "ADD COLUMN s.extra INTEGER DEFAULT 4",
    "ADD COLUMN l.element.extra INTEGER",
    "ALTER COLUMN n SET TYPE INTEGER",
    "ALTER COLUMN n SET TYPE BIGINT",
    "ALTER COLUMN s SET TYPE STRUCT(a BIGINT, b VARCHAR)",
    "DROP COLUMN note; ALTER TABLE lake.t ADD COLUMN note DOUBLE",
]


def alter_between_files(lake, alter):
    lake.sql(
        f"{CREATE}; {FIRST}; ALTER TABLE lake.t {alter}; INSERT INTO lake.t SELECT * REPLACE (id + 2 AS id) FROM lake.t"
    )


def bounds(lake, table):
    return sorted((row[2:4] for row in statistics(lake, table).values()), key=repr)


@pytest.mark.parametrize("alter", FREE)
def test_renames_and_drops_are_always_crossed(lake, alter):
    alter_between_files(lake, alter)
    with unchanged(lake):
        lake.merge(verify=True)
    assert len(lake.files()) == 1


@pytest.mark.drops_checks("widened column")
@pytest.mark.parametrize("alter", SEAMS)
def test_an_added_or_widened_field_is_crossed_after_expiry(lake, alter):
    alter_between_files(lake, alter)
    left = reasons(lake.merge(dry_run=True))
    assert len(left) == 2
    assert all("added or widened" in reason and "expiry" in reason for reason in left)
    lake.expire()
    with unchanged(lake):
        lake.merge(verify=True)
    lake.sql("CREATE TABLE lake.stock AS FROM lake.t")
    assert bounds(lake, "t") == bounds(lake, "stock")

    # DuckLake's own merge reads the output with the schema at its first snapshot.
    lake.sql("INSERT INTO lake.t FROM lake.stock")
    rows = lake.sql("FROM lake.t ORDER BY ALL")
    lake.sql("CHECKPOINT lake")
    assert lake.sql("FROM lake.t ORDER BY ALL") == rows


@pytest.mark.parametrize("alter", SEAMS[2::3])
def test_a_major_compaction_crosses_at_once(lake, alter):
    alter_between_files(lake, alter)
    lake.sql("DELETE FROM lake.t WHERE id = 4")
    with unchanged(lake):
        lake.rewrite(verify=True)
    assert len(lake.files()) == 1


def test_an_alter_at_the_oldest_snapshot_is_not_crossed(lake):
    """An output that began there would show all its rows in that snapshot's change feed."""
    alter_between_files(lake, SEAMS[0])
    lake.expire(0, 1, 2)
    assert lake.merge() == []


def test_an_added_null_column_needs_no_engine(lake):
    alter_between_files(lake, SEAMS[1])
    lake.expire()
    assert methods(lake.merge()) == {"recode"}


@pytest.mark.drops_checks("widened column")
def test_a_value_widened_to_128_bits_stays_exact(lake):
    lake.sql("CREATE TABLE lake.t (n BIGINT); INSERT INTO lake.t VALUES (9007199254740993)")
    lake.sql("ALTER TABLE lake.t ALTER n TYPE HUGEINT; INSERT INTO lake.t VALUES (1)")
    for _ in range(2):
        lake.sql("INSERT INTO lake.t VALUES (2)")
        lake.expire()
        with unchanged(lake):
            lake.merge(verify=True)
        assert len(lake.files()) == 1


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_an_alter_and_an_insert_in_one_transaction(lake, order):
    steps = ["INSERT INTO lake.t (id) VALUES (3)", "ALTER TABLE lake.t ADD COLUMN extra INTEGER DEFAULT 7"]
    lake.sql(f"{CREATE}; {FIRST}; BEGIN; {steps[order[0]]}; {steps[order[1]]}; COMMIT")
    lake.sql("INSERT INTO lake.t (id, extra) VALUES (4, 8)")
    with unchanged(lake):
        lake.merge(verify=True)
    assert len(lake.files()) == 2


def test_a_renamed_table_is_merged_under_its_new_name(lake):
    alter_between_files(lake, "RENAME TO u; ALTER TABLE lake.u RENAME TO t")
    lake.sql("ALTER TABLE lake.t RENAME TO v")
    with unchanged(lake):
        assert [row["table_name"] for row in lake.merge("v")] == ["v"]


def test_the_call_that_a_reason_names_frees_the_files(lake):
    alter_between_files(lake, SEAMS[0])
    assert "rewrite_data_files with delete_threshold => 0" in reasons(lake.merge(dry_run=True))[0]
    assert lake.rewrite() == []
    with unchanged(lake):
        lake.rewrite(delete_threshold=0)
    assert (len(lake.files()), lake.rewrite(delete_threshold=0)) == (1, [])


@pytest.mark.parametrize(
    ("default", "cause"),
    [
        ("TIMETZ DEFAULT '01:02:03+05'", "cannot hold a time's offset"),
        ("TIMETZ DEFAULT '24:00:00+00'", "nor 24:00"),
        ("INTERVAL DEFAULT '2 microseconds'", "cannot hold an interval"),
        ("INTERVAL DEFAULT '2000 hours'", "cannot hold an interval"),
        ("INTERVAL DEFAULT '-1 day'", "or a negative one"),
        ("TIMETZ DEFAULT '01:02:03+00'", None),
        ("INTERVAL DEFAULT '1 month 2 days 30:00:00.125'", None),
    ],
)
def test_a_default_is_filled_in_only_if_parquet_can_hold_it(lake, default, cause):
    lake.fill(files=2, rows=2)
    lake.sql(f"ALTER TABLE lake.t ADD COLUMN extra {default}; INSERT INTO lake.t VALUES (9, 'new', NULL)")
    lake.expire()
    with unchanged(lake):
        lake.merge()
        failures = [row["reason"] for row in lake.rewrite(delete_threshold=0, on_error="report")]
    assert (len(lake.files()), [cause in failure for failure in failures]) == ((2, [True]) if cause else (1, []))


def test_a_column_may_have_the_name_of_an_internal_one(lake):
    if not duckdb.__version__.startswith("1.5."):
        pytest.skip("the DuckLake of DuckDB 2.0 refuses such a name")
    lake.sql("CREATE TABLE lake.t AS SELECT i, i::INTEGER AS _ducklake_internal_row_id FROM range(5, 9) r(i)")
    lake.sql("INSERT INTO lake.t VALUES (1, 1); DELETE FROM lake.t WHERE i = 6")
    with unchanged(lake):
        assert len(lake.merge()) == 1


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("ADD c FLOAT DEFAULT 0.1", "ALTER c TYPE DOUBLE"),
        ("ALTER n TYPE FLOAT", "ALTER n TYPE DOUBLE"),
        ("ADD s.b INTEGER DEFAULT 5", "RENAME s.b TO d"),
    ],
)
def test_a_value_is_converted_once_and_only_when_all_snapshots_read_it_alike(lake, first, second):
    lake.sql("CREATE TABLE lake.t AS SELECT 16777217 AS n, {a: 1} AS s")
    lake.sql(f"ALTER TABLE lake.t {first}; INSERT INTO lake.t FROM lake.t")
    lake.expire()
    lake.sql(f"ALTER TABLE lake.t {second}; CREATE TABLE lake.later (id INTEGER)")
    assert lake.merge() == []
    lake.expire()
    # DuckLake filters the newer file at its narrower type, and is right only after the cast.
    with unchanged(lake, present=False):
        assert len(lake.merge(verify=True)) == 1


@pytest.mark.drops_checks("widened column")
def test_a_recent_widening_of_integers_holds_no_older_files_apart(lake):
    lake.sql("CREATE TABLE lake.t AS SELECT 1 AS n; ALTER TABLE lake.t ADD c SMALLINT DEFAULT 7")
    lake.sql("INSERT INTO lake.t FROM lake.t")
    lake.expire()
    lake.sql("ALTER TABLE lake.t ALTER c TYPE BIGINT")
    with unchanged(lake):
        assert len(lake.merge()) == 1


def merged_across_an_alter(lake, alter, value, name):
    """Gives `t` a file as DuckLake for DuckDB 2.0 merges them: it begins before the ALTER, with the later schema.

    The pinned DuckLake writes none, so the output of a merge after the ALTER is dated back by hand.
    """
    lake.sql(f"CREATE TABLE lake.t (id INTEGER); INSERT INTO lake.t VALUES (1); ALTER TABLE lake.t {alter}")
    before_the_alter = lake.snapshots()[-2]
    older = lake.files()
    lake.sql(f"INSERT INTO lake.t VALUES {value}; INSERT INTO lake.t VALUES {value}")
    lake.merge()
    lake.sql(f"UPDATE {lake.metadata}.ducklake_data_file SET begin_snapshot = {before_the_alter}")
    lake.reopen()
    (merged,) = set(lake.files()) - set(older)
    assert name in lake.column("SELECT name FROM parquet_schema(?)", merged)


LATER_SCHEMAS = [("ADD COLUMN later INTEGER", "(2, 7)", "later"), ("ALTER id TYPE BIGINT", "(9000000000)", "id")]


@pytest.mark.parametrize("later_schema", LATER_SCHEMAS)
@pytest.mark.parametrize("way_out", ["expiry", "major"])
def test_a_file_with_a_later_schema_than_its_first_snapshot_waits_with_a_reason(lake, later_schema, way_out):
    merged_across_an_alter(lake, *later_schema)
    rows = lake.sql("SELECT rowid, * FROM lake.t ORDER BY ALL")
    assert lake.merge() == []
    left = reasons(lake.merge(dry_run=True))
    assert any("added or widened after its first rows" in reason and "expiry" in reason for reason in left)
    if way_out == "expiry":
        lake.expire()
        lake.merge(verify=True)
    else:
        lake.rewrite(delete_threshold=0, verify=True)
    assert (len(lake.files()), lake.sql("SELECT rowid, * FROM lake.t ORDER BY ALL")) == (1, rows)
    lake.sql("INSERT INTO lake.t FROM lake.t; CHECKPOINT lake")
    assert sorted(set(lake.sql("FROM lake.t"))) == sorted({row[1:] for row in rows})


def test_a_later_schema_that_the_catalog_gives_no_hint_of_is_found_and_planned_again(lake):
    lake.sql("CREATE TABLE lake.t (id INTEGER); INSERT INTO lake.t VALUES (1); ALTER TABLE lake.t ADD later INTEGER")
    before_the_alter = lake.snapshots()[-2]
    lake.sql("INSERT INTO lake.t VALUES (2, 7), (2, 7)")
    lake.sql(f"UPDATE {lake.metadata}.ducklake_data_file SET begin_snapshot = {before_the_alter}")
    lake.reopen()
    lake.expire()
    assert [row["status"] for row in lake.merge()] == ["merged"]
    assert lake.sql("FROM lake.t ORDER BY ALL") == [(1, None), (2, 7), (2, 7)]


@pytest.mark.parametrize("change", ["CALL ducklake_merge_adjacent_files('old')", "UPDATE old.t SET id = id + 10"])
def test_a_file_with_another_lakes_internal_columns_is_merged_as_an_import(lake, tmp_path, change):
    lake.sql(f"ATTACH 'ducklake:{tmp_path}/old.db' AS old (DATA_PATH '{tmp_path}/old/', DATA_INLINING_ROW_LIMIT 0)")
    lake.sql("CREATE TABLE old.t (id INTEGER); CREATE TABLE lake.t AS SELECT 50 AS id")
    lake.sql("".join(f"INSERT INTO old.t VALUES ({number});" for number in range(6)) + change)
    path = lake.value("SELECT data_file FROM ducklake_list_files('old', 't')")
    lake.sql(f"CALL ducklake_add_data_files('lake', 't', '{path}', ignore_extra_columns => true)")
    lake.sql("INSERT INTO lake.t VALUES (51)")
    *_, first, added, last = lake.snapshots()
    before = [lake.sql(f"FROM lake.t AT (VERSION => {at}) ORDER BY ALL") for at in (first, added, last)]
    assert [row["files_processed"] for row in lake.merge(verify=True)] == [3]
    assert [lake.sql(f"FROM lake.t AT (VERSION => {at}) ORDER BY ALL") for at in (first, added, last)] == before
    dated = [(0, first), *((rowid, added) for rowid in range(1, 7)), (7, last)]
    assert lake.sql("SELECT rowid, snapshot_id FROM lake.t ORDER BY ALL") == dated
