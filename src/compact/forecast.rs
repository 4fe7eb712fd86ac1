//! How many bytes a task will write. The catalog's sizes say little about tiny files, so a sample is rewritten in
//! memory.

use std::collections::BTreeMap;

use crate::model::{DataFile, Error, Kind, Method, Outcome, Result, Status, Task};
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

/// The rows that are sure to be dropped. Where history still sees some of the deleted ones, only their files can tell.
fn dropped(task: &Task, file: &DataFile) -> u64 {
    if file.deletes.any_since(task.history.drop_before()) { 0 } else { file.deletes.count() }
}

/// The bytes of the rows that are not dropped, if they were to keep their size.
fn weight(task: &Task, file: &DataFile) -> f64 {
    let kept = 1.0 - dropped(task, file) as f64 / file.rows.max(1) as f64;
    file.stored.size.saturating_sub(file.stored.footer_size) as f64 * kept
}

struct Trial {
    /// Output bytes for each byte of weight.
    shrinkage: f64,
    footer: u64,
}

/// `None` where the files are too large to sort for a sample, need the engine, or cannot be read.
fn trial(rewriter: &Rewriter, task: &Task) -> Result<Option<Trial>> {
    let mut bytes = 0;
    let fits = |input: &&DataFile| {
        bytes += input.stored.size;
        bytes <= SAMPLE_BYTES
    };
    let count = task.inputs.iter().take(SAMPLE_FILES).take_while(fits).count();
    // Without sorting, a trial can stop inside a file.
    let inputs: Vec<_> = task.inputs.iter().take(count.max(task.definition.sort.is_empty().into())).cloned().collect();
    let weight: f64 = inputs.iter().map(|input| weight(task, input)).sum();
    let (definition, partition, columns, reason) =
        (task.definition.clone(), task.partition.clone(), task.columns.clone(), task.reason.clone());
    let sample = Task {
        history: task.history,
        arrangement: task.arrangement.clone(),
        definition,
        partition,
        inputs,
        columns,
        target: u64::MAX,
        forecast: 0,
        value: 0.0,
        reason,
        run: None,
        overlap: None,
    };
    let rewritten = rewriter.trial(&sample);
    let output = match rewritten {
        Err(Error::Interrupted) => return Err(Error::Interrupted),
        rewritten => rewritten.ok().flatten().and_then(|mut rewritten| rewritten.outputs.pop()),
    };
    Ok(output.filter(|_| weight > 0.0).map(|output| {
        let all = output.stored.size + output.deletes.map_or(0, |deletes| deletes.stored.size);
        Trial { shrinkage: (all - output.stored.footer_size) as f64 / weight, footer: output.stored.footer_size }
    }))
}

pub fn shrinkage(rewriter: &Rewriter, task: &Task) -> Result<Option<f64>> {
    Ok(trial(rewriter, task)?.map(|trial| trial.shrinkage))
}

/// Corrects the forecasts by trials.
pub fn check(rewriter: &Rewriter, tasks: &mut [Task]) -> Result<()> {
    let (mut shared, mut spent) = (BTreeMap::new(), 0.0);
    for task in tasks {
        let (files, rows) = (task.inputs.len() as u64, task.input_rows());
        let weight: f64 = task.inputs.iter().map(|input| weight(task, input)).sum();
        let magnitude = |number: u64| number.max(1).ilog2();
        let looks = (
            task.kind(),
            magnitude(rows / files.max(1)) / 2,
            magnitude(files) / 2,
            magnitude(weight as u64 / rows.max(1)),
        );
        if spent < OWN_TRIALS || (!shared.contains_key(&looks) && shared.len() < SHARED_TRIALS) {
            shared.insert(looks, trial(rewriter, task)?);
            spent += (files as f64 / SAMPLE_FILES as f64)
                .max(task.input_bytes() as f64 / SAMPLE_BYTES as f64)
                .clamp(LEAST_TRIAL, 1.0);
        }
        task.forecast = match shared.get(&looks) {
            Some(Some(trial)) => (weight * trial.shrinkage) as u64 + trial.footer,
            _ => task.forecast.min(weight as u64 + footer(task)),
        };
    }
    Ok(())
}

fn footer(task: &Task) -> u64 {
    task.inputs.first().map_or(0, |input| input.stored.footer_size)
}

/// Keeps the smallest inputs that are forecast to take at most `bytes`, unless those are too few. It says how many
/// it has taken out.
pub fn cut(task: &mut Task, bytes: u64, fewest: usize) -> usize {
    let mut inputs: Vec<_> = task.inputs.iter().map(|input| (weight(task, input), input.id)).collect();
    inputs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let growth = task.forecast.saturating_sub(footer(task)) as f64 / inputs.iter().map(|input| input.0).sum::<f64>();
    let sizes = inputs.iter().scan(footer(task) as f64, |size, input| {
        *size += input.0 * growth;
        Some(*size)
    });
    let Some((last, size)) =
        sizes.take_while(|&size| size <= bytes as f64).enumerate().last().filter(|last| last.0 + 1 >= fewest)
    else {
        return 0;
    };
    let cut: foldhash::HashSet<_> = inputs[last + 1..].iter().map(|input| input.1).collect();
    task.inputs.retain(|input| !cut.contains(&input.id));
    task.forecast = size as u64;
    cut.len()
}

/// A task's row in a dry run.
pub fn outcome(task: &Task) -> Outcome {
    let method = |file: &DataFile| match file.rows {
        _ if !task.definition.sort.is_empty() => Method::Engine,
        _ if is_tiny(file) || file.mapping.is_some() || file.deletes.any_before(task.history.drop_before()) => {
            Method::Recode
        }
        rows if rows * 2 > task.definition.table.row_group_rows() || task.inputs.len() == 1 => Method::Copy,
        _ => Method::Stitch,
    };
    let mut bytes = BTreeMap::<Method, u64>::new();
    task.inputs.iter().for_each(|input| *bytes.entry(method(input)).or_default() += input.stored.size);
    let rows = task.input_rows().saturating_sub(task.inputs.iter().map(|input| dropped(task, input)).sum());
    let files = if task.kind() == Kind::Major { task.forecast.div_ceil(task.largest_output()) } else { 1 };
    Outcome {
        files_processed: task.inputs.len() as u64,
        files_created: if rows > 0 { files } else { 0 },
        rows,
        bytes_read: task.input_bytes(),
        bytes_written: if rows > 0 { task.forecast } else { 0 },
        method: bytes.into_iter().max_by_key(|entry| entry.1).map(|entry| entry.0),
        ..Outcome::new(&task.definition.table, &task.partition, Status::Planned, &task.reason)
    }
}
