"""The dbt package, under real dbt-duckdb. Starting dbt takes seconds, so each test asks much of few runs."""

import json
import re

import pytest

from harness import EXTENSION, Catalog, Lake, Store, catalog_faults
from harness.user import link

HOOK = "{{ lake_compactor.compact(this) }}"
# Each run updates half of the rows of the last, and adds as many.
UPSERT = (
    "select i as id, {{ var('run') }} as run from range({{ var('run') }} * 500, {{ var('run') }} * 500 + 1000) r(i)"
)
APPEND = "select * from range(100)"


class Project:
    """It loads the extension by its path. The manual's examples use the plugin."""

    def __init__(self, user, catalog):
        self.user, self.catalog, self.store = user, catalog, Store.local(user.project)
        self.lake().close()
        output = {
            "type": "duckdb",
            "threads": 4,
            "config_options": {"allow_unsigned_extensions": True, "autoinstall_known_extensions": False},
            "extensions": [str(EXTENSION)],
            "attach": [{"path": f"ducklake:{catalog.address}", "alias": "lake"}],
        }
        user.write("profiles.yml", json.dumps({"p": {"target": "dev", "outputs": {"dev": output}}}))
        link(user.project / "dbt_packages" / "lake_compactor", user.checkout / "dbt")
        self.configure()

    def configure(self, **more):
        project = {"name": "p", "profile": "p", "models": {"+database": "lake"}}
        self.user.write("dbt_project.yml", json.dumps(project | more))

    def model(self, name, query, **config):
        self.user.write(f"models/{name}.sql", f"{{{{ config(**{config!r}) }}}}\n{query}")

    def dbt(self, *arguments, run=0, fails=False):
        """What the package logged."""
        self.output = self.user.run("dbt", *arguments, "--vars", f"run: {run}", fails=fails)
        return sorted(re.findall(r"lake_compactor: (.*)", self.output))

    def lake(self):
        return Lake(self.catalog, self.store)


