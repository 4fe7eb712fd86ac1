//! What compactions and the service say in `duckdb_logs`.

use crate::catalog::Catalog;
use crate::host::{Connection, Level};
use crate::model::{Outcome, Request, State, Status, size};

pub fn note(catalog: &Catalog, level: Level, message: String) {
    catalog.connection().log(level, [format!("{}: {message}", catalog.lake.name)]);
}

/// Reports the state that each request has just entered.
pub fn changed(catalog: &Catalog, requests: &[Request]) {
    for Request { id, work, state, claim, error, .. } in requests {
        let worker = claim.as_ref().map(|claim| &claim.worker);
        let (level, detail) = match (state, worker) {
            (State::Failed, _) => (Level::Warning, error.clone()),
            (State::Initiated, Some(worker)) => (Level::Warning, Some(format!("worker {worker} has gone silent"))),
            (State::Initiated, None) => (Level::Info, work.due.clone()),
            (State::Working, _) => (Level::Info, worker.map(|worker| format!("worker {worker}"))),
            _ => (Level::Info, None),
        };
        let detail = detail.map(|detail| format!(": {detail}")).unwrap_or_default();
        note(catalog, level, format!("request {id}, {work}: {}{detail}", state.name()));
    }
}

/// Reports each group that was committed, or was not. What is only planned or skipped is no event.
pub fn outcomes(connection: &Connection, lake: &str, outcomes: &[Outcome]) {
    let describe = |outcome: &Outcome| {
        let Outcome { schema, table, reason, files_processed, files_created, .. } = outcome;
        let partition = outcome.partition.as_ref().map(|label| format!(" ({label})")).unwrap_or_default();
        let (read, written) = (size::show(outcome.bytes_read), size::show(outcome.bytes_written));
        let files = match files_processed {
            0 => String::new(),
            _ => format!(" {files_processed} file(s) of {read} into {files_created} of {written}"),
        };
        format!("{lake}: {schema}.{table}{partition}: {}{files}: {reason}", outcome.status.name())
    };
    let levels = [
        (Level::Info, &[Status::Merged, Status::Rewritten, Status::Conflict][..]),
        (Level::Warning, &[Status::Failed]),
    ];
    for (level, statuses) in levels {
        connection.log(level, outcomes.iter().filter(|outcome| statuses.contains(&outcome.status)).map(describe));
    }
}
