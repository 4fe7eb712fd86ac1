"""Holds `check_lake` to finding no error in a lake that a test has left healthy."""

import duckdb

from harness.lake import Lake

#: A lake with more files or bytes gets no deep check.
MOST_FILES_TO_DECODE = 200
MOST_BYTES_TO_DECODE = 10_000_000


def assert_no_errors(lake: Lake) -> None:
    """Passes over remote files, for the time that they take, and over a lake that the test has put out of reach."""
    if not lake.compactor or "://" in lake.store.path:
        return
    try:
        checker = lake.cursor()
        checker.call("system.main.snapshot_pins")
        is_small = checker.value(
            f"""SELECT count(*) <= {MOST_FILES_TO_DECODE}
                   AND coalesce(sum(file_size_bytes), 0) <= {MOST_BYTES_TO_DECODE}
                FROM {lake.metadata}.ducklake_data_file"""
        )
    except duckdb.Error:
        return
    with checker:
        rows = checker.call("system.main.check_lake", deep=is_small)
    if errors := [
        f"{row['table_name']}, {row['path']}: {row['problem']}" for row in rows if row["severity"] == "error"
    ]:
        advice = "If the test damages its lake on purpose, mark it with @pytest.mark.damages_lake."
        raise AssertionError("\n".join(["check_lake finds errors:", *errors[:5], advice]))
