//! Keeps a table that is being written to in its layout, by merging runs of like size.
//!
//! To fold each new file into the big run would rewrite the whole table at every call. So runs are merged only once
//! together they are several times the largest of them, and a row is rewritten a logarithmic number of times.

use crate::model::{Candidate, Group, Plan, Timestamp};
use crate::policy::contract::{Policy, plan_without};
use crate::policy::ingestion::Ingestion;
use crate::policy::layout::{Layout, Majors, MeasuredPartition, OverlapSet, plan_layout};

/// The growth that is asked of a merge of runs while a filter still skips most files.
const PATIENT_GROWTH: f64 = 3.8;
/// The growth that is asked where a filter reads more than `CROWDED` of the files.
const EAGER_GROWTH: f64 = 1.9;
/// The growth that is asked once no more files are expected.
const QUIET_GROWTH: f64 = 1.5;
const CROWDED: f64 = 0.4;
/// A partition of fewer target sizes than this has too few files for a filter to skip most of them.
const FEWEST_TARGETS: u64 = 2;

const WAITING: &str = "it overlaps other files, but too few rows have gathered in smaller runs to rewrite it for them";

/// A policy of merges that also keeps the table's layout.
pub struct WithReorganizing {
    /// It gets the files that need no reorganizing.
    pub merges: Box<dyn Policy>,
    pub layout: Layout,
}

impl WithReorganizing {
    fn plan_with(&self, layout: &Layout, files: &[Candidate], now: Timestamp) -> Plan {
        let mut plan = plan_layout(layout, files, |measured| due_runs(measured, now), WAITING);

        // A merge with new files would widen a file of a run again, so only the run's small files are offered.
        let is_offered = |file: &Candidate| file.run.is_none() || file.size < layout.target / 2;
        let mut offered = vec![false; files.len()];
        for (file, _) in
            plan.left.extract_if(.., |(file, _)| self.merges.may_merge(files[*file].size) && is_offered(&files[*file]))
        {
            offered[file] = true;
        }
        let merges = plan_without(files, |file| !offered[file], |view| self.merges.plan(view, now));
        plan.groups.extend(merges.groups);
        plan.left.extend(merges.left);
        plan.spare = merges.spare;
        plan
    }
}

fn growth_wanted(measured: &MeasuredPartition, now: Timestamp) -> f64 {
    let files = measured.files;
    let bytes: u64 = files.iter().map(|file| file.weight).sum();
    let is_crowded = measured.coverage.avoidable_overlap() > CROWDED * files.len() as f64;
    if Ingestion::of(files, now).is_quiet() {
        QUIET_GROWTH
    } else if is_crowded && bytes / FEWEST_TARGETS >= measured.layout.target {
        EAGER_GROWTH
    } else {
        PATIENT_GROWTH
    }
}

/// Tries the largest runs first, so that the smallest skip the steps between.
fn due_runs(measured: &MeasuredPartition, now: Timestamp) -> Vec<Group> {
    let wanted = growth_wanted(measured, now);
    let mut groups = Vec::new();
    let mut taken = vec![false; measured.files.len()];
    for largest_run in measured.run_sizes().into_iter().rev() {
        let sets: Vec<OverlapSet> =
            measured.overlap_sets(|file| !taken[file] && measured.run_size(file) <= largest_run, 0.0);
        for set in sets {
            let growth = measured.growth(&set);
            if growth < wanted || !measured.is_worth_rewriting(&set) {
                continue;
            }
            for &file in &set.files {
                taken[file] = true;
            }
            let reason = format!("runs of like size overlap: together they are {growth:.1} times the largest");
            groups.push(measured.group(set.files, &reason));
        }
    }
    groups
}

impl Policy for WithReorganizing {
    fn plan(&self, files: &[Candidate], now: Timestamp) -> Plan {
        self.plan_with(&self.layout, files, now)
    }

    fn plan_minor(&self, files: &[Candidate], now: Timestamp) -> Plan {
        self.plan_with(&Layout { majors: Majors::Never, ..self.layout.clone() }, files, now)
    }

    fn may_merge(&self, size: u64) -> bool {
        self.merges.may_merge(size)
    }

    fn layout(&self) -> Option<&Layout> {
        Some(&self.layout)
    }
}
