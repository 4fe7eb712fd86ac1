"""Flushes, and the passing of time, for the tests of policies."""


def flush(lake, table="t", files=1, rows=1000, part=0):
    """Appends files of about 37 bytes a row, which hardly compress, to a table `(id, part, payload)`."""
    lake.sql(f"CREATE TABLE IF NOT EXISTS lake.{table} (id BIGINT, part INTEGER, payload VARCHAR)")
    start = lake.value(f"SELECT coalesce(max(id) + 1, 0) FROM lake.{table}")
    for first in range(start, start + files * rows, rows):
        lake.sql(f"INSERT INTO lake.{table} SELECT i, {part}, md5(i::TEXT) FROM range({first}, {first + rows}) r(i)")


def partitioned(lake, table="t"):
    lake.sql(f"CREATE TABLE lake.{table} (id BIGINT, part INTEGER, payload VARCHAR)")
    lake.sql(f"ALTER TABLE lake.{table} SET PARTITIONED BY (part)")


def wait(lake, minutes):
    """Moves every snapshot into the past."""
    earlier = f"snapshot_time::TIMESTAMPTZ - INTERVAL ({minutes}) MINUTES"
    lake.sql(f"UPDATE {lake.metadata}.ducklake_snapshot SET snapshot_time = {earlier}")


def stream(lake, files, table="t", **options):
    """A flush every hour up to now, so that the seconds which a test takes decide nothing."""
    for _ in range(files):
        wait(lake, 60)
        flush(lake, table, **options)


def sizes(lake, table="t"):
    return lake.column("SELECT data_file_size_bytes FROM ducklake_list_files('lake', ?)", table)


def written(rows):
    return sum(row["bytes_written"] for row in rows)


def statuses(rows):
    return [row["status"] for row in rows]
