//! Folds merges that would follow one another into one, so that a call writes each byte once and leaves nothing due.

use super::packing::Bin;
use crate::model::{Candidate, Group, Kind, Plan};

/// Each round grows its outputs by a factor, so plans settle in a few. The limit keeps odd ones linear.
const ROUNDS: usize = 8;

/// Plans with `step`, then again on the files that this would leave, until nothing more is due.
/// `step` plans minor compactions only.
pub fn settle(files: &[Candidate], step: impl Fn(&[Candidate]) -> Plan) -> Plan {
    settle_within(ROUNDS, files, &step)
}

fn settle_within(rounds: usize, files: &[Candidate], step: &dyn Fn(&[Candidate]) -> Plan) -> Plan {
    let first = step(files);
    if first.groups.is_empty() || rounds == 1 {
        return first;
    }
    // An output stands where its first input stood.
    let mut origins: Vec<(usize, Option<&Group>)> = first.left.iter().map(|&(file, _)| (file, None)).collect();
    origins.extend(first.groups.iter().map(|group| (group.files[0], Some(group))));
    origins.sort_unstable_by_key(|&(position, _)| position);
    let output = |group: &Group| Bin::of(files, group.files.iter().copied(), Kind::Minor).into_output(files);
    let after: Vec<_> =
        origins.iter().map(|&(file, group)| group.map_or_else(|| files[file].clone(), output)).collect();

    let next = settle_within(rounds - 1, &after, step);
    let mut plan = Plan::default();
    for group in next.groups {
        let mut inputs = Vec::new();
        for &file in &group.files {
            match origins[file] {
                (_, Some(earlier)) => inputs.extend(&earlier.files),
                (file, None) => inputs.push(file),
            }
        }
        inputs.sort_unstable();
        plan.groups.push(Group { files: inputs, ..group });
    }
    for (file, reason) in next.left {
        match origins[file] {
            (_, Some(earlier)) => plan.groups.push(earlier.clone()),
            (file, None) => plan.left.push((file, reason)),
        }
    }
    plan.groups.sort_unstable_by_key(|group| group.files[0]);
    plan
}
