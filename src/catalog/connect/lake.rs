//! A lake's name as a user gives it, and the places that the name leads to.

use crate::model::Error;

/// A lake as the user names it. The other fields are for what DuckDB does not tell.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LakeName {
    pub name: String,
    pub metadata_catalog: Option<String>,
    pub metadata_schema: Option<String>,
    pub data_path: Option<String>,
}

impl LakeName {
    /// Whether the user has said where the catalog is.
    pub(super) fn names_the_catalog(&self) -> bool {
        self.metadata_catalog.is_some() || self.metadata_schema.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Read,
    Write,
}

/// The kind of database that holds a catalog.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    DuckDb,
    Postgres,
    Sqlite,
}

/// Where a lake's catalog and files are.
#[derive(Clone, Debug, PartialEq)]
pub struct Lake {
    /// As it is attached.
    pub name: String,
    pub dialect: Dialect,
    pub metadata_catalog: String,
    pub metadata_schema: String,
    /// What the catalog was attached from. It may hold a password, so it is for no message.
    pub(in crate::catalog) metadata_path: String,
    pub data_path: String,
    pub(in crate::catalog) read_only: bool,
    /// False where the catalog is attached as a plain database, so that DuckLake's own functions cannot be called.
    pub through_ducklake: bool,
}

impl Lake {
    /// The file of a DuckDB or SQLite catalog, without the prefix by which DuckDB chose its kind.
    pub(in crate::catalog) fn catalog_file(&self) -> &str {
        const KINDS: [&str; 4] = ["duckdb", "sqlite", "sqlite3", "sqlite_scanner"];
        match self.metadata_path.split_once(':') {
            Some((prefix, file)) if KINDS.contains(&&*prefix.to_lowercase()) => file,
            _ => &self.metadata_path,
        }
    }
}

/// The error for a lake whose catalog is not in the place where it was looked for.
pub(super) fn misplaced(lake: &str, place: &str) -> Error {
    Error::Lake(format!(
        "the catalog of lake '{lake}' is not in {place}; name it with metadata_catalog => and metadata_schema =>"
    ))
}
