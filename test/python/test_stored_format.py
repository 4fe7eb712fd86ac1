"""Our tables as the first release stores them. Every later release must open them, so never change this text."""

from datetime import timedelta

FIRST_RELEASE = """
CREATE TABLE lake_compactor_format (table_name VARCHAR PRIMARY KEY, version BIGINT NOT NULL);
CREATE TABLE lake_compactor_policy (table_id BIGINT PRIMARY KEY, settings VARCHAR NOT NULL);
CREATE TABLE lake_compactor_request (id BIGINT PRIMARY KEY, state VARCHAR NOT NULL, details VARCHAR NOT NULL);
CREATE TABLE lake_compactor_queue (revision BIGINT NOT NULL, last_id BIGINT NOT NULL);
CREATE TABLE lake_compactor_replaced (file_id BIGINT NOT NULL, table_id BIGINT NOT NULL, request_id BIGINT);
INSERT INTO lake_compactor_format VALUES
    ('lake_compactor_policy', 1), ('lake_compactor_request', 1), ('lake_compactor_queue', 2),
    ('lake_compactor_replaced', 2);
INSERT INTO lake_compactor_queue VALUES (3, 7);
INSERT INTO lake_compactor_policy VALUES (1, '{
    "policy":"tiered","tiers":[{"max_file_size":1000000,"target_file_size":10000000}],"merge_factor":null,
    "major":false,"delete_threshold":0.5,"min_file_size":1,"max_file_size":null,"target_file_size":null,
    "min_input_files":3,"min_growth":2.0,"enabled":true,"small_file_threshold":3,
    "cleaner_retention":{"secs":3600,"nanos":0},"no_cleanup":true,"pool":"p"}');
INSERT INTO lake_compactor_request VALUES (7, 'working', '{
    "id":7,"work":{"table":1,"schema":"main","name":"t","partition":[["part","0"]],"kind":"Minor","pool":"p",
    "due":"it is due"},"state":"working","claim":{"request":7,"worker":"gone","since":1000000},"lease":2000000,
    "takeovers":0,"queued":0,"ended":null,"cleaned":null,
    "totals":{"files_in":2,"files_out":1,"bytes_in":2781,"bytes_out":2617,"freed":2},"error":null}');
"""


def test_what_the_first_release_stored_is_read_and_carried_on(lake):
    lake.sql("CREATE TABLE lake.t (id BIGINT, part BIGINT); ALTER TABLE lake.t SET PARTITIONED BY (part)")
    lake.sql("INSERT INTO lake.t VALUES (1, 0);" * 3)
    lake.cursor().sql(f"USE {lake.metadata}; {FIRST_RELEASE}")

    (policy,) = lake.call("compaction_policies")
    assert (policy["policy"], policy["cleaner_retention"], policy["pool"]) == ("tiered", timedelta(hours=1), "p")
    (request,) = lake.call("run_compactor", pool="p", initiator=False)
    assert (request["id"], request["partition"], request["takeovers"]) == (7, "part=0", 1)
    assert (request["state"], request["files_processed"]) == ("ready for cleaning", 5)
    assert lake.call("request_compaction", "t") == [{"id": 8}]
