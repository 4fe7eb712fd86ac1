"""One call on many tables lists them together, and commits them together."""

import pytest
from streams import statuses, wait

from harness import unchanged
from harness.proxy import TcpProxy


def fill_tables(lake, numbers):
    for first in (0, 10):
        statement = "INSERT INTO lake.t{}" if first else "CREATE TABLE lake.t{} AS"
        rows = f"FROM range({first}, {first + 10}) r(id)"
        lake.sql("BEGIN;" + "".join(f"{statement.format(number)} {rows};" for number in numbers) + "COMMIT")


def test_merges_and_rewrites_of_several_tables_share_a_snapshot(any_lake):
    fill_tables(any_lake, range(3))
    any_lake.sql("DELETE FROM lake.t1 WHERE id % 2 = 0")
    wait(any_lake, 60)
    with unchanged(any_lake):
        rows = any_lake.call("compact_lake")
    assert [(row["table_name"], row["status"]) for row in rows] == [
        ("t0", "merged"),
        ("t1", "rewritten"),
        ("t2", "merged"),
    ]
    (snapshot,) = {row["snapshot_id"] for row in rows}
    changes, message = any_lake.sql(
        f"SELECT changes, commit_message FROM lake.snapshots() WHERE snapshot_id = {snapshot}"
    )[0]
    assert len(changes["flushed_inlined"]) == 3
    assert message == "Merge and rewrite 6 files of 3 tables into 3"


@pytest.mark.parametrize(("function", "most"), [("system.merge_adjacent_files", 175), ("plan_compaction", 95)])
def test_the_round_trips_to_the_catalog_are_few_and_do_not_grow_with_the_tables(open_lake, postgres, function, most):
    def round_trips(tables):
        """Of a call with work in every table, and of the next one."""
        lake = open_lake(postgres.catalog(port=proxy.port))
        fill_tables(lake, range(tables))
        wait(lake, 60)
        counts = []
        for call in range(2):
            proxy.requests.clear()
            rows = lake.call(function)
            counts.append(len(proxy.requests))
            assert call or len(statuses(rows)) == tables
        return counts

    with TcpProxy(postgres.port) as proxy:
        few = round_trips(2)
        many = round_trips(20)
    # A long message can arrive in parts, and a new connection has its own greeting.
    assert many == pytest.approx(few, abs=9)
    assert few[0] <= most
