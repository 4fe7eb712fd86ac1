//! Finds the partitions that a filter means. Values are compared at their keys' types, so `month=01` finds `month=1`.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::partitions::{Specs, newest_column, unnamed_key};
use super::spelling::{Spellings, ValueType};
use crate::catalog::connect::Catalog;
use crate::model::{Cancel, Error, Partition, PartitionFilter, Result, Table, TableId, readings_of_value, sql};

/// A filter, worked out for the partition specs of some tables.
#[derive(Clone, Debug)]
pub struct PartitionSelection {
    /// The filter as it was written. A partition with this very label matches, however odd its values are.
    label: String,
    by_spec: HashMap<i64, Vec<Condition>>,
}

/// The values that one key may have, as the catalog spells them.
#[derive(Clone, Debug)]
struct Condition {
    position: usize,
    values: HashSet<Option<String>>,
}

impl PartitionSelection {
    pub fn matches(&self, partition: &Partition) -> bool {
        let holds = |condition: &Condition| {
            partition.values.get(condition.position).is_some_and(|(_, value)| condition.values.contains(value))
        };
        let conditions = partition.spec.and_then(|spec| self.by_spec.get(&spec));
        conditions.is_some_and(|conditions| conditions.iter().all(holds))
            || partition.label().is_some_and(|label| label == self.label)
    }
}

/// A key of a partition spec, with the values that live files have for it.
struct KeyInUse {
    name: String,
    kind: ValueType,
    stored: BTreeSet<String>,
}

type SpecsInUse = BTreeMap<i64, Vec<KeyInUse>>;

/// Why a filter does not fit a spec. The later variants tell the user more.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Mismatch {
    UnknownKey,
    Value(String),
}

impl Catalog {
    /// It is an error if the filter fits no spec of any of these tables: a key is unknown, or a value is not of its
    /// key's type. A value that no file has yet is no error.
    pub fn select_partitions(
        &self,
        filter: &PartitionFilter,
        tables: &[Table],
        cancel: &Cancel,
    ) -> Result<PartitionSelection> {
        let mut selection = PartitionSelection { label: filter.to_string(), by_spec: HashMap::default() };
        let Some(first) = tables.first() else { return Ok(selection) };
        let ids: Vec<_> = tables.iter().map(|table| table.id).collect();
        let specs = self.patiently(cancel, |_| self.specs_in_use(&ids))?;

        let mut spellings = Spellings::default();
        for key in specs.values().flatten() {
            for (_, wanted) in filter.0.iter().filter(|(name, _)| is_name_of(key, name)) {
                spellings.note(key.kind, readings_of_value(wanted));
                spellings.note(key.kind, key.stored.iter().cloned());
            }
        }
        spellings.read(self.connection(), first.options.get("TimeZone"))?;

        let mut misfit = Mismatch::UnknownKey;
        for (spec, keys) in &specs {
            match conditions(filter, keys, &spellings) {
                Ok(conditions) => _ = selection.by_spec.insert(*spec, conditions),
                Err(found) => misfit = misfit.max(found),
            }
        }
        if !selection.by_spec.is_empty() {
            return Ok(selection);
        }
        let problem = match misfit {
            Mismatch::UnknownKey => unknown_keys(filter, &specs),
            Mismatch::Value(problem) => problem,
        };
        Err(Error::argument("partition", problem))
    }

    fn specs_in_use(&self, tables: &[TableId]) -> Result<SpecsInUse> {
        let mut key_rows = self.partition_key_rows(tables)?;
        let partitioned = key_rows.tables_with(|_| true);
        let mut column_rows = self.column_rows(&partitioned)?;
        let mut in_use = SpecsInUse::new();
        for table in partitioned {
            // A table whose rows cannot be read fails by itself, when it is listed.
            let versions = column_rows.take(table).unwrap_or_default();
            for (spec, keys) in Specs::new(key_rows.take(table)?, &versions).keys {
                let mut typed = Vec::new();
                for key in keys {
                    let kind = ValueType::of(&key.transform, newest_column(&versions, key.field));
                    typed.push(KeyInUse { name: key.name, kind, stored: BTreeSet::new() });
                }
                in_use.insert(spec, typed);
            }
        }
        self.add_stored_values(tables, &mut in_use)?;
        Ok(in_use)
    }

