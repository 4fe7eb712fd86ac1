//! Which leaf of an input fills each leaf of an output, where that needs no cast.

use super::layout::Layout;
use super::shape::{Form, Node, Shape};
use super::types;
use crate::model::{Column, ColumnType};
use crate::parquet::Leaf;

#[derive(Debug)]
pub struct Source {
    /// The number of the input's leaf column.
    pub column: usize,
    pub leaf: Leaf,
    /// The output's definition level for each of the input's, where the input has required fields.
    pub levels: Option<Vec<u8>>,
}

/// For each leaf of the output. `None` is a top-level column that the input lacks.
pub type Binding = Vec<Option<Source>>;

/// `None` if the input needs the engine.
pub fn bind(shape: &Shape, columns: &[Column], layout: &Layout) -> Option<Binding> {
    let mut binder = Binder { shape, layout, sources: Vec::new() };
    for (number, column) in columns.iter().enumerate() {
        match shape.find(column.id) {
            _ if shape.in_path.iter().any(|field| field.0 == column.id) => return None,
            Some((_, node)) => binder.field(column, node, vec![0], true)?,
            None if column.default.is_some() => return None,
            None => {
                let leaves = binder.sources.len()..layout.targets.len();
                binder
                    .sources
                    .extend(leaves.take_while(|&leaf| layout.schema.get_column_root_idx(leaf) == number).map(|_| None));
            }
        }
    }
    Some(binder.sources)
}

struct Binder<'a> {
    shape: &'a Shape,
    layout: &'a Layout,
    sources: Binding,
}

impl Binder<'_> {
    /// `levels` maps the definition levels above this field. Only a map's key is not `optional` in the output.
    fn field(&mut self, column: &Column, node: &Node, mut levels: Vec<u8>, optional: bool) -> Option<()> {
        let deeper = |levels: &[u8]| levels.last()?.checked_add(1);
        match (node.optional, optional) {
            (true, true) => levels.push(deeper(&levels)?),
            (false, true) => *levels.last_mut()? = deeper(&levels)?,
            (true, false) => return None,
            (false, false) => {}
        }
        match (&column.kind, &node.form) {
            (ColumnType::Struct, Form::Struct(_)) => {}
            (ColumnType::List, Form::List(_)) | (ColumnType::Map, Form::Map(_)) => levels.push(deeper(&levels)?),
            (ColumnType::Variant, Form::Variant) => return self.variant(column, node, &levels),
            (ColumnType::Struct | ColumnType::List | ColumnType::Map | ColumnType::Variant, _) => return None,
            (_, Form::Leaf) => return self.leaf(node.leaf, levels),
            _ => return None,
        }
        column.children.iter().enumerate().try_for_each(|(position, child)| {
            let is_key = column.kind == ColumnType::Map && position == 0;
            self.field(child, node.child(position, child.id)?.1, levels.clone(), !is_key)
        })
    }

    /// A variant passes only if it is shredded just as the output is.
    fn variant(&mut self, column: &Column, node: &Node, levels: &[u8]) -> Option<()> {
        let first = self.sources.len();
        let mut target = self.layout.schema.get_column_root(first);
        for name in self.layout.schema.columns()[first].path().parts().iter().skip(1) {
            let info = target.get_basic_info();
            if info.has_id() && i64::from(info.id()) == column.id.0 {
                break;
            }
            target = target.get_fields().iter().find(|field| field.name() == name)?;
        }
        (target.get_fields() == node.source.get_fields()).then_some(())?;
        let leaves = self.layout.targets[first..].iter().take_while(|target| target.field == column.id);
        for (column, target) in (node.leaf..).zip(leaves) {
            let below = levels.last()? + 1..=target.leaf.max_definition;
            self.push(column, levels.iter().copied().chain(below).collect())?;
        }
        Some(())
    }

    fn leaf(&mut self, column: usize, levels: Vec<u8>) -> Option<()> {
        let target = self.layout.schema.columns().get(self.sources.len())?;
        types::reads_as(self.shape.schema.columns().get(column)?, target).then(|| self.push(column, levels))?
    }

    fn push(&mut self, column: usize, levels: Vec<u8>) -> Option<()> {
        let target = self.layout.targets.get(self.sources.len())?.leaf;
        let leaf = Leaf { order: target.order, ..Leaf::of(self.shape.schema.columns().get(column)?) };
        let fits = leaf.max_repetition == target.max_repetition && levels.len() == usize::from(leaf.max_definition) + 1;
        let same = levels.iter().copied().eq(0..=target.max_definition);
        fits.then(|| self.sources.push(Some(Source { column, leaf, levels: (!same).then_some(levels) })))
    }
}
