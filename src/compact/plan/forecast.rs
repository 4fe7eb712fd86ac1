//! How many bytes a task will write. The catalog's sizes say little about tiny files, so a sample is rewritten in
//! memory.

use std::collections::BTreeMap;

use crate::model::{DataFile, Error, FileId, Kind, Method, Outcome, Result, Status, Task};
use crate::rewrite::{Rewriter, SAMPLE_BYTES, STITCHED_ROWS};

const SAMPLE_FILES: usize = 256;
/// A table's first tasks get a trial each, until they have taken this many samples of the largest size.
const OWN_TRIALS: f64 = 4.0;
/// The least that a trial counts for in that.
const LEAST_TRIAL: f64 = 1.0 / 16.0;
/// The later tasks share a trial with those that look alike, and there are at most so many of these.
const SHARED_TRIALS: usize = 16;

pub fn is_tiny(file: &DataFile) -> bool {
    file.rows < STITCHED_ROWS
}

/// The bytes of the rows that are not dropped, if they were to keep their size.
fn weight(task: &Task, file: &DataFile) -> f64 {
    let dropped_share = task.history.rows_surely_dropped(file) as f64 / file.rows.max(1) as f64;
    file.stored.size.saturating_sub(file.stored.footer_size) as f64 * (1.0 - dropped_share)
}

fn total_weight(task: &Task) -> f64 {
    task.inputs.iter().map(|input| weight(task, input)).sum()
}

fn footer(task: &Task) -> u64 {
    task.inputs.first().map_or(0, |input| input.stored.footer_size)
}

struct Trial {
    /// Output bytes for each byte of weight.
    shrinkage: f64,
    footer: u64,
}

/// The task's first inputs, to be written to one output.
fn sample_of(task: &Task) -> Task {
    let mut bytes = 0;
    let mut inputs = Vec::new();
    for input in task.inputs.iter().take(SAMPLE_FILES) {
        bytes += input.stored.size;
        // Without sorting, a trial can stop inside a file.
        let may_stop_inside = inputs.is_empty() && task.definition.sort.is_empty();
        if bytes > SAMPLE_BYTES && !may_stop_inside {
            break;
        }
        inputs.push(input.clone());
    }
    Task { inputs, target: u64::MAX, ..task.clone() }
}

/// `None` where the files are too large to sort for a sample, need the engine, or cannot be read.
fn trial(rewriter: &Rewriter, task: &Task) -> Result<Option<Trial>> {
    let sample = sample_of(task);
    let weight = total_weight(&sample);
    if weight <= 0.0 {
        return Ok(None);
    }
    let mut rewritten = match rewriter.trial(&sample) {
        Ok(Some(rewritten)) => rewritten,
        Err(Error::Interrupted) => return Err(Error::Interrupted),
        Ok(None) | Err(_) => return Ok(None),
    };
    let Some(output) = rewritten.outputs.pop() else { return Ok(None) };
    let footer = output.stored.footer_size;
    let bytes = output.stored.size + output.deletes.map_or(0, |deletes| deletes.stored.size);
    Ok(Some(Trial { shrinkage: (bytes - footer) as f64 / weight, footer }))
}

pub fn shrinkage(rewriter: &Rewriter, task: &Task) -> Result<Option<f64>> {
    Ok(trial(rewriter, task)?.map(|trial| trial.shrinkage))
}

/// Tasks that look alike are expected to shrink alike. The numbers are orders of magnitude.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Look {
    kind: Kind,
    rows_in_a_file: u32,
    files: u32,
    bytes_in_a_row: u32,
}

impl Look {
    fn of(task: &Task) -> Self {
        let magnitude = |number: u64| number.max(1).ilog2();
        let files = task.inputs.len() as u64;
        let rows = task.input_rows();
        Self {
            kind: task.kind(),
            rows_in_a_file: magnitude(rows / files.max(1)) / 2,
            files: magnitude(files) / 2,
            bytes_in_a_row: magnitude(total_weight(task) as u64 / rows.max(1)),
        }
    }
}

