//! Cuts a reorganizing group down to a step that fits a budget, and commits by itself.
//!
//! A step takes files whose bounds are alike, and leaves narrower ones. The next call measures again, so no state is
//! kept between steps, and enough of them reach the layout that one big group would.

use super::pile::Pile;
use super::spread::Spread;
use crate::model::{Candidate, Group};

/// What a row's id and snapshot add to it when it leaves the order of its insertion.
const HISTORY_BYTES_PER_ROW: u64 = 4;
/// So many files are tried as the centre of a step.
const CENTRES: usize = 48;
/// A step must take this share off what its files add to the overlap.
const LEAST_GAIN: f64 = 0.02;
/// Gains are forecasts, and on odd keys each step may promise one and bring none. So rows take part in no more steps
/// in a row than this.
const MOST_STEPS: u32 = 32;

/// The bytes that a file's rows are expected to take in the outputs of a group that reorganizes.
pub fn bytes_when_arranged(file: &Candidate, group: &Group) -> u64 {
    let history = if file.run.is_some() { 0 } else { file.rows * HISTORY_BYTES_PER_ROW };
    file.weight_in(group.kind) + history
}

/// The count of steps for the outputs' mark: one more than the lowest among the inputs. So every step raises the
/// count of the rows that had the lowest, and `MOST_STEPS` ends them. New rows bring it down again.
pub fn steps_after(files: &[Candidate], positions: &[usize]) -> u32 {
    let counts = positions.iter().map(|&position| files[position].run.map_or(0, |run| run.steps));
    counts.min().unwrap_or(0).saturating_add(1)
}

/// The files of the step that gains most within `most_bytes`. `None` where no step gains anything.
///
/// The least that can be done is chosen even if it is too large, so that the call can say what budget it needs.
pub fn cut_to_step(files: &[Candidate], spread: &Spread, group: &Group, most_bytes: u64) -> Option<Vec<usize>> {
    if group.files.len() == 1 || files[group.files[0]].misplaced {
        return Some(first_that_fit(files, group, &group.files, 1, most_bytes));
    }
    if spread.overlap().is_none() {
        // Without bounds nothing tells which files of two runs belong together, so a step only sorts new files.
        let new: Vec<usize> = group.files.iter().copied().filter(|&file| files[file].run.is_none()).collect();
        return if new.len() > 1 { Some(first_that_fit(files, group, &new, 2, most_bytes)) } else { None };
    }
    let mut best_gain = 0.0;
    let mut best = None;
    for &centre in group.files.iter().step_by(group.files.len().div_ceil(CENTRES)) {
        let mut by_distance: Vec<(f64, usize)> =
            group.files.iter().map(|&file| (distance(spread, centre, file), file)).collect();
        by_distance.sort_by(|one, other| one.0.total_cmp(&other.0));
        let nearest: Vec<usize> = by_distance.into_iter().map(|(_, file)| file).collect();

        let mut pile = Pile::empty(spread, group.target);
        let affordable = first_that_fit(files, group, &nearest, 2, most_bytes);
        let mut best_length = None;
        for &file in &affordable {
            pile.add(file, &files[file], spread);
            if pile.gain() > best_gain && pile.relative_gain() >= LEAST_GAIN {
                best_length = Some(pile.files.len());
                best_gain = pile.gain();
            }
        }
        if let Some(length) = best_length {
            best = Some(affordable[..length].to_vec());
        }
    }
    let mut step = best?;
    if steps_after(files, &step) > MOST_STEPS {
        return None;
    }
    step.sort_unstable();
    Some(step)
}

fn first_that_fit(files: &[Candidate], group: &Group, order: &[usize], fewest: usize, most_bytes: u64) -> Vec<usize> {
    let mut chosen = Vec::new();
    let mut bytes = 0;
    for &file in order {
        bytes += bytes_when_arranged(&files[file], group);
        if bytes > most_bytes && chosen.len() >= fewest {
            break;
        }
        chosen.push(file);
    }
    chosen
}

/// How unlike the bounds of two files are.
fn distance(spread: &Spread, one: usize, other: usize) -> f64 {
    let mut distance = 0.0;
    for key in 0..spread.key_count() {
        distance += match (spread.share(one, key), spread.share(other, key)) {
            (Some(one), Some(other)) => (one.from - other.from).abs() + (one.to - other.to).abs(),
            (None, None) => 0.0,
            _ => 1.0,
        };
    }
    distance
}
