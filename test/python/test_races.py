"""Writers and compactors flat out, in processes of their own where the catalog allows it."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import duckdb

from harness import Lake, catalog_faults, wait_until
from harness.child import Child

WRITES = 40
IDS_PER_WRITER = 1_000_000


def write(lake, writer):
    """Changes ids that no other writer touches. Returns what they hold by the acknowledged statements, and failures."""
    chance, model, failed = random.Random(writer), {}, []
    base = end = writer * IDS_PER_WRITER
    for _ in range(WRITES):
        kind = chance.choice(["insert", "insert", "delete", "update"]) if model else "insert"
        first = end if kind == "insert" else chance.randrange(base, end)
        ids = range(first, first + chance.choice([2, 30]))
        where = f"WHERE id >= {ids.start} AND id < {ids.stop}"
        statement, outcome = {
            "insert": (
                f"INSERT INTO lake.t SELECT id, 0 FROM range({ids.start}, {ids.stop}) r(id)",
                model | dict.fromkeys(ids, 0),
            ),
            "delete": (f"DELETE FROM lake.t {where}", {id_: v for id_, v in model.items() if id_ not in ids}),
            "update": (f"UPDATE lake.t SET v = v + 1 {where}", {id_: v + (id_ in ids) for id_, v in model.items()}),
        }[kind]
        try:
            lake.sql(statement)
            model = outcome
            end = ids.stop if kind == "insert" else end
        except duckdb.Error as error:
            failed.append((kind, str(error)))
    return model, failed


def compact_until(lake, stop_file):
    statuses = []
    while not stop_file.exists():
        seen = lake.stored_files()
        statuses += [group["status"] for group in lake.merge() + lake.rewrite()]
        wait_until(lambda seen=seen: stop_file.exists() or lake.stored_files() != seen)
    return statuses


def test_every_acknowledged_write_is_in_the_table_once(open_lake, catalog_kind, tmp_path):
    lake = open_lake(catalog_kind, data_inlining_row_limit=10)
    lake.sql("CREATE TABLE lake.t (id BIGINT, v BIGINT)")
    stop_file = tmp_path / "stop"
    with ThreadPoolExecutor(3) as pool, ExitStack() as stack:

        def start(function, *arguments):
            if catalog_kind == "duckdb":
                return pool.submit(function, lake.cursor(), *arguments)
            child = stack.enter_context(Child(Lake, lake.catalog, lake.store, **lake.options))
            return pool.submit(child.run, function, *arguments)

        stack.callback(stop_file.touch)
        compactors = [start(compact_until, stop_file) for _ in range(2)]
        model, failed = start(write, 1).result()
        stop_file.touch()
        statuses = {status for compactor in compactors for status in compactor.result()}

    assert lake.sql("SELECT id, v FROM lake.t ORDER BY ALL") == sorted(model.items())
    # On SQLite, a statement that is under way when another commits is refused.
    assert [
        error for kind, error in failed if kind == "insert" and "into DuckLake: database is locked" not in error
    ] == []
    assert statuses & {"merged", "rewritten"}
    assert not catalog_faults(lake)
