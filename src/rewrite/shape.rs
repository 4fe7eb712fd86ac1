//! A file's schema as DuckDB reads it, with each field tied to the table's as DuckLake ties it.

use parquet::basic::{ConvertedType, LogicalType, Repetition};
use parquet::schema::types::{SchemaDescPtr, TypePtr};

use crate::model::{Column, Error, FieldId, MappedName, Result};

#[derive(Debug)]
pub struct Node {
    pub field: Option<FieldId>,
    pub optional: bool,
    /// The number of its first leaf column.
    pub leaf: usize,
    pub source: TypePtr,
    pub form: Form,
}

#[derive(Debug)]
pub enum Form {
    Leaf,
    Variant,
    Struct(Vec<Node>),
    List(Box<Node>),
    Map(Box<[Node; 2]>),
}

#[derive(Debug)]
pub struct Shape {
    pub schema: SchemaDescPtr,
    pub columns: Vec<Node>,
    /// Fields whose value is in the file's path, with the key that it has there.
    pub in_path: Vec<(FieldId, String)>,
}

impl Shape {
    /// Fields match by the mapping if there is one, else by id, and in a file without ids by position.
    pub fn new(schema: SchemaDescPtr, mapping: Option<&[MappedName]>, columns: &[Column]) -> Result<Self> {
        let mut leaves = 0;
        let fields = schema.root_schema().get_fields().iter();
        let mut nodes = fields.map(|field| node(field, false, &mut leaves)).collect::<Result<Vec<_>>>()?;
        match mapping {
            Some(names) => tie_by_name(&mut nodes, names),
            None if nodes.first().is_some_and(|first| first.field.is_none()) => tie_by_position(&mut nodes, columns),
            None => {}
        }
        let in_path =
            mapping.into_iter().flatten().filter(|name| name.in_path).map(|name| (name.field, name.name.clone()));
        Ok(Self { schema, columns: nodes, in_path: in_path.collect() })
    }

    pub fn find(&self, field: FieldId) -> Option<(usize, &Node)> {
        find(&self.columns, field)
    }
}

/// A field among siblings, with its position.
pub fn find(nodes: &[Node], field: FieldId) -> Option<(usize, &Node)> {
    // Mostly the ids count up from one, and then a wide table needs no search.
    let guess = usize::try_from(field.0 - 1).ok().and_then(|guess| Some((guess, nodes.get(guess)?)));
    guess.into_iter().chain(nodes.iter().enumerate()).find(|found| found.1.field == Some(field))
}

impl Node {
    pub fn children(&self) -> &[Self] {
        match &self.form {
            Form::Leaf | Form::Variant => &[],
            Form::Struct(fields) => fields,
            Form::List(item) => std::slice::from_ref(item),
            Form::Map(pair) => &pair[..],
        }
    }

    /// The node of a column's child: a struct's by id, and a list's or a map's by position.
    pub fn child(&self, position: usize, field: FieldId) -> Option<(usize, &Self)> {
        match &self.form {
            Form::Struct(fields) => find(fields, field),
            _ => Some((position, self.children().get(position)?)),
        }
    }
}

fn node(source: &TypePtr, in_map: bool, leaves: &mut usize) -> Result<Node> {
    let (info, leaf) = (source.get_basic_info(), *leaves);
    let repetition = if info.has_repetition() { info.repetition() } else { Repetition::REQUIRED };
    let field = info.has_id().then(|| FieldId(info.id().into()));
    let with = |form| Node { field, optional: repetition == Repetition::OPTIONAL, leaf, source: source.clone(), form };
    let repeated =
        |item: Node| if repetition == Repetition::REPEATED { with(Form::List(Box::new(item))) } else { item };
    if source.is_primitive() {
        *leaves += 1;
        return Ok(repeated(with(Form::Leaf)));
    }
    let (fields, annotation) = (source.get_fields(), info.converted_type());
    let is_map = annotation == ConvertedType::MAP && fields.len() == 1;
    let mut children = fields.iter().map(|child| node(child, is_map, leaves)).collect::<Result<Vec<_>>>()?;
    if in_map || annotation == ConvertedType::MAP_KEY_VALUE {
        let pair = children.try_into().ok().filter(|_| repetition == Repetition::REPEATED);
        return pair
            .map(|pair| with(Form::Map(pair)))
            .ok_or_else(|| Error::format("it has a map that is not of keys and values"));
    }
    let wraps =
        children.len() == 1 && (is_map || annotation == ConvertedType::LIST || repetition == Repetition::REPEATED);
    Ok(match children.pop_if(|_| wraps) {
        Some(only) if repetition == Repetition::REPEATED => repeated(only),
        Some(only) if only.optional => return Err(Error::format("it has a list or a map whose items do not repeat")),
        Some(only) => with(only.form),
        None if matches!(info.logical_type_ref(), Some(LogicalType::Variant(_))) => repeated(with(Form::Variant)),
        None => repeated(with(Form::Struct(children))),
    })
}

fn children_mut(node: &mut Node) -> &mut [Node] {
    match &mut node.form {
        Form::Leaf | Form::Variant => &mut [],
        Form::Struct(fields) => fields,
        Form::List(item) => std::slice::from_mut(item),
        Form::Map(pair) => &mut pair[..],
    }
}

fn tie_by_name(nodes: &mut [Node], names: &[MappedName]) {
    let mut taken = foldhash::HashSet::default();
    for node in nodes {
        // DuckDB numbers a name that an earlier sibling has.
        let numbered = (1..).map(|number| format!("{}_{number}", node.source.name()));
        let own = std::iter::once(node.source.name().into())
            .chain(numbered)
            .find(|name| taken.insert(name.to_ascii_lowercase()))
            .unwrap_or_default();
        let in_file = || names.iter().filter(|name| !name.in_path);
        let name = in_file()
            .find(|name| name.name == own)
            .or_else(|| in_file().find(|name| name.name.eq_ignore_ascii_case(&own)));
        let internal = node.field.filter(|&field| field == FieldId::ROW_ID || field == FieldId::SNAPSHOT_ID);
        node.field = name.map(|name| name.field).or(internal);
        tie_children_by_name(node, name.map_or(&[], |name| &name.children));
    }
}

fn tie_children_by_name(node: &mut Node, names: &[MappedName]) {
    if let Form::Struct(fields) = &mut node.form {
        return tie_by_name(fields, names);
    }
    for (position, child) in children_mut(node).iter_mut().enumerate() {
        tie_children_by_name(child, names.get(position).map_or(&[], |name| &name.children));
    }
}

fn tie_by_position(nodes: &mut [Node], columns: &[Column]) {
    for (node, column) in nodes.iter_mut().zip(columns) {
        node.field = Some(column.id);
        tie_by_position(children_mut(node), &column.children);
    }
}
