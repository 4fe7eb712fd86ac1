//! Decides what the engine must do for a task before its rows can be streamed, and has it done.

use std::borrow::Cow;

use super::defaults::compute_defaults;
use super::key_sql;
use super::session::ShapedFile;
use super::stage::{Computed, Stager};
use crate::model::{Arrangement, ClusterKey, Column, ColumnType, DataFile, FieldId, Result, SortKey, Task, sql};
use crate::rewrite::arrange::{Grouping, OrderColumn, RowOrder, TileKey};
use crate::rewrite::columns::{Defaults, FileLayout, WriteSettings, any_field, bind, internal_column, output_columns};

/// Beyond this many sequences of inputs that do and do not fit, one statement for all inputs is faster.
const MOST_SEQUENCES: usize = 16;

/// A task's rows in a form that needs no more of the engine, unless an input's footer shows otherwise.
pub struct Prepared<'a> {
    pub inputs: Cow<'a, [DataFile]>,
    pub order: RowOrder,
    /// Columns that the inputs have for the sake of the order, and that no output gets.
    pub key_columns: Vec<Column>,
    pub defaults: Defaults,
    pub engine_helped: bool,
}

/// Has the engine do what one task needs of it.
pub struct Preparer<'a> {
    stager: Stager<'a>,
    order: RowOrder,
    computed: Vec<Computed>,
}

impl<'a> Preparer<'a> {
    /// Turns the task's arrangement into an order of rows. Keys that are plain columns need no engine.
    pub fn new(stager: Stager<'a>) -> Result<Self> {
        let mut preparer = Self { stager, order: RowOrder::by(Vec::new()), computed: Vec::new() };
        match &stager.engine.task.arrangement {
            Arrangement::TableOrder => preparer.follow_sort_keys()?,
            Arrangement::Cluster(keys) => preparer.cluster(keys)?,
            Arrangement::Route => {
                preparer.route()?;
                preparer.follow_sort_keys()?;
            }
        }
        Ok(preparer)
    }

