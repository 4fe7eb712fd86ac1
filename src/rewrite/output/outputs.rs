//! Puts row groups into files of like size, one file at a time.

use super::bound_text::float_as_double;
use super::delete_file::{Dates, write_delete_file};
use super::statistics::of_leaf;
use super::variant_statistics::Variant;
use super::writer::{Writer, WrittenColumn};
use crate::model::{
    Column, ColumnType, Delete, Error, FieldId, Output, Result, Rewritten, SnapshotId, Statistics, Table, Task,
};
use crate::rewrite::arrange::{Placement, Section, Start};
use crate::rewrite::columns::{FileLayout, is_internal};
use crate::rewrite::encode::{BytesByMethod, RowGroup};
use crate::rewrite::input::DeletedRows;
use crate::storage::Drafts;
use crate::storage::paths::{Role, folder_of};

pub struct Outputs<'a> {
    drafts: &'a Drafts<'a>,
    task: &'a Task,
    layout: &'a FileLayout,
    sections: &'a [Section],
    /// For each section, the rows in its finished files.
    finished_rows: Vec<u64>,
    open: Option<OpenOutput<'a>>,
    finished: Vec<Output>,
    by_method: BytesByMethod,
}

struct OpenOutput<'a> {
    writer: Writer<'a>,
    section: usize,
    rows: u64,
    first_id: Option<i64>,
    deleted: DeletedRows,
}

impl<'a> Outputs<'a> {
    pub fn new(drafts: &'a Drafts<'a>, task: &'a Task, layout: &'a FileLayout, sections: &'a [Section]) -> Self {
        let finished_rows = vec![0; sections.len()];
        Self {
            drafts,
            task,
            layout,
            sections,
            finished_rows,
            open: None,
            finished: Vec::new(),
            by_method: BytesByMethod::default(),
        }
    }

    /// Writes a row group, to a new file where the open one is full or of another section.
    pub fn append(&mut self, group: RowGroup, placement: Placement) -> Result<()> {
        if self.open.as_ref().is_some_and(|open| self.ends_before(open, &group, placement)) {
            self.close()?;
        }
        let mut open = match self.open.take() {
            Some(open) => open,
            None => self.begin(placement.section, group.first_id)?,
        };
        open.writer.append(group.rows, &group.chunks)?;
        for delete in group.deletes {
            open.deleted.insert(Delete { position: open.rows + delete.position, ..delete });
        }
        open.rows += group.rows;
        self.by_method.add(group.by_method);
        self.open = Some(open);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Rewritten> {
        self.close()?;
        Ok(Rewritten { outputs: self.finished, method: self.by_method.method(), ..Rewritten::default() })
    }

    /// Whether the next row group goes into a new file. The rest of a section is shared evenly among the files that
    /// it needs: filling each in turn would leave a small last one, which the next call would merge again.
    fn ends_before(&self, open: &OpenOutput, group: &RowGroup, placement: Placement) -> bool {
        let largest = self.task.largest_output() as f64;
        let size = open.writer.size_with(&[]) as f64;
        let size_with_group = open.writer.size_with(&group.chunks) as f64;
        if placement.section != open.section || size_with_group > largest {
            return true;
        }
        let bytes_per_row = size_with_group / (open.rows + group.rows) as f64;
        let rest =
            bytes_per_row * self.sections[open.section].rows.saturating_sub(self.finished_rows[open.section]) as f64;
        if rest <= largest {
            return false;
        }
        let even_size = rest / (rest / self.task.target as f64).ceil();
        match placement.start {
            Start::Anywhere => size.midpoint(size_with_group) > even_size,
            Start::LongValue { rows } => {
                let size_with_value = size + rows as f64 * bytes_per_row;
                let is_worth_a_file = size > self.task.target as f64 / 4.0;
                is_worth_a_file && (size_with_value > largest || size.midpoint(size_with_value) > even_size)
            }
            Start::MidValue => false,
        }
    }

    fn folder(&self, section: usize) -> String {
        folder_of(self.task.table(), &self.sections[section].partition)
    }

    fn begin(&self, section: usize, first_id: Option<i64>) -> Result<OpenOutput<'a>> {
        let draft = self.drafts.create(&self.folder(section), self.task.run.map_or(Role::Data, Role::Run))?;
        let writer = Writer::new(self.layout, draft)?;
        Ok(OpenOutput { writer, section, rows: 0, first_id, deleted: DeletedRows::default() })
    }

