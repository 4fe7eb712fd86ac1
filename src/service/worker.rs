//! Carries out one request.

use super::process::CompactorProcess;
use super::queue::Claimed;
use super::{events, policies};
use crate::catalog::Scope;
use crate::compact::{Budget, Compaction, Compactor, Selection};
use crate::model::{Cancel, Error, Kind, Outcome, Result, Status};

/// How the work on one request ended.
pub(super) struct WorkResult {
    /// `Error::Deferred` where the request is to go back in the queue, and `Error::File` where only bad files failed.
    pub result: Result<()>,
    pub bytes_written: u64,
}

impl WorkResult {
    pub fn failed(error: Error) -> Self {
        Self { result: Err(error), bytes_written: 0 }
    }
}

/// Compacts what the request names. Any error, or panic, is in the result.
pub(super) fn work(process: &CompactorProcess, claimed: Claimed, budget: Budget, cancel: Cancel) -> WorkResult {
    match Error::catch(|| compact(process, claimed, budget, cancel)) {
        Ok(outcomes) => {
            events::outcomes(&process.connection, &process.attachment.name, &outcomes);
            WorkResult { result: result_of(&outcomes), bytes_written: bytes_written(&outcomes) }
        }
        // A catalog that stayed busy says nothing against the table.
        Err(busy @ Error::Busy { .. }) => WorkResult::failed(Error::Deferred(busy.to_string())),
        Err(error) => WorkResult::failed(error),
    }
}

fn compact(
    process: &CompactorProcess,
    Claimed { claim, work }: Claimed,
    budget: Budget,
    cancel: Cancel,
) -> Result<Vec<Outcome>> {
    let mut catalog = process.open(&cancel)?;
    catalog.claim = Some(claim);
    let mut options = process.options.clone();
    options.resolver.stored = catalog.stored_policies(&cancel)?;
    let compactor = Compactor::new(catalog, options, cancel)?;
    let Some(table) = compactor.all_tables(&Scope::default())?.into_iter().find(|table| table.id == work.table) else {
        return Err(Error::Lake(format!("table {}.{} has been dropped", work.schema, work.name)));
    };
    let settings = compactor.options.resolver.of(&table);
    compactor.run(&Compaction {
        selection: Selection { partition: work.partition.clone(), ..Selection::default() },
        budget,
        settle: work.due.is_none() && work.kind == Kind::Minor,
        ..Compaction::of(&[policies::subject_of_work(&work, &table, &settings)?])
    })
}

fn bytes_written(outcomes: &[Outcome]) -> u64 {
    outcomes.iter().map(|outcome| outcome.bytes_written).sum()
}

fn result_of(outcomes: &[Outcome]) -> Result<()> {
    let failed: Vec<&Outcome> = outcomes.iter().filter(|outcome| outcome.status == Status::Failed).collect();
    if let Some(outcome) = failed.iter().find(|outcome| outcome.bad_file.is_none()) {
        return Err(Error::Lake(outcome.reason.clone()));
    }
    if let Some(error) = failed.iter().find_map(|outcome| outcome.bad_file.clone()) {
        return Err(error);
    }
    match outcomes.iter().find(|outcome| outcome.status == Status::Conflict || outcome.deferred) {
        Some(outcome) => Err(Error::Deferred(format!("it waits for the next round: {}", outcome.reason))),
        None => Ok(()),
    }
}
