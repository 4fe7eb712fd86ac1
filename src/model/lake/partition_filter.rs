//! The partitions that a call is narrowed to.

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::model::{Partition, sql};

/// Keys with the values that they must have. Keys that it does not name may have any.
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

    pub fn matches(&self, partition: &Partition) -> bool {
        let holds = |(key, wanted): &(String, String)| {
            // A folder's name may be written with its slash.
            value_of(partition, key).is_some_and(|value| value == wanted || wanted.strip_suffix('/') == Some(value))
        };
        // A value that holds both a slash and an equals sign is found by the whole label.
        self.0.iter().all(holds) || partition.label().is_some_and(|label| label == self.to_string())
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

    /// Whether the partition has these keys, whatever their values.
    pub fn applies_to(&self, partition: &Partition) -> bool {
        self.0.iter().all(|(key, _)| value_of(partition, key).is_some()) || self.matches(partition)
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

fn value_of<'a>(partition: &'a Partition, key: &str) -> Option<&'a str> {
    let (_, value) = partition.values.iter().find(|(name, _)| name.to_lowercase() == key.to_lowercase())?;
    Some(value.as_deref().unwrap_or("NULL"))
}

impl std::fmt::Display for PartitionFilter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join("/"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(filter: &str, path: Option<&str>) -> bool {
        let values = vec![("year".into(), Some("2026".into())), ("path".into(), path.map(String::from))];
        PartitionFilter::parse(filter).unwrap().matches(&Partition { spec: Some(1), values })
    }

    #[test]
    fn any_of_a_partitions_pairs_find_it() {
        assert!(matches("YEAR=2026", Some("a")) && matches("path=a/year=2026", Some("a")));
        assert!(matches("year = 2026", None) && matches("year=2026/", None));
        assert!(!matches("year=202", Some("a")) && !matches("year=2026/path=A", Some("a")));
    }

    #[test]
    fn odd_values_are_found() {
        assert!(matches("path=NULL", None) && matches("path=a/b", Some("a/b")) && matches("path=a=b", Some("a=b")));
        assert!(matches("year=2026/path=a/b=c", Some("a/b=c")));
    }
}
