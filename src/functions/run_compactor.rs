//! `run_compactor(lake, …)`: one round of initiator, workers and cleaner, or as many as fit in `run_for`.

use super::{arguments, compaction, requests, signature, unattended};
use crate::catalog::Access;
use crate::host::{Call, Function, Value};
use crate::model::{Error, Result, State};
use crate::service::{self, Member, RunSummary};

pub fn function() -> Function {
    signature::on_lake("run_compactor", &unattended::named(&["run_for", "on_error"]), requests::COLUMNS, run)
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let span = unattended::period(call, "run_for")?;
    let raises = compaction::raises_unless_told(call, false)?;
    let settings = unattended::settings(call)?;
    let catalog = arguments::catalog(call, Access::Write)?;
    let member = Member::join(&catalog, arguments::lake(call)?, settings, &call.cancel)?;
    let summary = match span {
        None => service::run_once(&member, catalog, &call.cancel)?,
        Some(span) => service::run_for(&member, span, &call.cancel)?,
    };
    if raises {
        raise_first_failure(&summary)?;
    }
    Ok(summary.requests.into_iter().map(requests::row).collect())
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