    fn close(&mut self) -> Result<()> {
        let Some(open) = self.open.take() else { return Ok(()) };
        let written = open.writer.finish()?;
        let mut deletes = None;
        if !open.deleted.is_empty() {
            let draft = self.drafts.create(&self.folder(open.section), Role::Deletes)?;
            let dates = Dates::under(self.task.history);
            deletes = Some(write_delete_file(draft, self.layout.settings, &written.stored.path, &open.deleted, dates)?);
        }
        let has_row_id_column = self.layout.position(FieldId::ROW_ID).is_some();
        self.finished_rows[open.section] += open.rows;
        self.finished.push(Output {
            partition: self.sections[open.section].partition.clone(),
            rows: open.rows,
            row_groups: written.row_groups,
            row_id_start: if has_row_id_column { None } else { open.first_id },
            snapshots: self.snapshots(&written.columns)?,
            statistics: self.statistics(&written.columns),
            stored: written.stored,
            deletes,
        });
        Ok(())
    }

    fn snapshots(&self, columns: &[WrittenColumn]) -> Result<Option<(SnapshotId, SnapshotId)>> {
        let Some(leaf) = self.layout.position(FieldId::SNAPSHOT_ID) else { return Ok(None) };
        let Some((first, last)) = columns[leaf].summary.range() else {
            return Err(Error::Lake("an input's snapshot column has no bounds".into()));
        };
        Ok(self.task.history.snapshots_of_output(SnapshotId(first), SnapshotId(last)))
    }

    /// A row for every leaf field. DuckLake rebuilds a table's bounds from the rows that it finds.
    fn statistics(&self, columns: &[WrittenColumn]) -> Vec<Statistics> {
        let layout = self.layout;
        let mut rows = Vec::new();
        let mut first_leaf = 0;
        for targets in layout.targets.chunk_by(|a, b| a.field == b.field) {
            let target = &targets[0];
            if target.kind == ColumnType::Variant {
                rows.extend(Variant { layout, columns, leaves: first_leaf..first_leaf + targets.len() }.statistics());
            } else if !is_internal(target.field) {
                let mut row = of_leaf(target.field, &target.kind, &columns[first_leaf]);
                if target.kind == ColumnType::Float32 && is_double(&self.task.definition.visible_columns, target.field)
                {
                    row.min = row.min.as_deref().and_then(float_as_double);
                    row.max = row.max.as_deref().and_then(float_as_double);
                } else if target.kind == ColumnType::Float32 && self.task.takes_inlined_rows() {
                    widen_floats_with_exponents(&mut row);
                }
                rows.push(row);
            }
            first_leaf += targets.len();
        }
        let skipped = skipped_fields(self.task.table(), &self.task.columns, false);
        rows.retain(|row| row.shredded.is_none() || !skipped.contains(&row.field));
        for row in rows.iter_mut().filter(|row| skipped.contains(&row.field)) {
            let Statistics { field, bytes, values, nulls, .. } = *row;
            *row = Statistics { field, bytes, values, nulls, ..Statistics::default() };
        }
        rows
    }
}

fn is_double(columns: &[Column], field: FieldId) -> bool {
    let is_it = |column: &Column| column.id == field && column.kind == ColumnType::Float64;
    columns.iter().any(|column| is_it(column) || is_double(&column.children, field))
}

/// DuckLake compares a FLOAT bound with a filter's `3e+30` as doubles, and then skips a file that has just that value.
/// Inlined rows were never skipped, so their bounds lie one step further out.
fn widen_floats_with_exponents(row: &mut Statistics) {
    for (bound, step) in [(&mut row.min, f32::next_down as fn(f32) -> f32), (&mut row.max, f32::next_up)] {
        if let Some(value) = bound.as_ref().filter(|text| text.contains('e')).and_then(|text| text.parse().ok()) {
            *bound = Some(format!("{:?}", step(value)));
            row.exact = false;
        }
    }
}

/// The fields whose values the table's `skip_stats_columns` keeps out of the catalog: those it names, and all below.
fn skipped_fields(table: &Table, columns: &[Column], parent_is_skipped: bool) -> Vec<FieldId> {
    let mut skipped = Vec::new();
    for column in columns {
        let is_skipped = parent_is_skipped || table.skips_statistics_of(column.id);
        if is_skipped {
            skipped.push(column.id);
        }
        skipped.extend(skipped_fields(table, &column.children, is_skipped));
    }
    skipped
}
