//! Executes one task. A missing or damaged file is set aside, so that it holds back no other.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::task_ending::{BadFile, Executed, TaskEnding};
use crate::model::{DataFile, Error, Result, Rewritten, Task, parallel};
use crate::rewrite::{Execution, Rewriter};

/// How often a task is started. The first failure sets aside the file that it names, which is the usual case and
/// costs little. The second has every input read, so that many bad files do not cost a start each. The other starts
/// are for faults that only a rewrite finds.
const MOST_STARTS: usize = 10;
const START_AFTER_WHICH_ALL_ARE_READ: usize = 2;
/// If no input could be read for this long, the fault is the storage's, and the rest are not waited for.
const OUTAGE: Duration = Duration::from_secs(10);

/// Its files are not yet synced.
pub(super) fn execute(rewriter: &Rewriter, number: usize, mut task: Task, execution: Execution) -> Executed {
    let mut bad_files = Vec::new();
    let written = rewrite_good_inputs(rewriter, &mut task, execution, &mut bad_files);
    Executed { number, task, bad_files, written }
}

fn rewrite_good_inputs(
    rewriter: &Rewriter,
    task: &mut Task,
    execution: Execution,
    bad_files: &mut Vec<BadFile>,
) -> Result<Rewritten, TaskEnding> {
    let mut starts = 0;
    loop {
        let error = match Error::catch(|| rewriter.rewrite(task, execution)) {
            Ok(rewritten) => return Ok(rewritten),
            Err(error) => error,
        };
        starts += 1;
        rewriter.cancel().check()?;
        let mut found = Vec::new();
        match &error {
            _ if starts == MOST_STARTS => {}
            Error::File { path, cause, .. } if task.inputs.iter().any(|input| is_made_of(input, path)) => {
                found.push(BadFile { path: path.clone(), cause: cause.clone() });
                set_aside(task, &found);
                if starts == START_AFTER_WHICH_ALL_ARE_READ {
                    found.extend(read_all(rewriter, task, execution).inspect_err(|_| bad_files.extend(found.clone()))?);
                }
            }
            // DuckDB, which sorts and casts for us, does not say in a form that we could rely on which file it means.
            Error::Database(_) | Error::Format(_) if starts <= START_AFTER_WHICH_ALL_ARE_READ => {
                found = read_all(rewriter, task, execution)?;
            }
            _ => {}
        }
        if found.is_empty() {
            return Err(error.into());
        }
        set_aside(task, &found);
        bad_files.append(&mut found);
        if !is_still_worth_doing(task) {
            return Err(TaskEnding::NothingLeft);
        }
    }
}

/// The input's own path and those of its delete files.
fn paths_of(input: &DataFile) -> impl Iterator<Item = &str> {
    let delete_files = input.deletes.files.iter().map(|file| file.stored.path.as_str());
    delete_files.chain([input.stored.path.as_str()])
}

fn is_made_of(input: &DataFile, path: &str) -> bool {
    paths_of(input).any(|own| own == path)
}

fn set_aside(task: &mut Task, bad_files: &[BadFile]) {
    let bad: foldhash::HashSet<_> = bad_files.iter().map(|file| file.path.as_str()).collect();
    task.inputs.retain(|input| !paths_of(input).any(|path| bad.contains(path)));
    // The forecast was for all the inputs.
    task.overlap = None;
}

/// One file of the lake alone is rewritten only to drop its deleted rows, or to lay it out anew.
fn is_still_worth_doing(task: &Task) -> bool {
    match task.rewritten_inputs() {
        [] => !task.inputs.is_empty(),
        [only] => only.inlined.is_some() || task.run.is_some() || task.history.rows_surely_dropped(only) > 0,
        _ => true,
    }
}

/// Reads each input in full, and gives those that cannot be read.
fn read_all(rewriter: &Rewriter, task: &Task, execution: Execution) -> Result<Vec<BadFile>> {
    let start = Instant::now();
    let any_was_read = AtomicBool::new(false);
    let threads = rewriter.limits().threads.div_ceil(execution.beside);
    let found = parallel::collect(threads, &task.inputs, |input| {
        rewriter.cancel().check()?;
        match Error::catch(|| rewriter.check_file(task, input)) {
            Ok(()) => {
                any_was_read.store(true, Ordering::Relaxed);
                Ok(None)
            }
            Err(error) if start.elapsed() > OUTAGE && !any_was_read.load(Ordering::Relaxed) => Err(error),
            Err(Error::File { path, cause, .. }) if is_made_of(input, &path) => Ok(Some(BadFile { path, cause })),
            Err(error) => Err(error),
        }
    })?;
    Ok(found.into_iter().flatten().collect())
}
