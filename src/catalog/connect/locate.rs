//! Finds out from DuckDB where an attached lake keeps its catalog and its files.

use super::lake::{Dialect, Lake, LakeName, misplaced};
use crate::host::Connection;
use crate::model::{Error, Result, sql};

/// A row of `duckdb_databases()`.
pub(super) struct Attached {
    pub name: String,
    /// Tells this ATTACH from a later one under the same name.
    pub oid: i64,
    pub kind: String,
    pub path: String,
    pub read_only: bool,
    pub at_snapshot: bool,
    pub metadata_catalog: Option<String>,
    pub metadata_schema: Option<String>,
}

impl Attached {
    /// The database of exactly that name, else one whose name differs only in letter case.
    pub fn named(connection: &Connection, name: &str) -> Result<Option<Self>> {
        let sql = "SELECT database_name, database_oid, type, coalesce(path, '') AS path, readonly,
                          coalesce(options['snapshot_version'], options['snapshot_time']) IS NOT NULL AS at_snapshot,
                          options['metadata_catalog'] AS metadata_catalog, options['metadata_schema'] AS metadata_schema
                   FROM system.main.duckdb_databases()
                   WHERE lower(database_name) = lower($1) ORDER BY database_name = $1";
        let mut found = connection.query(sql, &[name.into()], |row| {
            Ok(Self {
                name: row.get("database_name")?,
                oid: row.get("database_oid")?,
                kind: row.get("type")?,
                path: row.get("path")?,
                read_only: row.get("readonly")?,
                at_snapshot: row.get("at_snapshot")?,
                metadata_catalog: row.get("metadata_catalog")?,
                metadata_schema: row.get("metadata_schema")?,
            })
        })?;
        Ok(found.pop())
    }

    /// The attached lake. Without the DuckLake extension, it is the catalog, attached as a plain database.
    pub fn of_lake(connection: &Connection, given: &LakeName) -> Result<Self> {
        let name = &given.name;
        match (Self::named(connection, name)?, &given.metadata_catalog) {
            (Some(lake), _) if lake.is_ducklake() => Ok(lake),
            (_, Some(plain)) => Self::named(connection, plain)?
                .ok_or_else(|| Error::argument("metadata_catalog", format!("no database '{plain}' is attached"))),
            (Some(other), None) if is_motherduck(&other.kind) => Err(unsupported(name, "MotherDuck")),
            (Some(other), None) => Err(Error::Lake(format!(
                "'{name}' is not a DuckLake but a {} database; if it holds a lake's catalog, add metadata_catalog => {}",
                other.kind,
                sql::text(&other.name)
            ))),
            (None, None) => Err(not_attached(connection, name)?),
        }
    }

    pub fn is_ducklake(&self) -> bool {
        self.kind == "ducklake"
    }
}

/// One ATTACH of a lake. After a DETACH its name may come to mean another lake.
#[derive(Clone, Debug, PartialEq)]
pub struct Attachment {
    pub name: String,
    database: usize,
    oid: i64,
}

impl Attachment {
    pub fn of(connection: &Connection, lake: &LakeName) -> Result<Self> {
        let attached = Attached::of_lake(connection, lake)?;
        Ok(Self { name: attached.name, database: connection.database_id(), oid: attached.oid })
    }

    pub fn check(&self, connection: &Connection) -> Result<()> {
        let present = Attached::named(connection, &self.name)?;
        if connection.database_id() == self.database && present.is_some_and(|present| present.oid == self.oid) {
            return Ok(());
        }
        Err(Error::Lake(format!("lake '{}' has been detached", self.name)))
    }
}

/// A lake's name with a table's behind it is a common mistake, and gets the right call.
fn not_attached(connection: &Connection, name: &str) -> Result<Error> {
    let mut message = format!("no lake named '{name}' is attached");
    let first_part = sql::split(name, '.').next().unwrap_or_default();
    if let Some(table) = name.get(first_part.len() + 1..)
        && let Some(lake) = Attached::named(connection, &sql::unquoted(first_part))?
        && lake.is_ducklake()
    {
        let arguments = format!("{}, {}", sql::text(&lake.name), sql::text(table));
        message += &format!("; to name a table, give it as the second argument: ({arguments})");
    }
    Ok(Error::Lake(message))
}

