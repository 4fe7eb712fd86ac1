//! Measures one partition, and plans what every reorganizing policy does with it: repartition, lower the overlap, and
//! split.

use std::collections::{BTreeMap, HashMap};

use super::coverage::{Coverage, rows_of, rows_of_runs};
use super::goal::{Layout, Majors, OVERSIZE};
use super::overlap_set::OverlapSet;
use crate::model::size::show;
use crate::model::{Candidate, Group, Kind, Plan, Reason, Run};
use crate::policy::packing::{Bin, pack};

const KEPT_APART: &str = "updated rows or schema changes keep it apart from files that it overlaps; \
                          snapshot expiry or reorganize_files with major => true will join them";
const WAY_TO_MOVE_IT: &str = "snapshot expiry or reorganize_files with major => true will free it";

/// `overlapping` chooses groups where the overlap is above the limit, and `not_chosen` says why it leaves a file.
pub fn plan_layout(
    layout: &Layout,
    files: &[Candidate],
    overlapping: impl Fn(&MeasuredPartition) -> Vec<Group>,
    not_chosen: &str,
) -> Plan {
    let measured = MeasuredPartition::new(layout, files);
    let is_good_enough = measured.is_good_enough();
    let mut plan = Plan::default();
    if files.iter().any(|file| file.misplaced) {
        plan.groups = repartition(&measured);
    } else if !is_good_enough {
        plan.groups = overlapping(&measured);
    }

    let mut taken = vec![false; files.len()];
    for file in plan.files_in_groups() {
        taken[file] = true;
    }
    let usual_reason = why_left(&measured, not_chosen);
    for (position, file) in files.iter().enumerate() {
        if taken[position] {
            continue;
        }
        let needs_work = file.misplaced || layout.must_split(file) || !is_good_enough;
        if measured.may_rewrite(position) && layout.must_split(file) {
            let reason = format!("it is over {OVERSIZE} times the target of {}", show(layout.target));
            plan.groups.push(measured.group(vec![position], &reason));
        } else if needs_work && file.unmergeable && !measured.may_rewrite(position) {
            plan.leave([position], format!("{}; {WAY_TO_MOVE_IT}", file.why_unmergeable()));
        } else {
            plan.left.push((position, usual_reason.clone()));
        }
    }
    plan
}

/// All files of a layer are one group, so that each new partition gets few files.
fn repartition(measured: &MeasuredPartition) -> Vec<Group> {
    // Pinned files have a group of their own, so that the others keep their history.
    let mut by_layer = BTreeMap::<Option<usize>, Vec<usize>>::new();
    for (position, file) in measured.files.iter().enumerate() {
        if measured.may_rewrite(position) {
            let layer = if file.unmergeable { None } else { Some(measured.joinable_layer(position)) };
            by_layer.entry(layer).or_default().push(position);
        }
    }
    let reason = "its rows are not partitioned as the table is today";
    by_layer.into_values().map(|positions| measured.group(positions, reason)).collect()
}

fn why_left(measured: &MeasuredPartition, not_chosen: &str) -> Reason {
    if measured.coverage.key_count() == 0 {
        return "it needs no splitting, and the table has neither SORTED BY nor cluster_by to order it by".into();
    }
    if !measured.is_good_enough() {
        return if measured.keeps_layers_apart() { KEPT_APART.into() } else { not_chosen.into() };
    }
    match measured.coverage.overlap() {
        Some(overlap) if overlap > measured.max_overlap() => {
            format!("its partition's overlap is {overlap:.2}, but the key's values allow no less").into()
        }
        _ => format!("its partition is within max_overlap ({:.2})", measured.max_overlap()).into(),
    }
}

/// Shares are sums of floating-point numbers, so differences below this mean nothing.
const ROUNDING: f64 = 1e-9;
/// Runs whose sizes are within this factor are tried together.
const LIKE_SIZE: f64 = 1.2;
/// A set is worth its bytes if rewriting takes this share off what it adds to the overlap.
const LEAST_GAIN: f64 = 0.04;

/// A partition's files with their coverage, the sizes of their runs, and which of them history lets be joined.
pub struct MeasuredPartition<'a> {
    pub layout: &'a Layout,
    pub files: &'a [Candidate],
    pub coverage: Coverage,
    /// For each file, its layer. A layer is a set of files that one merge may take: they are of one era, and no two
    /// hold a version of the same row. `None` for a file that may not be rewritten.
    layers: Vec<Option<usize>>,
    /// The files that may be rewritten and have a value of some key, by layer and then along the first key.
    in_order: Vec<usize>,
    run_sizes: Vec<f64>,
}

