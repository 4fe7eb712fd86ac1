"""The Dask driver, on a cluster of two processes on loopback."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from compactors import fill_partitions, holding
from distributed import Client, LocalCluster

from harness import Lake, catalog_faults, connect, differences, history, unchanged
from harness.proxy import HttpProxy
from harness.servers import HOST
from harness.trials import wait_until
from lake_compactor.dask import CompactionFailed, compact


@pytest.fixture(scope="module")
def client():
    addresses = {"host": HOST, "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": f"{HOST}:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **addresses) as cluster, Client(cluster) as client:
        yield client


def with_storage(store):
    return connect("httpfs", "lake_compactor").execute(store.secret)


def with_lake(catalog, store):
    return Lake(catalog, store).con


def test_it_compacts_a_lake_on_each_catalog(client, any_lake):
    fill_partitions(any_lake, 4, files=2)
    with unchanged(any_lake):
        rows = compact(any_lake.con, "lake", "t", client=client, policy="bin_pack", verify=True)
    assert [(row["status"], row["files_processed"]) for row in rows] == [("merged", 2)] * 4
    assert compact(any_lake.con, "lake", policy="bin_pack") == []


def test_workers_with_the_lake_attached_compact_an_encrypted_one(client, open_lake):
    lake = open_lake("postgres", encrypted=True)
    lake.fill()
    with unchanged(lake):
        compact(
            lake.con, "lake", client=client, connect=partial(with_lake, lake.catalog, lake.store), policy="bin_pack"
        )
    assert len(lake.files()) == 1


@pytest.mark.damages_lake
def test_a_failed_group_is_raised_once_the_others_have_committed(client, lake):
    fill_partitions(lake, 3, files=2)
    missing = Path(lake.files()[0])
    missing.unlink()
    with pytest.raises(CompactionFailed, match=missing.name) as raised:
        compact(lake.con, "lake", client=client, policy="bin_pack", batch_seconds=0)
    assert sorted(row["status"] for row in raised.value.rows) == ["failed", "merged", "merged"]
    assert len(lake.files()) == 4


def test_a_worker_is_killed_on_the_way(client, open_lake, s3):
    lake = open_lake("postgres", "s3")
    fill_partitions(lake, 6, files=2)
    before, processes = history(lake), client.run(os.getpid)
    with HttpProxy(s3.port) as proxy, ThreadPoolExecutor() as threads:
        storage = partial(with_storage, s3.store(lake.store.path, proxy.port))
        with holding(proxy):
            call = threads.submit(compact, lake.cursor().con, "lake", client=client, connect=storage, policy="bin_pack")
            # Each worker is then in the middle of an upload.
            wait_until(lambda: sum(request.method == "PUT" for request in proxy.requests) == 2)
            os.kill(min(processes.values()), signal.SIGKILL)
        assert [row["status"] for row in call.result()] == ["merged"] * 6
    assert len(lake.files()) == 6
    assert differences(before, lake) + catalog_faults(lake) == []


def test_reorganizing_tasks_run_on_the_workers(client, lake):
    lake.sql("CREATE TABLE lake.t (k BIGINT, shop INTEGER, text VARCHAR)")
    for first in range(4):
        lake.sql(f"INSERT INTO lake.t SELECT i, i // 4 % 2, md5(i::VARCHAR) FROM range({first}, 8000, 4) r(i)")
    lake.sql("ALTER TABLE lake.t SET PARTITIONED BY (shop)")
    options = {"reorganize": True, "cluster_by": ["k"], "target_file_size": "40KB", "check_pages": True}
    # The first call moves the rows into their partitions, and the second puts in order what that has left.
    with unchanged(lake):
        rows = [row for _ in range(2) for row in compact(lake.con, "lake", client=client, **options)]
    assert {row["status"] for row in rows} == {"merged"}

    files = lake.sql("SELECT list(DISTINCT shop), min(k), max(k) FROM lake.t GROUP BY filename ORDER BY ALL")
    for shop in (0, 1):
        bounds = [key for shops, *ends in files if shop in shops for key in ends]
        assert len(bounds) > 2
        assert bounds == sorted(bounds)
    assert all(len(shops) == 1 for shops, _, _ in files)
