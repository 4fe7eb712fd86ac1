//! Fits files into outputs, and keeps apart those that the DuckLake contract forbids to join.

use std::collections::HashMap;

use roaring::RoaringTreemap;

use crate::model::{Candidate, Kind};

pub const WAY_OUT: &str =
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
        positions.into_iter().for_each(|position| bin.add(position, &files[position], kind));
        bin
    }

    /// The expected size of the output.
    pub fn bytes(&self) -> u64 {
        self.weight + self.footer
    }

    /// Whether waiting for more files would gain nothing: one more like these would not fit.
    pub fn is_full(&self, target: u64) -> bool {
        self.closed || self.bytes() + self.weight / self.files.len().max(1) as u64 > target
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
            row_ids: (!self.row_ids.is_empty()).then(|| self.row_ids.into()),
            pinned: false,
        }
    }

    fn shares_rows_with(&self, file: &Candidate) -> bool {
        file.row_ids.as_ref().is_some_and(|ids| !ids.is_disjoint(&self.row_ids))
    }

    fn add(&mut self, position: usize, file: &Candidate, kind: Kind) {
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
    let minor = kind == Kind::Minor;
    let (mut bins, mut open_by_era) = (Vec::<Bin>::new(), HashMap::<u32, Vec<usize>>::new());
    for position in chosen {
        let file = &files[position];
        if minor && file.pinned {
            bins.push(Bin::of(files, [position], kind));
            continue;
        }
        let open = open_by_era.entry(if minor { file.era } else { 0 }).or_default();
        let mut home = None;
        open.retain(|&number| {
            let bin = &mut bins[number];
            if home.is_none() {
                let fits = bin.bytes() + file.weight_in(kind) <= target;
                home = (fits && !(minor && bin.shares_rows_with(file))).then_some(number);
                // A bin that is nearly full closes at the first misfit, so that its min/max stay narrow.
                bin.closed = !fits && bin.bytes() >= target - target / 4;
            }
            !bin.closed
        });
        let home = home.unwrap_or_else(|| {
            if open.len() == OPEN_BINS {
                open.remove(0);
            }
            open.push(bins.len());
            bins.push(Bin::default());
            bins.len() - 1
        });
        bins[home].add(position, file, kind);
    }
    bins
}

/// What the contract puts between the chosen files of a partition.
pub struct Barriers {
    /// Row ids that more than one file holds.
    shared_rows: RoaringTreemap,
    several_eras: bool,
}

impl Barriers {
    pub fn among(files: &[Candidate], chosen: &[usize]) -> Self {
        let (mut seen, mut shared_rows) = (RoaringTreemap::new(), RoaringTreemap::new());
        for ids in chosen.iter().filter_map(|&file| files[file].row_ids.as_deref()) {
            shared_rows |= common(ids, &seen);
            seen |= ids;
        }
        Self { shared_rows, several_eras: chosen.windows(2).any(|pair| files[pair[0]].era != files[pair[1]].era) }
    }

    /// Why one of the chosen files is kept from merging with the others, if it is.
    pub fn kept_apart(&self, file: &Candidate) -> Option<String> {
        let cause = if file.pinned {
            "the table writes deletion vectors, which cannot keep the history of this file's deletes"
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
