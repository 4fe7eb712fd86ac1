//! Size tiers, after Lucene: a file merges with others of its tier, once there are enough of them.

use super::bin_pack::BinPack;
use crate::model::size::show;
use crate::model::{Candidate, Plan, Tier, Timestamp, span};
use crate::policy::contract::Policy;
use crate::policy::ingestion::Ingestion;

/// A tier is due with this many files, however far they are from filling its target.
const TOO_MANY: usize = 25;

/// Merges small files tier by tier, each tier into the size of the next.
#[derive(Clone, Debug, PartialEq)]
pub struct Tiered {
    /// Each tier is a plain merge of its own range of sizes.
    tiers: Vec<BinPack>,
    /// All tiers as one, with the top tier's target.
    whole: BinPack,
}

impl Tiered {
    /// The tiers, in ascending order, replace the maximum and the target of `sizes`.
    pub fn new(tiers: &[Tier], sizes: &BinPack) -> Self {
        let mut whole = BinPack { max_file_size: 0, ..sizes.clone() };
        let mut ranges = Vec::new();
        for tier in tiers {
            let min_file_size = whole.max_file_size.max(sizes.min_file_size);
            whole.max_file_size = tier.max_file_size;
            whole.target = tier.target_file_size;
            ranges.push(BinPack { min_file_size, ..whole.clone() });
        }
        Self { tiers: ranges, whole }
    }

    /// The sizes that count as small in any tier.
    pub fn sizes(&self) -> &BinPack {
        &self.whole
    }

    fn merge_due_tiers(&self, files: &[Candidate], ingestion: &Ingestion) -> Plan {
        let mut plan = Plan::default();
        let small = self.whole.choose(files, &mut plan);
        for tier in &self.tiers {
            let chosen: Vec<_> = small.iter().copied().filter(|&file| tier.may_merge(files[file].size)).collect();
            for bin in tier.bins(files, &chosen, &mut plan) {
                let range = tier.range();
                let target = show(tier.target);
                if bin.is_full(tier.target) {
                    let reason = format!("files {range} fill their tier's target of {target}");
                    plan.groups.push(tier.group(bin.files, reason));
                } else if bin.files.len() >= TOO_MANY {
                    plan.groups.push(tier.group(bin.files, format!("there are {TOO_MANY} or more files {range}")));
                } else {
                    let reason = format!(
                        "its tier (files {range}) has {} in {} files, and is due at {target}, at {TOO_MANY} files, \
                         or after {} without a write",
                        show(bin.bytes()),
                        bin.files.len(),
                        span::show(ingestion.quiet_after),
                    );
                    plan.leave(bin.files, reason);
                }
            }
        }
        plan
    }
}

impl Policy for Tiered {
    fn plan(&self, files: &[Candidate], now: Timestamp) -> Plan {
        self.whole.plan_stream(files, now, |files, ingestion| self.merge_due_tiers(files, ingestion))
    }

    fn may_merge(&self, size: u64) -> bool {
        self.whole.may_merge(size)
    }
}
