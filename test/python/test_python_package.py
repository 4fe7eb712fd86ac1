import io
from datetime import timedelta
from pathlib import Path

import duckdb
import pytest
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

import lake_compactor
from harness import EXTENSION, identifier, unchanged


@pytest.fixture
def built(monkeypatch, tmp_path):
    path = tmp_path / "it's here" / EXTENSION.name
    path.parent.mkdir()
    path.write_bytes(EXTENSION.read_bytes())
    monkeypatch.setenv("LAKE_COMPACTOR", str(path))


def test_connect_loads_the_extension_and_keeps_the_settings_given(built, tmp_path):
    with lake_compactor.connect(tmp_path / "own.duckdb", config={"threads": 3}) as con:
        assert con.execute("FROM compaction_progress()").fetchall() == []
        assert con.execute("SELECT current_database(), current_setting('threads')").fetchall() == [("own", 3)]


def test_load_says_how_to_allow_unsigned_extensions(built):
    with duckdb.connect() as con, pytest.raises(duckdb.PermissionException, match=r"lake_compactor\.connect\(\)"):
        lake_compactor.load(con)


def test_a_missing_extension_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("LAKE_COMPACTOR", str(tmp_path / "absent"))
    with pytest.raises(FileNotFoundError, match=r"no extension at .*absent"):
        lake_compactor.connect()


def test_a_merge_takes_any_name_and_reaches_our_function_after_use(lake):
    name = 'it\'s a "t"; ?'
    lake.fill(identifier(name))
    lake.fill("other")
    lake.sql("USE lake")
    with unchanged(lake):
        (group,) = lake_compactor.merge_adjacent_files(lake.con, "lake", name, target_file_size="10MB", schema=None)
    assert (group.table_name, group.status, group.files_processed, group.files_created) == (name, "merged", 4, 1)
    assert len(lake.files("other")) == 4


def test_a_group_has_every_column_of_the_sql_function(lake):
    assert list(lake_compactor.Group._fields) == lake.con.sql("FROM compact_files('lake')").columns


def test_a_rewrite_drops_deleted_rows(lake):
    lake.fill(files=1)
    lake.sql("DELETE FROM lake.t WHERE id < 60")
    (group,) = lake_compactor.rewrite_data_files(lake.con, "lake", delete_threshold=0.5)
    assert (group.status, group.row_count) == ("rewritten", 40)


def test_compact_lake_takes_python_values(lake):
    lake.fill(files=12)
    tiers = [{"max_file_size": "2KB", "target_file_size": "4KB"}]
    groups = lake_compactor.compact_lake(lake.con, "lake", tiers=tiers, max_duration=timedelta(hours=1), dry_run=True)
    assert {group.status for group in groups} >= {"planned"}
    assert len(lake.files()) == 12


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"target_file_size": "big"}, "target_file_size"), ({'x" => 1) --': 1}, "Invalid named parameter")],
)
def test_a_bad_argument_raises_and_leaves_the_connection_usable(lake, arguments, message):
    lake.fill()
    with pytest.raises(duckdb.Error, match=message):
        lake_compactor.merge_adjacent_files(lake.con, "lake", **arguments)
    assert len(lake.files()) == 4


def bars(ax):
    tiers = [label.get_text() for label in ax.get_xticklabels()]
    return {
        series.get_label(): {tier: files for tier, files in zip(tiers, series.datavalues, strict=True) if files}
        for series in ax.containers
    }


def test_one_call_plots_the_tiers_before_and_after(lake):
    lake.fill(files=8, rows=3000)
    lake.fill("other")
    now = lake_compactor.plot_tiers(lake.con, "lake", "t", ax=Figure().subplots())
    assert bars(now) == {"now: 8 files": {"< 0.1 MB": 8}}

    merge = lake_compactor.merge_adjacent_files
    both = lake_compactor.plot_tiers(lake.con, "lake", "t", compact=merge, ax=Figure().subplots(), verify=True)
    assert bars(both) == {"before: 8 files": {"< 0.1 MB": 8}, "after: 1 file": {"0.1 to 1 MB": 1}}


def test_a_plot_refuses_arguments_that_nothing_would_use(lake):
    with pytest.raises(TypeError, match="policy only together with compact"):
        lake_compactor.plot_tiers(lake.con, "lake", policy="tiered")


@pytest.mark.parametrize(
    ("row", "function"),
    [
        (lake_compactor.Step, "maintain_lake"),
        (lake_compactor.Problem, "check_lake"),
        (lake_compactor.Repair, "repair_lake"),
    ],
)
def test_a_row_of_the_upkeep_has_every_column_of_its_sql_function(lake, row, function):
    assert list(row._fields) == lake.con.sql(f"FROM {function}('lake')").columns


def test_maintain_check_and_repair_take_python_values_and_return_named_rows(lake):
    lake.fill()
    steps = lake_compactor.maintain_lake(
        lake.con, "lake", policy="bin_pack", expire_older_than=timedelta(0), longest_transaction=timedelta(0)
    )
    assert [step.files_processed for step in steps if step.step == "compact"] == [4]
    assert sum(step.snapshots_expired or 0 for step in steps) == 6
    (path,) = lake.files()
    Path(path).unlink()
    problems = lake_compactor.check_lake(lake.con, "lake", "t")
    assert [problem.path for problem in problems if problem.severity == "error"] == [path]
    assert [(repair.path, repair.status) for repair in lake_compactor.repair_lake(lake.con, "lake")] == [
        (path, "repaired")
    ]


def lines(ax):
    return {
        series.get_label(): [(start[0], end[0]) for start, end in series.get_segments()]
        for series in ax.collections
        if isinstance(series, LineCollection)
    }


def test_one_call_plots_each_files_key_range_before_and_after(lake):
    lake.sql("CREATE TABLE lake.t (k BIGINT, text VARCHAR)")
    for first in range(4):
        lake.sql(f"INSERT INTO lake.t SELECT i, md5(i::VARCHAR) FROM range({first}, 8000, 4) r(i)")
    arguments = {"compact": lake_compactor.reorganize_files, "cluster_by": ["k"], "target_file_size": "80KB"}
    drawn = lines(lake_compactor.plot_key_ranges(lake.con, "lake", "t", "k", ax=Figure().subplots(), **arguments))
    assert drawn["before: 4 files"] == [(0, 7996), (1, 7997), (2, 7998), (3, 7999)]
    after = drawn[f"after: {len(lake.files())} files"]
    assert [start for start, _ in after] == [0, *(end + 1 for _, end in after[:-1])]


@pytest.mark.parametrize(
    "key", ["'$x' || i", "DATE '2026-01-01' + i::INTEGER", "(i / 2)::DECIMAL(9, 1)", "if(i = 9, 'nan'::DOUBLE, i)"]
)
def test_key_ranges_of_other_types_are_drawn_in_order_and_inlined_rows_are_no_file(open_lake, key):
    lake = open_lake(data_inlining_row_limit=2)
    lake.sql(f'CREATE TABLE lake.t AS SELECT {key} AS "a key" FROM range(5) r(i)')
    for ids in ("5, 10", "2, 3"):
        lake.sql(f"INSERT INTO lake.t SELECT {key} FROM range({ids}) r(i)")
    ax = lake_compactor.plot_key_ranges(lake.con, "lake", "main.T", "a key", ax=Figure().subplots())
    ax.figure.savefig(io.BytesIO())
    first, second = lines(ax)["now: 2 files"]
    assert first[0] < first[1] < second[0] < second[1]
