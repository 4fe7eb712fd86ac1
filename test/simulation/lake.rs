//! A lake of metadata alone, which takes a trace's flushes and carries out a policy's plans.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use lake_compactor::model::size::KB;
use lake_compactor::model::{Candidate, Group, Kind, Timestamp};
use lake_compactor::policy::Policy;
use roaring::RoaringTreemap;

use crate::traces::{Flush, MINUTE, Trace};

/// A simulated row stands for this many bytes of real ones.
const ROW: u64 = 10 * KB;

#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    /// Bytes written by compaction, for each byte flushed.
    pub rewrites: f64,
    /// Live files of all partitions and sizes, counted each minute after the policy has run.
    pub mean_files: f64,
    pub peak_files: usize,
}

/// Calls the policy on every partition once a minute. `watch` sees each plan's groups, and the files that they leave.
pub fn run(trace: &Trace, policy: &dyn Policy, mut watch: impl FnMut(&[Group], &[Candidate])) -> Outcome {
    let has_updates = trace.flushes.iter().any(|flush| flush.updates > 0.0);
    let mut partitions = Vec::<Partition>::new();
    let mut flushes = trace.flushes.iter().peekable();
    let mut random = Rng::with_seed(0);
    let (mut written, mut counts) = (0, Vec::new());
    for second in (1..trace.seconds).step_by(MINUTE as usize) {
        while let Some(flush) = flushes.next_if(|flush| flush.second < second) {
            partitions.resize_with(partitions.len().max(flush.partition + 1), Partition::default);
            partitions[flush.partition].append(flush, has_updates, &mut random);
        }
        for partition in &mut partitions {
            let groups = policy.plan(&partition.files, at(second)).groups;
            written += partition.compact(&groups, at(second));
            watch(&groups, &partition.files);
        }
        counts.push(partitions.iter().map(|partition| partition.files.len()).sum::<usize>());
    }
    Outcome {
        rewrites: written as f64 / trace.flushes.iter().map(|flush| flush.bytes).sum::<u64>() as f64,
        mean_files: counts.iter().sum::<usize>() as f64 / counts.len() as f64,
        peak_files: counts.into_iter().max().unwrap_or(0),
    }
}

fn at(second: u64) -> Timestamp {
    Timestamp::default().plus(Duration::from_secs(second))
}

#[derive(Default)]
struct Partition {
    files: Vec<Candidate>,
    /// The ids of each file's live rows.
    live: Vec<RoaringTreemap>,
    next_row_id: u64,
}

impl Partition {
    fn append(&mut self, flush: &Flush, with_row_ids: bool, random: &mut Rng) {
        let rows = flush.bytes.div_ceil(ROW);
        let mut ids = RoaringTreemap::new();
        for _ in 0..self.next_row_id.min((rows as f64 * flush.updates) as u64) {
            // Recent rows are the likeliest to change: half of the updates fall on the newest eighth.
            let id = self.next_row_id - 1 - (random.f64().powi(3) * self.next_row_id as f64) as u64;
            if let Some(file) = self.live.iter_mut().position(|live| live.remove(id)) {
                self.files[file].deleted += 1;
            }
            ids.insert(id);
        }
        let end = self.next_row_id + rows - ids.len();
        ids.insert_range(self.next_row_id..end);
        self.next_row_id = end;
        self.files.push(fresh(flush.bytes, &ids, with_row_ids, at(flush.second)));
        self.live.push(ids);
    }

    /// Returns the bytes written.
    fn compact(&mut self, groups: &[Group], now: Timestamp) -> u64 {
        if groups.is_empty() {
            return 0;
        }
        let mut slots: Vec<_> = self.files.drain(..).zip(self.live.drain(..)).map(|file| vec![file]).collect();
        let mut written = 0;
        for group in groups {
            let (inputs, live): (Vec<_>, Vec<_>) = group.files.iter().map(|&file| slots[file].remove(0)).unzip();
            let live = live.into_iter().fold(RoaringTreemap::new(), |all, ids| all | ids);
            let outputs = match group.kind {
                Kind::Minor => vec![(merged(&inputs), live)],
                Kind::Major => rewritten(&inputs, &live, group.target, now),
            };
            written += outputs.iter().map(|(file, _)| file.size).sum::<u64>();
            // A merge's output keeps its place in history, and a major's begins now.
            match group.kind {
                Kind::Minor => slots[group.files[0]] = outputs,
                Kind::Major => slots.push(outputs),
            }
        }
        (self.files, self.live) = slots.into_iter().flatten().unzip();
        written
    }
}

fn fresh(bytes: u64, ids: &RoaringTreemap, with_row_ids: bool, now: Timestamp) -> Candidate {
    Candidate {
        size: bytes,
        weight: bytes,
        rows: ids.len(),
        first_written: now,
        last_written: now,
        row_ids: with_row_ids.then(|| Arc::new(ids.clone())),
        ..Candidate::default()
    }
}

/// No snapshot ever expires here, so a merge keeps every deleted row.
fn merged(inputs: &[Candidate]) -> Candidate {
    let mut output = inputs[0].clone();
    for input in &inputs[1..] {
        output.size += input.size;
        output.weight += input.weight;
        output.rows += input.rows;
        output.deleted += input.deleted;
        output.first_written = output.first_written.min(input.first_written);
        output.last_written = output.last_written.max(input.last_written);
        if let (Some(all), Some(ids)) = (&mut output.row_ids, &input.row_ids) {
            assert!(all.is_disjoint(ids), "a merge joined two versions of one row");
            *Arc::make_mut(all) |= ids.as_ref();
        }
    }
    output
}

/// The live rows in files of the target size. The last may be a tenth larger, to spare a tiny remainder.
fn rewritten(
    inputs: &[Candidate],
    live: &RoaringTreemap,
    target: u64,
    now: Timestamp,
) -> Vec<(Candidate, RoaringTreemap)> {
    let mut bytes: u64 = inputs.iter().map(|input| input.weight_in(Kind::Major)).sum();
    let (mut rest, mut outputs) = (live.clone(), Vec::new());
    while !rest.is_empty() {
        let mut ids = rest.clone();
        let size = if bytes > target + target / 10 { target } else { bytes };
        if size < bytes {
            ids.remove_range(rest.select(rest.len() * size / bytes).unwrap_or(u64::MAX)..);
        }
        rest -= &ids;
        bytes -= size;
        outputs.push((fresh(size, &ids, inputs[0].row_ids.is_some(), now), ids));
    }
    outputs
}
