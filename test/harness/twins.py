"""A random history, written to two lakes of which only one is compacted."""

import random
from collections.abc import Sequence

from harness.lake import Lake

FLUSH = "CALL ducklake_flush_inlined_data('lake')"
PARTITIONED = "SET PARTITIONED BY (bucket(2, id))"
SORTED = "SET SORTED BY (id DESC)"


def inlining_limit(seed: int) -> int:
    """Every second history inlines its small writes."""
    return 4 if seed % 2 else 0


class Twins:
    """A step, such as `insert` or `alter`, does the same to both lakes' table `t`."""

    def __init__(self, lake: Lake, twin: Lake, seed: int, layouts: Sequence[str] = (PARTITIONED, SORTED)) -> None:
        self.lake = lake
        self.twin = twin
        self.random = random.Random(seed)
        #: The changes that `alter` chooses from, beside those of columns.
        self.layouts = layouts
        self.columns = ["a"]
        #: Further columns, which no step changes, with their values for the row `i`.
        self.fixed_columns: dict[str, str] = {}
        self.next_id = 0
        self.both("CREATE TABLE lake.t (id INTEGER, a SMALLINT)")

    def both(self, statement: str) -> None:
        for lake in (self.lake, self.twin):
            lake.sql(statement)

    def align(self) -> None:
        """Gives the lake that is behind empty snapshots, so that the same writes get the same ids."""
        latest = {lake: lake.snapshots()[-1] for lake in (self.lake, self.twin)}
        for lake, own in latest.items():
            for last in range(own, max(latest.values())):
                lake.sql(
                    f"""INSERT INTO {lake.metadata}.ducklake_snapshot SELECT * REPLACE (snapshot_id + 1 AS snapshot_id)
                        FROM {lake.metadata}.ducklake_snapshot WHERE snapshot_id = {last};
                        INSERT INTO {lake.metadata}.ducklake_snapshot_changes BY NAME
                        SELECT {last + 1} AS snapshot_id, '' AS changes_made"""
                )

    def some_rows(self) -> str:
        first = self.random.randrange(self.next_id + 1)
        return self.random.choice([f"id = {first}", f"id BETWEEN {first} AND {first + 9}", f"id % 5 = {first % 5}"])

    def insert(self) -> None:
        first = self.next_id
        self.next_id += self.random.choice([2, 8, 20])
        changing = {name: f"nullif(i % {number + 3}, 1)" for number, name in enumerate(self.columns)}
        values = ", ".join(f"{value} AS {name}" for name, value in (changing | self.fixed_columns).items())
        self.both(f"INSERT INTO lake.t BY NAME SELECT i AS id, {values} FROM range({first}, {self.next_id}) r(i)")

    def delete(self) -> None:
        self.both(f"DELETE FROM lake.t WHERE {self.some_rows()}")

    def update(self) -> None:
        self.both(f"UPDATE lake.t SET {self.random.choice(self.columns)} = 9 WHERE {self.some_rows()}")

    def alter(self) -> None:
        old = self.random.choice(self.columns)
        new = f"c{self.lake.snapshots()[-1]}"
        others = [name for name in self.columns if name != old]
        choices = [
            (f"ADD COLUMN {new} SMALLINT", [*self.columns, new]),
            (f"ADD COLUMN {new} SMALLINT DEFAULT 7", [*self.columns, new]),
            (f"RENAME {old} TO {new}", [*others, new]),
            (f"ALTER {old} TYPE BIGINT", self.columns),
        ]
        choices += [(layout, self.columns) for layout in self.layouts]
        if others:
            choices.append((f"DROP COLUMN {old}", others))
        change, self.columns = self.random.choice(choices)
        self.both(f"ALTER TABLE lake.t {change}")

    def flush(self) -> None:
        self.both(FLUSH)

    def expire_snapshots(self, versions: list[int]) -> None:
        if versions:
            self.both(f"CALL ducklake_expire_snapshots('lake', versions => {versions})")

    def clean_up(self) -> None:
        self.both("CALL ducklake_cleanup_old_files('lake', cleanup_all => true)")
