//! DuckLake's own options of the lake and of its schemas.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::catalog::Catalog;
use crate::model::{Cancel, Error, Result, span};

impl Catalog {
    /// The options in force for a schema, or for the lake, by name.
    pub fn options(&self, schema: Option<i64>, cancel: &Cancel) -> Result<BTreeMap<String, String>> {
        let sql = "SELECT key, value FROM {lake}.ducklake_metadata
                   WHERE (scope IS NULL OR (scope = 'schema' AND scope_id = $1)) AND value <> ''
                   ORDER BY scope NULLS FIRST";
        let read = |_| self.query(sql, &[schema.into()], |row| Ok((row.get("key")?, row.get("value")?)));
        Ok(self.patiently(cancel, read)?.into_iter().collect())
    }

    /// Reads the text of the option with this name.
    pub fn duration_of_option(&self, name: &str, text: &str) -> Result<Duration> {
        let refusal = |problem: &str| {
            Error::Lake(format!("the option {name} of lake '{}': {problem}; change it with set_option", self.lake.name))
        };
        span::require_unit(text).map_err(|problem| refusal(&problem))?;
        let sql = "SELECT TRY(epoch_us($1::VARCHAR::INTERVAL)) AS micros";
        let micros =
            self.connection().query(sql, &[text.into()], |row| row.get::<Option<i64>>("micros"))?.pop().flatten();
        let micros = micros.and_then(|micros| u64::try_from(micros).ok());
        micros.map(Duration::from_micros).ok_or_else(|| refusal(&format!("'{text}' is negative, or is no interval")))
    }
}
