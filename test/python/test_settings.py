"""How settings are read, and where each one's value comes from."""

from datetime import timedelta
from pathlib import Path

import duckdb
import pytest
from upkept import add_orphan, backdate_files


def store(lake, *table, **named):
    return lake.call("set_compaction_policy", *table, **named)


def test_a_duration_needs_its_unit_unless_it_is_zero(lake):
    lake.fill(files=2)
    for function, name in [
        ("maintain_lake", "expire_older_than"),
        ("set_compaction_policy", "cleaner_retention"),
        ("merge_adjacent_files", "older_than"),
        ("compact_lake", "max_duration"),
        ("run_compactor", "run_for"),
    ]:
        for number in (7, 0.5, "7", " 7 ", "7.5", "@ 7", "07"):
            with pytest.raises(duckdb.Error, match=f"{name}: .* unit"):
                lake.call(function, **{name: number})
    for given, hours in [(0, 0), ("0", 0), ("7h", 7), ("07:00:00", 7), ("1 DAY", 24), ("400 days", 9600)]:
        assert store(lake, delete_older_than=given)[0]["delete_older_than"] == timedelta(hours=hours)


@pytest.mark.parametrize("option", ["expire_older_than", "delete_older_than"])
def test_an_option_of_ducklake_needs_its_unit_too(lake, option):
    lake.sql(f"CALL lake.set_option('{option}', '7')")
    with pytest.raises(duckdb.Error, match=f"option {option} .* no unit"):
        lake.call("maintain_lake")


def test_ducklakes_option_removes_no_orphan(lake):
    lake.fill(files=1)
    orphan = add_orphan(lake)
    backdate_files([orphan], hours=100)
    lake.sql("CALL lake.set_option('delete_older_than', '1 day')")
    lake.call("maintain_lake")
    assert Path(orphan).exists()