    /// The inputs as they are, unless keys must be computed.
    pub fn prepare(&self) -> Result<Prepared<'a>> {
        let inputs = &self.task().inputs;
        if self.computed.is_empty() {
            let order = self.order.clone();
            let defaults = Defaults::default();
            return Ok(Prepared {
                inputs: inputs.into(),
                order,
                key_columns: Vec::new(),
                defaults,
                engine_helped: false,
            });
        }
        self.stage_all()
    }

    /// After an input has turned out not to fit: computes the defaults, and stages the inputs that still do not.
    pub fn stage_mismatches(&self) -> Result<Prepared<'a>> {
        let task = self.task();
        // Each input needs the computed keys, whether it fits or not.
        if !self.computed.is_empty() || any_field(&task.columns, has_several_forms) {
            return self.stage_all();
        }
        let columns = output_columns(task, true);
        let layout = FileLayout::new(&columns, None, WriteSettings::of(task.table())?)?;
        let inputs = self.stager.engine.shapes(&task.inputs)?;
        let defaults = compute_defaults(&self.stager, &inputs, &layout)?;
        let fits = |input: &ShapedFile| bind(&input.shape, &columns, &layout, &defaults).is_some();
        let fit_alike =
            |a: &ShapedFile, b: &ShapedFile| std::sync::Arc::ptr_eq(&a.shape, &b.shape) || fits(a) == fits(b);
        let sequences: Vec<_> = inputs.chunk_by(fit_alike).collect();
        if sequences.len() > MOST_SEQUENCES {
            return self.stage_all();
        }
        let mut mended = Vec::new();
        for sequence in sequences {
            if fits(&sequence[0]) {
                mended.extend(sequence.iter().map(|input| input.file.clone()));
            } else {
                mended.push(self.stager.stage(sequence, &[])?);
            }
        }
        Ok(Prepared { defaults, ..self.with_help(mended) })
    }

    /// All inputs as one staged file.
    pub fn stage_all(&self) -> Result<Prepared<'a>> {
        let inputs = self.stager.engine.shapes(&self.task().inputs)?;
        Ok(self.with_help(vec![self.stager.stage(&inputs, &self.computed)?]))
    }

    fn with_help(&self, inputs: Vec<DataFile>) -> Prepared<'a> {
        Prepared {
            inputs: inputs.into(),
            order: self.order.clone(),
            key_columns: self.computed.iter().map(|computed| computed.column.clone()).collect(),
            defaults: Defaults::default(),
            engine_helped: true,
        }
    }

    fn task(&self) -> &'a Task {
        self.stager.engine.task
    }

    /// Adds a column to the staged file, and gives its id.
    fn compute(&mut self, sql: String, kind: ColumnType) -> FieldId {
        let field = FieldId(FieldId::SORT_KEY.0 - self.computed.len() as i64);
        self.computed.push(Computed { column: internal_column(field, &format!("key_{field}"), kind), sql });
        field
    }

    fn follow_sort_keys(&mut self) -> Result<()> {
        let engine = self.stager.engine;
        let definition = &self.task().definition;
        if definition.sort.is_empty() {
            return Ok(());
        }
        if let Some(keys) = self.plain_sort_keys()? {
            self.order.keys = keys;
            return Ok(());
        }
        let connection = engine.connect()?;
        key_sql::find_macros(&connection, definition)?;
        let sort_key = key_sql::sort_key(&key_sql::with_collations(&connection, definition)?);
        if !key_sql::is_in_order(&engine, &engine.shapes(&self.task().inputs)?, &sort_key)? {
            let field = self.compute(sort_key, ColumnType::Blob);
            self.order.keys = vec![OrderColumn::ascending(field)];
        }
        Ok(())
    }

    /// `None` unless every sort key is a column that sorts by its stored values.
    fn plain_sort_keys(&self) -> Result<Option<Vec<OrderColumn>>> {
        let definition = &self.task().definition;
        let mut keys = Vec::new();
        for SortKey { expression, descending, nulls_first } in &definition.sort {
            let Some(column) = named_column(expression, &definition.columns) else { return Ok(None) };
            let is_text = matches!(column.kind, ColumnType::Varchar | ColumnType::Json);
            if !self.is_plain_key(column) || (is_text && self.has_default_collation()?) {
                return Ok(None);
            }
            keys.push(OrderColumn { field: column.id, descending: *descending, nulls_first: *nulls_first });
        }
        Ok(Some(keys))
    }

    /// Whether the outputs hold one of today's columns in a type that orders its values as today's does.
    fn is_plain_key(&self, today: &Column) -> bool {
        let Some(planned) = self.task().columns.iter().find(|column| column.id == today.id) else { return false };
        let are_integers = [planned, today].iter().all(|column| matches!(column.kind, ColumnType::Integer { .. }));
        OrderColumn::can_be(&planned.kind) && (planned.kind == today.kind || are_integers)
    }

    fn has_default_collation(&self) -> Result<bool> {
        Ok(!self.stager.engine.files.storage.connect()?.text_setting("default_collation")?.is_empty())
    }

    fn cluster(&mut self, keys: &[ClusterKey]) -> Result<()> {
        let mut tile_keys = Vec::new();
        for key in keys {
            let column = key_sql::todays_column(&self.task().definition, key.field)?;
            let mut field = key.field;
            if !self.is_plain_key(column) {
                let ascending =
                    SortKey { expression: sql::identifier(&column.name), descending: false, nulls_first: false };
                field = self.compute(key_sql::sort_key(&[ascending]), ColumnType::Blob);
            }
            tile_keys.push(TileKey { field, extent: key.extent });
        }
        self.order = RowOrder::tiled(tile_keys);
        Ok(())
    }

    fn route(&mut self) -> Result<()> {
        let definition = &self.task().definition;
        let Some(spec) = &definition.partition_spec else { return Ok(()) };
        let mut values = Vec::new();
        for key in &spec.keys {
            values.push(self.compute(key_sql::partition_value(key, definition)?, ColumnType::Varchar));
        }
        self.order.grouping = Grouping::Partitions { spec: spec.clone(), values };
        Ok(())
    }
}

/// Whether an output takes the way in which such a field is stored from its first input.
fn has_several_forms(kind: &ColumnType) -> bool {
    matches!(kind, ColumnType::Variant | ColumnType::Geometry | ColumnType::Integer { bits: 128, .. })
}

/// The column that an expression is, if it is nothing but a column's name.
fn named_column<'c>(expression: &str, columns: &'c [Column]) -> Option<&'c Column> {
    let is_word = expression.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && expression.chars().all(|character| character.is_alphanumeric() || character == '_');
    columns.iter().find(|column| {
        expression.eq_ignore_ascii_case(&sql::identifier(&column.name))
            || (is_word && expression.eq_ignore_ascii_case(&column.name))
    })
}
