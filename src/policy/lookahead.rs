//! Folds merges that would follow one another into one, so that a call writes each byte once and leaves nothing due.

use super::packing::Bin;
use crate::model::{Candidate, Group, Kind, Plan};

/// Each round grows its outputs by a factor, so a few are enough. The limit keeps odd plans linear.
const ROUNDS: usize = 8;

/// What a file of the next round stands for.
enum NextRoundFile<'a> {
    File(usize),
    OutputOf(&'a Group),
}

impl NextRoundFile<'_> {
    /// Its files in this round.
    fn files(&self) -> &[usize] {
        match self {
            Self::File(file) => std::slice::from_ref(file),
            Self::OutputOf(group) => &group.files,
        }
    }

    fn candidate(&self, files: &[Candidate]) -> Candidate {
        match self {
            Self::File(file) => files[*file].clone(),
            Self::OutputOf(group) => Bin::of(files, group.files.iter().copied(), Kind::Minor).into_output(files),
        }
    }
}

/// Plans one round, then another on the files that this would leave, until nothing more is due.
/// `plan_round` plans minor compactions only.
pub fn fold_rounds(files: &[Candidate], plan_round: impl Fn(&[Candidate]) -> Plan) -> Plan {
    fold_up_to(ROUNDS, files, &plan_round)
}

fn fold_up_to(rounds: usize, files: &[Candidate], plan_round: &dyn Fn(&[Candidate]) -> Plan) -> Plan {
    let first = plan_round(files);
    if first.groups.is_empty() || rounds == 1 {
        return first;
    }
    let mut sources: Vec<NextRoundFile> = first.left.iter().map(|&(file, _)| NextRoundFile::File(file)).collect();
    sources.extend(first.groups.iter().map(NextRoundFile::OutputOf));
    // An output stands where its first input stood.
    sources.sort_unstable_by_key(|source| source.files()[0]);
    let files_after: Vec<Candidate> = sources.iter().map(|source| source.candidate(files)).collect();
    let later = fold_up_to(rounds - 1, &files_after, plan_round);

    let mut plan = Plan::default();
    for group in later.groups {
        let inputs = group.files.iter().flat_map(|&file| sources[file].files()).copied().collect();
        plan.groups.push(Group::new(group.kind, inputs, group.target, group.reason));
    }
    for (file, reason) in later.left {
        match sources[file] {
            NextRoundFile::File(file) => plan.left.push((file, reason)),
            NextRoundFile::OutputOf(group) => plan.groups.push(group.clone()),
        }
    }
    for file in later.spare {
        if let NextRoundFile::File(file) = sources[file] {
            plan.spare.push(file);
        }
    }
    plan.groups.sort_unstable_by_key(|group| group.files[0]);
    plan
}
