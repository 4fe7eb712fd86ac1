"""Random histories with inlining on, on every catalog, with `maintain_lake` among their steps.

A second DuckDB reads the table after each write. No later step may change what it saw at that snapshot.
"""

import os
import random
from collections import Counter
from contextlib import ExitStack

import pytest
from upkept import AT_ONCE

from harness import Catalog, Lake, Store, literal
from harness.feeds import COSTLY_OPTIMIZERS

SEEDS = range(*map(int, os.environ.get("SEEDS", "0:10").split(":")))
CATALOGS = ["duckdb", "sqlite", "duckdb", "postgres", "duckdb"]

CITIES = ["Zürich", "O'Hare", "a/b=c", "NULL", "", " 10", "9", None]
LAYOUTS = [
    "SET SORTED BY (price DESC)",
    "SET SORTED BY (city NULLS FIRST, id)",
    "SET SORTED BY (lower(city) DESC)",
    "SET PARTITIONED BY (city)",
    "SET PARTITIONED BY (price)",
    "RESET PARTITIONED BY",
]


@pytest.fixture(scope="module")
def duckdbs(tmp_path_factory):
    """A writer and a reader for all seeds, as opening them takes as long as a history."""
    unused = Catalog(":memory:", ("sqlite_scanner", "postgres_scanner"))
    store = Store.local(tmp_path_factory.mktemp("unused"))
    with ExitStack() as stack:
        yield [stack.enter_context(Lake(unused, store, data_inlining_row_limit=6)) for _ in range(2)]


