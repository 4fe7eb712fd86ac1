//! Finds a lake's catalog, and refuses one that must not be compacted.

use crate::catalog::{Catalog, Dialect};
use crate::host::Connection;
use crate::model::{Cancel, Error, Result};

/// The catalog versions that have been tested.
const VERSIONS: [&str; 1] = ["1.0"];

/// A lake as the user names it. The other fields are for what DuckDB does not tell.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LakeName {
    pub name: String,
    pub metadata_catalog: Option<String>,
    pub metadata_schema: Option<String>,
    pub data_path: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Read,
    Write,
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
}

#[derive(Clone)]
struct Attached {
    name: String,
    kind: String,
    path: Option<String>,
    read_only: bool,
    at_snapshot: bool,
    metadata_catalog: Option<String>,
    metadata_schema: Option<String>,
}

fn attached(connection: &Connection, name: &str) -> Result<Option<Attached>> {
    let sql = "SELECT database_name, type, path, readonly,
                      coalesce(options['snapshot_version'], options['snapshot_time']) IS NOT NULL,
                      options['metadata_catalog'], options['metadata_schema']
               FROM system.main.duckdb_databases() WHERE lower(database_name) = lower($1) ORDER BY database_name = $1";
    let mut found = connection.query(sql, &[name.into()], |mut row| {
        Ok(Attached {
            name: row.next()?,
            kind: row.next()?,
            path: row.next()?,
            read_only: row.next()?,
            at_snapshot: row.next()?,
            metadata_catalog: row.next()?,
            metadata_schema: row.next()?,
        })
    })?;
    Ok(found.pop())
}

impl Catalog {
    pub fn open(connection: Connection, given: &LakeName, access: Access, cancel: &Cancel) -> Result<Self> {
        let name = &given.name;
        let database = match (attached(&connection, name)?, &given.metadata_catalog) {
            (Some(lake), _) if lake.kind == "ducklake" => lake,
            // Without the DuckLake extension, the catalog can be attached as a plain database.
            (_, Some(plain)) => attached(&connection, plain)?
                .ok_or_else(|| Error::argument("metadata_catalog", format!("no database '{plain}' is attached")))?,
            (Some(other), None) => {
                return Err(Error::Lake(format!("'{name}' is not a DuckLake but a {} database", other.kind)));
            }
            (None, None) => return Err(Error::Lake(format!("no lake named '{name}' is attached"))),
        };
        if database.at_snapshot {
            let advice = "attach it without SNAPSHOT_VERSION or SNAPSHOT_TIME";
            return Err(Error::Lake(format!("lake '{name}' is attached at a snapshot, and so read-only; {advice}")));
        }
        if database.read_only && access == Access::Write {
            return Err(Error::Lake(format!("lake '{name}' is attached read-only; attach it without READ_ONLY")));
        }
        let error = match Self::open_found(connection.sibling()?, given, database.clone(), cancel) {
            Err(error @ Error::Lake(_)) if given.metadata_catalog.is_none() && given.metadata_schema.is_none() => error,
            opened => return opened,
        };
        // Where secrets cannot be listed, the error says what to do.
        for guess in names_in_secrets(&connection, given, &database).unwrap_or_default() {
            if let Ok(catalog) = Self::open_found(connection.sibling()?, &guess, database.clone(), cancel) {
                return Ok(catalog);
            }
        }
        Err(error)
    }

    fn open_found(connection: Connection, given: &LakeName, database: Attached, cancel: &Cancel) -> Result<Self> {
        // A secret hides its METADATA_SCHEMA, and the default schema may hold another lake.
        let named = given.metadata_catalog.is_some() || given.metadata_schema.is_some();
        let in_doubt = database.kind == "ducklake" && (named || database.metadata_schema.is_none());
        let lake = locate(&connection, given, database)?;
        let mut catalog = Self::connect(connection, lake)?;
        let stored_path = match catalog.patiently(cancel, |_| catalog.check_version()) {
            Err(Error::Database(cause)) if cause.contains("find attached database") => Err(catalog.misplaced()),
            checked => checked,
        }?;
        if in_doubt && catalog.lake.dialect != Dialect::Sqlite && stored_path != catalog.lake.data_path {
            catalog.check_identity(&stored_path)?;
        }
        if catalog.lake.data_path.is_empty() {
            catalog.lake.data_path = stored_path;
        }
        if !catalog.lake.data_path.ends_with(['/', '\\']) {
            catalog.lake.data_path.push('/');
        }
        Ok(catalog)
    }

