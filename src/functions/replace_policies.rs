//! `replace_compaction_policies(lake, policies)`: stores all of a lake's policies at once, or none of them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value as Json;

use super::policies::{Place, check_columns, check_policies, check_scope, storable};
use super::settings::{self, from_json, to_json};
use super::{arguments, signature};
use crate::catalog::{Access, Catalog, Scope};
use crate::compact::plan::policy_of;
use crate::host::{Call, Columns, Function, Type, Value};
use crate::model::{Accepts, Error, PolicyOwner, Resolver, Result, Setting, Stated, StoredPolicies, Table, size, span};

const COLUMNS: Columns = &[
    ("schema_name", Type::Text),
    ("table_name", Type::Text),
    ("setting", Type::Text),
    ("before", Type::Text),
    ("after", Type::Text),
    ("warning", Type::Text),
];

/// One element of the JSON list `policies`. Without a schema or a table, it is the lake's.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    schema: Option<String>,
    table: Option<String>,
    settings: BTreeMap<String, Json>,
}

#[derive(Default)]
struct Given {
    settings: Stated,
    warning: Option<String>,
}

pub fn function() -> Function {
    let function = signature::on_lake("replace_compaction_policies", &["dry_run"], COLUMNS, run);
    Function { required: &["lake", "policies"], ..function }
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let entries: Vec<Entry> = serde_json::from_str(&arguments::required::<String>(call, "policies")?)
        .map_err(|cause| Error::argument("policies", format!("it must be a JSON list of policies: {cause}")))?;
    let dry_run = arguments::flag(call, "dry_run")?;
    let catalog = arguments::catalog(call, if dry_run { Access::Read } else { Access::Write })?;
    let tables = catalog.tables(&Scope::default(), &call.cancel)?;
    let mut places = vec![Place::LAKE];
    places.extend(catalog.schemas(None, &call.cancel)?.into_iter().map(Place::of_schema));
    places.extend(tables.iter().map(Place::of_table));

    let mut given = BTreeMap::new();
    for entry in &entries {
        let refuse = |error| refusal(entry.schema.as_deref(), entry.table.as_deref(), error);
        let owner = owner_of(entry, &places, &catalog, call).map_err(refuse)?;
        let policy = read(entry, owner, call).map_err(refuse)?;
        if let Some(table) = tables.iter().find(|table| owner == PolicyOwner::Table(table.id)) {
            check_columns(&catalog, table, &policy.settings, &call.cancel).map_err(refuse)?;
        }
        if given.insert(owner, policy).is_some() {
            return Err(refuse(Error::Lake("it is named twice".into())));
        }
    }

    let change = |stored: &StoredPolicies| Ok(replacements(&places, &given, stored));
    let check = |before: &StoredPolicies, after: &StoredPolicies| check_changes(&places, &tables, before, after);
    let (before, after) = catalog.store_policies(change, check, dry_run, &call.cancel)?;
    let mut rows = Vec::new();
    for place in &places {
        let warning = given.get(&place.owner).and_then(|given| given.warning.as_deref());
        rows.extend(rows_of(place, &before.own(place.owner), &after.own(place.owner), warning)?);
    }
    Ok(rows)
}

/// Names the policy that an error is about. An interrupt or a busy catalog stays what it is.
fn refusal(schema: Option<&str>, table: Option<&str>, error: Error) -> Error {
    let owner = match (schema, table) {
        (Some(schema), Some(table)) => format!("table {schema}.{table}"),
        (None, Some(table)) => format!("table {table}"),
        (Some(schema), None) => format!("schema {schema}"),
        (None, None) => "the lake".into(),
    };
    match error {
        Error::Argument { .. } | Error::Lake(_) => Error::argument("policies", format!("for {owner}: {error}")),
        other => other,
    }
}

/// Only a name that is spelled otherwise than the lake spells it costs a look at the catalog.
fn owner_of(entry: &Entry, places: &[Place], catalog: &Catalog, call: &Call) -> Result<PolicyOwner> {
    if let Some(place) = places.iter().find(|place| (&place.table, &place.schema) == (&entry.table, &entry.schema)) {
        return Ok(place.owner);
    }
    let scope = Scope { schema: entry.schema.clone(), table: entry.table.clone(), ..Scope::default() };
    Ok(Place::named(catalog, &scope, &catalog.tables(&scope, &call.cancel)?, &call.cancel)?.owner)
}