/// Corrects the forecasts by trials. A task that reorganizes keeps its own, by which it was fitted to the budget.
pub fn check(rewriter: &Rewriter, tasks: &mut [Task]) -> Result<()> {
    let mut trials = BTreeMap::<Look, Option<Trial>>::new();
    let mut samples_taken = 0.0;
    for task in tasks.iter_mut().filter(|task| task.run.is_none()) {
        let look = Look::of(task);
        if samples_taken < OWN_TRIALS || (!trials.contains_key(&look) && trials.len() < SHARED_TRIALS) {
            trials.insert(look, trial(rewriter, task)?);
            let by_files = task.inputs.len() as f64 / SAMPLE_FILES as f64;
            let by_bytes = task.input_bytes() as f64 / SAMPLE_BYTES as f64;
            samples_taken += by_files.max(by_bytes).clamp(LEAST_TRIAL, 1.0);
        }
        let weight = total_weight(task);
        task.forecast = match trials.get(&look) {
            Some(Some(trial)) => (weight * trial.shrinkage) as u64 + trial.footer,
            _ => task.forecast.min(weight as u64 + footer(task)),
        };
    }
    Ok(())
}

/// Keeps the smallest inputs that are forecast to take at most `bytes`, unless those are fewer than `fewest`. It says
/// how many it has taken out. A task that reorganizes was cut by its keys when it was planned, and stays as it is.
pub fn cut(task: &mut Task, bytes: u64, fewest: usize) -> usize {
    if task.run.is_some() {
        return 0;
    }
    let mut smallest_first: Vec<&DataFile> = task.inputs.iter().collect();
    smallest_first.sort_by(|one, other| weight(task, one).total_cmp(&weight(task, other)));
    let growth = task.forecast.saturating_sub(footer(task)) as f64 / total_weight(task).max(1.0);

    let mut forecast = footer(task) as f64;
    let mut kept = foldhash::HashSet::<FileId>::default();
    for input in smallest_first {
        let with_input = forecast + weight(task, input) * growth;
        if with_input > bytes as f64 {
            break;
        }
        forecast = with_input;
        kept.insert(input.id);
    }
    if kept.len() < fewest.max(1) {
        return 0;
    }
    let taken_out = task.inputs.len() - kept.len();
    task.inputs.retain(|input| kept.contains(&input.id));
    task.forecast = forecast as u64;
    taken_out
}

/// A task's row in a dry run.
pub fn outcome(task: &Task) -> Outcome {
    let mut outcome = Outcome::of_task(task, Status::Planned, &task.reason);
    outcome.rows = task.rows_to_write();
    outcome.method = method_of_most_bytes(task);
    let files = if task.history.replaces_inputs() { &mut outcome.replaces } else { &mut outcome.ends };
    files.extend(task.rewritten_files().flat_map(DataFile::ids));
    if outcome.rows > 0 {
        outcome.bytes_written = task.forecast;
        outcome.files_created = task.forecast.div_ceil(task.largest_output()).max(1);
    }
    outcome
}

fn method_of_most_bytes(task: &Task) -> Option<Method> {
    let mut bytes = BTreeMap::<Method, u64>::new();
    for input in task.rewritten_inputs() {
        *bytes.entry(method(task, input)).or_default() += input.stored.size;
    }
    bytes.into_iter().max_by_key(|&(_, bytes)| bytes).map(|(method, _)| method)
}

fn method(task: &Task, file: &DataFile) -> Method {
    let drops_rows = file.deletes.any_before(task.history.drop_before(file));
    let moves_rows = !task.definition.sort.is_empty() || task.run.is_some();
    if moves_rows || drops_rows || is_tiny(file) {
        Method::Recode
    } else if file.rows * 2 > task.definition.table.row_group_rows() || task.inputs.len() == 1 {
        Method::Copy
    } else {
        Method::Stitch
    }
}
