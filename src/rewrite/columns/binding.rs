//! Where each leaf of an output gets its values from in one input, if that needs no help from the engine.

use parquet::basic::LogicalType;
use parquet::schema::types::{ColumnDescriptor, Type};

use super::layout::FileLayout;
use super::shape::{Form, Node, Shape};
use super::types;
use crate::model::{Column, ColumnType, FieldId};
use crate::parquet::Leaf;

/// One for each leaf of the output.
pub type Binding = Vec<Source>;

/// The defaults of flat top-level columns, each as an output stores it. Only the engine can compute them.
pub type Defaults = foldhash::HashMap<FieldId, Option<Vec<u8>>>;

/// Where one leaf of an output gets its values from.
#[derive(Debug)]
pub enum Source {
    Stored(StoredLeaf),
    /// A flat column of numbers that the output stores in more bytes than the input.
    Widened(StoredLeaf, Widening),
    /// The input lacks the column, and its default is this value.
    Constant(Vec<u8>),
    /// The input holds nothing but NULLs for the top-level column, or lacks one that has no default.
    Null,
    /// The input lacks row ids, which count up from its `row_id_start`.
    CountedRowIds,
    /// The input lacks a snapshot column, so that all its rows are of its `begin_snapshot`.
    BeginSnapshot,
}

/// A leaf of an input, as it fills one of the output.
#[derive(Debug)]
pub struct StoredLeaf {
    /// The number of the input's leaf column.
    pub column: usize,
    pub leaf: Leaf,
    /// The output's definition level for each of the input's, where the input has required fields.
    pub levels: Option<Vec<u8>>,
}

/// How a number is given more bytes.
#[derive(Clone, Copy, Debug)]
pub enum Widening {
    Signed,
    Unsigned,
    Float,
    HalfToFloat,
    HalfToDouble,
}

impl Source {
    pub fn stored(&self) -> Option<&StoredLeaf> {
        match self {
            Self::Stored(stored) | Self::Widened(stored, _) => Some(stored),
            _ => None,
        }
    }
}

/// `None` if the input needs the engine.
pub fn bind(shape: &Shape, columns: &[Column], layout: &FileLayout, defaults: &Defaults) -> Option<Binding> {
    let mut binder = Binder { shape, layout, sources: Vec::with_capacity(layout.targets.len()) };
    for (number, column) in columns.iter().enumerate() {
        if shape.key_in_path(column.id).is_some() {
            return None;
        }
        match shape.find(column.id) {
            Some(node) if shape.leaf_of(node).and_then(types::stored_type) == Some(ColumnType::Null) => {
                binder.fill(number, column, &None)
            }
            Some(node) => binder.field(column, node, vec![0], true)?,
            None if column.default.is_some() => binder.fill(number, column, defaults.get(&column.id)?),
            None => binder.fill(number, column, &None),
        }
    }
    Some(binder.sources)
}

/// Each of its steps gives `None` where the input does not fit.
struct Binder<'a> {
    shape: &'a Shape,
    layout: &'a FileLayout,
    sources: Binding,
}

