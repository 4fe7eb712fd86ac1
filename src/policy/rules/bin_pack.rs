//! The plain merge: every file in a range of sizes is packed into outputs of the target size.

use std::cell::LazyCell;

use crate::model::size::{MB, show};
use crate::model::{Candidate, Group, Kind, Plan, Reason, Settings, Stated, Timestamp};
use crate::policy::contract::Policy;
use crate::policy::ingestion::Ingestion;
use crate::policy::lookahead::fold_rounds;
use crate::policy::packing::{Barriers, Bin, pack};

/// Rewriting a file this small costs too little for `min_growth` to matter.
const CHEAP: u64 = MB;

/// The plain merge. Every other policy takes its sizes from one.
#[derive(Clone, Debug, PartialEq)]
pub struct BinPack {
    pub min_file_size: u64,
    pub max_file_size: u64,
    pub target: u64,
    pub min_input_files: usize,
    pub min_growth: f64,
}

impl BinPack {
    pub fn new(settings: &Settings) -> Self {
        let Settings { min_file_size, max_file_size, target_file_size, min_input_files, min_growth, .. } = *settings;
        Self { min_file_size, max_file_size, target: target_file_size, min_input_files, min_growth }
    }

    pub fn with_target(target: u64) -> Self {
        Self::new(&Stated { target_file_size: Some(target), ..Stated::default() }.or_defaults())
    }

    /// Whether the file is small, and not hidden.
    pub fn takes(&self, file: &Candidate) -> bool {
        !file.hidden && self.may_merge(file.size)
    }

    /// The files in the range of sizes. The others are left alone.
    pub(super) fn choose(&self, files: &[Candidate], plan: &mut Plan) -> Vec<usize> {
        let mut chosen = Vec::new();
        let mut too_small = Vec::new();
        let mut too_large = Vec::new();
        for (position, file) in files.iter().enumerate() {
            if self.takes(file) {
                chosen.push(position);
            } else if file.size < self.min_file_size {
                too_small.push(position);
            } else {
                too_large.push(position);
            }
        }
        plan.leave(too_small, format!("it is smaller than min_file_size ({})", show(self.min_file_size)));
        plan.leave(too_large, format!("it has reached max_file_size ({})", show(self.max_file_size)));
        chosen
    }

    /// The merges that the chosen files allow. Files that are in none are left alone.
    pub(super) fn bins(&self, files: &[Candidate], chosen: &[usize], plan: &mut Plan) -> Vec<Bin> {
        let mut shed = Vec::new();
        let mut bins = self.pack_growing(files, chosen.iter().copied(), &mut shed);
        if !shed.is_empty() {
            // What a shed file leaves behind may fit with others. Large lone files would only capture it again.
            let may_fit_elsewhere = |bin: &mut Bin| bin.files.len() > 1 || bin.bytes() <= self.target / 2;
            let mut again: Vec<usize> = bins.extract_if(.., may_fit_elsewhere).flat_map(|bin| bin.files).collect();
            again.sort_unstable();
            bins.extend(self.pack_growing(files, again, &mut shed));
            plan.leave(shed, format!("merging would grow it by less than min_growth ({} times)", self.min_growth));
        }
        let barriers = LazyCell::new(|| Barriers::among(files, chosen, self.target));
        for bin in bins.extract_if(.., |bin| bin.files.len() < self.fewest_inputs()) {
            let reason = match bin.files[..] {
                [file] => barriers.kept_apart(file, &files[file]).unwrap_or_else(|| self.why_alone(chosen.len())),
                _ => {
                    let count = bin.files.len();
                    format!("only {count} files fit together, and min_input_files is {}", self.min_input_files)
                }
            };
            if bin.bytes() <= self.target / 2 && !files[bin.files[0]].unmergeable {
                plan.spare.extend(&bin.files);
            }
            plan.leave(bin.files, reason);
        }
        bins
    }

    /// Plans rounds of what is `due` while files keep coming, and merges all once the partition has gone quiet.
    pub(super) fn plan_stream(
        &self,
        files: &[Candidate],
        now: Timestamp,
        due: impl Fn(&[Candidate], &Ingestion) -> Plan,
    ) -> Plan {
        let ingestion = Ingestion::of(files, now);
        if ingestion.is_quiet() {
            let reason = ingestion.quiet_reason();
            return fold_rounds(files, |files| self.merge_all(files, &reason));
        }
        fold_rounds(files, |files| due(files, &ingestion))
    }

    /// One round of planning, in which every possible merge is due.
    fn merge_all(&self, files: &[Candidate], reason: &Reason) -> Plan {
        let mut plan = Plan::default();
        let chosen = self.choose(files, &mut plan);
        for bin in self.bins(files, &chosen, &mut plan) {
            plan.groups.push(self.group(bin.files, reason.clone()));
        }
        plan
    }

    pub(super) fn group(&self, files: Vec<usize>, reason: impl Into<Reason>) -> Group {
        Group::new(Kind::Minor, files, self.target, reason)
    }

    /// No group is cut down to fewer files.
    pub fn fewest_inputs(&self) -> usize {
        self.min_input_files.max(2)
    }

    /// Whether an output of `total` bytes is worth rewriting its largest input for.
    pub(super) fn outgrows(&self, largest: &Candidate, total: u64) -> bool {
        largest.size < CHEAP || total as f64 >= largest.weight as f64 * self.min_growth
    }

    /// The range of sizes, to follow the word "files".
    pub(super) fn range(&self) -> String {
        match self.min_file_size {
            0 => format!("under {}", show(self.max_file_size)),
            least => format!("of {} to {}", show(least), show(self.max_file_size)),
        }
    }

    /// Packs, and takes the largest files out of each bin for as long as the output would hardly outgrow them.
    fn pack_growing(
        &self,
        files: &[Candidate],
        chosen: impl IntoIterator<Item = usize>,
        shed: &mut Vec<usize>,
    ) -> Vec<Bin> {
        let mut bins = pack(files, chosen, self.target, Kind::Minor);
        for bin in &mut bins {
            let mut kept = bin.files.clone();
            let mut total: u64 = kept.iter().map(|&file| files[file].weight).sum();
            kept.sort_by_key(|&file| files[file].weight);
            while let [_, .., largest] = kept[..]
                && !self.outgrows(&files[largest], total)
            {
                total -= files[largest].weight;
                kept.pop();
                shed.push(largest);
            }
            if kept.len() < bin.files.len() {
                *bin = Bin::of(files, kept, Kind::Minor);
            }
        }
        bins
    }

    fn why_alone(&self, chosen: usize) -> String {
        match chosen {
            1 => format!("it is the only file {} in its partition", self.range()),
            _ => format!("no other small file is left that fits with it in {}", show(self.target)),
        }
    }
}

impl Policy for BinPack {
    fn plan(&self, files: &[Candidate], _: Timestamp) -> Plan {
        let reason = format!("files {} fit together in {}", self.range(), show(self.target)).into();
        fold_rounds(files, |files| self.merge_all(files, &reason))
    }

    fn may_merge(&self, size: u64) -> bool {
        (self.min_file_size..self.max_file_size).contains(&size)
    }
}
