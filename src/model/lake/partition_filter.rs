//! The partitions that a call is narrowed to.

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::model::sql;

/// Keys with the values that they must have. Keys that it does not name may have any. The values are as
/// the user wrote them: only the catalog knows the types at which they are compared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartitionFilter(pub Vec<(String, String)>);

impl PartitionFilter {
    /// Reads a partition's label, such as `year=2026/region=eu`, or some of its pairs.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut pairs = Vec::<(String, String)>::new();
        for part in text.trim_start_matches('/').split('/') {
            match (part.split_once('='), pairs.last_mut()) {
                (Some((key, value)), _) if key.ends_with(' ') && value.starts_with(' ') => {
                    pairs.push((key.trim().into(), value.trim().into()))
                }
                (Some((key, value)), _) => pairs.push((key.into(), value.into())),
                // A value may hold a slash.
                (None, Some((_, value))) => *value += &format!("/{part}"),
                (None, None) => return Err(format!("cannot read '{text}': write key=value, or key=value/key=value")),
            }
        }
        Ok(Self(pairs))
    }

    /// Whether the two ask for different values of one key, so that no partition matches both. Values that may be two
    /// spellings of one, such as `01` and `'1'`, count as the same.
    pub fn excludes(&self, other: &Self) -> bool {
        for (key, value) in &self.0 {
            for (other_key, other_value) in &other.0 {
                if sql::same_name(key, other_key) && words_of(value) != words_of(other_value) {
                    return true;
                }
            }
        }
        false
    }
}

/// What a value in a filter may stand for, the most literal reading first: as it is, without the slash of a folder's
/// name and spaces around it, without its quotes, and without the percent-encoding of a folder's name.
pub fn readings_of_value(value: &str) -> Vec<String> {
    let without_slash = value.strip_suffix('/').unwrap_or(value);
    let trimmed = without_slash.trim();
    let mut readings = vec![value.into(), without_slash.into(), trimmed.into()];
    for quote in ["'", "\""] {
        if let Some(inner) = trimmed.strip_prefix(quote).and_then(|rest| rest.strip_suffix(quote)) {
            readings.push(inner.replace(&quote.repeat(2), quote));
        }
    }
    if let Ok(decoded) = percent_decode_str(trimmed).decode_utf8() {
        readings.push(decoded.into());
    }
    readings.dedup();
    readings
}

/// The runs of letters and digits in a value, in lower case and without leading zeros.
fn words_of(value: &str) -> Vec<String> {
    let words = value.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| word.trim_start_matches('0').to_lowercase()).collect()
}

impl std::fmt::Display for PartitionFilter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let pairs: Vec<_> = self.0.iter().map(|(key, value)| format!("{key}={value}")).collect();
        f.write_str(&pairs.join("/"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filter(text: &str) -> PartitionFilter {
        PartitionFilter::parse(text).unwrap()
    }

    #[test]
    fn a_label_is_read_back_whatever_its_values_hold() {
        for label in ["year=2026/path=a/b", "path=a=b", "path=a/b=c", "path=", "path=a/"] {
            assert_eq!(filter(label).to_string(), label);
        }
    }

    #[test]
    fn only_different_values_of_one_key_exclude_each_other() {
        assert!(filter("year=2026/month=1").excludes(&filter("MONTH=10")));
        assert!(!filter("year=2026").excludes(&filter("month=1")));
        assert!(!filter("day=2026-01-05").excludes(&filter("day='2026-1-5'")));
    }
}
