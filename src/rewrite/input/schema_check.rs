//! Compares an input's schema with the task's, so that no field which a reader can see is lost. It goes by the footer
//! alone, and so needs to know nothing of who wrote the file, or when.

use crate::model::{Column, DataFile, Error, FieldId, Result, Task};
use crate::rewrite::columns::{Form, Node, ROW_ID_NAME, SNAPSHOT_ID_NAME, Shape, is_internal, types};

pub fn check_schema(shape: &Shape, task: &Task, file: &DataFile) -> Result<()> {
    let check = SchemaCheck { shape, task, file };
    let definition = &task.definition;
    let visible = &definition.visible_columns;
    check.siblings(&shape.columns, Siblings { planned: &task.columns, visible, today: &definition.columns })
}

/// The columns, or the fields of one struct, as the task, any retained snapshot, and the latest one have them.
#[derive(Clone, Copy)]
struct Siblings<'a> {
    planned: &'a [Column],
    visible: &'a [Column],
    today: &'a [Column],
}

struct SchemaCheck<'a> {
    shape: &'a Shape,
    task: &'a Task,
    file: &'a DataFile,
}

fn find(columns: &[Column], field: FieldId) -> Option<&Column> {
    columns.iter().find(|column| column.id == field)
}

fn children(column: Option<&Column>) -> &[Column] {
    column.map_or(&[], |column| &column.children)
}

impl SchemaCheck<'_> {
    fn siblings(&self, nodes: &[Node], table: Siblings) -> Result<()> {
        if self.file.mapping.is_none() {
            self.check_ids(nodes, table)?;
        }
        for node in nodes {
            let Some(field) = node.field else { continue };
            let visible = find(table.visible, field);
            let today = find(table.today, field);
            match (find(table.planned, field), visible) {
                (Some(planned), _) => self.field(node, planned, visible, today)?,
                (None, Some(visible)) => {
                    // One that was dropped before the outputs begin is seen only where they do not exist.
                    let was_added_later = table.planned.iter().all(|planned| planned.id < field);
                    if today.is_some() || (was_added_later && !self.task.history.ends_inputs()) {
                        return Err(self.later_schema(visible));
                    }
                }
                (None, None) => {}
            }
        }
        Ok(())
    }

    fn field(&self, node: &Node, planned: &Column, visible: Option<&Column>, today: Option<&Column>) -> Result<()> {
        let node = node.read_as(planned);
        match &node.form {
            Form::Leaf => match visible {
                Some(visible) if self.is_of_later_type(node, planned, visible) => Err(self.later_schema(visible)),
                _ => Ok(()),
            },
            Form::Variant => Ok(()),
            Form::Struct(_) | Form::LegacyStruct(_) => {
                let table = Siblings { planned: &planned.children, visible: children(visible), today: children(today) };
                self.siblings(node.children(), table)
            }
            Form::List(_) | Form::Map(_) => {
                for (position, (child, planned)) in node.children().iter().zip(&planned.children).enumerate() {
                    self.field(child, planned, children(visible).get(position), children(today).get(position))?;
                }
                Ok(())
            }
        }
    }

    /// Whether the column was widened after the task's schema, and the file holds values that need the wider type.
    fn is_of_later_type(&self, node: &Node, planned: &Column, visible: &Column) -> bool {
        // A column without an id of its own has its writer's type, which was accepted for the column as it was then.
        if planned.kind == visible.kind || self.file.mapping.is_some() || !node.source.get_basic_info().has_id() {
            return false;
        }
        let Some(stored) = self.shape.leaf_of(node).and_then(types::stored_type) else { return false };
        !types::is_stored_as(&planned.kind, &stored) && !types::holds_all_of(&planned.kind, &stored)
    }

    /// A flipped bit in a field id would make a column seem absent, and the output would hold NULLs in its place.
    fn check_ids(&self, nodes: &[Node], table: Siblings) -> Result<()> {
        let is_known =
            |field| find(table.planned, field).or(find(table.visible, field)).is_some() || is_internal(field);
        let mut held = foldhash::HashSet::default();
        let mut highest_unknown = None;
        for node in nodes {
            let name = node.source.name();
            let Some(field) = node.field else { continue };
            if !held.insert(field) {
                return Err(self.damaged(format!("two of its columns have the field id {field}")));
            }
            if is_known(field) {
                continue;
            }
            if field.0 <= 0 || [ROW_ID_NAME, SNAPSHOT_ID_NAME].contains(&name) {
                return Err(self.damaged(format!("its column '{name}' has the field id {field}")));
            }
            highest_unknown = highest_unknown.max(Some(field));
        }
        for absent in table.planned.iter().filter(|column| !held.contains(&column.id)) {
            // Ids are given in order, so a file that holds a later field than this one was written with this one.
            let has_later_field = highest_unknown.is_some_and(|unknown| unknown > absent.id);
            let has_lost_its_id = nodes.iter().any(|node| node.field.is_none() && node.source.name() == absent.name);
            if has_later_field || has_lost_its_id {
                return Err(self.damaged(format!("none of its columns has the field id of '{}'", absent.name)));
            }
        }
        Ok(())
    }

    fn damaged(&self, sign: String) -> Error {
        Error::file(&self.file.stored.path, format!("its footer disagrees with the catalog, and is damaged: {sign}"))
    }

    fn later_schema(&self, column: &Column) -> Error {
        Error::LaterSchema { path: self.file.stored.path.clone(), column: column.name.clone(), field_id: column.id.0 }
    }
}
