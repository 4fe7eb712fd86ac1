//! Fits files into outputs, and keeps apart those that the DuckLake contract forbids to join.

use std::collections::HashMap;

use roaring::RoaringTreemap;

use crate::model::{Candidate, Kind};

const WAY_OUT: &str =
    "snapshot expiry or a major compaction (rewrite_data_files with delete_threshold => 0) will free it";

/// A file is offered to this many bins at most, so that packing stays linear where few files may join.
const OPEN_BINS: usize = 32;

/// Files that may become one output.
#[derive(Debug, Default)]
pub struct Bin {
    /// Positions in the list of candidates, in the order in which they were offered.
    pub files: Vec<usize>,
    weight: u64,
    footer: u64,
    row_ids: RoaringTreemap,
    closed: bool,
}

impl Bin {
    pub fn of(files: &[Candidate], positions: impl IntoIterator<Item = usize>, kind: Kind) -> Self {
        let mut bin = Self::default();
        for position in positions {
            bin.add(position, &files[position], kind);
        }
        bin
    }

    /// The expected size of the output.
    pub fn bytes(&self) -> u64 {
        self.weight + self.footer
    }

    /// Whether waiting for more files would gain nothing: one more like these would not fit.
    pub fn is_full(&self, target: u64) -> bool {
        let mean_weight = self.weight / self.files.len().max(1) as u64;
        self.closed || self.bytes() + mean_weight > target
    }

    /// The output of a merge, as the next plan will see it.
    pub fn into_output(self, files: &[Candidate]) -> Candidate {
        let inputs = || self.files.iter().map(|&file| &files[file]);
        Candidate {
            size: self.bytes(),
            weight: self.weight,
            footer: self.footer,
            rows: inputs().map(|file| file.rows).sum(),
            deleted: inputs().map(|file| file.deleted).sum(),
            first_written: inputs().map(|file| file.first_written).min().unwrap_or_default(),
            last_written: inputs().map(|file| file.last_written).max().unwrap_or_default(),
            era: inputs().next().map_or(0, |file| file.era),
            row_ids: if self.row_ids.is_empty() { None } else { Some(self.row_ids.into()) },
            ..Candidate::default()
        }
    }

    /// Whether the file holds a version of a row that the bin holds too. An UPDATE writes a row again under its id.
    /// The change feed looks a file's deletes up by row id, so it would confuse two versions in one file.
    pub fn shares_rows_with(&self, file: &Candidate) -> bool {
        file.row_ids.as_ref().is_some_and(|ids| !ids.is_disjoint(&self.row_ids))
    }

    pub fn add(&mut self, position: usize, file: &Candidate, kind: Kind) {
        self.files.push(position);
        self.weight += file.weight_in(kind);
        // The smallest, since a larger footer stands for more row groups, not for more fixed cost.
        self.footer = if self.files.len() == 1 { file.footer } else { self.footer.min(file.footer) };
        if let (Kind::Minor, Some(ids)) = (kind, &file.row_ids) {
            self.row_ids |= ids.as_ref();
        }
    }
}

/// Puts each chosen file into the first bin that may take it. A file that nothing joins has a bin to itself.
pub fn pack(files: &[Candidate], chosen: impl IntoIterator<Item = usize>, target: u64, kind: Kind) -> Vec<Bin> {
    let keeps_history = kind == Kind::Minor;
    let mut bins: Vec<Bin> = Vec::new();
    let mut open_by_era = HashMap::<u32, Vec<usize>>::new();
    for position in chosen {
        let file = &files[position];
        if keeps_history && file.unmergeable {
            bins.push(Bin::of(files, [position], kind));
            continue;
        }
        let open = open_by_era.entry(if keeps_history { file.era } else { 0 }).or_default();
        let home = first_with_room(&mut bins, open, file, target, kind);
        open.retain(|&number| !bins[number].closed);
        if let Some(number) = home {
            bins[number].add(position, file, kind);
            continue;
        }
        if open.len() == OPEN_BINS {
            open.remove(0);
        }
        open.push(bins.len());
        bins.push(Bin::of(files, [position], kind));
    }
    bins
}

/// Finds the first open bin that may take a file. A nearly full bin that the file does not fit in is closed, so that
/// it gets no much later rows and its min/max stay narrow.
fn first_with_room(bins: &mut [Bin], open: &[usize], file: &Candidate, target: u64, kind: Kind) -> Option<usize> {
    for &number in open {
        let bin = &mut bins[number];
        if bin.bytes() + file.weight_in(kind) > target {
            bin.closed = bin.bytes() >= target - target / 4;
        } else if kind == Kind::Major || !bin.shares_rows_with(file) {
            return Some(number);
        }
    }
    None
}

/// What the contract puts between the chosen files of a partition.
pub struct Barriers {
    /// Row ids that more than one file holds.
    shared_rows: RoaringTreemap,
    several_eras: bool,
    /// The two lightest files, each as its weight and its position.
    lightest: Vec<(u64, usize)>,
    target: u64,
}

impl Barriers {
    pub fn among(files: &[Candidate], chosen: &[usize], target: u64) -> Self {
        let mut seen = RoaringTreemap::new();
        let mut shared_rows = RoaringTreemap::new();
        for ids in chosen.iter().filter_map(|&file| files[file].row_ids.as_deref()) {
            shared_rows |= common(ids, &seen);
            seen |= ids;
        }
        let several_eras = chosen.iter().any(|&file| files[file].era != files[chosen[0]].era);
        let mut lightest: Vec<(u64, usize)> = chosen.iter().map(|&file| (files[file].weight, file)).collect();
        lightest.sort_unstable();
        lightest.truncate(2);
        Self { shared_rows, several_eras, lightest, target }
    }

    /// Why one of the chosen files is kept from merging with the others, if it is.
    ///
    /// A file that no other would fit with is not kept apart by any barrier, and advice on lifting one would not help.
    pub fn kept_apart(&self, position: usize, file: &Candidate) -> Option<String> {
        let (partner_weight, _) = self.lightest.iter().find(|&&(_, other)| other != position)?;
        if file.weight + file.footer + partner_weight > self.target {
            return None;
        }
        let cause = if file.unmergeable {
            file.why_unmergeable()
        } else if file.row_ids.as_ref().is_some_and(|ids| !common(ids, &self.shared_rows).is_empty()) {
            "it and another file hold two versions of one row, which the change feed cannot tell apart in one file"
        } else if self.several_eras {
            "a column was added or widened between it and the other files, and history still sees the older schema"
        } else {
            return None;
        };
        Some(format!("{cause}; {WAY_OUT}"))
    }
}

/// Takes time by the size of `few` alone, where `&` and `is_disjoint` walk both sets.
fn common(few: &RoaringTreemap, many: &RoaringTreemap) -> RoaringTreemap {
    let mut common = few.clone();
    common &= many;
    common
}