/// Reads each setting by itself, as an argument of `set_compaction_policy`. `check_changes` takes them together.
fn read(entry: &Entry, owner: PolicyOwner, call: &Call) -> Result<Given> {
    let mut given = Given::default();
    for (name, value) in &entry.settings {
        let Some(setting) = storable().find(|setting| setting.name == name) else {
            return Err(Error::argument(name, "no setting of that name can be stored"));
        };
        let argument = BTreeMap::from([(setting.name, as_argument(value))]);
        let call = call.with_arguments(&argument);
        check_scope(&call, owner.scope())?;
        given.settings = given.settings.over(&settings::read(&call, [setting].into_iter())?);
        given.warning = given.warning.or(arguments::warnings(&call).pop());
    }
    Ok(given)
}

fn as_argument(value: &Json) -> Value {
    match value {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Value::Int),
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => Value::List(items.iter().map(as_argument).collect()),
        Json::Object(fields) => {
            Value::Struct(fields.iter().map(|(name, value)| (name.clone(), as_argument(value))).collect())
        }
    }
}

/// What is not given is unset, except a hold: a backup may have set that, and still be running.
fn replacements(
    places: &[Place],
    given: &BTreeMap<PolicyOwner, Given>,
    stored: &StoredPolicies,
) -> BTreeMap<PolicyOwner, Stated> {
    let mut changed = BTreeMap::new();
    for place in places {
        let before = stored.own(place.owner);
        let hold = Stated { no_cleanup: before.no_cleanup.filter(|&is_held| is_held), ..Stated::default() };
        let after = given.get(&place.owner).map(|given| given.settings.clone()).unwrap_or_default().over(&hold);
        if after != before {
            changed.insert(place.owner, after);
        }
    }
    changed
}

/// A policy that stays as it is may hold settings that are not in use, and is not refused for those.
fn check_changes(places: &[Place], tables: &[Table], before: &StoredPolicies, after: &StoredPolicies) -> Result<()> {
    let resolver = Resolver { stored: after.clone(), ..Resolver::default() };
    for place in places.iter().filter(|place| before.own(place.owner) != after.own(place.owner)) {
        check_policies(&resolver, place.owner, &after.own(place.owner), &[])
            .map_err(|error| refusal(place.schema.as_deref(), place.table.as_deref(), error))?;
    }
    for table in tables {
        policy_of(table, &resolver.of(table))
            .map_err(|error| refusal(Some(&table.schema), Some(&table.name), error))?;
    }
    Ok(())
}

/// A row for each setting that is stored before or after.
fn rows_of(place: &Place, before: &Stated, after: &Stated, warning: Option<&str>) -> Result<Vec<Vec<Value>>> {
    let (before, after) = (to_json(before)?, to_json(after)?);
    let mut rows = Vec::new();
    for setting in storable().filter(|setting| !before[setting.name].is_null() || !after[setting.name].is_null()) {
        rows.push(vec![
            place.schema.clone().into(),
            place.table.clone().into(),
            setting.name.into(),
            as_json_text(setting, &before[setting.name])?.into(),
            as_json_text(setting, &after[setting.name])?.into(),
            warning.into(),
        ]);
    }
    Ok(rows)
}

/// Sizes and durations have their units, and read back exactly.
fn as_json_text(setting: &Setting, value: &Json) -> Result<Option<String>> {
    let spelled = match (setting.accepts, value) {
        (_, Json::Null) => return Ok(None),
        (Accepts::Size | Accepts::SizeAboveZero, _) => to_json(value.as_u64().map(size::spell))?,
        (Accepts::Span(_), _) => to_json(span::spell(from_json(value.clone())?))?,
        (Accepts::Tiers, _) => {
            let tiers: Vec<BTreeMap<String, u64>> = from_json(value.clone())?;
            let with_units =
                |tier: BTreeMap<String, u64>| tier.into_iter().map(|(name, bytes)| (name, size::spell(bytes)));
            tiers.into_iter().map(|tier| Json::from_iter(with_units(tier))).collect()
        }
        _ => value.clone(),
    };
    Ok(Some(spelled.to_string()))
}
