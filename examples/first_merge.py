"""Merges ten small files in a scratch lake, fails unless one file with the same rows is left, and prints the report."""

import contextlib
import tempfile

import lake_compactor

with tempfile.TemporaryDirectory() as folder, contextlib.closing(lake_compactor.connect()) as con:
    con.execute("ATTACH 'ducklake:{}/demo.ducklake' AS lake".format(folder.replace("'", "''")))
    con.execute("CREATE TABLE lake.events (id BIGINT)")
    for batch in range(10):
        con.execute("INSERT INTO lake.events FROM range(?, ?)", [batch * 1000, (batch + 1) * 1000])
    rows = con.execute("SELECT rowid, * FROM lake.events ORDER BY ALL").fetchall()

    (group,) = lake_compactor.merge_adjacent_files(con, "lake", "events")

    print(f"{group.status} {group.files_processed} files into {group.files_created}")
    assert len(con.execute("FROM ducklake_list_files('lake', 'events')").fetchall()) == 1
    assert con.execute("SELECT rowid, * FROM lake.events ORDER BY ALL").fetchall() == rows
    print(lake_compactor.report(con, "lake"))
