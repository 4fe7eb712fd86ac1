//! A file's schema as DuckDB reads it, with each field tied to the table's as DuckLake ties it.

use parquet::basic::{ConvertedType, LogicalType, Repetition};
use parquet::schema::types::{ColumnDescriptor, SchemaDescPtr, TypePtr};

use crate::model::{Column, ColumnType, DataFile, Definition, Error, FieldId, MappedName, Result};

/// A column or a nested field of a file.
#[derive(Debug)]
pub struct Node {
    pub field: Option<FieldId>,
    pub optional: bool,
    /// Its place among its siblings.
    pub position: usize,
    /// The number of its first leaf column.
    pub leaf: usize,
    pub source: TypePtr,
    pub form: Form,
}

/// What kind of value a node holds, with its children.
#[derive(Debug)]
pub enum Form {
    Leaf,
    Variant,
    Struct(Vec<Node>),
    /// A list's item that Parquet's rules for older writers make a struct of one field, and that DuckDB reads as
    /// that field alone. The table may have it in either way.
    LegacyStruct(Box<Node>),
    List(Box<Node>),
    Map(Box<[Node; 2]>),
}

/// A file's schema, tied to the table's fields.
#[derive(Debug)]
pub struct Shape {
    pub schema: SchemaDescPtr,
    pub columns: Vec<Node>,
    /// Fields whose value is in the file's path.
    in_path: Vec<MappedName>,
}

impl Shape {
    /// Fields match by the file's name mapping if it has one, else by id, and in a file without ids by their position
    /// in `columns`.
    pub fn of_file(
        schema: SchemaDescPtr,
        file: &DataFile,
        definition: &Definition,
        columns: &[Column],
    ) -> Result<Self> {
        let path = &file.stored.path;
        let mapping = match file.mapping.map(|id| definition.mappings.get(&id)) {
            Some(None) => return Err(Error::file(path, "the catalog lacks its name mapping")),
            mapping => mapping.flatten().map(Vec::as_slice),
        };
        let mut walk = SchemaWalk::default();
        let mut nodes = walk.children_of(&schema.root_schema_ptr()).map_err(|error| error.in_file(path))?;
        match mapping {
            Some(names) => tie_by_name(&mut nodes, names),
            None if nodes.first().is_some_and(|first| first.field.is_none()) => tie_by_position(&mut nodes, columns),
            None => {}
        }
        let in_path = mapping.unwrap_or_default().iter().filter(|name| name.in_path).cloned().collect();
        Ok(Self { schema, columns: nodes, in_path })
    }

    /// A top-level column.
    pub fn find(&self, field: FieldId) -> Option<&Node> {
        find(&self.columns, field)
    }

    /// The key under which the file's path holds a field's value.
    pub fn key_in_path(&self, field: FieldId) -> Option<&str> {
        self.in_path.iter().find(|name| name.field == field).map(|name| name.name.as_str())
    }

    /// `None` for a field that has children.
    pub fn leaf_of(&self, node: &Node) -> Option<&ColumnDescriptor> {
        match node.form {
            Form::Leaf => self.schema.columns().get(node.leaf).map(|leaf| &**leaf),
            _ => None,
        }
    }
}

fn find(siblings: &[Node], field: FieldId) -> Option<&Node> {
    // Mostly the ids count up from one, and then a wide table needs no search.
    let likely = usize::try_from(field.0 - 1).ok().and_then(|position| siblings.get(position));
    likely.into_iter().chain(siblings).find(|node| node.field == Some(field))
}

impl Node {
    pub fn children(&self) -> &[Self] {
        match &self.form {
            Form::Leaf | Form::Variant => &[],
            Form::Struct(fields) => fields,
            Form::List(only) | Form::LegacyStruct(only) => std::slice::from_ref(only),
            Form::Map(pair) => &pair[..],
        }
    }

    fn children_mut(&mut self) -> &mut [Self] {
        match &mut self.form {
            Form::Leaf | Form::Variant => &mut [],
            Form::Struct(fields) => fields,
            Form::List(only) | Form::LegacyStruct(only) => std::slice::from_mut(only),
            Form::Map(pair) => &mut pair[..],
        }
    }

    /// The node of a column's child: a struct's by id, and a list's or a map's by position.
    pub fn child(&self, position: usize, field: FieldId) -> Option<&Self> {
        match &self.form {
            Form::Struct(_) | Form::LegacyStruct(_) => find(self.children(), field),
            _ => self.children().get(position),
        }
    }

    /// The node that holds a column's values: this one, unless the table has a legacy struct as its field alone.
    pub fn read_as(&self, column: &Column) -> &Self {
        match &self.form {
            Form::LegacyStruct(only) if column.kind != ColumnType::Struct || only.field.is_none() => only,
            _ => self,
        }
    }
}

/// Turns Parquet's groups into structs, lists and maps, and counts the leaves on the way.
#[derive(Default)]
struct SchemaWalk {
    leaves: usize,
}

