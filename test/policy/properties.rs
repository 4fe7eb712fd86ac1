//! What holds for every policy, on random partitions and on very large ones.

use std::sync::Arc;

use fastrand::Rng;
use lake_compactor::model::size::{KB, MB};
use lake_compactor::model::{Candidate, Group, Kind, Plan, PolicyName, Stated};
use lake_compactor::policy::{ConfiguredPolicy, Policy, worth};

use crate::files::*;

fn policies(major: bool) -> impl Iterator<Item = Box<dyn Policy>> {
    [PolicyName::Adaptive, PolicyName::Tiered, PolicyName::BinPack].into_iter().flat_map(move |name| {
        let settings =
            Stated { policy: Some(name), major: Some(major), target_file_size: Some(200 * MB), ..Stated::default() };
        ConfiguredPolicy::new(&settings.or_defaults()).map(|chosen| chosen.policy)
    })
}

fn random_partition(random: &mut Rng) -> Vec<Candidate> {
    let (odd, mut second, mut era) = (random.f64().powi(3), 0, 0);
    let (scale, count) = (random.f64() * 5.5, random.usize(..80));
    let file = |_| {
        second += random.u64(..120);
        era += u32::from(random.f64() < odd / 4.0);
        let size = (KB as f64 * 10f64.powf(scale + random.f64() * (5.5 - scale))) as u64;
        let deleted = if random.f64() < odd { random.u64(..=1000) } else { 0 };
        let unmergeable = deleted > 0 && random.f64() < odd;
        let file = Candidate { weight: size - KB, footer: KB, era, deleted, unmergeable, ..file(size, second) };
        if random.f64() < odd { holding(file, [random.u64(..20)]) } else { file }
    };
    (0..count).map(file).collect()
}

fn assert_sound(files: &[Candidate], plan: &Plan) {
    let grouped = plan.groups.iter().flat_map(|group| group.files.iter().map(|&file| (file, &group.reason)));
    let mut seen: Vec<_> = grouped.chain(plan.left.iter().map(|(file, reason)| (*file, reason))).collect();
    seen.sort_unstable_by_key(|&(file, _)| file);
    assert!(seen.iter().map(|&(file, _)| file).eq(0..files.len()), "each file is named once");
    assert!(seen.iter().all(|(_, reason)| !reason.is_empty()));
    for group in &plan.groups {
        assert!(group.files.is_sorted());
        assert!(group.files.len() == 1 || worth::cost(files, group) <= group.target, "{group:?}");
        if group.kind == Kind::Minor {
            let inputs = || group.files.iter().map(|&file| &files[file]);
            assert!(group.files.len() > 1);
            assert!(inputs().all(|file| !file.unmergeable && file.era == files[group.files[0]].era));
            let ids: u64 = inputs().flat_map(|file| &file.row_ids).map(|ids| ids.len()).sum();
            assert_eq!(output(files, group).row_ids.map_or(0, |ids| ids.len()), ids, "a row is there twice");
        }
    }
}

fn output(files: &[Candidate], group: &Group) -> Candidate {
    let mut output = files[group.files[0]].clone();
    for input in group.files[1..].iter().map(|&file| &files[file]) {
        output.weight += input.weight;
        output.last_written = output.last_written.max(input.last_written);
        if let Some(ids) = &input.row_ids {
            *Arc::make_mut(output.row_ids.get_or_insert_default()) |= ids.as_ref();
        }
    }
    Candidate { size: output.weight + output.footer, ..output }
}

fn apply(files: &[Candidate], plan: &Plan) -> Vec<Candidate> {
    let mut after: Vec<_> = plan.left.iter().map(|&(file, _)| (file, files[file].clone())).collect();
    after.extend(plan.groups.iter().map(|group| (group.files[0], output(files, group))));
    after.sort_by_key(|&(position, _)| position);
    after.into_iter().map(|(_, file)| file).collect()
}

#[test]
fn every_plan_keeps_the_contract_and_the_target_and_explains_each_file() {
    let mut random = Rng::with_seed(1);
    for policy in policies(true).chain(policies(false)) {
        for _ in 0..1000 {
            let files = random_partition(&mut random);
            assert_sound(&files, &policy.plan(&files, at(random.u64(..3 * HOUR))));
        }
    }
}

#[test]
fn a_second_plan_on_a_quiet_partition_does_nothing() {
    let mut random = Rng::with_seed(2);
    for policy in policies(false) {
        for _ in 0..2000 {
            let files = random_partition(&mut random);
            let after = apply(&files, &policy.plan(&files, at(100 * HOUR)));
            assert_eq!(policy.plan(&after, at(100 * HOUR)).groups, []);
        }
    }
}

/// A policy that compared each file with each would not get through these.
#[test]
fn a_hundred_thousand_files_are_planned_however_they_are_kept_apart() {
    let shapes: [fn(u64) -> Candidate; 5] = [
        |number| file(10 * KB, number),
        |number| Candidate { era: number as u32, ..file(KB, number) },
        |number| holding(file(KB, number), [0]),
        |number| holding(file(110 * MB, number), [number << 16]),
        |number| file(if number % 100 == 0 { 5 * MB } else { 110 * MB }, number),
    ];
    for shape in shapes {
        let files: Vec<_> = (0..100_000).map(shape).collect();
        for policy in policies(true) {
            assert_sound(&files, &policy.plan(&files, just_after(&files)));
        }
    }
}
