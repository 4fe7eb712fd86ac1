//! Other systems' policies, modelled on their published rules.
//!
//! They know nothing of DuckLake's contract, so each of their merges is carried out as a major compaction:
//! it may join any files and drops deleted rows, as it does at home.

use lake_compactor::model::{Candidate, Group, Kind, Plan, Settings, Timestamp};
use lake_compactor::policy::Policy;

#[derive(Clone, Copy, Debug)]
pub enum Rule {
    /// Every file under the target is merged at every call, as by `ducklake_merge_adjacent_files`.
    MergeEverything,
    /// The default tiers, each merged when its files fill its target and at no other time.
    FixedTiers,
    /// Iceberg's `rewrite_data_files` with the `binpack` strategy.
    Iceberg { min_input_files: usize },
    /// Lucene's `TieredMergePolicy`, with `maxMergeAtOnce` equal to `segmentsPerTier`.
    Lucene { per_tier: usize, floor: u64 },
}

pub struct Baseline {
    pub rule: Rule,
    pub target: u64,
}

impl Policy for Baseline {
    fn plan(&self, files: &[Candidate], _: Timestamp) -> Plan {
        let target = self.target;
        let merges = match self.rule {
            Rule::MergeEverything => merge_everything(files, target),
            Rule::FixedTiers => fixed_tiers(files),
            Rule::Iceberg { min_input_files } => iceberg(files, target, min_input_files),
            Rule::Lucene { per_tier, floor } => Lucene { files, target, per_tier, floor }.merges(),
        };
        let group = |files| Group::new(Kind::Major, files, target, "");
        Plan { groups: merges.into_iter().map(group).collect(), ..Plan::default() }
    }

    fn may_merge(&self, size: u64) -> bool {
        size < self.target
    }
}

fn those(files: &[Candidate], test: impl Fn(&Candidate) -> bool) -> Vec<usize> {
    (0..files.len()).filter(|&file| test(&files[file])).collect()
}

fn live_bytes(file: &Candidate) -> u64 {
    file.weight_in(Kind::Major)
}

/// Cuts the files into runs that each just reach the target, and the rest.
fn runs(files: &[Candidate], chosen: Vec<usize>, target: u64) -> (Vec<Vec<usize>>, Vec<usize>) {
    let (mut full, mut run, mut bytes) = (Vec::new(), Vec::new(), 0);
    for file in chosen {
        run.push(file);
        bytes += live_bytes(&files[file]);
        if bytes >= target {
            full.push(std::mem::take(&mut run));
            bytes = 0;
        }
    }
    (full, run)
}

fn merge_everything(files: &[Candidate], target: u64) -> Vec<Vec<usize>> {
    let (mut merges, rest) = runs(files, those(files, |file| file.size < target), target);
    merges.extend((rest.len() > 1).then_some(rest));
    merges
}

fn fixed_tiers(files: &[Candidate]) -> Vec<Vec<usize>> {
    let (mut merges, mut least) = (Vec::new(), 0);
    for tier in Settings::default().tiers {
        let chosen = those(files, |file| (least..tier.max_file_size).contains(&file.size));
        merges.extend(runs(files, chosen, tier.target_file_size).0);
        least = tier.max_file_size;
    }
    merges
}

/// Files under 75% of the target, or with 30% of their rows deleted, form one group.
fn iceberg(files: &[Candidate], target: u64, min_input_files: usize) -> Vec<Vec<usize>> {
    let dirty = |file: &Candidate| file.deleted_share() >= 0.3;
    let group = those(files, |file| file.size < target / 4 * 3 || dirty(file));
    let bytes: u64 = group.iter().map(|&file| files[file].size).sum();
    let enough = group.len() > 1 && (group.len() >= min_input_files || bytes > target);
    if enough || group.iter().any(|&file| dirty(&files[file])) { vec![group] } else { Vec::new() }
}

struct Lucene<'a> {
    files: &'a [Candidate],
    target: u64,
    per_tier: usize,
    floor: u64,
}

impl Lucene<'_> {
    const DELETES_ALLOWED: f64 = 0.2;

    /// While there are more files or deleted rows than the budget allows, takes the best-scoring merge.
    fn merges(&self) -> Vec<Vec<usize>> {
        let files = self.files;
        let deleted = |chosen: &[usize]| chosen.iter().map(|&file| files[file].deleted).sum::<u64>() as f64;
        let all = those(files, |_| true);
        let rows = files.iter().map(|file| file.rows).sum::<u64>() as f64;
        let clean = deleted(&all) <= rows * Self::DELETES_ALLOWED;
        let (finished, mut open): (Vec<_>, Vec<_>) = all.into_iter().partition(|&file| {
            self.bytes(file) > self.target / 2 && (clean || files[file].deleted_share() <= Self::DELETES_ALLOWED)
        });
        let deletes_allowed = (rows * Self::DELETES_ALLOWED - deleted(&finished)).max(0.0);
        open.sort_by_key(|&file| std::cmp::Reverse(self.bytes(file)));
        let files_allowed = self.budget(&open);
        let mut merges = Vec::new();
        while open.len() > files_allowed || deleted(&open) > deletes_allowed {
            let Some(best) = self.best_merge(&open) else { break };
            open.retain(|file| !best.contains(file));
            merges.push(best);
        }
        merges
    }

    fn bytes(&self, file: usize) -> u64 {
        live_bytes(&self.files[file])
    }

    /// The files of a perfect staircase that holds these bytes.
    fn budget(&self, open: &[usize]) -> usize {
        let mut bytes: u64 = open.iter().map(|&file| self.bytes(file)).sum();
        let mut step = open.last().map_or(0, |&file| self.bytes(file)).max(self.floor);
        let (per_tier, mut allowed) = (self.per_tier as u64, 0);
        while bytes >= step * per_tier && step < self.target {
            allowed += per_tier;
            bytes -= step * per_tier;
            step = self.target.min(step * per_tier);
        }
        (allowed + bytes.div_ceil(step)).max(per_tier) as usize
    }

    /// Of the windows over the files in descending size, the most even one, with a bias to small and dirty ones.
    fn best_merge(&self, open: &[usize]) -> Option<Vec<usize>> {
        let mut best: Option<(f64, Vec<usize>)> = None;
        for start in 0..open.len() {
            let (mut window, mut bytes, mut capped) = (Vec::new(), 0, false);
            for &file in &open[start..] {
                if window.len() == self.per_tier || bytes >= self.target {
                    break;
                }
                let fits = bytes + self.bytes(file) <= self.target;
                capped |= !fits;
                if fits || window.is_empty() {
                    window.push(file);
                    bytes += self.bytes(file);
                }
            }
            let largest = &self.files[window[0]];
            let stunted = !capped && 2 * bytes < 3 * live_bytes(largest);
            if (stunted && largest.deleted_share() < Self::DELETES_ALLOWED)
                || (window.len() == 1 && largest.deleted == 0)
            {
                continue;
            }
            if best.is_some() && !capped && window.len() < self.per_tier {
                break;
            }
            let floored = |&file: &usize| self.bytes(file).max(self.floor) as f64;
            let skew = match capped {
                true => 1.0 / self.per_tier as f64,
                false => floored(&window[0]) / window.iter().map(floored).sum::<f64>(),
            };
            let kept = bytes as f64 / window.iter().map(|&file| self.files[file].size).sum::<u64>() as f64;
            let score = skew * (bytes as f64).powf(0.05) * kept * kept;
            if best.as_ref().is_none_or(|(least, _)| score < *least) {
                best = Some((score, window));
            }
        }
        best.map(|(_, window)| window)
    }
}