    fn add_stored_values(&self, tables: &[TableId], specs: &mut SpecsInUse) -> Result<()> {
        let sql = "SELECT DISTINCT v.table_id, f.partition_id, v.partition_key_index, v.partition_value
                   FROM {lake}.ducklake_file_partition_value v JOIN {lake}.ducklake_data_file f USING (data_file_id)
                   WHERE v.table_id IN $1 AND f.end_snapshot IS NULL AND f.partition_id IS NOT NULL
                   ORDER BY v.partition_key_index";
        self.by_table(sql, tables, |_, row| {
            let keys = specs.entry(row.get("partition_id")?).or_default();
            let position = row.get::<u64>("partition_key_index")? as usize;
            if position == keys.len() {
                keys.push(KeyInUse { name: unnamed_key(position), kind: ValueType::Text, stored: BTreeSet::new() });
            }
            if let Some(key) = keys.get_mut(position) {
                key.stored.extend(row.get::<Option<String>>("partition_value")?);
            }
            Ok(())
        })?;
        Ok(())
    }
}

fn is_name_of(key: &KeyInUse, name: &str) -> bool {
    sql::same_name(&key.name, name) || sql::same_name(&key.name, &sql::unquoted(name.trim()))
}

fn conditions(filter: &PartitionFilter, keys: &[KeyInUse], spellings: &Spellings) -> Result<Vec<Condition>, Mismatch> {
    let mut conditions = Vec::new();
    let mut pairs = filter.0.iter().peekable();
    while let Some((name, value)) = pairs.next() {
        let position = keys.iter().position(|key| is_name_of(key, name)).ok_or(Mismatch::UnknownKey)?;
        let key = &keys[position];
        // A stored value may hold a slash and an equals sign. What looks like further pairs is then part of it.
        let mut whole = value.clone();
        while let Some((name, value)) = pairs.next_if(|(name, _)| !keys.iter().any(|key| is_name_of(key, name))) {
            whole += &format!("/{name}={value}");
        }
        if whole != *value && !readings_of_value(&whole).iter().any(|reading| key.stored.contains(reading)) {
            return Err(Mismatch::UnknownKey);
        }
        let values = values_meant(key, &whole, spellings).map_err(Mismatch::Value)?;
        conditions.push(Condition { position, values });
    }
    Ok(conditions)
}

/// The most literal reading that some file has wins. If none has any, files that arrive during the call may.
fn values_meant(key: &KeyInUse, wanted: &str, spellings: &Spellings) -> Result<HashSet<Option<String>>, String> {
    let mut values = HashSet::default();
    let readings = readings_of_value(wanted);
    let plain = wanted.trim().trim_end_matches('/');
    let is_null_in_any_case = plain.eq_ignore_ascii_case("NULL") && !key.stored.contains(plain);
    if plain == "NULL" || plain == Partition::NULL_IN_PATH || is_null_in_any_case {
        return Ok([None, Some(plain.into())].into_iter().collect());
    }
    for reading in &readings {
        let Some(canonical) = spellings.canonical(key.kind, reading) else { continue };
        let is_equal = |stored: &&String| spellings.canonical(key.kind, stored) == Some(canonical);
        let equal: Vec<_> = key.stored.iter().filter(is_equal).cloned().collect();
        if !equal.is_empty() {
            return Ok(equal.into_iter().chain([canonical.into()]).map(Some).collect());
        }
        values.insert(Some(canonical.to_string()));
    }
    // Another writer may have stored what is no value of the key's type.
    if key.stored.contains(wanted) {
        return Ok([Some(wanted.into())].into_iter().collect());
    }
    let name = &key.name;
    if values.is_empty() {
        let kind = key.kind.description();
        return Err(format!("'{wanted}' is no value of '{name}', which is {kind}; write key=value/key=value"));
    }
    for stored in &key.stored {
        if readings.iter().any(|reading| sql::same_name(reading, stored)) {
            return Err(format!("no partition has {name}={wanted}; did you mean {name}={stored}?"));
        }
        let rest = wanted.strip_prefix(stored.as_str()).unwrap_or_default();
        if rest.starts_with([',', ' ', ';', '&']) && rest.contains('=') {
            return Err(format!(
                "no partition has {name}={wanted}; join several keys with a slash: key=value/key=value"
            ));
        }
    }
    Ok(values)
}

fn unknown_keys(filter: &PartitionFilter, specs: &SpecsInUse) -> String {
    const MOST_SHOWN: usize = 5;
    let mut known = BTreeSet::new();
    for keys in specs.values() {
        let names: Vec<_> = keys.iter().map(|key| key.name.as_str()).collect();
        known.insert(format!("'{}'", names.join("/")));
    }
    let shown: Vec<_> = known.into_iter().take(MOST_SHOWN).collect();
    let only = if shown.is_empty() { String::new() } else { format!(", only by {}", shown.join(" or ")) };
    format!("no table here is partitioned by the keys of '{filter}'{only}; compaction_status lists the partitions")
}