impl SchemaWalk {
    fn children_of(&mut self, group: &TypePtr) -> Result<Vec<Node>> {
        let mut children = Vec::new();
        for (position, child) in group.get_fields().iter().enumerate() {
            let first_leaf = self.leaves;
            let form = self.form_of(child, group)?;
            children.push(node(child, position, first_leaf, form));
        }
        Ok(children)
    }

    fn form_of(&mut self, source: &TypePtr, parent: &TypePtr) -> Result<Form> {
        let first_leaf = self.leaves;
        let is_repeated = repetition(source) == Repetition::REPEATED;
        let list_if_repeated =
            |form| if is_repeated { Form::List(Box::new(node(source, 0, first_leaf, form))) } else { form };
        if source.is_primitive() {
            self.leaves += 1;
            return Ok(list_if_repeated(Form::Leaf));
        }
        let mut children = self.children_of(source)?;
        let is_marked_as_entry = annotation(source) == ConvertedType::MAP_KEY_VALUE && !wraps_map(source);
        if wraps_map(parent) || is_marked_as_entry {
            return match children.try_into() {
                Ok(pair) if is_repeated => Ok(Form::Map(pair)),
                _ => Err(Error::format("it has a map that is not of keys and values")),
            };
        }
        let only_wraps =
            children.len() == 1 && (wraps_map(source) || annotation(source) == ConvertedType::LIST || is_repeated);
        let is_variant = matches!(source.get_basic_info().logical_type_ref(), Some(LogicalType::Variant(_)));
        match children.pop_if(|_| only_wraps) {
            Some(only) if is_repeated && is_legacy_struct(source, &only.source, parent) => {
                Ok(list_if_repeated(Form::LegacyStruct(Box::new(only))))
            }
            Some(item) if is_repeated => Ok(Form::List(Box::new(item))),
            Some(child) if repetition(&child.source) == Repetition::REPEATED => Ok(child.form),
            Some(_) => Err(Error::format("it has a list or a map whose items do not repeat")),
            None if is_variant => Ok(list_if_repeated(Form::Variant)),
            None => Ok(list_if_repeated(Form::Struct(children))),
        }
    }
}

fn node(source: &TypePtr, position: usize, leaf: usize, form: Form) -> Node {
    let info = source.get_basic_info();
    let field = info.has_id().then(|| FieldId(info.id().into()));
    let optional = repetition(source) == Repetition::OPTIONAL;
    Node { field, optional, position, leaf, source: source.clone(), form }
}

fn repetition(field: &TypePtr) -> Repetition {
    let info = field.get_basic_info();
    if info.has_repetition() { info.repetition() } else { Repetition::REQUIRED }
}

fn annotation(field: &TypePtr) -> ConvertedType {
    field.get_basic_info().converted_type()
}

/// Some older writers mark a map as they should mark its entries.
fn wraps_map(group: &TypePtr) -> bool {
    matches!(annotation(group), ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE) && group.get_fields().len() == 1
}

/// Whether a repeated group of one field is itself a list's item, and not the usual wrapper around it.
fn is_legacy_struct(group: &TypePtr, field: &TypePtr, parent: &TypePtr) -> bool {
    if annotation(group) != ConvertedType::NONE {
        return false;
    }
    annotation(parent) != ConvertedType::LIST
        || repetition(field) == Repetition::REPEATED
        || group.name() == "array"
        || group.name() == format!("{}_tuple", parent.name())
}

fn tie_by_name(siblings: &mut [Node], names: &[MappedName]) {
    let in_file = || names.iter().filter(|name| !name.in_path);
    let mut taken = foldhash::HashSet::default();
    for node in siblings {
        // DuckDB numbers a name that an earlier sibling has.
        let mut own = node.source.name().to_string();
        let mut number = 0;
        while !taken.insert(own.to_ascii_lowercase()) {
            number += 1;
            own = format!("{}_{number}", node.source.name());
        }
        let exact = in_file().find(|name| name.name == own);
        let name = exact.or_else(|| in_file().find(|name| name.name.eq_ignore_ascii_case(&own)));
        node.field = name.map(|name| name.field);
        tie_children_by_name(node, name.map_or(&[], |name| &name.children));
    }
}

fn tie_children_by_name(node: &mut Node, names: &[MappedName]) {
    match &mut node.form {
        Form::Struct(fields) => tie_by_name(fields, names),
        Form::LegacyStruct(only) => {
            tie_by_name(std::slice::from_mut(only), names);
            if only.field.is_none() {
                tie_children_by_name(only, names);
            }
        }
        _ => {
            for (position, child) in node.children_mut().iter_mut().enumerate() {
                tie_children_by_name(child, names.get(position).map_or(&[], |name| &name.children));
            }
        }
    }
}

fn tie_by_position(siblings: &mut [Node], columns: &[Column]) {
    for (node, column) in siblings.iter_mut().zip(columns) {
        node.field = Some(column.id);
        tie_by_position(node.children_mut(), &column.children);
    }
}
