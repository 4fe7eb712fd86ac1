//! Asks a policy about each partition of a table, and makes tasks of its groups.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::candidates::{self, Obstacle};
use super::{Compactor, forecast, imports};
use crate::catalog::{Listing, PartitionFiles};
use crate::model::{
    Arrangement, Candidate, Column, DataFile, FileId, Group, History, Kind, Outcome, Partition, Plan, Result,
    SnapshotId, Status, Table, Task, Timestamp,
};
use crate::policy::{Policy, WAY_OUT, worth};

pub struct Planning<'a> {
    pub policy: &'a dyn Policy,
    /// The policy sees only these files.
    pub admit: &'a dyn Fn(&Partition, &DataFile) -> bool,
    /// The most outputs.
    pub most_files: Option<u64>,
    /// Whether to give the reason for each file that is left alone, and to check the forecasts by trial.
    pub explain: bool,
}

#[derive(Default)]
pub struct TablePlan {
    pub tasks: Vec<Task>,
    /// The files that could not be read, and with `explain` all others that are left alone.
    pub left: Vec<Outcome>,
    pub unreadable: Vec<FileId>,
    pub newest_file: FileId,
    /// Whether some partition will still have several small files, or outputs that may be small.
    pub may_leave_work: bool,
    /// Whether some of the tasks only prepare what the policy wants.
    pub put_off: bool,
}

struct Planned {
    candidates: Vec<Candidate>,
    obstacles: Vec<(usize, Obstacle)>,
    plan: Plan,
}

impl Planned {
    /// Keeps the groups whose outputs there is room for, and counts those off.
    fn keep_within(&mut self, room: &mut u64) {
        let too_many = |group: &mut Group| {
            let left = room.checked_sub(worth::cost(&self.candidates, group).div_ceil(group.target).max(1));
            *room = left.unwrap_or(*room);
            left.is_none()
        };
        let files: Vec<_> = self.plan.groups.extract_if(.., too_many).flat_map(|group| group.files).collect();
        self.plan.leave(files, "its outputs would pass the table's max_compacted_files");
    }
}

impl Compactor {
    pub fn plan(&self, table: &Table, planning: &Planning) -> Result<TablePlan> {
        let (mut listing, now) = (self.catalog.list(table, self.cancel())?, Timestamp::now());
        let mut partitions = std::mem::take(&mut listing.partitions);
        let newest_file =
            partitions.iter().flat_map(|partition| &partition.files).map(|file| file.id).max().unwrap_or_default();
        let mut planned = Vec::with_capacity(partitions.len());
        for PartitionFiles { partition, files } in &mut partitions {
            files.retain(|file| (planning.admit)(partition, file));
            let mut candidates: Vec<_> = files.iter().map(|file| candidates::describe(&listing, file)).collect();
            let obstacles =
                candidates::find_obstacles(&self.rewriter, &listing, planning.policy, files, &mut candidates)?;
            planned.push(Planned { plan: planning.policy.plan(&candidates, now), candidates, obstacles });
        }
        let mut maker = TaskMaker { listing: &listing, now, schemas: BTreeMap::new() };

        // Where tiny files fill several outputs, it matters how much they shrink. A trial tells.
        let crowded = partitions.iter().zip(&planned).filter(|(_, planned)| planned.plan.groups.len() > 1);
        let mut groups =
            crowded.flat_map(|(files, planned)| planned.plan.groups.iter().map(move |group| (files, planned, group)));
        let tiny =
            groups.find(|(files, _, group)| group.files.iter().all(|&file| forecast::is_tiny(&files.files[file])));
        let sample = tiny.map(|(files, planned, group)| {
            maker.task(files.partition.clone(), |file| files.files[file].clone(), planned, group)
        });
        if let Some(shrinkage) =
            sample.map(|sample| forecast::shrinkage(&self.rewriter, &sample)).transpose()?.flatten()
        {
            for (files, planned) in partitions.iter().zip(&mut planned) {
                let tiny = planned.candidates.iter_mut().zip(&files.files).filter(|(_, file)| forecast::is_tiny(file));
                tiny.for_each(|(candidate, _)| candidate.weight = (candidate.weight as f64 * shrinkage).ceil() as u64);
                planned.plan = planning.policy.plan(&planned.candidates, now);
            }
        }

        let mut whole = TablePlan { newest_file, ..TablePlan::default() };
        let mut room = planning.most_files.unwrap_or(u64::MAX);
        for (PartitionFiles { partition, mut files }, mut planned) in partitions.into_iter().zip(planned) {
            if self.options.keep_imported_files {
                whole.put_off |= imports::copy_first(&mut planned.plan, &files, &planned.candidates);
            }
            planned.keep_within(&mut room);
            let groups = planned.plan.groups.len();
            let small =
                planned.plan.left.iter().filter(|left| planning.policy.may_merge(planned.candidates[left.0].size));
            whole.may_leave_work |= groups > 0 && groups + small.count() > 1;
            whole.note_left(table, &partition, &files, &planned, planning.explain);
            for group in &planned.plan.groups {
                whole.tasks.push(maker.task(
                    partition.clone(),
                    |file| std::mem::take(&mut files[file]),
                    &planned,
                    group,
                ));
            }
        }
        if planning.explain {
            forecast::check(&self.rewriter, &mut whole.tasks)?;
        }
        Ok(whole)
    }
}

