//! Opens a lake's catalog, and refuses one that must not be compacted.

use super::database::Catalog;
use super::lake::{Access, Dialect, LakeName, misplaced};
use super::locate::{Attached, locate, names_in_secrets};
use super::version::Version;
use crate::host::Connection;
use crate::model::{Cancel, Error, Result};

impl Catalog {
    pub fn open(connection: Connection, given: &LakeName, access: Access, cancel: &Cancel) -> Result<Self> {
        let attached = Attached::of_lake(&connection, given)?;
        check_access(&given.name, &attached, access)?;
        let error = match Self::open_at(connection.sibling()?, given, &attached, cancel) {
            Err(error @ Error::Lake(_)) if !given.names_the_catalog() => error,
            opened => return opened,
        };
        // Where secrets cannot be listed, the error says what to do.
        for guess in names_in_secrets(&connection, given, &attached).unwrap_or_default() {
            if let Ok(catalog) = Self::open_at(connection.sibling()?, &guess, &attached, cancel) {
                return Ok(catalog);
            }
        }
        Err(error)
    }

    fn open_at(connection: Connection, given: &LakeName, attached: &Attached, cancel: &Cancel) -> Result<Self> {
        let lake = locate(&connection, given, attached)?;
        let mut catalog = Self::connect(connection, lake, Version::first())?;
        let header = match catalog.patiently(cancel, |_| catalog.header()) {
            Err(Error::Database(_)) if !catalog.patiently(cancel, |_| catalog.has_table("ducklake_metadata"))? => {
                return Err(catalog.misplaced());
            }
            header => header?,
        };
        catalog.adopt_version(&header.version, cancel)?;

        // A secret hides its METADATA_SCHEMA, and the default schema may hold another lake. SQLite has one schema.
        let place_is_guessed = given.names_the_catalog() || attached.metadata_schema.is_none();
        let may_be_another = attached.is_ducklake() && place_is_guessed && catalog.lake.dialect != Dialect::Sqlite;
        if may_be_another && header.data_path != catalog.lake.data_path {
            catalog.check_identity(&header.data_path)?;
        }

        let data_path = &mut catalog.lake.data_path;
        if data_path.is_empty() {
            *data_path = header.data_path;
        }
        if !data_path.ends_with(['/', '\\']) {
            data_path.push('/');
        }
        Ok(catalog)
    }

    fn misplaced(&self) -> Error {
        let lake = &self.lake;
        misplaced(&lake.name, &format!("\"{}\".\"{}\"", lake.metadata_catalog, lake.metadata_schema))
    }

    /// Tells an overridden data path from another lake's, by the one that DuckLake finds in the lake's own catalog.
    fn check_identity(&self, stored_path: &str) -> Result<()> {
        let sql = "SELECT value FROM system.main.ducklake_options($1) WHERE option_name = 'data_path'";
        let own = self.connection.query(sql, &[self.lake.name.as_str().into()], |row| row.get::<String>("value"))?;
        if own == [stored_path] { Ok(()) } else { Err(self.misplaced()) }
    }
}

/// The catalog of a lake that is attached at a snapshot can still be written, so DuckDB would not stop us.
fn check_access(name: &str, attached: &Attached, access: Access) -> Result<()> {
    if attached.at_snapshot {
        let advice = "attach it without SNAPSHOT_VERSION or SNAPSHOT_TIME";
        return Err(Error::Lake(format!("lake '{name}' is attached at a snapshot, and so read-only; {advice}")));
    }
    if attached.read_only && access == Access::Write {
        return Err(Error::Lake(format!("lake '{name}' is attached read-only; attach it without READ_ONLY")));
    }
    Ok(())
}
