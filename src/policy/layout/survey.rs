//! One partition, measured: the size of each file's run, and the piles that history lets be rewritten together.

use std::collections::HashMap;

use super::goal::{Layout, Majors};
use super::pile::Pile;
use super::spread::{Spread, rows_of, rows_of_runs};
use crate::model::{Candidate, Group, Kind, Run};
use crate::policy::packing::{Bin, pack};

/// Shares are sums of floating-point numbers, so differences below this mean nothing.
const ROUNDING: f64 = 1e-9;
/// Runs whose sizes are within this factor are tried together.
const LIKE_SIZE: f64 = 1.2;
/// A pile is worth its bytes if rewriting takes this share off what it adds to the overlap.
const LEAST_GAIN: f64 = 0.04;

pub struct Survey<'a> {
    pub layout: &'a Layout,
    pub files: &'a [Candidate],
    pub spread: Spread,
    /// For each file, its layer. A layer is a set of files that one merge may take: they are of one era, and no two
    /// hold a version of the same row. `None` for a file that may not be rewritten.
    layers: Vec<Option<usize>>,
    /// The files that may be rewritten and have a value of some key, by layer and then along the first key.
    in_order: Vec<usize>,
    run_sizes: Vec<f64>,
}

impl<'a> Survey<'a> {
    pub fn new(layout: &'a Layout, files: &'a [Candidate]) -> Self {
        let spread = Spread::of(files);
        let run_sizes = run_sizes(files, &spread);
        let layers = layers(files, layout.majors);
        let mut survey = Self { layout, files, spread, layers, in_order: Vec::new(), run_sizes };

        let has_values =
            |file: usize| (0..survey.spread.key_count()).any(|key| survey.spread.share(file, key).is_some());
        let mut in_order: Vec<usize> =
            (0..files.len()).filter(|&file| survey.may_rewrite(file) && has_values(file)).collect();
        in_order.sort_by(|&one, &other| {
            let by_layer = survey.pile_layer(one).cmp(&survey.pile_layer(other));
            by_layer.then(survey.start_of(one).total_cmp(&survey.start_of(other)))
        });
        survey.in_order = in_order;
        survey
    }

    pub fn may_rewrite(&self, file: usize) -> bool {
        self.layers[file].is_some()
    }

    pub fn keeps_layers_apart(&self) -> bool {
        (0..self.files.len()).any(|file| self.pile_layer(file) > 0)
    }

    /// Files may share a group if this is the same for them.
    pub fn pile_layer(&self, file: usize) -> usize {
        if self.layout.majors == Majors::WhereTheyGain { 0 } else { self.layers[file].unwrap_or(0) }
    }

    fn start_of(&self, file: usize) -> f64 {
        self.spread.share(file, 0).map_or(0.0, |share| share.from)
    }

    pub fn max_overlap(&self) -> f64 {
        self.layout.max_overlap_for(self.files.len(), self.spread.key_count())
    }

    pub fn is_good_enough(&self) -> bool {
        self.spread.avoidable_overlap() <= self.max_overlap() + ROUNDING * self.files.len() as f64
    }

    /// The rows of the run that a file is part of.
    pub fn run_size(&self, file: usize) -> f64 {
        self.run_sizes[file]
    }

    /// The largest size of each class of runs of like size, ascending. There are few, whatever the count of files.
    pub fn run_sizes(&self) -> Vec<f64> {
        let mut sizes: Vec<f64> = self.in_order.iter().map(|&file| self.run_sizes[file]).collect();
        sizes.sort_unstable_by(|one, other| other.total_cmp(one));
        sizes.dedup_by(|next, kept| *next * LIKE_SIZE > *kept);
        sizes.reverse();
        sizes
    }

    /// Parts the chosen files into piles of two or more.
    ///
    /// With one key, a pile ends where the next file reaches into it by no more than `slack`, a share of the rows.
    /// With several, files that are apart on one key still overlap on another, so a layer is one pile.
    pub fn piles(&self, is_chosen: impl Fn(usize) -> bool, slack: f64) -> Vec<Pile> {
        let mut piles = Vec::new();
        let mut pile = Pile::empty(&self.spread, self.layout.target);
        for &file in self.in_order.iter().filter(|&&file| is_chosen(file)) {
            if !self.belongs_to(&pile, file, slack) {
                piles.push(pile);
                pile = Pile::empty(&self.spread, self.layout.target);
            }
            pile.add(file, &self.files[file], &self.spread);
        }
        piles.push(pile);
        piles.retain(|pile| pile.files.len() > 1);
        piles
    }

