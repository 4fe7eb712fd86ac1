"""What the cleaner removes, and what it must leave. The retention's arithmetic is tested in test/service."""

from pathlib import Path

import duckdb
import pytest
from compactors import NOW, request, states, work

from harness import catalog_faults, unchanged
from harness.proxy import Fault, HttpProxy


def compacted(lake, table="t", **named):
    """Gives the files that were replaced."""
    lake.fill(table, files=3)
    before = set(lake.files(table))
    request(lake, table, **named)
    work(lake, cleaner=False, cleaner_retention=NOW)
    assert before <= lake.stored_files()
    return before


def age(lake, span):
    lake.sql(
        f"UPDATE {lake.metadata}.ducklake_files_scheduled_for_deletion SET schedule_start = now() - ?::INTERVAL", span
    )


@pytest.mark.parametrize(
    ("setting", "too_young", "old_enough"),
    [
        ("SELECT 1", "47 hours", "49 hours"),
        ("CALL lake.set_option('delete_older_than', '1 week')", "6 days", "8 days"),
        ("CALL set_compaction_policy('lake', 't', cleaner_retention => '2 hours')", "1 hour", "3 hours"),
    ],
)
def test_files_stay_for_the_retention(any_lake, setting, too_young, old_enough):
    old = compacted(any_lake)
    any_lake.sql(setting)
    age(any_lake, too_young)
    work(any_lake)
    assert old <= any_lake.stored_files()
    age(any_lake, old_enough)
    work(any_lake)
    assert any_lake.stored_files() == set(any_lake.files())


@pytest.mark.parametrize("store", ["local", "s3"])
def test_no_cleanup_holds_a_table_or_the_lake(open_lake, store):
    lake = open_lake(store=store)
    held, free = compacted(lake, "held"), compacted(lake, "free")
    lake.call("set_compaction_policy", "held", no_cleanup=True)
    for no_cleanup, left in ((True, held | free), (False, held)):
        lake.call("set_compaction_policy", no_cleanup=no_cleanup)
        work(lake, cleaner_retention=NOW)
        assert lake.stored_files() & (held | free) == left
    assert states(lake) == ["ready for cleaning", "succeeded"]
    lake.call("set_compaction_policy", "held", no_cleanup=False)
    with unchanged(lake):
        work(lake, cleaner_retention=NOW)
    assert not lake.stored_files() & held


def test_a_majors_inputs_stay_until_their_snapshots_expire(any_lake):
    lake = any_lake
    lake.fill(files=2)
    lake.sql("DELETE FROM lake.t WHERE id < 50")
    old = lake.stored_files()
    with unchanged(lake):
        request(lake, type="major")
        work(lake, cleaner_retention=NOW)
    assert old <= lake.stored_files()
    lake.expire()
    work(lake, cleaner_retention=NOW)
    assert lake.stored_files() == set(lake.files())
    assert lake.value(f"SELECT count(*) FROM {lake.metadata}.lake_compactor_replaced") == 0


@pytest.mark.parametrize("has_run_before", [False, True])
def test_it_takes_what_plain_calls_replaced_and_nothing_that_others_scheduled(any_lake, has_run_before):
    lake = any_lake
    if has_run_before:
        work(lake)
    lake.fill("dropped")
    others = lake.stored_files()
    lake.sql("DROP TABLE lake.dropped")
    lake.expire()
    lake.fill()
    lake.merge()
    lake.sql("DELETE FROM lake.t WHERE id < 200")
    in_history = lake.stored_files() - others
    lake.rewrite()
    work(lake, cleaner_retention=NOW)
    assert len(lake.stored_files() & in_history) == 2
    lake.expire()
    work(lake, cleaner_retention=NOW)
    assert lake.stored_files() == others | set(lake.files())


def test_a_request_succeeds_when_ducklake_has_cleaned_up_itself(any_lake):
    compacted(any_lake)
    any_lake.sql("CALL ducklake_cleanup_old_files('lake', cleanup_all => true)")
    work(any_lake)
    assert states(any_lake) == ["succeeded"]


def test_an_imported_file_stays_while_another_table_has_it(lake, tmp_path):
    paths = [tmp_path / f"{number}.parquet" for number in range(2)]
    lake.sql("CREATE TABLE lake.t (id BIGINT); CREATE TABLE lake.u (id BIGINT)")
    for path in paths:
        lake.sql(f"COPY (FROM range(100) r(id)) TO '{path}'")
        lake.call("ducklake_add_data_files", "t", path)
    lake.merge(keep_imported_files=False)
    lake.call("ducklake_add_data_files", "u", paths[0])
    work(lake, cleaner_retention=NOW)
    assert [Path(path).exists() for path in paths] == [True, False]
    assert catalog_faults(lake) == []


def test_a_refused_removal_is_reported_and_respects_a_later_hold(open_lake, s3):
    with HttpProxy(s3.port) as proxy:
        lake = open_lake(store=s3.store(port=proxy.port))
        held = compacted(lake, "held")
        proxy.intercept = lambda request: Fault.DENY if request.method in ("POST", "DELETE") else None
        with pytest.raises(duckdb.Error, match="the cleaner could not remove 3"):
            work(lake, cleaner_retention=NOW)
        proxy.intercept = lambda _: None
        lake.call("set_compaction_policy", "held", no_cleanup=True)
        free = compacted(lake, "free")
        work(lake, cleaner_retention=NOW)
        assert lake.stored_files() & (held | free) == held


@pytest.mark.parametrize("catalog", ["duckdb", "postgres"])
def test_a_reader_that_began_earlier_finishes_with_the_right_answer(open_lake, catalog):
    lake = open_lake(catalog)
    lake.fill(files=20, rows=20_000)
    lake.sql("SET threads = 1")
    reader = lake.cursor().con
    reader.execute("SET streaming_buffer_size = '16KB'; BEGIN")
    seen = reader.execute("SELECT id FROM lake.t").fetchmany(10)
    request(lake)
    work(lake)
    assert len(lake.files()) == 1
    assert sorted(seen + reader.fetchall()) == [(number,) for number in range(400_000)]
    assert reader.execute("SELECT count(DISTINCT label) FROM lake.t").fetchall() == [(400_000,)]
