//! Queues what the stored policies find due.

use std::collections::BTreeMap;

use super::{Service, events, history, policies, queue};
use crate::catalog::{Catalog, Scope};
use crate::compact::{Compactor, Planning};
use crate::model::{Cancel, Error, Kind, PartitionFilter, PolicySettings, Queue, Result, State, Table, Work};

/// Each request lists its table and commits on its own, so more partitions than this share one.
const SEPARATE_PARTITIONS: usize = 8;

impl Service {
    pub(super) fn initiate(&self, catalog: &Catalog, cancel: &Cancel) -> Result<()> {
        if !self.settings.initiator {
            return Ok(());
        }
        let compactor = Compactor::new(catalog.sibling()?, self.options.clone(), cancel.clone())?;
        let (before, stored) = (catalog.queue(&State::ALL, cancel)?, catalog.stored_policies(cancel)?);
        let mut tables = compactor.tables(&Scope::default())?;
        tables.retain(|table| stored.of(table.id).enabled != Some(false));
        if before.requests.iter().any(|request| request.state == State::Initiated) {
            let pools = tables.iter().map(|table| (table.id, stored.of(table.id).pool)).collect();
            let revise = |queue: &mut Queue| Ok(queue::revise(queue, before.last_id, &pools));
            events::changed(catalog, &catalog.change_queue(&State::OPEN, cancel, revise)?);
        }
        let mut found = Vec::new();
        for table in &tables {
            cancel.check()?;
            found.extend(find(&compactor, table, &stored.of(table.id))?.filter(|work| history::admits(&before, work)));
        }
        if found.is_empty() {
            return Ok(());
        }
        let queued = catalog.change_queue(&State::ALL, cancel, |queue| {
            let mut queued = Vec::new();
            for work in &found {
                if history::admits(queue, work) && !history::has_news(queue, before.last_id, work) {
                    queued.push(queue::add(queue, work.clone()));
                }
            }
            Ok(queued)
        })?;
        events::changed(catalog, &queued);
        Ok(())
    }
}

/// What cannot be planned is queued too: it then fails where it is seen, and is backed off from.
fn find(compactor: &Compactor, table: &Table, settings: &PolicySettings) -> Result<impl Iterator<Item = Work>> {
    let plan = policies::due(table, settings, None).and_then(|policy| {
        compactor.plan(table, &Planning { policy: &policy, admit: &|_, _| true, most_files: None, explain: false })
    });
    let due: Vec<_> = match plan {
        Err(Error::Interrupted) => return Err(Error::Interrupted),
        Err(error) => vec![(Kind::Minor, None, error.to_string())],
        Ok(plan) => {
            let tasks = plan.tasks.iter().map(|task| (task.kind(), task.partition.label(), task.reason.to_string()));
            tasks.chain(plan.left.into_iter().map(|failed| (Kind::Minor, failed.partition, failed.reason))).collect()
        }
    };
    let mut kinds = BTreeMap::<Kind, BTreeMap<Option<String>, String>>::new();
    for (kind, partition, reason) in due {
        kinds.entry(kind).or_default().entry(partition).or_insert(reason);
    }
    for partitions in kinds.values_mut() {
        if partitions.len() > SEPARATE_PARTITIONS || (partitions.len() > 1 && partitions.contains_key(&None)) {
            *partitions = [(None, format!("{} partitions are due", partitions.len()))].into();
        }
    }
    Ok(kinds.into_iter().flat_map(move |(kind, partitions)| {
        partitions.into_iter().map(move |(label, reason)| Work {
            partition: label.and_then(|label| PartitionFilter::parse(&label).ok()),
            pool: settings.pool.clone(),
            due: Some(reason),
            ..Work::on(table, kind)
        })
    }))
}