impl TablePlan {
    fn note_left(
        &mut self,
        table: &Table,
        partition: &Partition,
        files: &[DataFile],
        planned: &Planned,
        explain: bool,
    ) {
        let obstacles: BTreeMap<_, _> =
            planned.obstacles.iter().map(|(position, obstacle)| (position, obstacle)).collect();
        for (position, reason) in &planned.plan.left {
            let file = &files[*position];
            let reason = match obstacles.get(position) {
                Some(Obstacle::Unreadable(error)) => {
                    self.unreadable.push(file.id);
                    self.left.push(Outcome::new(table, partition, Status::Failed, error));
                    continue;
                }
                _ if !explain => continue,
                Some(Obstacle::Contract(cause)) => &format!("{cause}; {WAY_OUT}"),
                None => &**reason,
            };
            let name = file.stored.path.strip_prefix(&table.folder).unwrap_or(&file.stored.path);
            let skipped = Outcome::new(table, partition, Status::Skipped, format!("'{name}': {reason}"));
            self.left.push(Outcome { files_processed: 1, rows: file.rows, ..skipped });
        }
    }
}

struct TaskMaker<'a> {
    listing: &'a Listing,
    now: Timestamp,
    /// By schema change, since thousands of tasks may share one.
    schemas: BTreeMap<SnapshotId, Arc<Vec<Column>>>,
}

impl TaskMaker<'_> {
    fn task(
        &mut self,
        partition: Partition,
        file: impl FnMut(usize) -> DataFile,
        planned: &Planned,
        group: &Group,
    ) -> Task {
        let (history, inputs) = (&self.listing.history, group.files.iter().copied().map(file).collect::<Vec<_>>());
        let begins = || inputs.iter().map(|input| input.begin);
        let (begin, drop_before) = match group.kind {
            Kind::Minor => (
                history.merged_begin(
                    begins().min().unwrap_or_default(),
                    begins().max().unwrap_or_default(),
                    inputs.iter().any(|input| input.mapping.is_some()),
                ),
                self.listing.oldest(),
            ),
            Kind::Major => (SnapshotId(i64::MAX), SnapshotId(i64::MAX)),
        };
        let columns = self.schemas.entry(history.last_change(begin)).or_insert_with(|| Arc::new(history.at(begin)));
        Task {
            history: if group.kind == Kind::Minor { History::Kept { begin, drop_before } } else { History::BegunAnew },
            arrangement: Arrangement::TableOrder,
            definition: Arc::clone(&self.listing.definition),
            partition,
            inputs,
            columns: Arc::clone(columns),
            target: group.target,
            forecast: worth::cost(&planned.candidates, group),
            value: worth::value(&planned.candidates, group, self.now),
            reason: group.reason.clone(),
            run: None,
            overlap: None,
        }
    }
}
