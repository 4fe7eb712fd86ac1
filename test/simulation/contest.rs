//! The policies that are compared, each at its defaults and across its knob.

use lake_compactor::model::size::MB;
use lake_compactor::model::{PolicyName, Stated};
use lake_compactor::policy::{ConfiguredPolicy, Policy};

use crate::baselines::{Baseline, Rule};
use crate::lake::{Outcome, run};
use crate::traces::Trace;

/// The top of the default tiers, so that all policies aim at one size.
pub const TARGET: u64 = 200 * MB;

pub const BASELINES: [(&str, Rule); 4] = [
    ("merge everything", Rule::MergeEverything),
    ("fixed tiers", Rule::FixedTiers),
    ("Iceberg", Rule::Iceberg { min_input_files: 5 }),
    ("Lucene", Rule::Lucene { per_tier: 10, floor: 2 * MB }),
];

/// One of our policies, built as `compact_lake` builds it.
#[expect(clippy::expect_used, reason = "the simulator's settings are fixed")]
pub fn build(settings: &Stated) -> Box<dyn Policy> {
    let settings = settings.clone().over(&Stated { target_file_size: Some(TARGET), ..Stated::default() });
    ConfiguredPolicy::new(&settings.or_defaults()).expect("valid settings").policy
}

pub fn ours(trace: &Trace, policy: PolicyName, merge_factor: Option<f64>) -> Outcome {
    let settings = Stated { policy: Some(policy), merge_factor, ..Stated::default() };
    run(trace, build(&settings).as_ref(), |_, _| ())
}

pub fn theirs(trace: &Trace, rule: Rule) -> Outcome {
    run(trace, &Baseline { rule, target: TARGET }, |_, _| ())
}

/// The best that Lucene's policy does on this trace, with both of its knobs tuned to it.
pub fn lucene_frontier(trace: &Trace) -> Vec<Outcome> {
    let floors = [MB / 2, 2 * MB, 16 * MB, 64 * MB];
    let rules = [2, 3, 4, 5, 6, 8, 10, 14, 20]
        .into_iter()
        .flat_map(|per_tier| floors.map(|floor| Rule::Lucene { per_tier, floor }));
    frontier(rules.map(|rule| theirs(trace, rule)).collect())
}

/// The outcomes that no other beats on both counts, by rising file count.
pub fn frontier(mut outcomes: Vec<Outcome>) -> Vec<Outcome> {
    outcomes.sort_by(|a, b| a.mean_files.total_cmp(&b.mean_files).then(a.rewrites.total_cmp(&b.rewrites)));
    outcomes.dedup_by(|next, kept| next.rewrites >= kept.rewrites);
    outcomes
}

/// A frontier's rewrites at a file count, interpolated. Beyond its ends it is the end's, which flatters it
/// where it cannot get down to so few files.
pub fn rewrites_at(frontier: &[Outcome], files: f64) -> f64 {
    let next = frontier.partition_point(|outcome| outcome.mean_files < files);
    let (a, b) = (frontier[next.saturating_sub(1)], frontier[next.min(frontier.len() - 1)]);
    if a.mean_files == b.mean_files {
        return a.rewrites;
    }
    // Geometric, since the curve sags below a straight line.
    a.rewrites * (b.rewrites / a.rewrites).powf((files - a.mean_files) / (b.mean_files - a.mean_files))
}
