//! `set_compaction_policy` stores settings for the lake, a schema or a table, and `compaction_policies` shows them.

use std::sync::LazyLock;

use serde_json::Value as Json;

use super::{arguments, compaction, settings, signature};
use crate::catalog::{Access, Catalog, Scope};
use crate::compact::plan::{Keys, policy_of};
use crate::host::{Call, Function, Type, Value};
use crate::model::{
    Cancel, Error, PolicyOwner, PolicyScope, Resolver, Result, RowLimit, SETTINGS, Setting, Stated, StoredPolicies,
    Table,
};
use crate::policy::ConfiguredPolicy;

static COLUMNS: LazyLock<Vec<(&str, Type)>> = LazyLock::new(|| {
    let mut columns = vec![("schema_name", Type::Text), ("table_name", Type::Text)];
    columns.extend(storable().map(|setting| (setting.name, settings::column_type(setting.accepts))));
    columns
});
/// Where `set_compaction_policy` also has a `warning`. The columns after it are newer, and new columns go last.
const PLACE_OF_WARNING: usize = 27;
static COLUMNS_OF_SET: LazyLock<Vec<(&str, Type)>> = LazyLock::new(|| {
    let mut columns = COLUMNS.clone();
    columns.insert(PLACE_OF_WARNING, ("warning", Type::Text));
    columns
});

pub fn functions() -> [Function; 2] {
    [
        signature::on_tables("set_compaction_policy", &["reset"], COLUMNS_OF_SET.as_slice(), set),
        signature::on_tables("compaction_policies", &[], COLUMNS.as_slice(), show),
    ]
}

pub fn storable() -> impl Iterator<Item = &'static Setting> {
    SETTINGS.iter().filter(|setting| !setting.scopes.is_empty())
}

/// The lake, a schema or a table, with its names as results show them.
pub struct Place {
    pub owner: PolicyOwner,
    pub schema: Option<String>,
    pub table: Option<String>,
}

impl Place {
    pub const LAKE: Self = Self { owner: PolicyOwner::Lake, schema: None, table: None };

    /// The one that a scope names. `tables` are those of the scope.
    pub fn named(catalog: &Catalog, scope: &Scope, tables: &[Table], cancel: &Cancel) -> Result<Self> {
        let place = match (&scope.table, &scope.schema) {
            (Some(_), _) => tables.first().map(Self::of_table),
            (None, Some(name)) => catalog.schemas(Some(name), cancel)?.pop().map(Self::of_schema),
            (None, None) => Some(Self::LAKE),
        };
        place.ok_or_else(|| Error::Internal("a name found nothing, and was not refused".into()))
    }

    pub fn of_table(table: &Table) -> Self {
        Self {
            owner: PolicyOwner::Table(table.id),
            schema: Some(table.schema.clone()),
            table: Some(table.name.clone()),
        }
    }

    pub fn of_schema((id, label): (i64, String)) -> Self {
        Self { owner: PolicyOwner::Schema(id), schema: Some(label), table: None }
    }

    fn row(self, policy: &Stated) -> Result<Vec<Value>> {
        let values = settings::to_json(Stated { policy: policy.implied_policy(), ..policy.clone() })?;
        let mut row = vec![self.schema.into(), self.table.into()];
        for setting in storable() {
            row.push(settings::cell(settings::column_type(setting.accepts), &values[setting.name])?);
        }
        Ok(row)
    }
}

/// The policies that apply to the call's tables: the lake's, then their schemas', then their own.
fn show(call: &Call) -> Result<Vec<Vec<Value>>> {
    let catalog = arguments::catalog(call, Access::Read)?;
    let scope = arguments::scope(call)?;
    let tables = catalog.tables(&scope, &call.cancel)?;
    let stored = catalog.stored_policies(&call.cancel)?;
    let schemas = match scope.table {
        Some(_) => tables.iter().map(|table| (table.schema_id, table.schema.clone())).collect(),
        None => catalog.schemas(scope.schema.as_deref(), &call.cancel)?,
    };
    let places = [Place::LAKE].into_iter().chain(schemas.into_iter().map(Place::of_schema));
    let mut rows = Vec::new();
    for place in places.chain(tables.iter().map(Place::of_table)) {
        if let Some(policy) = stored.by_owner.get(&place.owner) {
            rows.push(place.row(policy)?);
        }
    }
    Ok(rows)
}

