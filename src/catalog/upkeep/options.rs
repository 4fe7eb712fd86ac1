//! DuckLake's own options on how long things are kept.

use std::time::Duration;

use crate::catalog::Catalog;
use crate::model::{Cancel, Error, Result, span};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LakeOptions {
    pub expire_older_than: Option<Duration>,
    pub delete_older_than: Option<Duration>,
}

impl Catalog {
    pub fn lake_options(&self, cancel: &Cancel) -> Result<LakeOptions> {
        let sql = "SELECT key, value FROM {lake}.ducklake_metadata
                   WHERE key IN ('expire_older_than', 'delete_older_than') AND scope IS NULL AND value <> ''";
        let stored: Vec<(String, String)> =
            self.patiently(cancel, |_| self.query(sql, &[], |mut row| Ok((row.next()?, row.next()?))))?;
        let mut options = LakeOptions::default();
        for (name, text) in stored {
            let span = Some(self.interval_of_option(&name, &text)?);
            match name.as_str() {
                "expire_older_than" => options.expire_older_than = span,
                _ => options.delete_older_than = span,
            }
        }
        Ok(options)
    }

    fn interval_of_option(&self, name: &str, text: &str) -> Result<Duration> {
        let refusal = |problem: &str| {
            Error::Lake(format!("the option {name} of lake '{}': {problem}; change it with set_option", self.lake.name))
        };
        span::require_unit(text).map_err(|problem| refusal(&problem))?;
        let sql = "SELECT TRY(epoch_us($1::VARCHAR::INTERVAL))";
        let micros = self.connection().query(sql, &[text.into()], |mut row| row.next::<Option<i64>>())?.pop().flatten();
        let micros = micros.and_then(|micros| u64::try_from(micros).ok());
        micros.map(Duration::from_micros).ok_or_else(|| refusal(&format!("'{text}' is negative, or is no interval")))
    }
}
