//! Major compaction: files with many deleted rows are written anew, together with their small neighbours.

use super::bin_pack::BinPack;
use crate::model::{Candidate, Group, Kind, Plan, Timestamp};
use crate::policy::contract::Policy;
use crate::policy::packing::pack;

/// The policy of `rewrite_data_files`.
#[derive(Clone, Debug, PartialEq)]
pub struct Major {
    /// The share of deleted rows at which a file is rewritten.
    pub delete_threshold: f64,
    /// Whether a file is also rewritten to be rid of a dropped column.
    pub erases_dropped_columns: bool,
    /// The target size, and which neighbours count as small.
    pub sizes: BinPack,
}

impl Major {
    /// Whether the file's deletes reach the threshold.
    pub fn is_due(&self, file: &Candidate) -> bool {
        let has_due_deletes = file.deleted > 0 && file.deleted_share() >= self.delete_threshold;
        !file.hidden && (has_due_deletes || (self.erases_dropped_columns && file.has_dropped_column))
    }

    pub(in crate::policy) fn reason(&self, due: usize) -> String {
        if self.erases_dropped_columns {
            return format!("a purge erases the deleted rows or dropped columns of {due} file(s)");
        }
        format!("deleted rows reach delete_threshold ({}) in {due} file(s)", self.delete_threshold)
    }

    /// Why files that fit together are rewritten, if they are.
    fn reason_to_rewrite(&self, files: &[Candidate], bin: &[usize]) -> Option<String> {
        let due = bin.iter().filter(|&&file| self.is_due(&files[file])).count();
        let neighbours = bin.len() - due;
        if due > 0 && neighbours > 0 {
            return Some(format!("{}, and {neighbours} small neighbour(s) fit in", self.reason(due)));
        }
        if due > 0 {
            return Some(self.reason(due));
        }
        // Every file reaches a threshold of zero, but of those without deletes only these gain by it.
        let is_kept_apart = |file: &Candidate| file.unmergeable || file.era != files[bin[0]].era;
        if self.delete_threshold == 0.0 && bin.len() > 1 && bin.iter().any(|&file| is_kept_apart(&files[file])) {
            return Some("a schema change keeps these small files from merging".into());
        }
        None
    }
}

impl Policy for Major {
    fn plan(&self, files: &[Candidate], _: Timestamp) -> Plan {
        let is_chosen = |file: &Candidate| self.is_due(file) || self.sizes.takes(file);
        let (chosen, mut left): (Vec<usize>, Vec<usize>) = (0..files.len()).partition(|&file| is_chosen(&files[file]));
        let mut plan = Plan::default();
        for bin in pack(files, chosen, self.sizes.target, Kind::Major) {
            match self.reason_to_rewrite(files, &bin.files) {
                Some(reason) => plan.groups.push(Group::new(Kind::Major, bin.files, self.sizes.target, reason)),
                None => left.extend(bin.files),
            }
        }
        let (clean, dirty): (Vec<usize>, Vec<usize>) = left.into_iter().partition(|&file| files[file].deleted == 0);
        plan.leave(clean, "it has no deleted rows");
        plan.leave(dirty, format!("its share of deleted rows is under delete_threshold ({})", self.delete_threshold));
        plan
    }

    fn may_merge(&self, _: u64) -> bool {
        false
    }
}