fn set(call: &Call) -> Result<Vec<Vec<Value>>> {
    let (unset, others): (Vec<_>, Vec<_>) =
        storable().partition(|setting| call.argument(setting.name) == Some(&Value::Null));
    let given = settings::read(call, others.into_iter())?;
    let reset = arguments::flag(call, "reset")?;
    if given == Stated::default() && unset.is_empty() && !reset {
        return Err(Error::argument("policy", "give it or another setting to store, or reset => true to store none"));
    }
    let scope = arguments::scope(call)?;
    let catalog = arguments::catalog(call, Access::Write)?;
    let tables = catalog.tables(&scope, &call.cancel)?;
    let place = Place::named(&catalog, &scope, &tables, &call.cancel)?;
    check_scope(call, place.owner.scope())?;
    if let Some(table) = tables.first() {
        check_columns(&catalog, table, &given, &call.cancel)?;
    }
    let owner = place.owner;
    let change = |stored: &StoredPolicies| {
        let policy = if reset { given.clone() } else { changed(&stored.own(owner), &given, &unset)? };
        Ok([(owner, policy)].into())
    };
    let check = |_: &StoredPolicies, after: &StoredPolicies| {
        check_policies(&Resolver { stored: after.clone(), ..Resolver::default() }, owner, &given, &tables)
    };
    let (_, after) = catalog.store_policies(change, check, false, &call.cancel)?;
    let mut row = place.row(&after.own(owner))?;
    row.insert(PLACE_OF_WARNING, compaction::log_warnings(call)?.into());
    Ok(vec![row])
}

fn changed(before: &Stated, given: &Stated, unset: &[&Setting]) -> Result<Stated> {
    let mut kept = settings::to_json(before)?;
    for setting in unset {
        kept[setting.name] = Json::Null;
    }
    let mut after = given.clone().over(&settings::from_json(kept)?);
    // `tiers` or `merge_factor` alone chooses its policy, also where another was stored.
    if given.implied_policy().is_some_and(|policy| after.implied_policy() != Some(policy)) {
        after.policy = given.implied_policy();
    }
    Ok(after)
}

/// Refuses the settings that name columns which the table lacks, or cannot use.
pub fn check_columns(catalog: &Catalog, table: &Table, given: &Stated, cancel: &Cancel) -> Result<()> {
    if let Some(names) = &given.cluster_by {
        Keys::of(&catalog.list(table, cancel)?, Some(names))?;
    }
    if let Some(name) = &given.expire_rows_by {
        RowLimit::column(&catalog.list(table, cancel)?.definition, name)?;
    }
    Ok(())
}

/// A bad policy is refused now, and not when it is next used and nobody may be watching.
pub fn check_policies(resolver: &Resolver, owner: PolicyOwner, given: &Stated, tables: &[Table]) -> Result<()> {
    let in_force = resolver.stated_for(owner);
    Stated { policy: in_force.policy, ..given.clone() }.validate()?;
    // Where no policy has a target, each table's option may allow any sizes.
    ConfiguredPolicy::new(
        &in_force.over(&Stated { target_file_size: Some(u64::MAX), ..Stated::default() }).or_defaults(),
    )?;
    tables.iter().try_for_each(|table| policy_of(table, &resolver.of(table)).map(drop))
}

pub fn check_scope(call: &Call, scope: PolicyScope) -> Result<()> {
    let is_given = |setting: &&Setting| call.argument(setting.name).is_some_and(|value| *value != Value::Null);
    let Some(setting) = storable().filter(is_given).find(|setting| !setting.scopes.contains(&scope)) else {
        return Ok(());
    };
    let problem = match setting.scopes {
        [PolicyScope::Table] => "it is about the columns of one table, so name that table too",
        _ => "it holds for the whole lake, so store it without naming a table or a schema",
    };
    Err(Error::argument(setting.name, problem))
}
