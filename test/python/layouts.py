"""Tables of random keys, and how their rows lie in their files."""

from math import sqrt


def fill_random(lake, columns="hash(i) % 1000000 AS k", files=8, rows=1500, start=0):
    """Appends files to `t`, each with keys from all over, and gives the size of the largest file."""
    select = f"SELECT i AS id, {columns}, md5(i::VARCHAR) AS payload"
    lake.sql(f"CREATE TABLE IF NOT EXISTS lake.t AS {select} FROM range(0) r(i)")
    for first in range(start, start + files * rows, rows):
        lake.sql(f"INSERT INTO lake.t {select} FROM range({first}, {first + rows}) r(i)")
    return max(sizes(lake))


def sizes(lake):
    return lake.column("SELECT data_file_size_bytes FROM ducklake_list_files('lake', 't')")


def overlap(lake, key="k"):
    """The mean number of files whose bounds hold a row's value, counted from the rows themselves."""
    return lake.value(
        f"""WITH keys AS (SELECT {key} AS value, filename FROM read_parquet(?, hive_partitioning = false)),
                 bounds AS (SELECT min(value) AS low, max(value) AS high FROM keys GROUP BY filename)
            SELECT count(*) / (SELECT count(value) FROM keys) FROM keys JOIN bounds ON value BETWEEN low AND high""",
        lake.files(),
    )


def is_clustered(lake, keys):
    most = 1.1 if len(keys) == 1 else 1.6 * sqrt(len(lake.files()))
    return all(overlap(lake, key) <= most for key in keys)


def reorganize(lake, **named):
    return lake.call("reorganize_files", "t", **named)


def committed(rows):
    return [row for row in rows if row["status"] in ("merged", "rewritten")]


def statuses(rows):
    return {row["status"] for row in rows}
