"""Random histories, compared at every retained snapshot with a twin lake that is never compacted."""

import os
import random

import pytest

from harness import unchanged

SEEDS = range(*map(int, os.environ.get("SEEDS", "0:8").split(":")))
FLUSH = "CALL ducklake_flush_inlined_data('lake')"


class Twins:
    def __init__(self, open_lake, seed):
        self.random = random.Random(seed)
        self.inlines = seed % 2 == 1
        self.lake, self.twin = (open_lake(data_inlining_row_limit=4 * self.inlines) for _ in range(2))
        # DuckLake's own merge renumbers updated and sorted rows, so a history has either those or CHECKPOINTs.
        self.checkpoints = seed % 3 == 0
        self.steps = [self.insert] * 5 + [self.delete, self.merge] * 3 + [self.alter] * 2
        self.steps += [
            self.flush,
            self.expire,
            self.rewrite,
            *[self.checkpoint if self.checkpoints else self.update] * 2,
        ]
        self.columns, self.next_id, self.rewritten_at = ["a"], 0, []
        self.both("CREATE TABLE lake.t (id INTEGER, a SMALLINT)")

    def both(self, statement):
        for lake in (self.lake, self.twin):
            lake.sql(statement)

    def align(self):
        """Gives the lake that is behind empty snapshots, so that the same writes get the same ids."""
        latest = max(self.lake.snapshots()[-1], self.twin.snapshots()[-1])
        for lake in (self.lake, self.twin):
            while (last := lake.snapshots()[-1]) < latest:
                lake.sql(
                    f"""INSERT INTO {lake.metadata}.ducklake_snapshot SELECT * REPLACE (snapshot_id + 1 AS snapshot_id)
                        FROM {lake.metadata}.ducklake_snapshot WHERE snapshot_id = {last};
                        INSERT INTO {lake.metadata}.ducklake_snapshot_changes BY NAME
                        SELECT {last + 1} AS snapshot_id, '' AS changes_made"""
                )

    def some_rows(self):
        first = self.random.randrange(self.next_id + 1)
        return self.random.choice([f"id = {first}", f"id BETWEEN {first} AND {first + 9}", f"id % 5 = {first % 5}"])

    def insert(self):
        first, self.next_id = self.next_id, self.next_id + self.random.choice([2, 8, 20])
        values = ", ".join(f"nullif(i % {number + 3}, 1) AS {name}" for number, name in enumerate(self.columns))
        self.both(f"INSERT INTO lake.t BY NAME SELECT i AS id, {values} FROM range({first}, {self.next_id}) r(i)")

    def delete(self):
        self.both(f"DELETE FROM lake.t WHERE {self.some_rows()}")

    def update(self):
        self.both(f"UPDATE lake.t SET {self.random.choice(self.columns)} = 9 WHERE {self.some_rows()}")

    def alter(self):
        old, new = self.random.choice(self.columns), f"c{self.lake.snapshots()[-1]}"
        others = [name for name in self.columns if name != old]
        choices = [
            (f"ADD COLUMN {new} SMALLINT", [*self.columns, new]),
            (f"ADD COLUMN {new} SMALLINT DEFAULT 7", [*self.columns, new]),
            (f"RENAME {old} TO {new}", [*others, new]),
            (f"ALTER {old} TYPE BIGINT", self.columns),
            ("SET PARTITIONED BY (bucket(2, id))", self.columns),
            *([] if self.checkpoints else [("SET SORTED BY (id DESC)", self.columns)]),
            *([(f"DROP COLUMN {old}", others)] if others else []),
        ]
        change, self.columns = self.random.choice(choices)
        self.both(f"ALTER TABLE lake.t {change}")

    def flush(self):
        self.both(FLUSH)

    def expire(self):
        older = self.lake.snapshots()[:-1]
        if versions := self.random.choice([older, older[: len(older) // 2], older[1::2]]):
            self.both(f"CALL ducklake_expire_snapshots('lake', versions => {versions})")
            self.both("CALL ducklake_cleanup_old_files('lake', cleanup_all => true)")

    def checkpoint(self):
        self.both(FLUSH)
        self.align()
        before = self.lake.snapshots()[-1]
        self.lake.sql("CHECKPOINT lake")
        self.rewritten_at += range(before + 1, self.lake.snapshots()[-1] + 1)

    def merge(self):
        with unchanged(self.lake):
            self.lake.merge(verify=True, target_file_size=self.random.choice(["2KB", "1MB"]))

    def rewrite(self):
        with unchanged(self.lake):
            rows = self.lake.rewrite(verify=True, delete_threshold=self.random.choice([0, 0.3]))
        self.rewritten_at += [row["snapshot_id"] for row in rows]

    def compare(self):
        for at in filter(None, self.lake.snapshots()):
            # A major compaction gives its rows its own snapshot, and shows in the change feed.
            ids = "rowid" if any(major <= at for major in self.rewritten_at) else "rowid, snapshot_id"
            queries = [f"SELECT {ids}, * FROM lake.t AT (VERSION => {at}) ORDER BY ALL"]
            # With inlining, what DuckLake's feed misses depends on which rows share a file.
            if at not in self.rewritten_at and not self.inlines:
                # Without `snapshot_id`, which DuckLake gets wrong for the first DELETE from any merged file.
                feeds = [
                    f"ducklake_table_{kind}('lake', 'main', 't', {at}, {at})" for kind in ("insertions", "deletions")
                ]
                queries += [f"SELECT rowid, * FROM {feed} ORDER BY ALL" for feed in feeds]
            for query in queries:
                assert self.lake.sql(query) == self.twin.sql(query), query


@pytest.mark.drops_checks("misdated deletes", "widened column", "failed feed")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_history_reads_as_in_a_lake_that_was_never_compacted(open_lake, seed):
    twins = Twins(open_lake, seed)
    for step in [twins.insert, *twins.random.choices(twins.steps, k=18), twins.merge]:
        print(step.__name__)
        if step == twins.expire:
            twins.compare()
        step()
        twins.align()
    twins.compare()
