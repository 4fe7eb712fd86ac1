//! What compactions, upkeep and the service say in `duckdb_logs`.

use crate::catalog::Catalog;
use crate::host::{Connection, Level};
use crate::model::{Outcome, Request, State, Status, size};
use crate::upkeep::{Report, StepStatus};

fn note(catalog: &Catalog, level: Level, message: String) {
    catalog.connection().log(level, [format!("{}: {message}", catalog.lake.name)]);
}

/// Reports the state that each request has just entered.
pub fn changed(catalog: &Catalog, requests: &[Request]) {
    for Request { id, work, state, claim, error, .. } in requests {
        let worker = claim.as_ref().map(|claim| &claim.worker);
        let (level, detail) = match (state, worker) {
            (State::Failed, _) => (Level::Warning, error.clone()),
            (State::Initiated, Some(worker)) => (Level::Warning, Some(format!("worker {worker} has gone silent"))),
            (State::Initiated, None) => (Level::Info, error.clone().or_else(|| work.due.clone())),
            (State::Working, Some(worker)) => (Level::Info, Some(format!("worker {worker}"))),
            _ => (Level::Info, None),
        };
        let detail = detail.map(|detail| format!(": {detail}")).unwrap_or_default();
        note(catalog, level, format!("request {id}, {work}: {}{detail}", state.name()));
    }
}

/// Reports each step that changed the lake, or could not.
pub fn reports(catalog: &Catalog, reports: &[Report]) {
    for report in reports {
        if report.status == StepStatus::Failed {
            note(catalog, Level::Warning, report.to_string());
        } else if report.status.has_changed_the_lake() || report.status == StepStatus::Conflict {
            note(catalog, Level::Info, report.to_string());
        }
    }
}

/// Reports each group that was committed, or was not. What is only planned or skipped is no event.
pub fn outcomes(connection: &Connection, lake: &str, outcomes: &[Outcome]) {
    let mut notes = Vec::new();
    let mut warnings = Vec::new();
    for outcome in outcomes {
        match outcome.status {
            Status::Merged | Status::Rewritten | Status::Dated | Status::Conflict => {
                notes.push(describe(lake, outcome))
            }
            Status::Failed => warnings.push(describe(lake, outcome)),
            Status::Planned | Status::Skipped => {}
        }
    }
    connection.log(Level::Info, notes);
    connection.log(Level::Warning, warnings);
}

fn describe(lake: &str, outcome: &Outcome) -> String {
    let Outcome { schema, table, reason, files_processed, files_created, .. } = outcome;
    let partition = outcome.partition.as_ref().map(|label| format!(" ({label})")).unwrap_or_default();
    let mut files = String::new();
    if *files_processed > 0 {
        let read = size::show(outcome.bytes_read);
        let written = size::show(outcome.bytes_written);
        files = format!(" {files_processed} file(s) of {read} into {files_created} of {written}");
    }
    format!("{lake}: {schema}.{table}{partition}: {}{files}: {reason}", outcome.status.name())
}
