//! The bounds that docs/policies.md promises, on simulated ingestion.

mod baselines;
mod contest;
mod keyed;
mod lake;
mod layouts;
mod traces;

use contest::{BASELINES, build, lucene_frontier, ours, rewrites_at, theirs};
use lake_compactor::model::size::MB;
use lake_compactor::model::{PolicyName, Stated};
use lake_compactor::policy::Policy;
use traces::{Flush, HOUR, MINUTE, Trace};

fn policy(name: PolicyName) -> Box<dyn Policy> {
    build(&Stated { policy: Some(name), ..Stated::default() })
}

#[test]
fn tiers_rewrite_a_steady_stream_at_most_3_3_times_and_keep_at_most_45_small_files() {
    let [steady, ..] = traces::all(1);
    let outcome = lake::run(&steady, policy(PolicyName::Tiered).as_ref(), |_, files| {
        assert!(files.iter().filter(|file| file.size < 50 * MB).count() <= 45);
    });
    assert!((1.0..=3.3).contains(&outcome.rewrites), "{outcome:?}");
}

#[test]
fn no_flush_sets_off_a_storm_of_merges() {
    let [steady, _, daily_cycle, ..] = traces::all(1);
    for name in [PolicyName::Tiered, PolicyName::Adaptive] {
        for trace in [&steady, &daily_cycle] {
            let mut most = 0;
            lake::run(trace, policy(name).as_ref(), |groups, _| most = most.max(groups.len()));
            assert!((1..=2).contains(&most), "{name:?} on {}: {most} merges at once", trace.name);
        }
    }
}

#[test]
fn no_output_passes_its_target_and_every_partition_is_finished_in_the_end() {
    for name in [PolicyName::Tiered, PolicyName::Adaptive] {
        let [.., mut late_data, _] = traces::all(1);
        // Long enough for the slowest partition to count as quiet.
        late_data.seconds += 49 * HOUR;
        let (policy, mut last_seen) = (policy(name), std::collections::HashMap::new());
        lake::run(&late_data, policy.as_ref(), |_, files| {
            assert!(files.iter().all(|file| file.size <= contest::TARGET));
            last_seen.insert(files[0].first_written, files.iter().filter(|file| policy.may_merge(file.size)).count());
        });
        assert_eq!(last_seen.len(), 12);
        // What is left are files that the next smaller ones would hardly grow.
        assert!(last_seen.values().all(|&small| small <= 4), "{name:?}: {last_seen:?}");
    }
}

#[test]
fn no_baseline_beats_the_adaptive_policy_on_both_rewrites_and_files() {
    for trace in (1..=3).flat_map(traces::all) {
        let adaptive = ours(&trace, PolicyName::Adaptive, None);
        for (name, rule) in BASELINES {
            let other = theirs(&trace, rule);
            let holds_its_own = adaptive.rewrites < other.rewrites || adaptive.mean_files < other.mean_files;
            assert!(holds_its_own, "{name} on {}: {other:?} against {adaptive:?}", trace.name);
        }
    }
}

#[test]
fn adaptive_rewrites_a_quarter_less_than_tuned_lucene_in_bursts_and_when_going_quiet() {
    for [_, bursty, _, going_quiet, ..] in (1..=3).map(traces::all) {
        for trace in [bursty, going_quiet] {
            let adaptive = ours(&trace, PolicyName::Adaptive, None);
            let lucene = rewrites_at(&lucene_frontier(&trace), adaptive.mean_files);
            assert!(adaptive.rewrites <= 0.75 * lucene, "{}: {adaptive:?} against {lucene}", trace.name);
        }
    }
}

#[test]
fn a_larger_merge_factor_means_fewer_rewrites_and_more_files() {
    for trace in traces::all(1) {
        let [eager, patient] = [3.0, 16.0].map(|factor| ours(&trace, PolicyName::Adaptive, Some(factor)));
        assert!(patient.rewrites < eager.rewrites, "{}", trace.name);
        assert!(patient.mean_files > eager.mean_files && patient.peak_files > eager.peak_files, "{}", trace.name);
    }
}

/// test/python/test_compact_lake.py holds a real lake to the same figures.
#[test]
fn the_replayed_trace_has_its_recorded_figures() {
    #[derive(serde::Deserialize)]
    struct Replay {
        flush_bytes: u64,
        target: u64,
        flushing_minutes: Vec<(u64, u64)>,
        minutes: u64,
        rewrites: f64,
        mean_files: f64,
        peak_files: usize,
    }
    let replay: Replay = serde_json::from_str(include_str!("replay.json")).unwrap();
    let minutes = replay.flushing_minutes.iter().flat_map(|&(start, end)| start..end);
    let flush = |minute| Flush { second: minute * MINUTE, bytes: replay.flush_bytes, ..Flush::default() };
    let trace = Trace { name: "replay", flushes: minutes.map(flush).collect(), seconds: replay.minutes * MINUTE };
    let policy = build(&Stated { target_file_size: Some(replay.target), ..Stated::default() });
    let outcome = lake::run(&trace, policy.as_ref(), |_, _| ());
    let rounded = |figure: f64| (figure * 100.0).round() / 100.0;
    assert_eq!(
        (rounded(outcome.rewrites), rounded(outcome.mean_files), outcome.peak_files),
        (replay.rewrites, replay.mean_files, replay.peak_files)
    );
}
