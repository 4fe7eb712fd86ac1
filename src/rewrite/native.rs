//! Streams inputs into outputs without DuckDB's engine: open, gather, build and write, each on its own threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use parquet::schema::types::SchemaDescPtr;

use super::binding::{Binding, bind};
use super::drafts::Drafts;
use super::layout::{Layout, Options, ROW_ID_NAME, SNAPSHOT_ID_NAME, internal_column};
use super::outputs::Outputs;
use super::pieces::{Input, Load, RowGroups};
use super::reader::Reader;
use super::row_group::Builder;
use super::sample::Sample;
use super::{Context, deletes, parallel};
use crate::model::size::MIB;
use crate::model::{Column, ColumnType, DataFile, Error, FieldId, Kind, Result, Rewritten, Task, is_remote};

/// What an input's footer showed that the catalog did not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Surprise {
    RowIds,
    NeedsEngine,
}

/// The task's columns and the internal ones.
pub fn output_columns(task: &Task, row_ids: bool) -> Vec<Column> {
    let row_id = row_ids.then(|| internal_column(FieldId::ROW_ID, ROW_ID_NAME, ColumnType::BIGINT));
    let snapshot = (task.kind() == Kind::Minor)
        .then(|| internal_column(FieldId::SNAPSHOT_ID, SNAPSHOT_ID_NAME, ColumnType::BIGINT));
    task.columns.iter().cloned().chain(row_id).chain(snapshot).collect()
}

/// Whether the catalog suggests that the output's ids will run unbroken from its first.
pub fn ids_run_unbroken(task: &Task, inputs: &[DataFile]) -> bool {
    let adjacent =
        |pair: &[DataFile]| pair[0].row_id_start.map(|start| start + pair[0].rows as i64) == pair[1].row_id_start;
    let whole =
        |input: &DataFile| input.row_id_start.is_some() && !input.deletes.any_before(task.history.drop_before());
    task.kind() == Kind::Minor && inputs.iter().all(whole) && inputs.windows(2).all(adjacent)
}

/// A schema and a name mapping, with the binding of the files that have them.
type Known = (SchemaDescPtr, Option<i64>, Arc<Binding>);

struct Opener<'a> {
    context: &'a Context,
    task: &'a Task,
    columns: &'a [Column],
    layout: &'a Layout,
    bindings: Mutex<Vec<Known>>,
    found_row_ids: AtomicBool,
    needs_engine: AtomicBool,
}

impl<'a> Opener<'a> {
    fn open(&self, file: &'a DataFile, reader: Option<Reader<'a>>) -> Result<Input<'a>> {
        let reader = reader.map_or_else(|| Reader::open(self.context, &file.stored), Ok)?;
        let reader = super::input::checked(reader, self.task, file)?;
        let surprise = |flag: &AtomicBool| {
            flag.store(true, Ordering::Relaxed);
            Error::Internal("the rewrite must begin again".into())
        };
        if self.layout.position(FieldId::ROW_ID).is_none() && reader.column_with_id(FieldId::ROW_ID).is_some() {
            return Err(surprise(&self.found_row_ids));
        }
        let (schema, mut bindings) = (reader.schema(), self.bindings.lock());
        let binding = match bindings.iter().find(|known| Arc::ptr_eq(&known.0, &schema) && known.1 == file.mapping) {
            Some(known) => Arc::clone(&known.2),
            None => {
                let shape = super::input::shape(&reader, self.task, file)?;
                let binding =
                    Arc::new(bind(&shape, self.columns, self.layout).ok_or_else(|| surprise(&self.needs_engine))?);
                bindings.truncate(16);
                bindings.insert(0, (schema, file.mapping, Arc::clone(&binding)));
                binding
            }
        };
        drop(bindings);
        Ok(Input { file, reader, binding, deletes: deletes::read(self.context, file)? })
    }
}

/// Inputs are read once, in order, so the output's schema is chosen before their footers are known. One that does
/// not fit it ends the attempt. The task shares the threads with `beside` tasks, itself included.
pub fn rewrite(
    context: &Context,
    drafts: &Drafts,
    task: &Task,
    inputs: &[DataFile],
    row_ids: bool,
    beside: usize,
) -> Result<Result<Rewritten, Surprise>> {
    let Some((first, others)) = inputs.split_first() else { return Ok(Ok(Rewritten::default())) };
    let (options, example) = (Options::of(&task.definition.table)?, Reader::open(context, &first.stored)?);
    let columns = output_columns(task, row_ids || example.column_with_id(FieldId::ROW_ID).is_some());
    let layout = Layout::new(&columns, Some(&super::input::shape(&example, task, first)?), options)?;
    let (bindings, found_row_ids, needs_engine) = Default::default();
    let opener = Opener { context, task, columns: &columns, layout: &layout, bindings, found_row_ids, needs_engine };
    let advice = context.advice(task.definition.table.id);
    let builder = Builder {
        layout: &layout,
        drop_before: task.history.drop_before(),
        advice: &advice,
        cancel: &context.cancel,
        recoders: &context.recoders,
    };
    let most = Load {
        rows: options.row_group_rows,
        stored: task.target,
        decoded: options.row_group_bytes.unwrap_or(u64::MAX),
        memory: context.limits.row_group_memory(),
    };
    let width = context.limits.threads.div_ceil(beside);
    let remote = others.first().is_some_and(|input| is_remote(&input.stored.path));
    // Handing a tiny local file to another thread would cost as much as opening it.
    let average = inputs.iter().map(|input| input.stored.size).sum::<u64>() / inputs.len() as u64;
    let (share, readers) = if remote {
        (1, context.limits.requests(average, beside))
    } else {
        ((MIB / average.max(1)).clamp(1, 32) as usize, width)
    };

    let sample = Sample::default();
    let result = std::thread::scope(|scope| {
        let (opener, builder, sample) = (&opener, &builder, &sample);
        let opened = parallel::map(scope, readers, others.chunks(share), move |files| {
            let open_all = || files.iter().map(|file| opener.open(file, None)).collect::<Result<Vec<_>>>();
            if remote { open_all() } else { context.cores.run(open_all) }
        });
        let opened = opened
            .flat_map(|part| part.map_or_else(|error| vec![Err(error)], |part| part.into_iter().map(Ok).collect()));
        let groups = RowGroups::new(
            std::iter::once(opener.open(first, Some(example))).chain(opened),
            most,
            task.history.drop_before(),
        );
        let groups = groups.filter(move |pieces| match pieces {
            Ok(pieces) if drafts.trial => {
                sample.takes(pieces.iter().map(|piece| piece.kept_bytes(task.history.drop_before())).sum())
            }
            _ => true,
        });
        let built = parallel::map(scope, width, groups, move |pieces| {
            let pieces = pieces?;
            let loaded = if remote { builder.load(&pieces) } else { context.cores.run(|| builder.load(&pieces)) }?;
            let group = context.cores.run(|| builder.build(&loaded))?;
            drop(loaded);
            Ok((pieces, group))
        });
        let mut outputs = Outputs::new(context, drafts, task, builder);
        for next in built {
            let (pieces, group) = next?;
            outputs.append(pieces, group)?;
        }
        outputs.finish().map(|rewritten| sample.complete(rewritten))
    });
    match result {
        Err(_) if opener.needs_engine.into_inner() => Ok(Err(Surprise::NeedsEngine)),
        Err(_) if opener.found_row_ids.into_inner() => Ok(Err(Surprise::RowIds)),
        result => result.map(Ok),
    }
}
