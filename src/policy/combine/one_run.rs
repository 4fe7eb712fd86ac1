//! On a table with keys, joins the groups of a partition, so that all their outputs form one run.
//!
//! Each group that is sorted by itself gives a file that spans the whole key, and a filter then reads every one.

use crate::model::{Candidate, Group, Kind, Plan};
use crate::policy::packing::Bin;

/// A group is offered to this many runs at most, so that joining stays linear where history keeps all apart.
const OPEN_RUNS: usize = 32;

struct Joined {
    group: Group,
    bin: Bin,
    parts: usize,
}

impl Joined {
    fn may_take(&self, files: &[Candidate], positions: &[usize], most_bytes: u64) -> bool {
        let weight: u64 = positions.iter().map(|&file| files[file].weight_in(self.group.kind)).sum();
        let history_allows =
            |file: &Candidate| file.era == files[self.bin.files[0]].era && !self.bin.shares_rows_with(file);
        self.bin.bytes().saturating_add(weight) <= most_bytes
            && files[positions[0]].uncast == files[self.bin.files[0]].uncast
            && (self.group.kind == Kind::Major || positions.iter().all(|&file| history_allows(&files[file])))
    }

    fn take(&mut self, files: &[Candidate], positions: &[usize]) {
        for &position in positions {
            self.bin.add(position, &files[position], self.group.kind);
        }
        self.parts += 1;
    }
}

/// Joins groups of one kind and one target, as far as history and `most_bytes` for each group allow.
/// Groups that reorganize stay as they are, since their policy has already chosen them by their keys.
pub fn join_into_runs(files: &[Candidate], plan: &mut Plan, most_bytes: u64) {
    let mut runs: Vec<Joined> = Vec::new();
    for group in plan.groups.extract_if(.., |group| !group.reorganizes) {
        let fits = |run: &&mut Joined| {
            run.group.kind == group.kind
                && run.group.target == group.target
                && run.may_take(files, &group.files, most_bytes)
        };
        match runs.iter_mut().rev().take(OPEN_RUNS).find(fits) {
            Some(run) => run.take(files, &group.files),
            None => {
                let bin = Bin::of(files, group.files.iter().copied(), group.kind);
                runs.push(Joined { group, bin, parts: 1 });
            }
        }
    }

    // A spare file would otherwise merge with one of the run's outputs next, which would then span the whole key.
    for spare in std::mem::take(&mut plan.spare) {
        let fits = |run: &&mut Joined| {
            run.parts > 1 && run.group.kind == Kind::Minor && run.may_take(files, &[spare], most_bytes)
        };
        if let Some(run) = runs.iter_mut().rev().take(OPEN_RUNS).find(fits) {
            run.take(files, &[spare]);
            plan.left.retain(|&(file, _)| file != spare);
        }
    }

    for Joined { mut group, bin, parts } in runs {
        if parts > 1 {
            group.files = bin.files;
            group.files.sort_unstable();
            group.reason =
                format!("{}; they are sorted together, so that the outputs do not overlap", group.reason).into();
        }
        plan.groups.push(group);
    }
}
