//! A lake's schemas, which may be nested, and the names that find them.

use foldhash::{HashMap, HashSet};

use crate::model::sql;

/// Deeper nesting is taken for a circle in a damaged catalog.
const DEEPEST: usize = 1000;

/// A live row of `ducklake_schema`.
pub(super) struct SchemaRow {
    pub id: i64,
    pub name: String,
    pub folder: String,
    pub parent: Option<i64>,
}

#[derive(Debug)]
pub(super) struct Schema {
    pub id: i64,
    /// The names from its top-level schema down to its own.
    pub path: Vec<String>,
    /// What results show, and what finds it again as an argument: `main`, or `sales.eu`.
    pub label: String,
    pub folder: String,
}

/// In the order of their labels.
pub(super) struct Schemas(pub Vec<Schema>);

impl Schemas {
    /// A schema below one that has been dropped is left out, as DuckLake leaves it out.
    pub fn new(rows: &[SchemaRow]) -> Self {
        let by_id: HashMap<_, _> = rows.iter().map(|row| (row.id, row)).collect();
        let top_level: HashSet<_> =
            rows.iter().filter(|row| row.parent.is_none()).map(|row| row.name.to_lowercase()).collect();
        let mut schemas = Vec::new();
        for row in rows {
            if let Some(path) = path_of(row, &by_id) {
                schemas.push(Schema { id: row.id, label: label(&path, &top_level), path, folder: row.folder.clone() });
            }
        }
        schemas.sort_by(|a, b| a.label.cmp(&b.label));
        Self(schemas)
    }

    pub fn top_level(&self, name: &str) -> Option<&Schema> {
        self.at(&[name.into()])
    }

    /// The schema with exactly this path, else one whose path differs only in letter case.
    pub fn at(&self, path: &[String]) -> Option<&Schema> {
        let alike = |schema: &&Schema| {
            schema.path.len() == path.len() && schema.path.iter().zip(path).all(|(a, b)| sql::same_name(a, b))
        };
        self.0.iter().find(|schema| schema.path == path).or_else(|| self.0.iter().find(alike))
    }
}

fn path_of(schema: &SchemaRow, by_id: &HashMap<i64, &SchemaRow>) -> Option<Vec<String>> {
    let mut path = Vec::new();
    let mut step = schema;
    while path.len() < DEEPEST {
        path.push(step.name.clone());
        let Some(parent) = step.parent else {
            path.reverse();
            return Some(path);
        };
        step = by_id.get(&parent)?;
    }
    None
}

/// The plain form, unless it would find another schema. Then each name is quoted.
fn label(path: &[String], top_level: &HashSet<String>) -> String {
    let plain = path.join(".");
    if path.len() == 1 || (sql::name_parts(&plain) == path && !top_level.contains(&plain.to_lowercase())) {
        return plain;
    }
    let quoted: Vec<_> = path.iter().map(|name| sql::identifier(name)).collect();
    quoted.join(".")
}
