//! `compaction_settings([lake [, table]])`: every setting, with its value in force and where that comes from.

use serde_json::Value as Json;

use super::policies::Place;
use super::settings::{self, from_json, to_json};
use super::{arguments, compaction, signature};
use crate::catalog::Access;
use crate::host::{Call, Columns, Function, Type, Value};
use crate::model::{Accepts, PolicyOwner, PolicyScope, Result, SETTINGS, Setting, Settings, Stated, size, span};
use crate::upkeep::{Caller, Rules};

const COLUMNS: Columns = &[
    ("name", Type::Text),
    ("value", Type::Text),
    ("source", Type::Text),
    ("description", Type::Text),
    ("default_value", Type::Text),
    ("type", Type::Text),
    ("accepts", Type::Text),
    ("topic", Type::Text),
    ("scopes", Type::List(&Type::Text)),
    ("functions", Type::List(&Type::Text)),
];

/// What each source says, with its name. The first that has a setting decides it.
type Sources = Vec<(&'static str, Stated)>;

pub fn function() -> Function {
    let function = signature::on_tables("compaction_settings", &[], COLUMNS, run);
    Function { required: &[], optional: &["lake", "table_name"], ..function }
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let names_a_place = ["lake", "table_name", "schema"].iter().any(|name| call.argument(name).is_some());
    let mut sources = if names_a_place { sources_in_lake(call)? } else { Sources::new() };
    sources.push(("session", settings::of_session(call)?));
    let stated = sources.iter().fold(Stated::default(), |stated, (_, wider)| stated.over(wider));
    let in_force = to_json(stated.or_defaults())?;
    let defaults = to_json(Settings::default())?;
    let sources = sources.iter().map(|(name, stated)| Ok((*name, to_json(stated)?))).collect::<Result<Vec<_>>>()?;

    let mut rows = Vec::new();
    for setting in SETTINGS {
        let source = sources.iter().find(|(_, stated)| !stated[setting.name].is_null());
        let default = match setting.default_in_words {
            Some(words) => Some(words.into()),
            None => as_text(setting, &defaults[setting.name])?,
        };
        rows.push(vec![
            setting.name.into(),
            as_text(setting, &in_force[setting.name])?.into(),
            source.map_or("default", |(name, _)| name).into(),
            setting.sentence.into(),
            default.unwrap_or_else(|| "none".into()).into(),
            type_name(setting.accepts).into(),
            settings::describe(setting.accepts).into(),
            setting.topic.into(),
            Value::List(setting.scopes.iter().map(|&scope| scope_name(scope).into()).collect()),
            Value::List(setting.taken_by().map(Value::from).collect()),
        ]);
    }
    Ok(rows)
}

fn sources_in_lake(call: &Call) -> Result<Sources> {
    let cancel = &call.cancel;
    let scope = arguments::scope(call)?;
    let catalog = arguments::catalog(call, Access::Read)?;
    let mut tables = if scope.table.is_some() { catalog.tables(&scope, cancel)? } else { Vec::new() };
    let owner = Place::named(&catalog, &scope, &tables, cancel)?.owner;
    let mut options = match (tables.pop(), owner) {
        (Some(table), _) => table.options,
        (None, PolicyOwner::Schema(id)) => catalog.options(Some(id), cancel)?,
        (None, _) => catalog.options(None, cancel)?,
    };
    options.extend(compaction::overridden_table_options(call)?);
    let resolver = Rules::read(&catalog, Caller::ByHand, Stated::default(), cancel)?.resolver;

    let mut sources = Sources::new();
    if let Some(scope) = resolver.stored.hold_on(owner) {
        sources.push((scope_name(scope), Stated { no_cleanup: Some(true), ..Stated::default() }));
    }
    sources
        .extend(resolver.stored.applying_to(owner).map(|(scope, policy)| (scope_name(scope), policy.with_implied())));
    sources.push(("ducklake", resolver.options.over(&Stated::of_options(&options))));
    Ok(sources)
}

/// A size or a duration is spelled exactly, and so that it can be given as an argument.
fn as_text(setting: &Setting, value: &Json) -> Result<Option<String>> {
    Ok(match (setting.accepts, value) {
        (_, Json::Null) => None,
        (_, Json::String(text)) => Some(text.clone()),
        (Accepts::Size | Accepts::SizeAboveZero, _) => value.as_u64().map(size::spell),
        (Accepts::Span(_), _) => Some(span::spell(from_json(value.clone())?)),
        (Accepts::Number(..), _) => value.as_f64().map(|number| number.to_string()),
        _ => Some(value.to_string()),
    })
}

fn type_name(accepts: Accepts) -> &'static str {
    match accepts {
        Accepts::Flag => "flag",
        Accepts::Count(..) => "count",
        Accepts::Number(..) => "number",
        Accepts::Size | Accepts::SizeAboveZero => "size",
        Accepts::Span(_) => "duration",
        Accepts::Moment => "time",
        Accepts::Name | Accepts::OneOf(_) => "name",
        Accepts::Columns => "columns",
        Accepts::Tiers => "tiers",
        Accepts::Partition => "partition",
    }
}

fn scope_name(scope: PolicyScope) -> &'static str {
    match scope {
        PolicyScope::Lake => "lake",
        PolicyScope::Schema => "schema",
        PolicyScope::Table => "table",
    }
}