impl Binder<'_> {
    /// Binds all leaves of the top-level column with this number to one value, or to NULL.
    fn fill(&mut self, number: usize, column: &Column, value: &Option<Vec<u8>>) {
        let schema = &self.layout.schema;
        while self.sources.len() < schema.num_columns() && schema.get_column_root_idx(self.sources.len()) == number {
            self.sources.push(match (column.id, value) {
                (FieldId::ROW_ID, _) => Source::CountedRowIds,
                (FieldId::SNAPSHOT_ID, _) => Source::BeginSnapshot,
                (_, Some(value)) => Source::Constant(value.clone()),
                (_, None) => Source::Null,
            });
        }
    }

    /// `levels` maps the definition levels above this field. Only a map's key is not `optional` in the output.
    fn field(&mut self, column: &Column, node: &Node, mut levels: Vec<u8>, optional: bool) -> Option<()> {
        let node = node.read_as(column);
        let next_level = |levels: &[u8]| levels.last()?.checked_add(1);
        match (node.optional, optional) {
            (true, true) => levels.push(next_level(&levels)?),
            // A required field is there whenever its parent is.
            (false, true) => *levels.last_mut()? = next_level(&levels)?,
            (true, false) => return None,
            (false, false) => {}
        }
        match (&column.kind, &node.form) {
            (ColumnType::Struct, Form::Struct(_) | Form::LegacyStruct(_)) => {}
            (ColumnType::List, Form::List(_)) | (ColumnType::Map, Form::Map(_)) => levels.push(next_level(&levels)?),
            (ColumnType::Variant, Form::Variant) => return self.variant(column, node, &levels),
            (ColumnType::Struct | ColumnType::List | ColumnType::Map | ColumnType::Variant, _) => return None,
            (_, Form::Leaf) => return self.leaf(node, levels),
            _ => return None,
        }
        for (position, child) in column.children.iter().enumerate() {
            let is_key = column.kind == ColumnType::Map && position == 0;
            self.field(child, node.child(position, child.id)?, levels.clone(), !is_key)?;
        }
        Some(())
    }

    /// A variant passes only if it is shredded just as the output's is.
    fn variant(&mut self, column: &Column, node: &Node, levels: &[u8]) -> Option<()> {
        if self.output_group(column.id)?.get_fields() != node.source.get_fields() {
            return None;
        }
        let targets = self.layout.targets[self.sources.len()..].iter().take_while(|target| target.field == column.id);
        for (input_leaf, target) in (node.leaf..).zip(targets) {
            let levels_within = levels.last()? + 1..=target.leaf.max_definition;
            let stored = self.stored_leaf(input_leaf, levels.iter().copied().chain(levels_within).collect())?;
            self.sources.push(Source::Stored(stored));
        }
        Some(())
    }

    /// The output's group for a field that holds the next leaf.
    fn output_group(&self, field: FieldId) -> Option<&Type> {
        let next_leaf = self.sources.len();
        let mut group = self.layout.schema.get_column_root(next_leaf);
        for name in &self.layout.schema.columns()[next_leaf].path().parts()[1..] {
            let info = group.get_basic_info();
            if info.has_id() && i64::from(info.id()) == field.0 {
                break;
            }
            group = group.get_fields().iter().find(|child| child.name() == name)?;
        }
        Some(group)
    }

    fn leaf(&mut self, node: &Node, levels: Vec<u8>) -> Option<()> {
        let from = self.shape.leaf_of(node)?;
        let to = self.layout.schema.columns().get(self.sources.len())?;
        let stored = self.stored_leaf(node.leaf, levels)?;
        let is_top_level = to.path().parts().len() == 1;
        let source = if types::reads_as(from, to) {
            Source::Stored(stored)
        } else if is_top_level {
            Source::Widened(stored, widening(from, types::stored_type(to)?)?)
        } else {
            return None;
        };
        self.sources.push(source);
        Some(())
    }

    fn stored_leaf(&self, column: usize, levels: Vec<u8>) -> Option<StoredLeaf> {
        let target = self.layout.targets.get(self.sources.len())?.leaf;
        let leaf = Leaf { order: target.order, ..Leaf::of(self.shape.schema.columns().get(column)?) };
        if leaf.max_repetition != target.max_repetition || levels.len() != usize::from(leaf.max_definition) + 1 {
            return None;
        }
        let are_same = levels.iter().copied().eq(0..=target.max_definition);
        Some(StoredLeaf { column, leaf, levels: if are_same { None } else { Some(levels) } })
    }
}

fn widening(from: &ColumnDescriptor, to: ColumnType) -> Option<Widening> {
    use ColumnType::{Float32, Float64, Integer};
    // No column has this type, but an imported file can.
    if from.logical_type_ref() == Some(&LogicalType::Float16) {
        return match to {
            Float32 => Some(Widening::HalfToFloat),
            Float64 => Some(Widening::HalfToDouble),
            _ => None,
        };
    }
    match (types::stored_type(from)?, to) {
        (Integer { bits: ..=32, signed: true }, Integer { bits: 64, signed: true }) => Some(Widening::Signed),
        (Integer { bits: ..=32, signed: false }, Integer { bits: 64, .. }) => Some(Widening::Unsigned),
        (Float32, Float64) => Some(Widening::Float),
        _ => None,
    }
}
