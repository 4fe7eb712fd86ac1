//! `maintain_lake(lake [, table], …)`: flushes, compacts, expires, cleans up and removes orphans, in that order.

use std::sync::LazyLock;

use super::compaction::{self, CompactionArguments};
use super::{arguments, compact_lake, settings};
use crate::compact::{Compactor, Options};
use crate::host::{Call, Function, Type, Value};
use crate::model::{Error, Outcome, PolicySettings, Result};
use crate::service::events;
use crate::upkeep::{Caller, Extent, Report, Rules, Step, StepStatus, cleanup, expire, flush, orphans, purge};

const UPKEEP: [&str; 7] = [
    "flush_threshold",
    "expire_older_than",
    "delete_older_than",
    "orphans_older_than",
    "longest_transaction",
    "purge",
    "no_cleanup",
];

const OWN_COLUMNS: [(&str, Type); 4] = [
    ("snapshots_expired", Type::Int),
    ("files_removed", Type::Int),
    ("bytes_removed", Type::Int),
    ("retained_until", Type::Time),
];

static COLUMNS: LazyLock<Vec<(&str, Type)>> =
    LazyLock::new(|| [&[("step", Type::Text)], compaction::COLUMNS, &OWN_COLUMNS].concat());

pub fn function() -> Function {
    let named = [compact_lake::own_arguments(), UPKEEP.to_vec()].concat();
    Function { columns: COLUMNS.as_slice(), ..compaction::function("maintain_lake", &named, run) }
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let given = CompactionArguments::read(call)?;
    let given_settings = given_settings(call)?;
    let cancel = &call.cancel;
    let catalog = arguments::catalog(call, given.access())?;
    let rules = Rules::read(&catalog, Caller::ByHand, given_settings, cancel)?;
    let extent = Extent::of(&catalog, &arguments::scope(call)?, cancel)?;
    let check_pages = extent.tables.iter().any(|table| rules.settings(Some(table.id)).check_pages != Some(false));
    let compactor = Compactor::new(catalog, Options { check_pages, ..compaction::options(call)? }, cancel.clone())?;
    let catalog = &compactor.catalog;
    let dry_run = given.dry_run;
    // A bad policy or filter is refused before anything has changed.
    let subjects = compact_lake::subjects_with(call, &compactor, |_, settings| {
        purge::for_compaction(PolicySettings { purge: rules.arguments.purge.or(settings.purge), ..settings })
    })?;
    if let Some(filter) = &given.selection.partition {
        catalog.select_partitions(filter, &extent.tables, cancel)?;
    }

    // A flush leaves small files, and a major compaction leaves files that only expiry frees. Hence the order.
    let mut reports = Step::Flush.attempt(|| flush::run(catalog, &extent.tables, &rules, dry_run, cancel))?;
    let outcomes = compactor.run(&given.compaction(&subjects))?;
    if outcomes.is_empty() {
        reports.push(Report::skipped(Step::Compact, "no table's policy finds anything due"));
    }
    reports.extend(Step::Expire.attempt(|| expire::run(catalog, &extent, &rules, dry_run, cancel))?);
    if !dry_run {
        reports.extend(Step::Expire.attempt(|| purge::bounds::run(catalog, &extent.tables, &rules, cancel))?);
    }
    reports.extend(Step::Cleanup.attempt(|| cleanup::run(catalog, &extent, &rules, dry_run, cancel))?);
    reports.extend(Step::Orphans.attempt(|| orphans::run(catalog, &extent, &rules, dry_run, cancel))?);
    reports.extend(Step::Cleanup.attempt(|| purge::retained::run(catalog, &extent, &rules, cancel))?);

    events::outcomes(catalog.connection(), &catalog.lake.name, &outcomes);
    events::reports(catalog, &reports);
    let warning = compaction::log_warnings(call)?;
    if given.raises {
        compaction::raise_first_failure(&outcomes)?;
        raise_first_failed_step(&reports)?;
    }
    Ok(rows(outcomes, reports, warning))
}

fn given_settings(call: &Call) -> Result<PolicySettings> {
    let given = PolicySettings {
        flush_threshold: arguments::count(call, "flush_threshold")?,
        expire_older_than: arguments::span(call, "expire_older_than")?,
        delete_older_than: arguments::span(call, "delete_older_than")?,
        orphans_older_than: arguments::span(call, "orphans_older_than")?,
        longest_transaction: arguments::span(call, "longest_transaction")?,
        purge: arguments::optional(call, "purge")?,
        no_cleanup: arguments::optional(call, "no_cleanup")?,
        check_pages: arguments::optional(call, "check_pages")?,
        keep_imported_files: arguments::optional(call, "keep_imported_files")?,
        ..settings::policy(call)?
    };
    given.validate()?;
    if given.purge == Some(true) && given.major == Some(false) {
        return Err(Error::argument("purge", "it needs major compactions, so it cannot go with major => false"));
    }
    Ok(given)
}

fn raise_first_failed_step(reports: &[Report]) -> Result<()> {
    match reports.iter().find(|report| report.status == StepStatus::Failed) {
        Some(report) => {
            Err(Error::Lake(format!("{report} (the other steps have run; on_error => 'report' lists them)")))
        }
        None => Ok(()),
    }
}

fn rows(outcomes: Vec<Outcome>, reports: Vec<Report>, warning: Option<String>) -> Vec<Vec<Value>> {
    let mut rows: Vec<(Step, Vec<Value>)> = Vec::new();
    for outcome in outcomes {
        let step = vec![Step::Compact.name().into()];
        let nothing_removed = vec![Value::Int(0), Value::Int(0), Value::Int(0), Value::Null];
        rows.push((Step::Compact, [step, compaction::row(outcome), nothing_removed].concat()));
    }
    for report in &reports {
        rows.push((report.step, COLUMNS.iter().map(|(column, _)| cell(report, column)).collect()));
    }
    rows.sort_by_key(|(step, _)| *step);
    let mut rows: Vec<Vec<Value>> = rows.into_iter().map(|(_, row)| row).collect();
    if let Some(place) = COLUMNS.iter().position(|(column, _)| *column == "warning") {
        for row in &mut rows {
            row[place] = warning.clone().into();
        }
    }
    rows
}

fn cell(report: &Report, column: &str) -> Value {
    let Report { step, table, status, reason, done, retained_until } = report;
    match column {
        "step" => step.name().into(),
        "schema_name" => table.as_ref().map(|table| table.schema.as_str()).into(),
        "table_name" => table.as_ref().map(|table| table.name.as_str()).into(),
        "status" => status.name().into(),
        "reason" => reason.as_str().into(),
        "files_processed" | "files_removed" => done.files_removed.into(),
        "files_created" => done.files_created.into(),
        "row_count" => done.rows_flushed.into(),
        "bytes_read" => Value::Int(0),
        "bytes_written" => done.bytes_written.into(),
        "snapshots_expired" => done.snapshots_expired.into(),
        "bytes_removed" => done.bytes_removed.into(),
        "retained_until" => (*retained_until).into(),
        _ => Value::Null,
    }
}
