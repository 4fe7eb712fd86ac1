"""What the tests of upkeep share."""

import os
import time

NOW = "0 seconds"
#: Destroys all that can be destroyed, which is safe only where nothing else runs.
AT_ONCE = dict.fromkeys(("expire_older_than", "delete_older_than", "orphans_older_than", "longest_transaction"), NOW)
INLINING = {"data_inlining_row_limit": 10}


def maintain(lake, *table, **named):
    return lake.call("maintain_lake", *table, **named)


def of_step(rows, step, status=None):
    return [row for row in rows if row["step"] == step and status in (None, row["status"])]


def total(rows, step, column):
    return sum(row[column] for row in of_step(rows, step))


def backdate_snapshots(lake, span, up_to=None):
    last = lake.snapshots()[-1] if up_to is None else up_to
    lake.sql(
        f"UPDATE {lake.metadata}.ducklake_snapshot SET snapshot_time = now() - ?::INTERVAL WHERE snapshot_id <= ?",
        span,
        last,
    )


def backdate_files(paths, hours):
    moment = time.time() - 3600 * hours
    for path in paths:
        os.utime(path, (moment, moment))


def add_orphan(lake, name="main/t/ducklake-stray.parquet"):
    path = lake.store.path + name
    lake.sql(f"COPY (SELECT 1 AS id) TO '{path}'")
    return path


def neglect(lake):
    """Leaves work for every step in `t`, on a lake that inlines."""
    lake.fill("dropped", files=1)
    lake.sql("DROP TABLE lake.dropped")
    lake.fill(files=4)
    lake.sql("DELETE FROM lake.t WHERE id < 30; DELETE FROM lake.t WHERE id < 50; DELETE FROM lake.t WHERE id = 333")
    for first in range(1000, 1120, 10):
        lake.fill(files=1, rows=10, start=first)
    return add_orphan(lake)


def live_paths(lake, table="t"):
    listed = lake.sql("SELECT data_file, delete_file FROM ducklake_list_files('lake', ?)", table)
    return {path for paths in listed for path in paths if path}


def catalog_tables(lake):
    """By any name that a catalog can have, as hidden databases list none."""
    plain = [
        "column",
        "data_file",
        "delete_file",
        "file_column_stats",
        "file_partition_value",
        "file_variant_stats",
        "files_scheduled_for_deletion",
        "snapshot",
        "snapshot_changes",
        "table_column_stats",
        "table_stats",
    ]
    names = [f"ducklake_{name}" for name in plain]
    names += lake.column(f"SELECT table_name FROM {lake.metadata}.ducklake_inlined_data_tables")
    return [f"{lake.metadata}.{name}" for name in names]


def catalog_rows(lake):
    return sum(lake.value(f"SELECT count(*) FROM {table}") for table in catalog_tables(lake))
