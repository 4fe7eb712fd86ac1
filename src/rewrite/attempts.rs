//! Takes the cheapest way that a task's inputs allow, and begins again where a footer shows that it must.

use super::arrange::RowOrder;
use super::engine::{Prepared, Preparer};
use super::input::{AttemptError, SchemaMismatch};
use super::pipeline::{Attempted, Pipeline, Sample};
use crate::model::{DataFile, Error, History, Method, Result, Rewritten, Task};
use crate::storage::Drafts;

/// Writes a task's outputs as drafts.
pub fn write_outputs(pipeline: &Pipeline, preparer: &Preparer, drafts: &Drafts) -> Result<Rewritten> {
    let with_help = |prepared: Prepared| match stream(pipeline, prepared, drafts, None)? {
        Some(rewritten) => Ok(rewritten),
        None => Err(Error::Internal("a staged file does not fit the output".into())),
    };
    match stream(pipeline, preparer.prepare()?, drafts, None) {
        Ok(Some(rewritten)) => Ok(rewritten),
        Ok(None) => with_help(preparer.stage_mismatches()?),
        // DuckDB forgives some faults of other writers.
        Err(error) if is_of_imported_file(&error, pipeline.task) => {
            preparer.stage_all().and_then(with_help).map_err(|_| error)
        }
        Err(error) => Err(error),
    }
}

/// `None` if an input needs the engine.
pub fn stream(
    pipeline: &Pipeline,
    mut prepared: Prepared,
    drafts: &Drafts,
    sample: Option<&Sample>,
) -> Result<Option<Rewritten>> {
    let mut found_row_ids = false;
    loop {
        let ids_run_unbroken = prepared.order.is_as_inserted() && run_unbroken(&prepared.inputs, pipeline.task.history);
        match pipeline.run(&prepared, found_row_ids || !ids_run_unbroken, drafts, sample) {
            Ok(Attempted::Wrote(mut rewritten)) => {
                if prepared.engine_helped {
                    rewritten.method = Method::Engine;
                }
                return Ok(Some(*rewritten));
            }
            Ok(Attempted::FoundInOrder) => prepared.order = RowOrder::by(Vec::new()),
            Err(AttemptError::SchemaMismatch(SchemaMismatch::HasRowIds)) => found_row_ids = true,
            Err(AttemptError::SchemaMismatch(SchemaMismatch::NeedsEngine)) => return Ok(None),
            Err(AttemptError::Failed(error)) => return Err(error),
        }
    }
}

/// Whether the catalog suggests that the ids of these inputs' rows count up from the first, so that no column is
/// needed for them. The outputs of a major compaction always have one.
fn run_unbroken(inputs: &[DataFile], history: History) -> bool {
    let mut next_id = inputs.first().and_then(|first| first.row_id_start);
    for input in inputs {
        if input.row_id_start.is_none()
            || input.row_id_start != next_id
            || input.deletes.any_before(history.drop_before(input))
        {
            return false;
        }
        next_id = input.row_id_start.map(|first| first + input.rows as i64);
    }
    history.dates_rows()
}

fn is_of_imported_file(error: &Error, task: &Task) -> bool {
    let Error::File { path, .. } = error else { return false };
    task.inputs.iter().any(|input| input.mapping.is_some() && input.stored.path == *path)
}
