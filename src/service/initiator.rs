//! Queues what the stored policies find due.

use std::collections::BTreeMap;

use super::table_cache::{CachedPlan, CachedTable, TableCache};
use super::{events, history, policies, queue};
use crate::catalog::Catalog;
use crate::compact::{Compaction, Compactor, RoundPlan};
use crate::model::{
    Cancel, Kind, PartitionFilter, Queue, RequestId, Result, SnapshotId, State, Status, TableId, Timestamp, Work,
};

/// Each request lists its table and commits on its own, so more partitions than this share one.
const SEPARATE_PARTITIONS: usize = 8;
/// The tables whose files are in memory at once.
const TABLES_PER_PLAN: usize = 2000;

/// Why a partition is due.
struct Finding {
    kind: Kind,
    partition: Option<String>,
    reason: String,
    newest_write: Option<SnapshotId>,
}

/// `open` are the open requests, as they were before the tables in `cache` were read. It gives the errors of the
/// failed requests for which work that is due is held back.
pub(super) fn initiate(
    compactor: &Compactor,
    open: &Queue,
    cache: &mut TableCache,
    now: Timestamp,
) -> Result<Vec<String>> {
    let catalog = &compactor.catalog;
    let cancel = compactor.cancel();
    if open.requests.iter().any(|request| request.state == State::Initiated) {
        let pools = cache.tables.iter().map(|(&id, cached)| (id, cached.settings.pool.clone())).collect();
        let revise = |queue: &mut Queue| Ok(queue::revise(queue, open.last_id, &pools));
        events::changed(catalog, &catalog.change_queue(&State::OPEN, cancel, revise)?);
    }
    forget_outdated_plans(catalog, cache, now, cancel)?;
    let mut unplanned: Vec<&mut CachedTable> =
        cache.tables.values_mut().filter(|cached| cached.plan.is_none()).collect();
    for tables in unplanned.chunks_mut(TABLES_PER_PLAN) {
        plan(compactor, tables)?;
    }
    let mut due: Vec<&Work> = cache.due().collect();
    if due.is_empty() {
        return Ok(Vec::new());
    }
    due.sort_by_key(|work| (&work.schema, &work.name));
    enqueue(catalog, &due, open.last_id, cancel)
}

/// Work is queued only from a fresh plan. An earlier one serves while its work is open, or is being held back.
fn forget_outdated_plans(catalog: &Catalog, cache: &mut TableCache, now: Timestamp, cancel: &Cancel) -> Result<()> {
    let any_due = cache.due().next().is_some();
    let queue = if any_due { catalog.queue(&State::ALL, cancel)? } else { Queue::default() };
    for cached in cache.tables.values_mut() {
        let Some(plan) = &cached.plan else { continue };
        let time_has_come = plan.look_again.is_some_and(|time| time <= now);
        if time_has_come || plan.due.iter().any(|work| history::admits(&queue, work)) {
            cached.plan = None;
        }
    }
    Ok(())
}

/// What cannot be planned is queued too: it then fails where it is seen, and is backed off from.
fn plan(compactor: &Compactor, tables: &mut [&mut CachedTable]) -> Result<()> {
    let mut findings = BTreeMap::<TableId, Vec<Finding>>::new();
    let mut subjects = Vec::new();
    for cached in tables.iter() {
        match policies::due_subject(&cached.table, &cached.settings) {
            Ok(subject) => subjects.push(subject),
            Err(error) => findings.entry(cached.table.id).or_default().push(failure(None, error.to_string())),
        }
    }
    let RoundPlan { tasks, left, look_again } = compactor.choose_tasks(&Compaction::of(&subjects))?;
    for task in tasks {
        findings.entry(task.table().id).or_default().push(Finding {
            kind: task.kind(),
            partition: task.partition.label(),
            reason: task.reason.to_string(),
            newest_write: task.inputs.iter().map(|input| input.last).max(),
        });
    }
    for outcome in left.into_iter().filter(|outcome| outcome.status == Status::Failed) {
        findings.entry(outcome.table_id).or_default().push(failure(outcome.partition, outcome.reason));
    }
    for cached in tables {
        let due = works_of(cached, findings.remove(&cached.table.id).unwrap_or_default());
        cached.plan = Some(CachedPlan { due, look_again: look_again.get(&cached.table.id).copied() });
    }
    Ok(())
}

fn failure(partition: Option<String>, reason: String) -> Finding {
    Finding { kind: Kind::Minor, partition, reason, newest_write: None }
}

/// The work for each partition that is due, or for the table if they are many or no filter tells them apart.
fn works_of(cached: &CachedTable, findings: Vec<Finding>) -> Vec<Work> {
    let mut by_partition = BTreeMap::<Option<String>, Vec<Finding>>::new();
    for finding in findings {
        by_partition.entry(finding.partition.clone()).or_default().push(finding);
    }
    let filter_of = |label: &Option<String>| label.as_deref().and_then(|label| PartitionFilter::parse(label).ok());
    let filters: Vec<_> = by_partition.keys().map(filter_of).collect();
    if filters.len() <= SEPARATE_PARTITIONS && !any_overlap(&filters) {
        let partitions = filters.into_iter().zip(by_partition.values());
        return partitions.flat_map(|(filter, findings)| works_within(cached, filter, findings)).collect();
    }
    let findings: Vec<Finding> = by_partition.into_values().flatten().collect();
    let due = Some(format!("{} partitions are due", filters.len()));
    works_within(cached, None, &findings).into_iter().map(|work| Work { due: due.clone(), ..work }).collect()
}

fn any_overlap(filters: &[Option<PartitionFilter>]) -> bool {
    let overlap = |one: &Option<PartitionFilter>, other: &Option<PartitionFilter>| match (one, other) {
        (Some(one), Some(other)) => !one.excludes(other),
        _ => true,
    };
    filters.iter().enumerate().any(|(place, one)| filters[..place].iter().any(|other| overlap(one, other)))
}

/// A major request does the merges too. The minor one after it is admitted only while the major is held back after
/// failures, so that small files do not pile up meanwhile.
fn works_within(cached: &CachedTable, partition: Option<PartitionFilter>, findings: &[Finding]) -> Vec<Work> {
    let mut works = Vec::new();
    for kind in [Kind::Major, Kind::Minor] {
        let of_kind = || findings.iter().filter(|finding| finding.kind == kind);
        let Some(first) = of_kind().next() else { continue };
        works.push(Work {
            partition: partition.clone(),
            pool: cached.settings.pool.clone(),
            due: Some(first.reason.clone()),
            newest_write: of_kind().filter_map(|finding| finding.newest_write).max(),
            merges_only: !works.is_empty(),
            ..Work::on(&cached.table, kind)
        });
    }
    works
}

/// A request after `last_known` may be for the very files that the plans saw, and may have replaced them by now.
fn enqueue(catalog: &Catalog, due: &[&Work], last_known: RequestId, cancel: &Cancel) -> Result<Vec<String>> {
    let (queued, held_back) = catalog.change_queue(&State::ALL, cancel, |queue| {
        let mut queued = Vec::new();
        let mut held_back = Vec::new();
        for &work in due {
            if !history::admits(queue, work) {
                held_back.extend(history::last_error(queue, work).map(|error| format!("{work} has failed: {error}")));
            } else if !history::has_news(queue, last_known, work) {
                queued.push(queue::add(queue, work.clone()));
            }
        }
        Ok((queued, held_back))
    })?;
    events::changed(catalog, &queued);
    Ok(held_back)
}
