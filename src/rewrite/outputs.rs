//! Puts row groups into files, and begins the next file before one would pass its size.

use super::drafts::Drafts;
use super::pieces::{Piece, halves};
use super::row_group::{Builder, RowGroup};
use super::writer::Writer;
use super::{Context, deletes, statistics};
use crate::model::{Delete, Error, FieldId, Method, Output, Result, Rewritten, SnapshotId, Task};

struct Open<'a> {
    writer: Writer<'a>,
    rows: u64,
    first_id: Option<i64>,
    deletes: Vec<Delete>,
}

pub struct Outputs<'a> {
    context: &'a Context,
    drafts: &'a Drafts<'a>,
    task: &'a Task,
    builder: &'a Builder<'a>,
    open: Option<Open<'a>>,
    finished: Vec<Output>,
    effort: [u64; 3],
}

impl<'a> Outputs<'a> {
    pub fn new(context: &'a Context, drafts: &'a Drafts<'a>, task: &'a Task, builder: &'a Builder<'a>) -> Self {
        Self { context, drafts, task, builder, open: None, finished: Vec::new(), effort: [0; 3] }
    }

    pub fn append(&mut self, pieces: Vec<Piece>, group: RowGroup) -> Result<()> {
        let limit = self.task.largest_output();
        if group.rows == 0 {
            return Ok(());
        }
        if self.open.as_ref().is_some_and(|open| open.rows > 0 && open.writer.size_with(&group.chunks) > limit) {
            self.close()?;
        }
        let open = match &mut self.open {
            Some(open) => open,
            none => none.insert(Open {
                writer: self.drafts.create(self.builder.layout, "")?,
                rows: 0,
                first_id: None,
                deletes: Vec::new(),
            }),
        };
        // Where the footer takes most of a file, smaller row groups would only make more files of much the same size.
        let too_large = open.writer.size_with(&group.chunks) > limit && open.writer.size_with(&[]) < limit / 2;
        if let Some(halves) = halves(pieces).filter(|_| too_large) {
            drop(group);
            return halves.into_iter().try_for_each(|half| {
                let group = self.context.cores.run(|| self.builder.build(&self.builder.load(&half)?))?;
                self.append(half, group)
            });
        }
        self.context.cancel.check()?;
        open.writer.append(group.rows, &group.chunks)?;
        open.deletes
            .extend(group.deletes.iter().map(|delete| Delete { position: delete.position + open.rows, ..*delete }));
        open.first_id = if open.rows == 0 { group.first_id } else { open.first_id };
        open.rows += group.rows;
        self.effort.iter_mut().zip(group.effort).for_each(|(sum, bytes)| *sum += bytes);
        self.drafts.wrote(group.rows, group.chunks.iter().map(|chunk| chunk.bytes()).sum())
    }

    fn close(&mut self) -> Result<()> {
        let Some(Open { writer, rows, first_id, deletes }) = self.open.take() else { return Ok(()) };
        let (layout, (stored, columns)) = (self.builder.layout, writer.finish()?);
        let snapshots = layout.position(FieldId::SNAPSHOT_ID).map(|column| {
            let (min, max) = columns[column]
                .0
                .range()
                .ok_or_else(|| Error::Lake("an input's snapshot column has no bounds".into()))?;
            Ok(self.task.history.snapshots_of_output(SnapshotId(min), SnapshotId(max)))
        });
        self.finished.push(Output {
            rows,
            row_id_start: first_id.filter(|_| layout.position(FieldId::ROW_ID).is_none()),
            snapshots: snapshots.transpose()?.flatten(),
            partition: self.task.partition.clone(),
            row_groups: None,
            statistics: statistics::of(layout, &columns),
            deletes: deletes::write(self.drafts, layout.options, &stored.path, &deletes)?,
            stored,
        });
        Ok(())
    }

    pub fn finish(mut self) -> Result<Rewritten> {
        self.close()?;
        let ways = [Method::Recode, Method::Stitch, Method::Copy];
        let method = ways.into_iter().max_by_key(|&way| self.effort[way as usize]).unwrap_or_default();
        Ok(Rewritten { outputs: self.finished, method, ..Rewritten::default() })
    }
}
