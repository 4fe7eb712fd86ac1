//! `pin_snapshot(lake, name, …)`, `unpin_snapshot(lake, name)` and `snapshot_pins(lake)`.

use super::arguments::{self, FromArgument};
use super::{settings, signature};
use crate::catalog::{Access, Catalog};
use crate::host::{Call, Columns, Function, Type, Value};
use crate::model::{Error, Pin, Result, SnapshotId, Timestamp, sql};

const LONGEST_NAME: usize = 200;

const COLUMNS: Columns = &[
    ("name", Type::Text),
    ("snapshot_id", Type::Int),
    ("snapshot_time", Type::Time),
    ("changes", Type::Bool),
    ("pinned_at", Type::Time),
    ("expires_at", Type::Time),
    ("status", Type::Text),
];

pub fn functions() -> [Function; 3] {
    let own = ["name", "snapshot_id", "snapshot_time", "changes", "expires_after"];
    [
        Function { optional: &["name"], ..signature::on_lake("pin_snapshot", &own, COLUMNS, pin) },
        Function { optional: &["name"], ..signature::on_lake("unpin_snapshot", &["name"], COLUMNS, unpin) },
        signature::on_lake("snapshot_pins", &[], COLUMNS, list),
    ]
}

impl FromArgument for SnapshotId {
    fn from_argument(value: &Value) -> Result<Self, String> {
        let id = match value {
            Value::Int(id) => Some(*id),
            Value::Text(text) => text.trim().parse().ok(),
            _ => None,
        };
        id.map(Self).ok_or_else(|| "it must be a whole number".into())
    }
}

/// A pin that is moved keeps `changes` and `expires_after`, unless the call gives them.
fn pin(call: &Call) -> Result<Vec<Vec<Value>>> {
    let name = name(call)?;
    let changes = arguments::optional(call, "changes")?;
    let lifetime = match call.argument("expires_after") {
        None => None,
        Some(Value::Null) => Some(None),
        Some(Value::Text(text)) if text.trim().eq_ignore_ascii_case("never") => Some(None),
        Some(_) => Some(arguments::span(call, "expires_after")?),
    };
    if lifetime.flatten().is_some_and(|lifetime| lifetime.is_zero()) {
        return Err(Error::argument("expires_after", "it must be more than zero"));
    }
    let id = arguments::optional(call, "snapshot_id")?;
    let time = arguments::moment(call, "snapshot_time")?;
    if id.is_some() && time.is_some() {
        return Err(Error::argument("snapshot_time", "give either it or snapshot_id"));
    }
    let (catalog, dry_run) = open(call)?;
    let pin = catalog.change_pins(dry_run, &call.cancel, |pins| {
        let earlier = take(pins, &name);
        let snapshot = match id {
            Some(id) => id,
            None => catalog.last_snapshot_until(time, &call.cancel)?,
        };
        let changes = changes.or(earlier.as_ref().map(|earlier| earlier.changes)).unwrap_or(false);
        let lifetime = lifetime.unwrap_or(earlier.and_then(|earlier| earlier.lifetime()));
        let pinned_at = Timestamp::now();
        let expires_at = lifetime.map(|lifetime| pinned_at.plus(lifetime).min(Timestamp::LATEST));
        let pin = Pin { name: name.clone(), snapshot, changes, pinned_at, expires_at };
        if let Some(lost) = catalog.expired_despite(&pin, &call.cancel)? {
            let lake = &catalog.lake.name;
            let needed = if lost == snapshot { "" } else { ", which the change feed needs" };
            return Err(Error::Lake(format!(
                "lake '{lake}' has no snapshot {lost}{needed}; snapshots() lists those it has"
            )));
        }
        pins.push(pin.clone());
        Ok(pin)
    })?;
    Ok(vec![row(&catalog, call, pin, if dry_run { "planned" } else { "pinned" })?])
}

fn unpin(call: &Call) -> Result<Vec<Vec<Value>>> {
    let name = name(call)?;
    let (catalog, dry_run) = open(call)?;
    let unknown = || Error::Lake(format!("lake '{}' has no pin '{name}'; snapshot_pins lists them", catalog.lake.name));
    let pin = catalog.change_pins(dry_run, &call.cancel, |pins| take(pins, &name).ok_or_else(unknown))?;
    Ok(vec![row(&catalog, call, pin, if dry_run { "planned" } else { "unpinned" })?])
}

fn list(call: &Call) -> Result<Vec<Vec<Value>>> {
    let catalog = arguments::catalog(call, Access::Read)?;
    let mut rows = Vec::new();
    for pin in catalog.pins(&call.cancel)? {
        let status = if !pin.is_in_force(Timestamp::now()) {
            "lapsed"
        } else if catalog.expired_despite(&pin, &call.cancel)?.is_some() {
            "lost"
        } else {
            "pinned"
        };
        rows.push(row(&catalog, call, pin, status)?);
    }
    Ok(rows)
}

/// With whether the call is a dry run.
fn open(call: &Call) -> Result<(Catalog, bool)> {
    let dry_run = settings::given(call)?.or_defaults().dry_run;
    Ok((arguments::catalog(call, if dry_run { Access::Read } else { Access::Write })?, dry_run))
}

fn name(call: &Call) -> Result<String> {
    let name = arguments::required::<String>(call, "name")?.trim().to_string();
    if name.is_empty() || name.chars().count() > LONGEST_NAME {
        return Err(Error::argument("name", format!("it must have from 1 to {LONGEST_NAME} characters")));
    }
    Ok(name)
}

fn take(pins: &mut Vec<Pin>, name: &str) -> Option<Pin> {
    pins.iter().position(|pin| sql::same_name(&pin.name, name)).map(|position| pins.remove(position))
}

fn row(catalog: &Catalog, call: &Call, pin: Pin, status: &str) -> Result<Vec<Value>> {
    let Pin { name, snapshot, changes, pinned_at, expires_at } = pin;
    let time = catalog.date_of(snapshot, &call.cancel)?;
    Ok(vec![
        name.into(),
        snapshot.0.into(),
        time.into(),
        changes.into(),
        pinned_at.into(),
        expires_at.into(),
        status.into(),
    ])
}
