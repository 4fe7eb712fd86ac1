"""A file is removed only if it is the lake's own, and done with."""

import threading
from pathlib import Path

from upkept import NOW, maintain, of_step

ORPHANS_AT_ONCE = {"orphans_older_than": NOW, "longest_transaction": NOW}


def test_files_that_vanish_while_they_are_listed_fail_no_step(lake):
    lake.fill(files=1)
    folder, stop = Path(lake.store.path, "main/t"), threading.Event()

    def come_and_go():
        paths = [folder / f"{number}.parquet" for number in range(200)]
        while not stop.is_set():
            for change in (Path.touch, Path.unlink):
                for path in paths:
                    change(path)

    other_program = threading.Thread(target=come_and_go)
    other_program.start()
    try:
        statuses = {row["status"] for _ in range(20) for row in maintain(lake, orphans_older_than="1 day")}
    finally:
        stop.set()
        other_program.join()
    assert statuses == {"skipped"}


def test_an_object_that_vanishes_after_the_listing_fails_no_step(open_lake, s3, proxy):
    lake = open_lake(store=s3.store(port=proxy.port))
    lake.fill(files=1)
    lake.sql(f"COPY lake.t TO '{lake.store.path}main/t/gone.parquet'")
    opened = []
    proxy.intercept = lambda request: opened.append(request) if "gone.parquet" in request.path else None
    assert of_step(maintain(lake, orphans_older_than="1 day"), "orphans", "skipped")
    assert opened == []
