import threading
from collections import Counter

import duckdb
import pytest
from compactors import fill_partitions

from harness import Store, unchanged
from harness.proxy import Fault
from harness.servers import HOST
from harness.trials import fill_with_deletes


@pytest.fixture(params=["s3", "azurite"])
def store_kind(request):
    return request.param


def test_a_merge_and_a_rewrite_keep_history(open_lake, store_kind):
    lake = open_lake("postgres", store_kind)
    fill_with_deletes(lake)
    with unchanged(lake):
        assert [group["status"] for group in lake.merge(verify=True)] == ["merged"]
        assert [group["status"] for group in lake.rewrite(delete_threshold=0.1)] == ["rewritten"]
    assert len(lake.files()) == 1


def test_large_inputs_and_outputs_arrive_whole(open_lake, store_kind):
    lake = open_lake(store=store_kind)
    lake.sql("SET GLOBAL s3_uploader_max_filesize = '10GB'; CREATE TABLE lake.t (noise UBIGINT)")
    for seed in range(2):
        lake.sql(f"INSERT INTO lake.t SELECT hash(i, {seed}) FROM range(1_500_000) r(i)")
    checksum = "SELECT sum(hash(rowid, snapshot_id, noise)) FROM lake.t"
    before = lake.value(checksum)
    (group,) = lake.merge()
    assert group["bytes_written"] > 20_000_000
    assert lake.value(checksum) == before


@pytest.mark.parametrize("kind", ["sorted", "encrypted", "partitioned"])
def test_special_tables_are_merged_on_s3(open_lake, kind):
    lake = open_lake(store="s3", encrypted=True if kind == "encrypted" else None)
    lake.sql("CREATE TABLE lake.t (id BIGINT, label VARCHAR)")
    if kind == "partitioned":
        lake.sql("ALTER TABLE lake.t SET PARTITIONED BY (label)")
    lake.sql("INSERT INTO lake.t VALUES (1, 'a b/100%?#'); INSERT INTO lake.t VALUES (2, 'a b/100%?#')")
    if kind == "sorted":
        lake.sql("ALTER TABLE lake.t SET SORTED BY (id DESC)")
    with unchanged(lake):
        lake.merge()
    assert len(lake.files()) == 1


def test_a_small_input_costs_one_request(open_lake, s3, proxy):
    lake = open_lake(store=s3.store(port=proxy.port))
    lake.fill(files=10)
    inputs = [path.removeprefix("s3:/") for path in lake.files()]
    proxy.requests.clear()
    lake.merge()
    requests = Counter((request.method, request.path) for request in proxy.requests if request.path in inputs)
    assert requests == {("GET", path): 1 for path in inputs}


def test_many_requests_are_in_flight_at_once(open_lake, s3, proxy):
    lake = open_lake(store=s3.store(port=proxy.port))
    lake.fill(files=16, rows=1)
    inputs = [path.removeprefix("s3:/") for path in lake.files()]
    waiting, crowded = set(), threading.Event()

    def hold(request):
        # The first file is read alone, for its schema.
        if request.path in inputs[1:]:
            waiting.add(request.path)
            if len(waiting) == len(inputs) - 1:
                crowded.set()
            if not crowded.wait(20):
                return Fault.DENY
        return None

    proxy.intercept = hold
    assert lake.merge()[0]["files_processed"] == len(inputs)
    assert crowded.is_set()


def test_a_wrong_key_is_reported_and_not_shown(open_lake, s3):
    lake = open_lake(store="s3")
    lake.fill(files=2)
    lake.close()
    wrong = Store(lake.store.path, secret=lake.store.secret.replace(s3.secret, "the-wrong-key"))
    with pytest.raises(duckdb.Error, match="403") as raised:
        open_lake(lake.catalog, wrong).merge()
    assert lake.store.path in str(raised.value)
    assert "the-wrong-key" not in str(raised.value)


def test_keys_that_the_callers_session_has_set_are_used_and_not_logged(open_lake, s3):
    address = f"SET GLOBAL s3_endpoint = '{HOST}:{s3.port}'; SET GLOBAL s3_use_ssl = false"
    session = {"access_key_id": s3.key, "secret_access_key": s3.secret, "url_style": "path", "region": "us-east-1"}
    settings = "".join(f"; SET SESSION s3_{name} = '{value}'" for name, value in session.items())
    lake = open_lake(store=Store(s3.store().path, ("httpfs",), address + settings))
    lake.fill(files=2)
    lake.sql("CALL enable_logging('QueryLog')")
    assert [group["status"] for group in lake.merge(verify=True)] == ["merged"]
    assert not any(s3.secret in message for message in lake.column("SELECT message FROM duckdb_logs"))


def test_many_uploads_fit_in_little_memory(open_lake):
    lake = open_lake(store="s3")
    fill_partitions(lake, 24, files=2)
    lake.sql("SET memory_limit = '100MB'")
    assert [group["status"] for group in lake.merge()] == ["merged"] * 24


def test_a_remote_table_is_sorted_without_access_to_other_folders(open_lake, tmp_path):
    lake = open_lake(store="s3")
    lake.fill(files=2)
    lake.sql(f"ALTER TABLE lake.t SET SORTED BY (reverse(label)); SET temp_directory = '{tmp_path}/spill'")
    lake.sql(f"SET allowed_directories = ['{lake.store.path}']; SET enable_external_access = false")
    assert [group["method"] for group in lake.merge()] == ["engine"]
    assert list(tmp_path.glob("spill/*")) == []
