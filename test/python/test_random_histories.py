"""Random histories, compared at every retained snapshot with a twin lake that is never compacted."""

import os

import pytest
from upkept import AT_ONCE

from harness import catalog_faults, unchanged
from harness.feeds import Cause, compare_seeds
from harness.twins import FLUSH, PARTITIONED, SORTED, Twins, inlining_limit

SEEDS = range(*map(int, os.environ.get("SEEDS", "0:8").split(":")))


class RandomHistory(Twins):
    """Adds the steps that only one of the lakes takes, and the comparison."""

    def __init__(self, open_lake, seed, layouts):
        self.inlining_limit = inlining_limit(seed)
        lake = open_lake(data_inlining_row_limit=self.inlining_limit)
        twin = open_lake(data_inlining_row_limit=self.inlining_limit)
        super().__init__(lake, twin, seed, layouts)
        #: The snapshots of major compactions.
        self.majors = []

    def run(self, steps):
        for step in steps:
            print(step.__name__)
            step()
            self.align()
        self.compare()

    def expire(self):
        self.compare()
        older = self.lake.snapshots()[:-1]
        self.expire_snapshots(self.random.choice([older, older[: len(older) // 2], older[1::2]]))
        self.clean_up()

    def checkpoint(self):
        self.flush()
        self.align()
        before = self.lake.snapshots()[-1]
        self.lake.sql("CHECKPOINT lake")
        self.majors += range(before + 1, self.lake.snapshots()[-1] + 1)

    def merge(self):
        with unchanged(self.lake):
            self.lake.merge(verify=True, target_file_size=self.random.choice(["2KB", "1MB"]))

    def rewrite(self):
        with unchanged(self.lake):
            self.note_majors(self.lake.rewrite(verify=True, delete_threshold=self.random.choice([0, 0.3])))

    def note_majors(self, rows):
        self.majors += [row["snapshot_id"] for row in rows if row["status"] == "rewritten"]

    def has_feed(self, at):
        """With inlining, what the twin's feed misses depends on which rows share a file.

        `test_random_upkeep.py` has those feeds, and judges them by time travel.
        """
        return at not in self.majors and not self.inlining_limit

    def compare(self):
        for at in filter(None, self.lake.snapshots()):
            # A major compaction gives its rows its own snapshot, and shows in the change feed.
            ids = "rowid" if any(major <= at for major in self.majors) else "rowid, snapshot_id"
            queries = [f"SELECT {ids}, * FROM lake.t AT (VERSION => {at}) ORDER BY ALL"]
            if self.has_feed(at):
                for kind in ("insertions", "deletions"):
                    # Without `snapshot_id`, which DuckLake gets wrong for the first DELETE from any merged file.
                    feed = f"ducklake_table_{kind}('lake', 'main', 't', {at}, {at})"
                    queries.append(f"SELECT rowid, * FROM {feed} ORDER BY ALL")
            for query in queries:
                assert self.lake.sql(query) == self.twin.sql(query), query


@pytest.mark.drops_checks("misdated deletes", "widened column")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_history_reads_as_in_a_lake_that_was_never_compacted(open_lake, seed):
    # DuckLake's own merge renumbers updated and sorted rows, so a history has either those or CHECKPOINTs.
    checkpoints = seed % 3 == 0
    past = RandomHistory(open_lake, seed, [PARTITIONED] if checkpoints else [PARTITIONED, SORTED])
    steps = [past.insert] * 5 + [past.delete, past.merge] * 3 + [past.alter] * 2
    steps += [past.flush, past.expire, past.rewrite]
    steps += [past.checkpoint if checkpoints else past.update] * 2
    past.run([past.insert, *past.random.choices(steps, k=18), past.merge])


class ReorganizedHistory(RandomHistory):
    def __init__(self, open_lake, seed):
        super().__init__(open_lake, seed, layouts=[])
        # Under a `bucket`, DuckLake's `id = …` loses the rows of files from before it, until they are repartitioned.
        self.has_buckets = seed % 4 < 2
        self.partition_keys = ["bucket(2, id)"] if self.has_buckets else ["a", "day", "year(day), a", "month(day)"]
        self.both("ALTER TABLE lake.t ADD COLUMN day DATE; ALTER TABLE lake.t ADD COLUMN b SMALLINT")
        # DuckLake refuses to change a key, so only `b` and its successors are altered.
        self.columns = ["b"]
        self.fixed_columns = {"a": "nullif(i % 3, 1)", "day": "DATE '2026-12-01' + (i % 2 * 40)::INTEGER"}

    def some_rows(self):
        return super().some_rows().replace("id =", "abs(id) =")

    def sort(self):
        change = self.random.choice([SORTED, "SET SORTED BY (a NULLS FIRST, id)", "RESET SORTED BY"])
        self.both(f"ALTER TABLE lake.t {change}")

    def partition(self):
        changes = [f"SET PARTITIONED BY ({keys})" for keys in self.partition_keys] * 2 + ["RESET PARTITIONED BY"]
        self.both(f"ALTER TABLE lake.t {self.random.choice(changes)}")

    def is_sorted(self):
        return self.lake.sql(f"FROM {self.lake.metadata}.ducklake_sort_info WHERE end_snapshot IS NULL") != []

    def reorganize(self):
        # A file of these tables takes 0.5 to 1 KB, so the smallest target splits some.
        arguments = {"target_file_size": self.random.choice(["400B", "2KB", "1MB"]), "max_overlap": 1}
        arguments["major"] = self.random.random() < 0.3
        keys = self.random.sample(["id", *self.fixed_columns, *self.columns], self.random.choice([1, 2]))
        if not self.is_sorted():
            arguments["cluster_by"] = keys
        with unchanged(self.lake, present=not self.has_buckets):
            rows = self.lake.call("reorganize_files", verify=True, **arguments)
        print(arguments, [(row["status"], row["files_processed"], row["files_created"]) for row in rows])
        self.note_majors(rows)
        assert arguments["major"] or "rewritten" not in {row["status"] for row in rows}
        again = self.lake.call("reorganize_files", dry_run=True, **arguments)
        assert [row["reason"] for row in again if row["status"] == "planned"] == []

    def maintain(self):
        arguments = {"policy": "bin_pack", "reorganize": self.random.random() < 0.5, "flush_threshold": 1}
        arguments |= dict.fromkeys(["delete_older_than", "orphans_older_than", "longest_transaction"], "0 seconds")
        if self.random.random() < 0.4:
            self.compare()
            arguments["expire_older_than"] = "0 seconds"
        earlier = self.twin.snapshots()
        self.note_majors(self.lake.call("maintain_lake", verify=True, **arguments))
        assert catalog_faults(self.lake) == []

        self.twin.sql(FLUSH)
        self.align()
        expired = sorted(set(self.twin.snapshots()) - set(self.lake.snapshots()))
        assert "expire_older_than" in arguments or not set(expired) & set(earlier)
        if expired:
            self.twin.expire(*expired)


@pytest.mark.drops_checks("misdated deletes", "widened column")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_history_reads_the_same_when_it_is_reorganized_and_maintained(open_lake, seed):
    past = ReorganizedHistory(open_lake, seed)
    steps = [past.insert] * 5 + [past.delete, past.update, past.partition, past.reorganize] * 2
    steps += [past.alter, past.sort, past.flush, past.expire, past.merge, past.maintain]
    past.run([past.insert, past.insert, *past.random.choices(steps, k=12), past.reorganize, past.maintain])


class PinnedHistory(RandomHistory):
    """Our own expiry leaves holes between the pins, and the twin expires nothing."""

    def merge(self):
        with unchanged(self.lake, across_holes=False):
            self.lake.merge(verify=True, target_file_size=self.random.choice(["2KB", "1MB"]))

    def pin(self):
        snapshot = self.random.choice(self.lake.snapshots()[-3:])
        self.lake.call("pin_snapshot", self.random.choice("abc"), snapshot_id=snapshot)

    def maintain(self):
        pinned = {pin["snapshot_id"] for pin in self.lake.call("snapshot_pins")}
        arguments = {"policy": "bin_pack", "flush_threshold": 1, "keep_last": self.random.choice([1, 1, 3])}
        self.note_majors(self.lake.call("maintain_lake", verify=True, **AT_ONCE, **arguments))
        assert pinned <= set(self.lake.snapshots())
        assert catalog_faults(self.lake) == []
        self.align()
        self.compare()

    def has_feed(self, at):
        """An expiry frees the files that a snapshot has ended once the one before it has gone."""
        return at - 1 in self.lake.snapshots() and super().has_feed(at)


@pytest.mark.drops_checks("misdated deletes", "widened column")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_history_reads_the_same_at_its_pins_when_all_between_them_expires(open_lake, seed):
    past = PinnedHistory(open_lake, seed, [PARTITIONED, SORTED])
    steps = [past.insert] * 4 + [past.delete, past.update, past.alter, past.maintain] * 2 + [past.pin, past.merge]
    past.run([past.insert, past.insert, past.pin, *past.random.choices(steps, k=16), past.maintain, past.merge])


def test_each_difference_between_the_change_feeds_is_a_known_fault_of_ducklake():
    assert compare_seeds([0, 1, 20, 74, 219, 1228])[Cause.UNEXPLAINED] == 0


def test_versions_of_a_row_stay_apart_when_a_flush_wrote_deletes_from_both_sides_of_the_expiry(open_lake):
    """The catalog gives a flush's delete file only the snapshot of its first delete."""
    lake = open_lake(data_inlining_row_limit=4)
    lake.sql("CREATE TABLE lake.t (id INTEGER, a INTEGER)")
    lake.sql("INSERT INTO lake.t VALUES (0, 0), (1, 0); INSERT INTO lake.t VALUES (2, 0), (3, 0)")
    lake.sql("UPDATE lake.t SET a = 2 WHERE id = 3; INSERT INTO lake.t VALUES (4, 0), (5, 0)")
    lake.sql(f"UPDATE lake.t SET a = 1; DELETE FROM lake.t WHERE id = 0; {FLUSH}")
    lake.expire(0, 1, 2, 3, 4)
    feed = "SELECT snapshot_id, rowid, * FROM ducklake_table_deletions('lake', 'main', 't', 5, 8) ORDER BY ALL"
    before = lake.sql(feed)
    lake.merge()
    assert lake.sql(feed) == before