@pytest.fixture
def project(user):
    return Project(user, Catalog.duckdb(user.project))


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_a_plain_post_hook_is_safe_on_incremental_models_with_a_unique_key(user, request, kind):
    catalog = Catalog.duckdb(user.project) if kind == "duckdb" else request.getfixturevalue(kind).catalog()
    project = Project(user, catalog)
    strategies = {f"m{number}": name for number, name in enumerate(["delete+insert", "merge"] * 3)}
    for name, strategy in strategies.items():
        config = {"materialized": "incremental", "unique_key": "id", "incremental_strategy": strategy}
        project.model(name, UPSERT, post_hook=HOOK, **config)

    project.dbt("run")
    merged = [line for run in (1, 2) for line in project.dbt("run", run=run) if ": merged" in line]

    assert {line.split(":")[0] for line in merged} == {f"lake.main.{name}" for name in strategies}
    with project.lake() as lake:
        for name in strategies:
            assert lake.sql(f"FROM lake.{name} ORDER BY id") == [(i, min(i // 500, 2)) for i in range(2000)]
        assert not catalog_faults(lake)


def test_the_hook_follows_the_commit_and_skips_what_is_not_a_lake_table(project):
    with project.lake() as lake:
        for name in ("appended", "late", "failing"):
            for _ in range(2):
                lake.sql(f"CREATE TABLE IF NOT EXISTS lake.{name} (range BIGINT); INSERT INTO lake.{name} {APPEND}")
    project.model("appended", APPEND, materialized="incremental", post_hook=HOOK)
    project.model("late", APPEND, materialized="incremental", post_hook={"sql": HOOK, "transaction": False})
    project.model("failing", APPEND, materialized="incremental", post_hook=[HOOK, "select error('audit failed')"])
    project.model("misnamed", APPEND, materialized="table", post_hook="{{ lake_compactor.compact(this, 'tiered') }}")
    project.model("a_view", APPEND, materialized="view", post_hook=HOOK)
    project.model("outside", APPEND, materialized="table", database="memory", post_hook=HOOK)
    project.model("rebuilt", APPEND, materialized="table", post_hook="{{ lake_compactor.compact(this, verify=true) }}")

    assert project.dbt("run", fails=True) == [
        '"lake"."main"."a_view": skipped, as it is a view',
        '"memory"."main"."outside": skipped, as it is not in a DuckLake',
        "lake.main.appended: merged 3 files into 1",
        "lake.main.late: merged 3 files into 1",
        "lake.main.rebuilt: nothing to do",
    ]
    assert "PASS=5 WARN=0 ERROR=2" in project.output
    assert "is not in the lake tiered" in project.output
    with project.lake() as lake:
        assert (lake.value("SELECT count(*) FROM lake.failing"), len(lake.files("failing"))) == (200, 2)


def test_on_run_end_compacts_the_lake_by_a_policy_but_not_when_dbt_only_compiles(project):
    with project.lake() as lake:
        lake.fill("few", files=2)
        lake.fill("many", files=5)
        lake.call("set_compaction_policy", policy="bin_pack", min_input_files=5)
    project.model("m", APPEND, materialized="table")
    project.configure(**{"on-run-end": "{{ lake_compactor.compact(policy='stored') }}"})

    assert project.dbt("compile") == []
    assert project.dbt("run") == ["lake.main.many: merged 5 files into 1"]


def test_a_hook_pins_the_snapshot_that_its_model_has_committed(project):
    hook = "{{ lake_compactor.pin_snapshot('built', expires_after='1 day') }}"
    project.model("m", APPEND, materialized="table", post_hook=hook)
    (said,) = project.dbt("run")
    assert said.startswith("lake: pin built: pinned: snapshot ")
    with project.lake() as lake:
        (pin,) = lake.call("snapshot_pins")
        assert lake.value(f"SELECT count(*) FROM lake.m AT (VERSION => {pin['snapshot_id']})") == 100


def test_run_operation_repairs_a_table(project):
    with project.lake() as lake:
        lake.fill()
        lake.merge()
        (output,) = lake.files()
    (project.user.project / output).unlink()
    (said,) = project.dbt("run-operation", "lake_compactor.repair", "--args", "{table: t}")
    assert said.startswith("lake.main.t: repaired: ")


def test_run_operation_passes_text_and_nested_values_on_as_they_are(project):
    name = "it's {{ 1 / 0 }}"
    with project.lake() as lake:
        lake.fill(f'"{name}"', files=3)
        lake.fill("broken")
        broken = lake.files("broken")[0]
    (project.user.project / broken).write_text("not Parquet")

    def operation(fails=False, **arguments):
        return project.dbt("run-operation", "lake_compactor.compact", "--args", json.dumps(arguments), fails=fails)

    tiers = [{"max_file_size": "2KB", "target_file_size": 2500}]
    (planned, *_) = operation(table=name, tiers=tiers, dry_run=True, min_growth=None)
    assert planned.startswith(f"lake.main.{name}: planned")
    failed, healthy_rest, merged = operation(lake="lake", on_error="report")
    assert healthy_rest == "lake.main.broken: merged 3 files into 1"
    assert failed.startswith("lake.main.broken: failed")
    assert merged == f"lake.main.{name}: merged 3 files into 1"
    operation(fails=True, target_file_size="1') --")
    assert "target_file_size" in project.output


def test_the_hook_says_when_a_major_compaction_is_due_and_maintain_does_every_step(project):
    with project.lake() as lake:
        lake.fill("dropped", files=1)
        unneeded = set(lake.files("dropped"))
        lake.sql("DROP TABLE lake.dropped")
        lake.fill("m", files=1, rows=1000)
        lake.sql("DELETE FROM lake.m WHERE id < 800")
        lake.sql("CREATE TABLE lake.events AS FROM (VALUES (1, now() - INTERVAL 1 YEAR), (2, now())) v(id, seen)")
        lake.call("set_compaction_policy", "events", expire_rows_by="seen", expire_rows_after="90 days")
    project.model("m", "select 1 as id, 'new' as label where false", materialized="incremental", post_hook=HOOK)

    (due,) = [line for line in project.dbt("run") if "major" in line]
    assert due.startswith("lake.main.m: a major compaction is due")

    retention = dict.fromkeys(["expire_older_than", "delete_older_than", "longest_transaction"], "0 seconds")
    said = project.dbt("run-operation", "lake_compactor.maintain", "--args", json.dumps(retention | {"keep_last": 2}))
    assert "lake.main.m: compact: rewritten 1 files into 1" in said
    assert {line.split(": ")[1] for line in said} == {"expire_rows", "flush", "compact", "expire", "cleanup", "orphans"}
    with project.lake() as lake:
        assert (lake.value("SELECT count(*) FROM lake.m"), len(lake.snapshots())) == (200, 2)
        assert lake.column("SELECT id FROM lake.events") == [2]
        assert not lake.stored_files() & unneeded


def test_a_policy_outlasts_the_rebuilds_of_its_model_and_a_retention_needs_its_unit(project):
    with project.lake() as lake:
        lake.fill("m", files=1)
        lake.call("set_compaction_policy", "m", pool="heavy")
    project.model("m", APPEND, materialized="table")
    project.dbt("run")
    project.dbt("run-operation", "lake_compactor.maintain", "--args", "{expire_older_than: 7}", fails=True)
    assert "'7' has no unit" in project.output
    with project.lake() as lake:
        assert lake.value("SELECT count(*) FROM lake.m") == 100
        assert lake.sql("SELECT table_name, pool FROM compaction_policies('lake')") == [("m", "heavy")]
