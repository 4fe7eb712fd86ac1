//! Merges files once they would grow by enough, and asks for less growth the less likely more files are to come.
//!
//! As in ClickHouse's merge selector, a merge is judged by its growth: the output's size over its largest input's.
//! A byte that always grows g times reaches the target in log_g steps, with about g files waiting at each.

use std::time::Duration;

use super::bin_pack::BinPack;
use crate::model::size::show;
use crate::model::{Candidate, Plan, Timestamp, span};
use crate::policy::contract::Policy;
use crate::policy::ingestion::{INSTANT, Ingestion};
use crate::policy::packing::Bin;

/// Files count as at least this share of the target: below it, a merge costs its commit rather than its bytes.
const FLOOR: f64 = 1.0 / 2000.0;
/// Files that arrive at random keep a merge waiting this many times its pace in one case of twenty.
/// A longer silence is taken as a sign that the stream has slowed or stopped.
const OVERDUE: f64 = 3.0;

/// The default policy.
#[derive(Clone, Debug, PartialEq)]
pub struct Adaptive {
    /// The growth asked of a merge on a steady stream. More means fewer rewrites and more files.
    pub merge_factor: f64,
    pub sizes: BinPack,
}

/// The smallest files of a bin, up to some size.
struct SmallestFiles {
    bytes: f64,
    largest: f64,
    first_written: Timestamp,
    last_written: Timestamp,
}

/// The smallest files of a bin are due for a merge.
struct DueFiles {
    count: usize,
    growth_wanted: f64,
}

impl SmallestFiles {
    /// Files come smallest first.
    fn add(&mut self, file: &Candidate, floor: f64) {
        self.largest = floor.max(file.weight as f64);
        self.bytes += self.largest;
        self.first_written = self.first_written.min(file.first_written);
        self.last_written = self.last_written.max(file.last_written);
    }

    fn growth(&self) -> f64 {
        self.bytes / self.largest
    }

    /// The seconds that it took, at these files' own rate, to write as much as its largest file.
    fn pace(&self) -> f64 {
        let seconds = self.last_written.since(self.first_written).as_secs_f64();
        (seconds / (self.growth() - 1.0)).max(INSTANT.as_secs_f64())
    }
}

impl Adaptive {
    fn growth_wanted(&self, smallest: &SmallestFiles, silence: Duration) -> f64 {
        // Equal steps that end on the target: a merge that stops just short of it is one rewrite too many.
        let growth_to_target = self.sizes.target as f64 / smallest.largest;
        let steps = growth_to_target.log(self.merge_factor).round().max(1.0);
        let growth_of_a_step = growth_to_target.powf(1.0 / steps);
        let overdue = silence.as_secs_f64() / (smallest.pace() * OVERDUE);
        growth_of_a_step / overdue.max(1.0)
    }

    /// The most files that are due together, so that the smallest skip the steps between.
    fn most_that_are_due(&self, files: &[Candidate], smallest_first: &[usize], silence: Duration) -> Option<DueFiles> {
        let floor = self.sizes.target as f64 * FLOOR;
        let Candidate { first_written, last_written, .. } = files[smallest_first[0]];
        let mut smallest = SmallestFiles { bytes: 0.0, largest: 0.0, first_written, last_written };
        let mut weight = 0;
        let mut due = None;
        for (count, &position) in (1..).zip(smallest_first) {
            let file = &files[position];
            weight += file.weight;
            smallest.add(file, floor);
            if count >= self.sizes.fewest_inputs() && self.sizes.outgrows(file, weight) {
                let growth_wanted = self.growth_wanted(&smallest, silence);
                if smallest.growth() >= growth_wanted {
                    due = Some(DueFiles { count, growth_wanted });
                }
            }
        }
        due
    }

    fn merge_due_files(&self, files: &[Candidate], mut waiting: Vec<usize>, ingestion: &Ingestion, plan: &mut Plan) {
        waiting.sort_by_key(|&file| files[file].weight);
        if let Some(due) = self.most_that_are_due(files, &waiting, ingestion.silence) {
            let largest = &files[waiting[due.count - 1]];
            let reason = format!(
                "enough files of up to {} have gathered: {} after the last write, a merge must grow them {:.1} times",
                show(largest.size),
                span::show(ingestion.silence),
                due.growth_wanted.max(1.0),
            );
            plan.groups.push(self.sizes.group(waiting.drain(..due.count).collect(), reason));
        }
        let reason = format!(
            "more files are expected (the partition takes in {} an hour), so merging now would mean rewriting it again; \
             it is due when more have come, and at the latest after {} without a write",
            show((ingestion.bytes_per_second * 3600.0) as u64),
            span::show(ingestion.quiet_after),
        );
        plan.leave(waiting, reason);
    }

    fn merge_due_bins(&self, files: &[Candidate], ingestion: &Ingestion) -> Plan {
        let mut plan = Plan::default();
        let chosen = self.sizes.choose(files, &mut plan);
        let bins = self.sizes.bins(files, &chosen, &mut plan);
        let (full, open): (Vec<Bin>, Vec<Bin>) = bins.into_iter().partition(|bin| bin.is_full(self.sizes.target));
        for bin in full {
            let reason = format!("small files fill the target of {}", show(self.sizes.target));
            plan.groups.push(self.sizes.group(bin.files, reason));
        }
        for bin in open {
            self.merge_due_files(files, bin.files, ingestion, &mut plan);
        }
        plan
    }
}

impl Policy for Adaptive {
    fn plan(&self, files: &[Candidate], now: Timestamp) -> Plan {
        self.sizes.plan_stream(files, now, |files, ingestion| self.merge_due_bins(files, ingestion))
    }

    fn may_merge(&self, size: u64) -> bool {
        self.sizes.may_merge(size)
    }
}