impl<'a> MeasuredPartition<'a> {
    pub fn new(layout: &'a Layout, files: &'a [Candidate]) -> Self {
        let coverage = Coverage::of(files);
        let run_sizes = run_sizes(files, &coverage);
        let layers = layers(files, layout.majors);
        let mut measured = Self { layout, files, coverage, layers, in_order: Vec::new(), run_sizes };

        let has_values =
            |file: usize| (0..measured.coverage.key_count()).any(|key| measured.coverage.share(file, key).is_some());
        let mut in_order: Vec<usize> =
            (0..files.len()).filter(|&file| measured.may_rewrite(file) && has_values(file)).collect();
        in_order.sort_by(|&one, &other| {
            let by_layer = measured.joinable_layer(one).cmp(&measured.joinable_layer(other));
            by_layer.then(measured.start_of(one).total_cmp(&measured.start_of(other)))
        });
        measured.in_order = in_order;
        measured
    }

    pub fn may_rewrite(&self, file: usize) -> bool {
        self.layers[file].is_some()
    }

    /// Whether history parts the files into several layers.
    pub fn keeps_layers_apart(&self) -> bool {
        (0..self.files.len()).any(|file| self.joinable_layer(file) > 0)
    }

    /// Files may share a group if this is the same for them.
    pub fn joinable_layer(&self, file: usize) -> usize {
        if self.layout.majors == Majors::WhereTheyGain { 0 } else { self.layers[file].unwrap_or(0) }
    }

    fn start_of(&self, file: usize) -> f64 {
        self.coverage.share(file, 0).map_or(0.0, |share| share.from)
    }

    pub fn max_overlap(&self) -> f64 {
        self.layout.max_overlap_for(self.files.len(), self.coverage.key_count())
    }

    /// Whether the overlap is within `max_overlap`.
    pub fn is_good_enough(&self) -> bool {
        self.coverage.avoidable_overlap() <= self.max_overlap() + ROUNDING * self.files.len() as f64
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

    /// Parts the chosen files into sets of two or more.
    ///
    /// With one key, a set ends where the next file reaches into it by no more than `slack`, a share of the rows.
    /// With several, files that are apart on one key still overlap on another, so a layer is one set.
    pub fn overlap_sets(&self, is_chosen: impl Fn(usize) -> bool, slack: f64) -> Vec<OverlapSet> {
        let mut sets = Vec::new();
        let mut set = OverlapSet::empty(&self.coverage, self.layout.target);
        for &file in self.in_order.iter().filter(|&&file| is_chosen(file)) {
            if !self.belongs_to(&set, file, slack) {
                sets.push(set);
                set = OverlapSet::empty(&self.coverage, self.layout.target);
            }
            set.add(file, &self.files[file], &self.coverage);
        }
        sets.push(set);
        sets.retain(|set| set.files.len() > 1);
        sets
    }

    fn belongs_to(&self, set: &OverlapSet, file: usize, slack: f64) -> bool {
        let Some(&first) = set.files.first() else { return true };
        if self.joinable_layer(first) != self.joinable_layer(file) {
            return false;
        }
        let reach = set.hull(0).map_or(0.0, |hull| hull.to);
        self.coverage.key_count() > 1 || reach - self.start_of(file) > slack + ROUNDING
    }

    /// How many times its largest run a set is.
    pub fn growth(&self, set: &OverlapSet) -> f64 {
        let rows: f64 = set.files.iter().map(|&file| rows_of(&self.files[file])).sum();
        let largest_run = set.files.iter().map(|&file| self.run_sizes[file]).fold(1.0, f64::max);
        let extent = if self.coverage.key_count() == 1 { set.extent(0).max(ROUNDING) } else { 1.0 };
        rows / extent / largest_run
    }

    pub fn is_worth_rewriting(&self, set: &OverlapSet) -> bool {
        let asked_for = (self.max_overlap() - 1.0) / 2.0;
        set.relative_gain() > asked_for.clamp(ROUNDING, LEAST_GAIN)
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
fn run_sizes(files: &[Candidate], coverage: &Coverage) -> Vec<f64> {
    let rows_of_runs = rows_of_runs(files);
    let mut sizes = Vec::with_capacity(files.len());
    for (position, file) in files.iter().enumerate() {
        let size = if coverage.key_count() == 1 {
            let width = coverage.share(position, 0).map_or(1.0, |share| share.width());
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
