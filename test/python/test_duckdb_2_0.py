"""What DuckDB 2.0 does otherwise, as far as it can be brought about without its DuckLake."""

import duckdb
import pytest

from harness import unchanged
from harness.trials import fill_with_deletes

#: As in DuckDB 2.0, the text is prepared unless the caller says otherwise. `postgres_query` has PostgreSQL do that.
PREPARING_EXECUTE = """
    CREATE MACRO postgres_execute(db, script, "prepare" := true) AS TABLE FROM query(
        format('FROM system.main.{}(''{}'', ''{}'')',
               if("prepare" AND contains(script, ';'), 'postgres_query', 'postgres_execute'),
               db, replace(script, '''', '''''')))
"""


def test_scripts_reach_a_postgres_that_prepares_only_one_statement(open_lake):
    lake = open_lake("postgres")
    fill_with_deletes(lake)
    with unchanged(lake):
        lake.sql(PREPARING_EXECUTE)
        with pytest.raises(duckdb.Error, match="cannot insert multiple commands into a prepared statement"):
            lake.sql(f"CALL postgres_execute('{lake.metadata}', 'SET jit = off; SET jit = on')")
        lake.call("set_compaction_policy", policy="bin_pack", delete_threshold=1)
        assert [row["state"] for row in lake.call("run_compactor", on_error="raise")] == ["ready for cleaning"]
        assert [row["status"] for row in lake.rewrite(delete_threshold=0)] == ["rewritten"]


def test_the_bounds_of_floats_are_spelled_as_doubles_once_their_column_is_one(lake):
    lake.sql("CREATE TABLE lake.t (x FLOAT); INSERT INTO lake.t VALUES (0.1); INSERT INTO lake.t VALUES (0.7)")
    lake.sql("ALTER TABLE lake.t ALTER x TYPE DOUBLE")
    assert lake.call("check_lake", deep=True) == []
    lake.merge()
    bounds = lake.sql(f"SELECT min_value::DOUBLE, max_value::DOUBLE FROM {lake.metadata}.ducklake_file_column_stats")
    values = sorted(lake.column("FROM lake.t"))
    assert (bounds, values[0] > 0.1) == ([tuple(values)], True)
    assert lake.call("check_lake", deep=True) == []