pub(super) fn locate(connection: &Connection, given: &LakeName, attached: &Attached) -> Result<Lake> {
    let mut metadata_catalog = attached.name.clone();
    let mut data_path = String::new();
    if attached.is_ducklake() {
        let named = given.metadata_catalog.clone().or(attached.metadata_catalog.clone());
        metadata_catalog = named.unwrap_or_else(|| format!("__ducklake_metadata_{}", attached.name));
        let sql = "SELECT data_path FROM system.main.ducklake_settings($1)";
        let mut paths = connection.query(sql, &[attached.name.as_str().into()], |row| row.get("data_path"))?;
        data_path = paths.pop().unwrap_or_default();
    }
    // DuckLake's own word for the kind is no guide: it is as the user spelled it, and calls MotherDuck `duckdb`.
    let Some(kind) = connection.kind_of_database(&metadata_catalog)? else {
        return Err(misplaced(&attached.name, &sql::identifier(&metadata_catalog)));
    };
    let dialect = dialect_of(&given.name, &kind, &attached.path)?;
    let metadata_schema = match given.metadata_schema.clone().or(attached.metadata_schema.clone()) {
        Some(schema) => schema,
        None if dialect == Dialect::Postgres => default_schema(connection, &metadata_catalog)?,
        None => "main".into(),
    };
    Ok(Lake {
        name: attached.name.clone(),
        dialect,
        metadata_catalog,
        metadata_schema,
        metadata_path: attached.path.clone(),
        data_path: given.data_path.clone().unwrap_or(data_path),
        read_only: attached.read_only,
        through_ducklake: attached.is_ducklake(),
    })
}

fn dialect_of(lake: &str, kind: &str, path: &str) -> Result<Dialect> {
    let prefix = path.split_once(':').map_or("", |(prefix, _)| prefix);
    if is_motherduck(kind) || is_motherduck(prefix) {
        return Err(unsupported(lake, "MotherDuck"));
    }
    match kind {
        "duckdb" => Ok(Dialect::DuckDb),
        "postgres" => Ok(Dialect::Postgres),
        "sqlite" => Ok(Dialect::Sqlite),
        other => Err(unsupported(lake, other)),
    }
}

fn is_motherduck(kind: &str) -> bool {
    ["md", "motherduck", "md_server"].iter().any(|name| kind.eq_ignore_ascii_case(name))
}

fn unsupported(lake: &str, kind: &str) -> Error {
    Error::Lake(format!(
        "lake '{lake}' keeps its catalog in {kind}, and only DuckDB, PostgreSQL and SQLite catalogs are supported"
    ))
}

/// The schema that a PostgreSQL database was attached with, by `SCHEMA` or by a lake's `META_SCHEMA`, else `public`.
fn default_schema(connection: &Connection, database: &str) -> Result<String> {
    // USE would change how the connection's later statements find their functions.
    let probe = connection.sibling()?;
    probe.execute(&format!("USE {}", sql::identifier(database)), &[])?;
    let mut schemas =
        probe.query("SELECT system.main.current_schema() AS schema_name", &[], |row| row.get("schema_name"))?;
    Ok(schemas.pop().unwrap_or_default())
}

/// The places that a secret may have given to the lake. DuckDB does not tell which secret a lake was attached
/// through, so these come from each that has its address.
pub(super) fn names_in_secrets(connection: &Connection, given: &LakeName, lake: &Attached) -> Result<Vec<LakeName>> {
    let sql = "SELECT nullif(regexp_extract(secret_string, ';metadata_catalog=([^;]*)', 1), '') AS metadata_catalog,
                      nullif(regexp_extract(secret_string, ';metadata_schema=([^;]*)', 1), '') AS metadata_schema
               FROM system.main.duckdb_secrets() WHERE type = 'ducklake' AND contains(secret_string, $1)";
    connection.query(sql, &[lake.path.as_str().into()], |row| {
        Ok(LakeName {
            metadata_catalog: row.get("metadata_catalog")?,
            metadata_schema: row.get("metadata_schema")?,
            ..given.clone()
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn motherduck_is_refused_by_name_whatever_it_calls_itself() {
        for (kind, path) in [("duckdb", "md:meta"), ("duckdb", "MotherDuck:meta"), ("motherduck", "meta")] {
            let error = dialect_of("lake", kind, path).unwrap_err();
            assert!(error.to_string().contains("keeps its catalog in MotherDuck"));
        }
        assert_eq!(dialect_of("lake", "duckdb", "/notes/md:lake.db"), Ok(Dialect::DuckDb));
    }
}
