"""Major compactions, which leave deleted rows out and bring every file to today's schema."""

from bench import lakes
from bench.contenders import Contender, Figures, SqlCall
from bench.least_work import LEAST_WORK, least_work
from bench.race import Settings, Workload, race, report

EVERY_FILE = {"delete_threshold": 0.0}
OUR_REWRITE = SqlCall("system.rewrite_data_files", EVERY_FILE)
BUILT_IN_REWRITE = SqlCall("ducklake_rewrite_data_files", EVERY_FILE)


def rewriting(title: str, recipe: lakes.Recipe) -> Workload:
    def run(settings: Settings) -> None:
        contenders: dict[str, Contender] = {
            "built-in rewrite": BUILT_IN_REWRITE,
            **settings.on_each_build("our rewrite", OUR_REWRITE),
            **settings.on_each_build("our merge", SqlCall("system.merge_adjacent_files")),
            LEAST_WORK: least_work,
        }
        report(race(settings.subject(recipe), contenders, settings))

    return Workload(title, run)


def across_alters(settings: Settings) -> None:
    results: dict[str, Figures] = {}
    for recipe in (lakes.FEW_ALTERS, lakes.MANY_ALTERS):
        contenders = settings.on_each_build(f"our rewrite, {recipe.files} schema versions", OUR_REWRITE)
        results |= race(settings.subject(recipe), contenders, settings)
    report(results)
    print("\nEach version adds a column, so the output has 49 times the column values in the second lake.")


WORKLOADS = {
    "deleted": rewriting("300 files of 1 MB with 1% of the rows deleted at random", lakes.DELETED),
    "deleted_clustered": rewriting("12 files with deletes in one of their 10 row groups", lakes.DELETED_CLUSTERED),
    "alters": Workload("a major compaction across 20 and 140 schema versions", across_alters),
}
