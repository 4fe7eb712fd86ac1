"""Merging across schema versions."""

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
