//! One ATTACH of a lake. After a DETACH its name may come to mean another lake.

use crate::catalog::LakeName;
use crate::host::Connection;
use crate::model::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub struct Attachment {
    pub name: String,
    database: usize,
    oid: i64,
}

impl Attachment {
    pub fn of(connection: &Connection, lake: &LakeName) -> Result<Self> {
        let found = match (Self::find(connection, &lake.name)?, &lake.metadata_catalog) {
            (None, Some(plain)) => Self::find(connection, plain)?,
            (found, _) => found,
        };
        found.ok_or_else(|| Error::Lake(format!("no lake named '{}' is attached", lake.name)))
    }

    pub fn check(&self, connection: &Connection) -> Result<()> {
        let attached = Self::find(connection, &self.name)?.as_ref() == Some(self);
        attached.then_some(()).ok_or_else(|| Error::Lake(format!("lake '{}' has been detached", self.name)))
    }

    fn find(connection: &Connection, name: &str) -> Result<Option<Self>> {
        let sql = "SELECT database_name, database_oid FROM system.main.duckdb_databases()
                   WHERE lower(database_name) = lower($1) ORDER BY database_name = $1";
        let mut found = connection.query(sql, &[name.into()], |mut row| {
            Ok(Self { name: row.next()?, oid: row.next()?, database: connection.database_id() })
        })?;
        Ok(found.pop())
    }
}