    fn belongs_to(&self, pile: &Pile, file: usize, slack: f64) -> bool {
        let Some(&first) = pile.files.first() else { return true };
        if self.pile_layer(first) != self.pile_layer(file) {
            return false;
        }
        let reach = pile.hull(0).map_or(0.0, |hull| hull.to);
        self.spread.key_count() > 1 || reach - self.start_of(file) > slack + ROUNDING
    }

    /// How many times its largest run a pile is.
    pub fn growth(&self, pile: &Pile) -> f64 {
        let rows: f64 = pile.files.iter().map(|&file| rows_of(&self.files[file])).sum();
        let largest_run = pile.files.iter().map(|&file| self.run_sizes[file]).fold(1.0, f64::max);
        let extent = if self.spread.key_count() == 1 { pile.extent(0).max(ROUNDING) } else { 1.0 };
        rows / extent / largest_run
    }

    pub fn is_worth_rewriting(&self, pile: &Pile) -> bool {
        let asked_for = (self.max_overlap() - 1.0) / 2.0;
        pile.relative_gain() > asked_for.clamp(ROUNDING, LEAST_GAIN)
    }

    /// A group that keeps history if it can, and else says why it cannot.
    pub fn group(&self, positions: Vec<usize>, reason: &str) -> Group {
        let first_layer = self.layers[positions[0]];
        let unmergeable = positions.iter().map(|&file| &self.files[file]).find(|file| file.unmergeable);
        let cause = if let Some(file) = unmergeable {
            Some(format!("no merge may take one of its files: {}", file.why_unmergeable()))
        } else if positions.iter().any(|&file| self.layers[file] != first_layer) {
            Some("updated rows or schema changes keep its files apart in history".into())
        } else {
            None
        };
        let target = self.layout.target;
        let group = match cause {
            None => Group::new(Kind::Minor, positions, target, reason),
            Some(cause) => {
                let reason = format!("{reason}; it has to be a major compaction, because {cause}");
                Group::new(Kind::Major, positions, target, reason)
            }
        };
        Group { reorganizes: true, ..group }
    }
}

/// With one key, a file with a tenth of the rows within its bounds is part of a run of ten such files, whoever wrote
/// them. With several keys, bounds cannot tell that, and the marks in the files' names do.
fn run_sizes(files: &[Candidate], spread: &Spread) -> Vec<f64> {
    let rows_of_runs = rows_of_runs(files);
    let mut sizes = Vec::with_capacity(files.len());
    for (position, file) in files.iter().enumerate() {
        let size = if spread.key_count() == 1 {
            let width = spread.share(position, 0).map_or(1.0, |share| share.width());
            rows_of(file) / width.max(ROUNDING)
        } else {
            file.run.map_or(rows_of(file), |run| rows_of_runs[&run])
        };
        sizes.push(size);
    }
    sizes
}

/// The files of a run stay in one layer. Otherwise each call could move some to another, and rewrite them there.
fn layers(files: &[Candidate], majors: Majors) -> Vec<Option<usize>> {
    let mut layers = vec![None; files.len()];
    let mut units: Vec<Vec<usize>> = Vec::new();
    let mut unit_of_run = HashMap::<(Run, u32), usize>::new();
    for (position, file) in files.iter().enumerate() {
        if file.hidden {
            continue;
        }
        if file.unmergeable {
            // It makes its group a major compaction, which may take any files.
            if majors != Majors::Never {
                layers[position] = Some(0);
            }
            continue;
        }
        let unit = match file.run {
            Some(run) => *unit_of_run.entry((run, file.era)).or_insert(units.len()),
            None => units.len(),
        };
        if unit == units.len() {
            units.push(Vec::new());
        }
        units[unit].push(position);
    }

    let as_one_file = |unit: &Vec<usize>| Bin::of(files, unit.iter().copied(), Kind::Minor).into_output(files);
    let wholes: Vec<Candidate> = units.iter().map(as_one_file).collect();
    for (layer, bin) in pack(&wholes, 0..wholes.len(), u64::MAX, Kind::Minor).into_iter().enumerate() {
        for &position in bin.files.iter().flat_map(|&unit| &units[unit]) {
            layers[position] = Some(layer);
        }
    }
    layers
}
