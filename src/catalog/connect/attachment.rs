//! One ATTACH of a lake. After a DETACH its name may come to mean another lake.

use super::lake::LakeName;
use super::locate::Attached;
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