    fn misplaced(&self) -> Error {
        let Lake { name, metadata_catalog, metadata_schema, .. } = &self.lake;
        Error::Lake(format!(
            "the catalog of lake '{name}' is not in \"{metadata_catalog}\".\"{metadata_schema}\"; \
             name it with metadata_catalog => and metadata_schema =>"
        ))
    }

    /// Tells an overridden data path from another lake's, by the one that DuckLake finds in the lake's own catalog.
    fn check_identity(&self, stored_path: &str) -> Result<()> {
        let sql = "SELECT value FROM system.main.ducklake_options($1) WHERE option_name = 'data_path'";
        let own = self.connection().query(sql, &[self.lake.name.as_str().into()], |mut row| row.next::<String>())?;
        if own == [stored_path] { Ok(()) } else { Err(self.misplaced()) }
    }

    /// Gives the data path that the catalog holds.
    fn check_version(&self) -> Result<String> {
        let name = &self.lake.name;
        if !self.has_table("ducklake_metadata")? {
            return Err(self.misplaced());
        }
        let sql = "SELECT max(CASE WHEN key = 'version' THEN value END) AS version,
                          max(CASE WHEN key = 'data_path' THEN value END) AS data_path
                   FROM {lake}.ducklake_metadata WHERE scope IS NULL";
        let (version, path): (Option<String>, Option<String>) =
            self.query(sql, &[], |mut row| Ok((row.next()?, row.next()?)))?.pop().unwrap_or_default();
        let version = version.unwrap_or_else(|| "none".into());
        if !VERSIONS.contains(&version.as_str()) {
            let tested = VERSIONS.join(", ");
            return Err(Error::Lake(format!(
                "lake '{name}' has catalog version {version}, and this release is tested only with {tested}"
            )));
        }
        Ok(path.unwrap_or_default())
    }
}

/// DuckDB does not tell which secret a lake was attached through, so these come from each that has its address.
fn names_in_secrets(connection: &Connection, given: &LakeName, database: &Attached) -> Result<Vec<LakeName>> {
    let sql = "SELECT nullif(regexp_extract(secret_string, ';metadata_catalog=([^;]*)', 1), ''),
                      nullif(regexp_extract(secret_string, ';metadata_schema=([^;]*)', 1), '')
               FROM system.main.duckdb_secrets() WHERE type = 'ducklake' AND contains(secret_string, $1)";
    connection.query(sql, &[database.path.clone().into()], |mut row| {
        Ok(LakeName { metadata_catalog: row.next()?, metadata_schema: row.next()?, ..given.clone() })
    })
}

fn locate(connection: &Connection, given: &LakeName, database: Attached) -> Result<Lake> {
    let (kind, data_path, metadata_catalog) = if database.kind == "ducklake" {
        let sql = "SELECT catalog_type, data_path FROM system.main.ducklake_settings($1)";
        let settings =
            connection.query(sql, &[database.name.as_str().into()], |mut row| Ok((row.next()?, row.next()?)));
        let (kind, data_path): (String, String) = settings?.pop().unwrap_or_default();
        let named = given.metadata_catalog.clone().or(database.metadata_catalog);
        (kind, data_path, named.unwrap_or_else(|| format!("__ducklake_metadata_{}", database.name)))
    } else {
        (database.kind, String::new(), database.name.clone())
    };
    let (dialect, default_schema) = match kind.as_str() {
        "duckdb" => (Dialect::DuckDb, "main"),
        "postgres" | "postgres_scanner" => (Dialect::Postgres, "public"),
        "sqlite" | "sqlite_scanner" => (Dialect::Sqlite, "main"),
        other => {
            let tested = "only DuckDB, PostgreSQL and SQLite catalogs are supported";
            return Err(Error::Lake(format!("lake '{}' keeps its catalog in {other}, and {tested}", given.name)));
        }
    };
    Ok(Lake {
        name: database.name,
        dialect,
        metadata_catalog,
        metadata_schema: given.metadata_schema.clone().or(database.metadata_schema).unwrap_or(default_schema.into()),
        metadata_path: database.path.unwrap_or_default(),
        data_path: given.data_path.clone().unwrap_or(data_path),
        read_only: database.read_only,
    })
}
