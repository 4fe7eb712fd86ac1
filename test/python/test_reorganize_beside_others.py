"""Reorganizing while another commit lands, and under a kill."""

import resource
from concurrent.futures import ThreadPoolExecutor

import pytest
from compactors import holding
from layouts import fill_random, is_clustered, reorganize, statuses

from harness import Lake, catalog_faults, differences, history, stray_files, wait_until
from harness.child import Child

COLUMNS = "i % 3 AS part, hash(i) % 99999 AS k"


@pytest.mark.parametrize("repartition", [False, True])
@pytest.mark.parametrize(
    "change", ["DELETE FROM lake.t WHERE id IN (5, 351)", "UPDATE lake.t SET payload = 'new' WHERE id % 5 = 1"]
)
def test_a_late_delete_finds_its_row_in_whichever_output_has_it(open_lake, s3, proxy, change, repartition):
    lake = open_lake("postgres", "s3", data_inlining_row_limit=10)
    size = fill_random(lake, COLUMNS, files=3, rows=200)
    if repartition:
        lake.sql("ALTER TABLE lake.t SET PARTITIONED BY (part)")
    caller = open_lake(lake.catalog, s3.store(lake.store.path, proxy.port))
    with ThreadPoolExecutor(1) as pool:
        with holding(proxy) as reached:
            call = pool.submit(reorganize, caller, cluster_by=["k"], target_file_size=size)
            wait_until(reached.is_set)
            lake.sql(change)
            before = history(lake)
        assert statuses(call.result()) == {"merged"}
    assert differences(before, lake) + catalog_faults(lake) == []
    assert not stray_files(lake)


def test_a_killed_call_changes_nothing_and_the_next_one_finishes(open_lake, s3, proxy):
    lake = open_lake("postgres", "s3")
    size = fill_random(lake, COLUMNS, files=4, rows=200)
    lake.sql("DELETE FROM lake.t WHERE id % 9 = 0")
    before = history(lake)
    with Child(Lake, lake.catalog, s3.store(lake.store.path, proxy.port)) as child, holding(proxy) as reached:
        child.start(reorganize, cluster_by=["k"], target_file_size=size)
        wait_until(reached.is_set)
        child.kill()
    assert differences(before, lake) + catalog_faults(lake) == []
    assert statuses(reorganize(lake, cluster_by=["k"], target_file_size=size)) == {"merged"}
    assert differences(before, lake) + catalog_faults(lake) == []
    assert is_clustered(lake, ["k"])


def reorganize_with_few_open_files(lake):
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
    return reorganize(lake)


def test_a_thousand_new_partitions_need_few_open_files(open_lake):
    lake = open_lake("sqlite")
    fill_random(lake, "i % 1000 AS part", files=2, rows=1000)
    lake.sql("ALTER TABLE lake.t SET PARTITIONED BY (part)")
    with Child(Lake, lake.catalog, lake.store) as child:
        (row,) = child.run(reorganize_with_few_open_files)
    assert (row["status"], row["files_created"]) == ("merged", 1000)
    assert lake.column("SELECT id FROM lake.t WHERE part = 7 ORDER BY id") == [7, 1007]
