"""Records what a build stores in a lake, and what its functions take and return.

Each folder beside this file came from one release, and must never change: `first` from 9f598fc, and `second` from
265d59e. To record another release, run this from an empty folder with LAKE_COMPACTOR naming its build.
"""

import json
from pathlib import Path

from harness import Catalog, Lake, Store, literal

#: The first positional argument is a lake, unless it is listed here.
POSITIONAL = {"compaction_progress": "", "execute_compaction": "'task'"}
POSITIONAL |= {"request_compaction": "'lake', 't'", "abort_compaction": "'lake', 1", "commit_compaction": "'lake', 'r'"}


def signature(lake: Lake, function: str) -> dict[str, list[str]]:
    """Its arguments, and the name and type of each result column. DESCRIBE binds a call without running it."""
    (arguments,) = lake.column(
        "SELECT parameters FROM duckdb_functions() WHERE function_name = ? AND function_type = 'table'", function
    )
    positional = POSITIONAL.get(function, "'lake'")
    described = lake.sql(f"DESCRIBE FROM system.main.{function}({positional})")
    return {"arguments": sorted(arguments), "columns": [f"{name} {kind}" for name, kind, *_ in described]}


def as_text(lake: Lake, query: str) -> list[dict[str, str | None]]:
    lake.sql("SET TimeZone = 'UTC'")
    return lake.records(f"SELECT COLUMNS(*)::VARCHAR FROM ({query})")


def table_functions(lake: Lake) -> set[str]:
    return set(lake.column("SELECT function_name FROM duckdb_functions() WHERE function_type = 'table'"))


def use_every_feature(lake: Lake) -> str:
    """Leaves policies, a request in each state, and replaced files. Returns a task."""
    for table in ["cleaned", "replaced", "major", "broken", "aborted", "plain", "planned"]:
        lake.fill(table, files=2, rows=4)
    lake.sql("CREATE TABLE lake.waiting (id BIGINT, part VARCHAR); ALTER TABLE lake.waiting SET PARTITIONED BY (part)")
    lake.sql("INSERT INTO lake.waiting VALUES (1, 'it''s é'), (2, NULL);" * 2)
    lake.sql("ALTER TABLE lake.planned SET SORTED BY (id DESC)")
    for table in ["major", "planned"]:
        lake.sql(f"DELETE FROM lake.{table} WHERE id = 1")

    lake.sql(
        """CALL set_compaction_policy('lake', merge_factor => 16, delete_threshold => 0.9, min_growth => 1.25,
               cleaner_retention => INTERVAL 3 DAYS, small_file_threshold => 50);
           CALL set_compaction_policy('lake', 'waiting', major => false, pool => 'heavy', min_input_files => 2,
               tiers => [{'max_file_size': '1MB', 'target_file_size': '10MB'}]);
           CALL set_compaction_policy('lake', 'plain', policy => 'bin_pack', enabled => false, no_cleanup => true,
               min_file_size => 1, max_file_size => '5MB', target_file_size => '20MB')"""
    )
    lake.call("request_compaction", "cleaned")
    lake.call("run_compactor", initiator=False, cleaner_retention="0 seconds")

    lake.call("request_compaction", "replaced")
    lake.call("request_compaction", "major", type="major")
    lake.call("request_compaction", "broken")
    missing = Path(lake.files("broken")[0])
    missing.rename("aside")
    lake.call("run_compactor", initiator=False)
    Path("aside").rename(missing)

    lake.call("abort_compaction", lake.call("request_compaction", "aborted")[0]["id"])
    lake.call("request_compaction", "waiting", partition="part=it's é")
    lake.merge("plain")

    lake.fill("clustered", files=2, rows=4)
    lake.call("reorganize_files", "clustered", cluster_by=["label", "id"], max_overlap=1)
    lake.fill("due", files=2, rows=4)
    lake.sql(
        """CALL set_compaction_policy('lake', expire_older_than => INTERVAL 36500 DAYS,
               orphans_older_than => INTERVAL 36501 DAYS, longest_transaction => INTERVAL 2 HOURS);
           CALL set_compaction_policy('lake', 'clustered', reorganize => true, cluster_by => ['label', 'id'],
               max_overlap => 3, check_pages => false, flush_threshold => 500, purge => false);
           CALL set_compaction_policy('lake', 'due', small_file_threshold => 2, pool => 'initiated');
           CALL run_compactor('lake', workers => 0, cleaner => false)"""
    )
    (task,) = lake.call("plan_compaction", "planned", policy="bin_pack")
    return str(task["task"])


def catalog_as_sql(lake: Lake) -> str:
    """Statements that turn the catalog of a new lake, on any database, into this one."""
    lines = []
    for table, definition in lake.sql(
        "SELECT table_name, sql FROM duckdb_tables() WHERE database_name = 'stored' ORDER BY table_name"
    ):
        lines.append(definition if table.startswith("lake_compactor") else f"DELETE FROM {table};")
        for row in lake.sql(f"FROM stored.{table}"):
            lines.append(f"INSERT INTO {table} VALUES ({', '.join(map(literal, row))});")
    return "\n".join(lines) + "\n"


def main() -> None:
    catalog = Catalog("lake.ducklake")
    # A relative data path lets the lake, and the tasks that name its files, be copied anywhere.
    store = Store("data/")
    with Lake(catalog, store, compactor=False) as lake:
        others = table_functions(lake)
    with Lake(catalog, store) as lake:
        recorded: dict[str, object] = {"task": use_every_feature(lake)}
        for function in ["compaction_policies", "show_compactions"]:
            recorded[function] = as_text(lake, f"FROM {function}('lake')")
        recorded["functions"] = {name: signature(lake, name) for name in sorted(table_functions(lake) - others)}
        lake.detach()
        lake.sql(f"ATTACH {literal(catalog.address)} AS stored")
        Path("catalog.sql").write_text(catalog_as_sql(lake))
    Path(catalog.address).unlink()
    Path("answers.json").write_text(json.dumps(recorded, indent=1) + "\n")


if __name__ == "__main__":
    main()
