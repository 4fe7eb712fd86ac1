//! `run_compactor`, `start_compactor` and `stop_compactor`: unattended compaction, in the call or in the background.

use super::{arguments, compaction, requests, settings, signature};
use crate::catalog::{Access, Attachment, Catalog};
use crate::host::{Call, Columns, Function, Type, Value};
use crate::model::{Error, OnError, Result, State, Stated};
use crate::service::{self, CompactorProcess, RunSummary, background};

const STATUS: Columns = &[("worker", Type::Text), ("status", Type::Text)];

pub fn functions() -> [Function; 3] {
    [
        signature::on_lake("run_compactor", &[], requests::COLUMNS, run),
        signature::on_lake("start_compactor", &[], STATUS, start),
        signature::on_lake("stop_compactor", &[], STATUS, stop),
    ]
}

/// One round of initiator, workers and cleaner, or as many as fit in `run_for`.
fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let given = settings::given(call)?;
    let (process, catalog) = join(call, given.clone())?;
    let summary = match given.run_for {
        None => service::run_once(&process, catalog, &call.cancel)?,
        Some(span) => service::run_for(&process, span, &call.cancel)?,
    };
    // A failed request is in the result and the history, so only a caller who asks gets an error.
    if given.on_error == Some(OnError::Raise) {
        raise_first_failure(&summary)?;
    }
    Ok(summary.requests.into_iter().map(requests::row).collect())
}

fn start(call: &Call) -> Result<Vec<Vec<Value>>> {
    let (process, _) = join(call, settings::given(call)?)?;
    let row = vec![process.name.as_str().into(), "started".into()];
    background::start(process)?;
    Ok(vec![row])
}

/// It waits for the compactor to stop, and does not ask the catalog database, which may be out of reach.
fn stop(call: &Call) -> Result<Vec<Vec<Value>>> {
    let stopped = background::stop(&Attachment::of(&call.connect()?, &arguments::lake(call)?)?, &call.cancel)?;
    let status = if stopped.is_some() { "stopped" } else { "not running" };
    Ok(vec![vec![stopped.into(), status.into()]])
}

fn join(call: &Call, given: Stated) -> Result<(CompactorProcess, Catalog)> {
    let options = compaction::options(call, given)?;
    let catalog = arguments::catalog(call, Access::Write)?;
    Ok((CompactorProcess::join(&catalog, arguments::lake(call)?, options, &call.cancel)?, catalog))
}

fn raise_first_failure(summary: &RunSummary) -> Result<()> {
    let mut failures = Vec::new();
    for request in summary.requests.iter().filter(|request| request.state == State::Failed) {
        failures.push(format!("{} has failed: {}", request.work, request.error.as_deref().unwrap_or_default()));
    }
    failures.extend(summary.failures.iter().cloned());
    match failures.first() {
        Some(first) => Err(Error::Lake(format!("{first} ({} failure(s) in all; the rest was done)", failures.len()))),
        None => Ok(()),
    }
}
