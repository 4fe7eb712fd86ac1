"""Another commit lands while a merge is writing its output."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from compactors import holding

from harness import catalog_faults, differences, history, stray_files
from harness.trials import fill_with_deletes, wait_until


@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM lake.t WHERE id % 5 = 1",
        "DELETE FROM lake.t WHERE id IN (5, 351)",
        "UPDATE lake.t SET label = 'new' WHERE id % 5 = 1",
    ],
)
def test_a_late_delete_is_carried_onto_the_output(open_lake, s3, proxy, change):
    lake = open_lake("postgres", "s3", data_inlining_row_limit=10)
    fill_with_deletes(lake)
    merger = open_lake(lake.catalog, s3.store(lake.store.path, proxy.port))
    with ThreadPoolExecutor(1) as pool:
        with holding(proxy) as reached:
            call = pool.submit(merger.merge)
            wait_until(reached.is_set)
            lake.sql(change)
            before = history(lake)
        assert [(group["status"], group["files_processed"]) for group in call.result()] == [("merged", 4)]
    assert differences(before, lake) + catalog_faults(lake) == []
    assert not stray_files(lake)


def test_of_two_calls_at_once_the_loser_reports_a_conflict_and_removes_its_output(open_lake, s3, proxy, catalog_kind):
    lake = open_lake(catalog_kind, s3.store(port=proxy.port))
    lake.fill()
    before = history(lake)
    with ThreadPoolExecutor(2) as pool:
        with holding(proxy):
            proxy.requests.clear()
            calls = [pool.submit(lake.cursor().merge) for _ in range(2)]
            wait_until(lambda: sum(request.method == "PUT" for request in proxy.requests) == 2)
        assert sorted(group["status"] for call in calls for group in call.result()) == ["conflict", "merged"]
    assert differences(before, lake) + catalog_faults(lake) == []
    assert not stray_files(lake)
