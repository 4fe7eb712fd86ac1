//! Merges files once they would grow by enough, and asks for less growth the less likely more files are to come.
//!
//! As in ClickHouse's merge selector, a merge is judged by its growth: the output's size over its largest input's.
//! A byte that always grows g times reaches the target in log_g steps, with about g files waiting at each.

use std::time::Duration;

use super::ingestion::INSTANT;
use super::packing::Bin;
use super::{BinPack, Ingestion, Policy};
use crate::model::size::show;
use crate::model::{Candidate, Plan, Timestamp, span};

/// Files count as at least this share of the target: below it, a merge costs its commit rather than its bytes.
const FLOOR: f64 = 1.0 / 2000.0;
/// Files that arrive at random keep a run waiting this many times its pace in one case of twenty.
/// A longer silence is taken as a sign that the stream has slowed or stopped.
const OVERDUE: f64 = 3.0;

#[derive(Clone, Debug, PartialEq)]
pub struct Adaptive {
    /// The growth asked of a merge on a steady stream. More means fewer rewrites and more files.
    pub merge_factor: f64,
    pub sizes: BinPack,
}

/// The smallest files of a bin, up to some size.
struct Run {
    bytes: f64,
    largest: f64,
    first_written: Timestamp,
    last_written: Timestamp,
}

impl Run {
    fn growth(&self) -> f64 {
        self.bytes / self.largest
    }

    /// The seconds that it took, at this run's own rate, to write as much as its largest file.
    fn pace(&self) -> f64 {
        let seconds = self.last_written.since(self.first_written).as_secs_f64();
        (seconds / (self.growth() - 1.0)).max(INSTANT.as_secs_f64())
    }
}

impl Adaptive {
    pub const DEFAULT_MERGE_FACTOR: f64 = 8.0;

    fn growth_wanted(&self, run: &Run, silence: Duration) -> f64 {
        // Equal steps that end on the target: a merge that stops just short of it is one rewrite too many.
        let way = self.sizes.target as f64 / run.largest;
        let step = way.powf(1.0 / way.log(self.merge_factor).round().max(1.0));
        let overdue = silence.as_secs_f64() / (run.pace() * OVERDUE);
        step / overdue.max(1.0)
    }

    /// Merges the longest run that is due, so that the smallest files skip the steps between.
    fn merge_due_run(&self, files: &[Candidate], mut bin: Vec<usize>, ingestion: &Ingestion, plan: &mut Plan) {
        bin.sort_by_key(|&file| files[file].weight);
        let floor = self.sizes.target as f64 * FLOOR;
        let Candidate { first_written, last_written, .. } = files[bin[0]];
        let mut run = Run { bytes: 0.0, largest: 0.0, first_written, last_written };
        let (mut weight, mut due) = (0, None);
        for (count, file) in (1..).zip(bin.iter().map(|&file| &files[file])) {
            weight += file.weight;
            run.largest = floor.max(file.weight as f64);
            run.bytes += run.largest;
            run.first_written = run.first_written.min(file.first_written);
            run.last_written = run.last_written.max(file.last_written);
            if count >= self.sizes.fewest_inputs() && self.sizes.outgrows(file, weight) {
                let wanted = self.growth_wanted(&run, ingestion.silence);
                if run.growth() >= wanted {
                    due = Some((count, file.size, wanted));
                }
            }
        }
        let waiting = bin.split_off(due.map_or(0, |(count, ..)| count));
        if let Some((_, size, wanted)) = due {
            let reason = format!(
                "enough files of up to {} have gathered: {} after the last write, a merge must grow them {:.1} times",
                show(size),
                span::show(ingestion.silence),
                wanted.max(1.0),
            );
            plan.groups.push(self.sizes.group(bin, reason));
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
            self.merge_due_run(files, bin.files, ingestion, &mut plan);
        }
        plan
    }
}

impl Policy for Adaptive {
    fn plan(&self, files: &[Candidate], now: Timestamp) -> Plan {
        self.sizes.settle_stream(files, now, |files, ingestion| self.merge_due_bins(files, ingestion))
    }

    fn may_merge(&self, size: u64) -> bool {
        self.sizes.may_merge(size)
    }
}
