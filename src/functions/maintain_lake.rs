//! `maintain_lake(lake [, table], …)`: runs every step of upkeep once.

use std::sync::LazyLock;

use super::{arguments, compact_lake, compaction, settings, signature};
use crate::catalog::Access;
use crate::compact::Compactor;
use crate::host::{Call, Function, Type, Value};
use crate::model::{Error, OnError, Outcome, Result};
use crate::service::events;
use crate::upkeep::{Caller, Extent, Report, Rules, Step, StepStatus, Upkeep, purge};

const OWN_COLUMNS: [(&str, Type); 4] = [
    ("snapshots_expired", Type::Int),
    ("files_removed", Type::Int),
    ("bytes_removed", Type::Int),
    ("retained_until", Type::Time),
];

static COLUMNS: LazyLock<Vec<(&str, Type)>> =
    LazyLock::new(|| [&[("step", Type::Text)], compaction::COLUMNS, &OWN_COLUMNS].concat());

pub fn function() -> Function {
    signature::on_tables("maintain_lake", &[], COLUMNS.as_slice(), run)
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let cancel = &call.cancel;
    let mut options = compaction::options(call, settings::given(call)?)?;
    let settings = options.of_call();
    let dry_run = settings.dry_run;
    let catalog = arguments::catalog(call, if dry_run { Access::Read } else { Access::Write })?;
    let rules = Rules::read(&catalog, Caller::ByHand, options.resolver.arguments, cancel)?;
    options.resolver = rules.resolver.clone();
    let extent = Extent::of(&catalog, &arguments::scope(call)?, cancel)?;
    let compactor = Compactor::new(catalog, options, cancel.clone())?;
    let catalog = &compactor.catalog;
    // A bad policy or filter is refused before anything has changed.
    let subjects = compact_lake::subjects(call, &compactor, purge::for_compaction)?;
    if let Some(filter) = &settings.partition {
        catalog.select_partitions(filter, &extent.tables, cancel)?;
    }

    let upkeep = Upkeep { compactor: &compactor, extent: &extent, rules: &rules, dry_run };
    let (reports, outcomes) = upkeep.run(compaction::of(&subjects, &settings))?;
    events::outcomes(catalog.connection(), &catalog.lake.name, &outcomes);
    events::reports(catalog, &reports);
    let warning = compaction::log_warnings(call)?;
    if settings.on_error == OnError::Raise {
        compaction::raise_first_failure(&outcomes)?;
        raise_first_failed_step(&reports)?;
    }
    Ok(rows(outcomes, reports, warning))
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
    let Report { step, table, status, reason, done, retained_until, .. } = report;
    match column {
        "step" => step.name().into(),
        "schema_name" => table.as_ref().map(|table| table.schema.as_str()).into(),
        "table_name" => table.as_ref().map(|table| table.name.as_str()).into(),
        "status" => status.name().into(),
        "reason" => reason.as_str().into(),
        "files_processed" | "files_removed" => done.files_removed.into(),
        "files_created" => done.files_created.into(),
        "row_count" => done.rows.into(),
        "bytes_read" => Value::Int(0),
        "bytes_written" => done.bytes_written.into(),
        "snapshots_expired" => done.snapshots_expired.into(),
        "bytes_removed" => done.bytes_removed.into(),
        "retained_until" => (*retained_until).into(),
        _ => Value::Null,
    }
}
