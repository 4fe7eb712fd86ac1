//! `compaction_status(lake [, table])`: the health of each partition, and what is due there.

use super::{arguments, compaction, signature};
use crate::catalog::{Access, Failure, Listing};
use crate::compact::plan::{Health, Keys, SIZE_CLASSES, Tally, health_of};
use crate::host::{Call, Columns, Function, Type, Value};
use crate::model::{Kind, PolicyName, Result, Settings, Table, Timestamp};
use crate::service::policies;
use crate::upkeep::{Extent, freeable_bytes};

const CLASS: [(&str, Type); 4] =
    [("min_file_size", Type::Int), ("max_file_size", Type::Int), ("files", Type::Int), ("bytes", Type::Int)];

const COLUMNS: Columns = &[
    ("schema_name", Type::Text),
    ("table_name", Type::Text),
    ("partition", Type::Text),
    ("policy", Type::Text),
    ("files", Type::Int),
    ("bytes", Type::Int),
    ("small_files", Type::Int),
    ("size_histogram", Type::List(&Type::Struct(&CLASS))),
    ("deleted_share", Type::Float),
    ("ingestion_rate", Type::Float),
    ("last_write", Type::Time),
    ("due", Type::Text),
    ("files_due", Type::Int),
    ("bytes_due", Type::Int),
    ("reason", Type::Text),
    ("overlap", Type::Float),
    ("last_failure_time", Type::Time),
    ("last_failure", Type::Text),
    ("inlined_rows", Type::Int),
    ("retained_snapshots", Type::Int),
    ("freeable_bytes", Type::Int),
    ("files_after", Type::Int),
];

pub fn function() -> Function {
    signature::on_tables("compaction_status", &[], COLUMNS, run)
}

/// What is shown of a table as a whole, in the row of each of its partitions.
struct TableFacts<'a> {
    table: &'a Table,
    policy: PolicyName,
    last_failure: Option<&'a Failure>,
    inlined_rows: u64,
    retained_snapshots: u64,
    freeable_bytes: u64,
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let scope = arguments::scope(call)?;
    let compactor = compaction::open(call, Access::Read)?;
    let catalog = &compactor.catalog;
    let cancel = &call.cancel;
    let tables = compactor.all_tables(&scope)?;
    let resolver = &compactor.options.resolver;
    let failures = catalog.last_failures(cancel)?;
    let inlined = catalog.inlined(&tables, cancel)?;
    let retained_snapshots = catalog.retained_snapshots(cancel)?.count();
    let now = Timestamp::now();
    let extent = Extent::new(tables.clone(), scope.is_whole_lake());
    let freeable = freeable_bytes(catalog, &extent, resolver, &catalog.pins_in_force(now, cancel)?, cancel)?;
    let listings = catalog.list_tables(&tables, cancel)?.into_iter().collect::<Result<Vec<Listing>>>()?;

    let mut all_keys = Vec::new();
    let mut key_fields = Vec::new();
    for listing in &listings {
        let settings = resolver.of(&listing.definition.table);
        let keys = Keys::of(listing, settings.cluster_by.as_deref());
        key_fields.extend(keys.iter().flat_map(|keys| keys.fields(listing)));
        all_keys.push(keys);
    }
    let bounds = catalog.file_bounds(&key_fields, cancel)?;

    let mut rows = Vec::new();
    for ((table, listing), keys) in tables.iter().zip(listings).zip(all_keys) {
        let settings = resolver.of(table);
        let policy = policies::due(table, &settings)?;
        let facts = TableFacts {
            table,
            policy: settings.policy,
            last_failure: failures.get(&table.id),
            inlined_rows: inlined.get(&table.id).map_or(0, |inlined| inlined.rows),
            retained_snapshots,
            freeable_bytes: freeable.get(&Some(table.id)).copied().unwrap_or(0),
        };
        let mut holding_pin = listing.slowest_reader.clone().filter(|_| facts.inlined_rows > 0);
        if let Some(pin) = &holding_pin
            && !catalog.has_inlined_rows_after(table.id, pin.snapshot, cancel)?
        {
            holding_pin = None;
        }
        let usable_keys = keys.clone().unwrap_or_default();
        for mut health in health_of(&compactor.rewriter, listing, &policy, &usable_keys, &bounds, now)? {
            if let Err(error) = &keys {
                health.reason = format!("its stored policy cannot be followed: {error}").into();
            } else if health.due.is_some() && is_turned_off(table, &settings) {
                health.reason = format!("{}; but unattended compaction is off for this table", health.reason).into();
            }
            if let Some(pin) = &holding_pin {
                health.reason =
                    format!("{}; inlined rows must wait: {}", health.reason, pin.why_it_holds_rows()).into();
            }
            rows.push(row(&facts, health));
        }
    }
    if let Some(&bytes) = freeable.get(&None).filter(|&&bytes| bytes > 0) {
        rows.push(row_of_dropped_tables(retained_snapshots, bytes));
    }
    Ok(rows)
}

/// It has no names, and nothing to compact.
fn row_of_dropped_tables(retained_snapshots: u64, freeable_bytes: u64) -> Vec<Value> {
    let cell = |&(column, ref kind): &(&str, Type)| match (column, kind) {
        ("reason", _) => "the files of dropped tables".into(),
        ("size_histogram", _) => histogram(&[]),
        ("retained_snapshots", _) => retained_snapshots.into(),
        ("freeable_bytes", _) => freeable_bytes.into(),
        ("deleted_share" | "ingestion_rate", _) => 0.0.into(),
        (_, Type::Int) => Value::Int(0),
        _ => Value::Null,
    };
    COLUMNS.iter().map(cell).collect()
}

fn is_turned_off(table: &Table, settings: &Settings) -> bool {
    !settings.enabled || table.flag("auto_compact") == Some(false)
}

fn histogram(tallies: &[Tally]) -> Value {
    let mut classes = Vec::new();
    for (class, tally) in tallies.iter().enumerate() {
        classes.push(Value::Struct(vec![
            ("min_file_size".into(), SIZE_CLASSES[class].into()),
            ("max_file_size".into(), SIZE_CLASSES.get(class + 1).copied().into()),
            ("files".into(), tally.files.into()),
            ("bytes".into(), tally.bytes.into()),
        ]));
    }
    Value::List(classes)
}

fn row(facts: &TableFacts, health: Health) -> Vec<Value> {
    vec![
        facts.table.schema.as_str().into(),
        facts.table.name.as_str().into(),
        health.partition.label().into(),
        facts.policy.name().into(),
        health.all.files.into(),
        health.all.bytes.into(),
        health.small_files.into(),
        histogram(&health.histogram),
        health.deleted_share.into(),
        health.bytes_per_second.into(),
        health.last_write.into(),
        health.due.map(Kind::name).into(),
        health.work.files.into(),
        health.work.bytes.into(),
        (*health.reason).into(),
        health.overlap.into(),
        facts.last_failure.map(|failure| failure.at).into(),
        facts.last_failure.map(|failure| failure.reason.as_str()).into(),
        facts.inlined_rows.into(),
        facts.retained_snapshots.into(),
        facts.freeable_bytes.into(),
        health.files_after.into(),
    ]
}