class History:
    def __init__(self, lake, reader, seed):
        self.lake = lake
        self.reader = reader
        self.random = random.Random(seed)
        self.columns = ["a"]
        self.next_id = 0
        #: The rows at each snapshot that changed them, as the reader saw them then.
        self.seen = {}
        self.write("CREATE TABLE lake.t (id INTEGER, city VARCHAR, price DECIMAL(9, 2), a SMALLINT)")
        self.write(f"ALTER TABLE lake.t {self.random.choice(LAYOUTS)}")

    def write(self, statement):
        print(statement)
        self.lake.sql(statement)
        self.look()

    def look(self):
        latest = self.lake.value(f"SELECT max(snapshot_id) FROM {self.lake.metadata}.ducklake_snapshot")
        if latest not in self.seen:
            self.seen[latest] = self.rows_at(latest)

    def rows_at(self, snapshot):
        return Counter(self.reader.sql(f"SELECT rowid, snapshot_id, * FROM lake.t AT (VERSION => {snapshot})"))

    def some_rows(self):
        first = self.random.randrange(self.next_id)
        return self.random.choice([f"id = {first}", f"id BETWEEN {first} AND {first + 9}", f"id % 5 = {first % 5}"])

    def insert(self):
        first = self.next_id
        self.next_id += self.random.choice([2, 5, 6, 20])
        cities = self.random.sample(CITIES, 3)
        values = [f"{literal(cities)}[i % 3 + 1] AS city", "[9.5, 10.25, NULL][i % 3 + 1] AS price"]
        values += [f"nullif(i % 4, 1) AS {name}" for name in self.columns]
        self.write(
            f"INSERT INTO lake.t BY NAME SELECT i AS id, {', '.join(values)} FROM range({first}, {self.next_id}) r(i)"
        )

    def delete(self):
        self.write(f"DELETE FROM lake.t WHERE {self.some_rows()}")

    def update(self):
        self.write(f"UPDATE lake.t SET {self.random.choice(self.columns)} = 9 WHERE {self.some_rows()}")

    def alter(self):
        old, new = self.random.choice(self.columns), f"c{max(self.seen)}"
        others = [name for name in self.columns if name != old]
        choices = [
            (f"ADD COLUMN {new} SMALLINT DEFAULT 7", [*self.columns, new]),
            (f"RENAME {old} TO {new}", [*others, new]),
            (f"ALTER {old} TYPE BIGINT", self.columns),
            (self.random.choice(LAYOUTS), self.columns),
            *([(f"DROP COLUMN {old}", others)] if others else []),
        ]
        change, self.columns = self.random.choice(choices)
        self.write(f"ALTER TABLE lake.t {change}")

    def expire(self):
        older = self.lake.snapshots()[:-1]
        self.compare_snapshots(older[: len(older) // 2])
        if len(older) > 1:
            self.lake.expire(*older[: len(older) // 2])

    def maintain(self):
        arguments = {"flush_threshold": 1, "verify": True, "major": self.random.random() < 0.3}
        arguments |= self.random.choice([{"policy": "bin_pack"}, {"policy": "bin_pack"}, {"min_input_files": 100}])
        span = [snapshot for snapshot in self.lake.snapshots() if snapshot]
        expires = self.random.random() < 0.15
        if expires:
            self.compare_snapshots(span)
            arguments |= AT_ONCE
        print("maintain_lake", arguments)
        first = self.random.choice(span[:-1] or span)
        feeds = {} if expires else self.feeds(first, span[-1])
        self.lake.call("maintain_lake", **arguments)
        self.look()
        self.compare_present(span[-1])
        for kind, after in (self.feeds(first, span[-1]) if feeds else {}).items():
            self.compare_feed(kind, first, feeds[kind], after)

    def feeds(self, first, last):
        feed = f"ducklake_table_{{}}('lake', 'main', 't', {first}, {last})"
        kinds = ("insertions", "deletions")
        return {
            kind: Counter(self.reader.sql(f"SELECT snapshot_id, rowid, * FROM {feed.format(kind)}")) for kind in kinds
        }

    def true_changes(self, kind):
        """The snapshot and the `rowid` of each."""
        changes, before = set(), set()
        for snapshot, rows in sorted(self.seen.items()):
            after = {row[:2] for row in rows}
            for rowid, written_at in after - before if kind == "insertions" else before - after:
                changes.add((written_at if kind == "insertions" else snapshot, rowid))
            before = after
        return changes

    def compare_feed(self, kind, first, before, after):
        """A call may mend the faults of DuckLake's feed. It may lose no true change, nor add a false."""
        truth = self.true_changes(kind)
        # A misdated delete can have the snapshot and the `rowid` of a true one, that of the row's earlier version.
        not_kept = {change for change in truth if change[0] >= first} - {row[:2] for row in before & after}
        assert [row for row in before if row[:2] in not_kept] == [], f"lost {kind}"
        assert [row for row in after - before if row[:2] not in truth or after[row] > 1] == [], f"false {kind}"

    def compare_present(self, before_the_call):
        rows = sorted((row[0], *row[2:5]) for row in self.seen[before_the_call].elements())
        assert self.reader.sql("SELECT rowid, id, city, price FROM lake.t ORDER BY rowid") == rows
        assert self.reader.value("SELECT count(*) FROM lake.t") == len(rows)
        if rows:
            _, _, city, price = self.random.choice(rows)
            condition = f"city IS NOT DISTINCT FROM {literal(city)} AND price IS NOT DISTINCT FROM {price or 'NULL'}"
            found = self.reader.sql(f"SELECT rowid, id, city, price FROM lake.t WHERE {condition} ORDER BY rowid")
            assert found == [row for row in rows if row[2:] == (city, price)]

    def compare_snapshots(self, snapshots):
        for snapshot in snapshots:
            if snapshot in self.seen:
                assert self.rows_at(snapshot) == self.seen[snapshot], f"snapshot {snapshot} has changed"

    def inlined_live_rows(self):
        names = self.lake.column(f"SELECT table_name FROM {self.lake.metadata}.ducklake_inlined_data_tables")
        count = "SELECT count(*) FROM {}.{} WHERE end_snapshot IS NULL"
        return sum(self.lake.value(count.format(self.lake.metadata, name)) for name in names)


@pytest.mark.parametrize("seed", SEEDS)
def test_upkeep_changes_nothing_that_a_reader_has_seen(request, duckdbs, tmp_path, seed):
    kind = CATALOGS[seed % len(CATALOGS)]
    lake, reader = duckdbs
    if kind == "duckdb":
        # Only one DuckDB can open such a catalog.
        lake.attach(Catalog(":memory:"), Store.local(tmp_path))
        reader = lake.cursor()
    else:
        catalog = Catalog.sqlite(tmp_path) if kind == "sqlite" else request.getfixturevalue("postgres").catalog()
        for each in duckdbs:
            each.attach(catalog, Store.local(tmp_path))
    for each in duckdbs:
        # Threads and these optimizers take much of the time of statements this small, so few histories get them.
        frugal = f"SET threads = 1; SET disabled_optimizers = '{COSTLY_OPTIMIZERS}'"
        each.sql("SET threads = 4; RESET disabled_optimizers" if seed % 7 == 0 else frugal)
    past = History(lake, reader, seed)
    steps = [past.insert] * 4 + [past.delete, past.update, past.maintain] * 2 + [past.alter, past.expire]
    for step in [past.insert, *past.random.choices(steps, k=9), past.maintain]:
        step()
    past.compare_snapshots(lake.snapshots())
    assert past.inlined_live_rows() == 0
