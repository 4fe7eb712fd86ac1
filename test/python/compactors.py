"""What the tests of unattended compaction share."""

import threading
from contextlib import contextmanager

from harness.trials import wait_until

NOW = "0 seconds"
OPEN = {"initiated", "working"}


def request(lake, table="t", **named):
    (row,) = lake.call("request_compaction", table, **named)
    return row["id"]


def work(lake, **named):
    """One pass that does only what has been requested."""
    return lake.call("run_compactor", **{"initiator": False} | named)


def states(lake):
    return lake.column("SELECT state FROM show_compactions('lake')")


def drain(lake):
    wait_until(lambda: (found := set(states(lake))) and not found & OPEN)


def eager(lake, *table, **named):
    """Stores a policy by which any two small files are due."""
    lake.call("set_compaction_policy", *table, policy="bin_pack", **named)


def fill_partitions(lake, partitions, files=3):
    lake.sql("CREATE TABLE lake.t (id BIGINT, part BIGINT); ALTER TABLE lake.t SET PARTITIONED BY (part)")
    rows = 100 * partitions
    for file in range(files):
        lake.sql(f"INSERT INTO lake.t SELECT i, i % {partitions} FROM range({file * rows}, {(file + 1) * rows}) r(i)")


@contextmanager
def holding(proxy, method="PUT"):
    """Holds up the proxy's requests of one method for the length of the block. The event tells that one has come."""
    reached, released = threading.Event(), threading.Event()

    def hold(request):
        # A compactor's cleaner writes the owner's mark at any moment of its first round.
        if request.method == method and not request.path.endswith(".owner"):
            reached.set()
            released.wait()

    proxy.intercept = hold
    try:
        yield reached
    finally:
        released.set()
