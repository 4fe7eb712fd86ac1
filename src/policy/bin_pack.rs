//! The plain merge: every file in a range of sizes is packed into outputs of the target size.

use super::Policy;
use super::packing::{kept_apart, pack};
use crate::model::size::{MB, show};
use crate::model::{Candidate, Group, Kind, Plan, Timestamp};

/// Rewriting a file this small costs too little for `min_growth` to matter.
const CHEAP: u64 = MB;

#[derive(Clone, Debug, PartialEq)]
pub struct BinPack {
    pub min_file_size: u64,
    pub max_file_size: u64,
    pub target: u64,
    pub min_input_files: usize,
    pub min_growth: f64,
}

impl BinPack {
    pub fn with_target(target: u64) -> Self {
        Self { min_file_size: 0, max_file_size: target - target / 4, target, min_input_files: 2, min_growth: 1.5 }
    }

    /// Takes the largest files out of a bin for as long as the output would hardly outgrow them.
    fn shed_large_files(&self, files: &[Candidate], bin: &mut Vec<usize>) -> Vec<usize> {
        let mut total: u64 = bin.iter().map(|&file| files[file].weight).sum();
        let mut shed = Vec::new();
        bin.sort_by_key(|&file| files[file].weight);
        while let [_, .., largest] = bin[..] {
            let Candidate { size, weight, .. } = files[largest];
            if size < CHEAP || total as f64 >= weight as f64 * self.min_growth {
                break;
            }
            total -= weight;
            shed.extend(bin.pop());
        }
        bin.sort_unstable();
        shed
    }

    fn why_alone(&self, files: &[Candidate], file: usize, chosen: &[usize], company: usize) -> String {
        if company > 1 {
            return format!("only {company} files fit together, and min_input_files is {}", self.min_input_files);
        }
        kept_apart(files, file, chosen).unwrap_or_else(|| match chosen.len() {
            1 => "it is the only small file in its partition".into(),
            _ => format!("no other small file is left that fits with it in {}", show(self.target)),
        })
    }
}

impl Policy for BinPack {
    fn plan(&self, files: &[Candidate], _: Timestamp) -> Plan {
        let mut plan = Plan::default();
        let sized = |test: &dyn Fn(u64) -> bool| (0..files.len()).filter(|&n| test(files[n].size)).collect::<Vec<_>>();
        let (least, most) = (self.min_file_size, self.max_file_size);
        plan.leave(sized(&|size| size < least), format!("it is smaller than min_file_size ({})", show(least)));
        plan.leave(sized(&|size| size >= most.max(least)), format!("it has reached max_file_size ({})", show(most)));
        let chosen = sized(&|size| self.may_merge(size));
        for mut bin in pack(files, chosen.iter().copied(), self.target, Kind::Minor).into_iter().map(|bin| bin.files) {
            let shed = self.shed_large_files(files, &mut bin);
            plan.leave(shed, format!("merging would grow it by less than min_growth ({} times)", self.min_growth));
            if bin.len() >= self.min_input_files.max(2) {
                let reason = format!("{} files under {} fit in {}", bin.len(), show(most), show(self.target)).into();
                plan.groups.push(Group { kind: Kind::Minor, files: bin, target: self.target, reason });
            } else if let Some(&first) = bin.first() {
                let reason = self.why_alone(files, first, &chosen, bin.len());
                plan.leave(bin, reason);
            }
        }
        plan
    }

    fn may_merge(&self, size: u64) -> bool {
        (self.min_file_size..self.max_file_size).contains(&size)
    }
}
