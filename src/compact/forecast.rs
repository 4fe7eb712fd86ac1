//! How many bytes a task will write. The catalog's sizes say little about tiny files, so a sample is rewritten in
//! memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::size::MIB;
use crate::model::{DataFile, Error, Kind, Method, Outcome, Result, Rewritten, Status, Task};
use crate::rewrite::{Context, STITCHED_ROWS};

const SAMPLE_FILES: usize = 256;
const SAMPLE_BYTES: u64 = 16 * MIB;
/// The most trials for one table in a dry run.
const TRIALS: usize = 8;

pub fn is_tiny(file: &DataFile) -> bool {
    file.rows < STITCHED_ROWS
}

/// The rows that are sure to be dropped. Where history still sees some of the deleted ones, only their files can tell.
fn dropped(task: &Task, file: &DataFile) -> u64 {
    if file.deletes.any_since(task.drop_before) { 0 } else { file.deletes.count() }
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

/// `None` where the files are too large for a sample, need the engine, or cannot be read, which executing will report.
fn trial(context: &Context, task: &Task) -> Result<Option<Trial>> {
    let mut bytes = 0;
    let fits = |input: &&DataFile| {
        bytes += input.stored.size;
        bytes <= SAMPLE_BYTES
    };
    let inputs: Vec<_> = task.inputs.iter().take(SAMPLE_FILES).take_while(fits).cloned().collect();
    let weight: f64 = inputs.iter().map(|input| weight(task, input)).sum();
    let Task { kind, begin, drop_before, .. } = *task;
    let (definition, partition, columns, reason) =
        (task.definition.clone(), task.partition.clone(), task.columns.clone(), task.reason.clone());
    let sample = Task {
        kind,
        definition,
        partition,
        inputs,
        columns,
        begin,
        drop_before,
        target: u64::MAX,
        forecast: 0,
        value: 0.0,
        reason,
    };
    let rewritten = if sample.definition.sort.is_empty() {
        context.trial(&sample)
    } else {
        sorted_trial(context, sample).map(Some)
    };
    let output = match rewritten {
        Err(Error::Interrupted) => return Err(Error::Interrupted),
        rewritten => rewritten.ok().flatten().and_then(|mut rewritten| rewritten.outputs.pop()),
    };
    Ok(output.filter(|_| weight > 0.0).map(|output| {
        let all = output.stored.size + output.deletes.map_or(0, |deletes| deletes.stored.size);
        Trial { shrinkage: (all - output.stored.footer_size) as f64 / weight, footer: output.stored.footer_size }
    }))
}

/// Sorting can change the size severalfold either way, and DuckDB sorts only into a file, so this trial is written
/// to the temporary folder.
fn sorted_trial(context: &Context, mut sample: Task) -> Result<Rewritten> {
    let table = &mut Arc::make_mut(&mut sample.definition).table;
    table.folder = format!("{}/", std::env::temp_dir().display());
    table.options.insert("hive_file_pattern".into(), "false".into());
    context.rewrite(&sample, 1, false).inspect(|rewritten| context.discard(rewritten.paths()))
}

pub fn shrinkage(context: &Context, task: &Task) -> Result<Option<f64>> {
    Ok(trial(context, task)?.map(|trial| trial.shrinkage))
}

/// Corrects the forecasts by one trial for each sort of task.
pub fn check(context: &Context, tasks: &mut [Task]) -> Result<()> {
    let mut trials = BTreeMap::new();
    for task in tasks {
        let magnitude = |number: u64| number.max(1).ilog2() / 2;
        let sort = (
            task.kind,
            magnitude(task.input_rows() / task.inputs.len().max(1) as u64),
            magnitude(task.inputs.len() as u64),
        );
        if !trials.contains_key(&sort) && trials.len() < TRIALS {
            trials.insert(sort, trial(context, task)?);
        }
        let weight: f64 = task.inputs.iter().map(|input| weight(task, input)).sum();
        task.forecast = match trials.get(&sort) {
            Some(Some(trial)) => (weight * trial.shrinkage) as u64 + trial.footer,
            _ => task.forecast.min(weight as u64 + task.inputs.first().map_or(0, |input| input.stored.footer_size)),
        };
    }
    Ok(())
}

/// A task's row in a dry run.
pub fn outcome(task: &Task) -> Outcome {
    let method = |file: &DataFile| match file.rows {
        _ if !task.definition.sort.is_empty() => Method::Engine,
        _ if is_tiny(file) || file.mapping.is_some() || file.deletes.any_before(task.drop_before) => Method::Recode,
        rows if rows * 2 > task.definition.table.row_group_rows() || task.inputs.len() == 1 => Method::Copy,
        _ => Method::Stitch,
    };
    let mut bytes = BTreeMap::<Method, u64>::new();
    task.inputs.iter().for_each(|input| *bytes.entry(method(input)).or_default() += input.stored.size);
    let rows = task.input_rows().saturating_sub(task.inputs.iter().map(|input| dropped(task, input)).sum());
    let files = if task.kind == Kind::Major { task.forecast.div_ceil(task.largest_output()) } else { 1 };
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
