//! Fits files into outputs, and keeps apart those that the DuckLake contract forbids to join.

use roaring::RoaringTreemap;

use crate::model::{Candidate, Kind};

const WAY_OUT: &str = "snapshot expiry or a major compaction (rewrite_data_files) will free it";

/// Files that may become one output.
#[derive(Debug, Default)]
pub struct Bin {
    /// Positions in the list of candidates, in the order in which they were offered.
    pub files: Vec<usize>,
    weight: u64,
    footer: u64,
    era: u32,
    row_ids: RoaringTreemap,
}

impl Bin {
    /// The expected size of the output.
    pub fn bytes(&self) -> u64 {
        self.weight + self.footer
    }

    fn may_join(&self, file: &Candidate) -> bool {
        self.era == file.era && file.row_ids.as_ref().is_none_or(|ids| ids.is_disjoint(&self.row_ids))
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
    let (mut bins, mut open) = (Vec::<Bin>::new(), Vec::<usize>::new());
    for position in chosen {
        let file = &files[position];
        let (pinned, mut home) = (kind == Kind::Minor && file.pinned, None);
        open.retain(|&number| {
            let bin = &bins[number];
            if home.is_some() || pinned {
                return true;
            }
            let fits = bin.bytes() + file.weight_in(kind) <= target;
            if fits && (kind == Kind::Major || bin.may_join(file)) {
                home = Some(number);
            }
            // A bin that is nearly full closes at the first misfit, so that its min/max stay narrow.
            fits || bin.bytes() < target / 4 * 3
        });
        let home = home.unwrap_or_else(|| {
            open.extend((!pinned).then_some(bins.len()));
            bins.push(Bin { era: file.era, ..Bin::default() });
            bins.len() - 1
        });
        bins[home].add(position, file, kind);
    }
    bins
}

/// Why the contract keeps a file from merging with the other chosen ones, if it does.
pub fn kept_apart(files: &[Candidate], position: usize, chosen: &[usize]) -> Option<String> {
    let file = &files[position];
    let mut others = chosen.iter().filter(|&&other| other != position).map(|&other| &files[other]);
    let shares_rows = |other: &Candidate| file.row_ids.iter().zip(&other.row_ids).any(|(a, b)| !a.is_disjoint(b));
    let cause = if file.pinned {
        "the table writes deletion vectors, which cannot keep the history of this file's deletes"
    } else if file.row_ids.is_some() && others.clone().any(shares_rows) {
        "it and another file hold two versions of one row, which the change feed cannot tell apart in one file"
    } else if others.any(|other| other.era != file.era) {
        "a column was added or widened between it and the other files, and history still sees the older schema"
    } else {
        return None;
    };
    Some(format!("{cause}; {WAY_OUT}"))
}
