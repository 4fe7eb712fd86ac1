//! The arguments and the result columns that all compacting functions share.

use super::arguments::{self, FromArgument, Size};
use super::signature;
use crate::catalog::Access;
use crate::compact::{Compactor, Job, Options, target_of};
use crate::host::{Call, Columns, Function, Run, Type, Value};
use crate::model::{Error, Outcome, PolicySettings, Result, Status, Table};
use crate::policy::{BinPack, Chosen, Policy};
use crate::rewrite::Limits;
use crate::service::events;

/// How files are rewritten and committed.
pub const EXECUTION: [&str; 4] = ["verify", "keep_imported_files", "threads", "memory_limit"];
pub const SIZES: [&str; 5] = ["min_file_size", "max_file_size", "target_file_size", "min_input_files", "min_growth"];
const CALL: [&str; 3] = ["max_compacted_files", "dry_run", "on_error"];
/// More threads than this are of no use to anyone.
const MOST_THREADS: u64 = 256;

/// The first four are those of DuckLake's own functions.
pub const COLUMNS: Columns = &[
    ("schema_name", Type::Text),
    ("table_name", Type::Text),
    ("files_processed", Type::Int),
    ("files_created", Type::Int),
    ("partition", Type::Text),
    ("status", Type::Text),
    ("reason", Type::Text),
    ("row_count", Type::Int),
    ("bytes_read", Type::Int),
    ("bytes_written", Type::Int),
    ("method", Type::Text),
    ("snapshot_id", Type::Int),
    ("duration", Type::Interval),
];

pub fn function(name: &'static str, own: &[&'static str], run: Run) -> Function {
    signature::on_tables(name, &[&SIZES[..], &CALL, &EXECUTION, own].concat(), COLUMNS, run)
}

pub fn sizes(call: &Call) -> Result<PolicySettings> {
    Ok(PolicySettings {
        min_file_size: arguments::size(call, "min_file_size")?,
        max_file_size: arguments::size(call, "max_file_size")?,
        target_file_size: arguments::size(call, "target_file_size")?,
        min_input_files: arguments::count(call, "min_input_files")?,
        min_growth: arguments::optional(call, "min_growth")?,
        ..PolicySettings::default()
    })
}

pub fn sizes_for(settings: &PolicySettings, target: u64) -> Result<BinPack> {
    Chosen::new(settings, target, None).map(|chosen| chosen.sizes)
}

pub fn options(call: &Call) -> Result<Options> {
    let setting = |name| Ok::<_, Error>(Size::from_argument(&call.setting(name)?).ok().map(|size| size.0));
    let threads = arguments::count(call, "threads")?.or(setting("threads")?).unwrap_or(1).min(MOST_THREADS);
    let memory = arguments::size(call, "memory_limit")?;
    if memory == Some(0) {
        return Err(Error::argument("memory_limit", "must be more than zero"));
    }
    let mut overrides = Vec::new();
    overrides
        .extend(setting("ducklake_target_file_size")?.map(|target| ("target_file_size".into(), target.to_string())));
    if call.setting("ducklake_write_deletion_vectors")? == Value::Bool(true) {
        overrides.push(("write_deletion_vectors".into(), "true".into()));
    }
    for name in Table::SESSION_SETTINGS {
        if let Value::Text(value) = call.setting(name)? {
            overrides.push((name.into(), value));
        }
    }
    Ok(Options {
        limits: Limits::new(threads as usize, memory.or(setting("memory_limit")?).unwrap_or(u64::MAX)),
        verify: arguments::flag(call, "verify")?,
        keep_imported_files: arguments::flag(call, "keep_imported_files")?,
        overrides,
        progress: call.progress(),
    })
}

/// Whether a failed group makes the call fail.
pub fn raises(call: &Call) -> Result<bool> {
    match arguments::optional::<String>(call, "on_error")?.map(|text| text.to_lowercase()).as_deref() {
        None | Some("raise") => Ok(true),
        Some("report") => Ok(false),
        Some(other) => Err(Error::argument("on_error", format!("it must be 'raise' or 'report', not '{other}'"))),
    }
}

/// Compacts the tables of a call, each by the policy that `policy` makes of its sizes.
pub fn run<P: Policy>(
    call: &Call,
    settings: &PolicySettings,
    settle: bool,
    policy: impl Fn(&Table, BinPack) -> P,
) -> Result<Vec<Vec<Value>>> {
    settings.validate()?;
    // The sizes can contradict each other even where there is no table.
    sizes_for(settings, u64::MAX)?;
    let (dry_run, raises) = (arguments::flag(call, "dry_run")?, raises(call)?);
    let (most_files, options, scope) =
        (arguments::count(call, "max_compacted_files")?, options(call)?, arguments::scope(call)?);
    let catalog = arguments::catalog(call, if dry_run { Access::Read } else { Access::Write })?;
    let compactor = Compactor::new(catalog, options, call.cancel.clone())?;
    let tables = compactor.tables(&scope)?;
    let policies = tables
        .iter()
        .map(|table| Ok(policy(table, sizes_for(settings, target_of(table))?)))
        .collect::<Result<Vec<_>>>()?;
    let mut outcomes = Vec::new();
    for (table, policy) in tables.iter().zip(&policies) {
        outcomes.extend(compactor.compact(table, &Job { policy, partition: None, dry_run, most_files, settle })?);
    }
    rows(call, outcomes, raises)
}

pub fn rows(call: &Call, outcomes: Vec<Outcome>, raises: bool) -> Result<Vec<Vec<Value>>> {
    events::outcomes(&call.connect()?, &arguments::lake(call)?.name, &outcomes);
    let count = |wanted: &[Status]| outcomes.iter().filter(|outcome| wanted.contains(&outcome.status)).count();
    if let Some(Outcome { schema, table, reason, .. }) =
        outcomes.iter().find(|outcome| raises && outcome.status == Status::Failed)
    {
        let (failed, committed) = (count(&[Status::Failed]), count(&[Status::Merged, Status::Rewritten]));
        return Err(Error::Lake(format!(
            "compacting {schema}.{table} failed: {reason} ({failed} group(s) failed and {committed} committed; \
             on_error => 'report' lists them)"
        )));
    }
    let row = |outcome: Outcome| {
        vec![
            outcome.schema.into(),
            outcome.table.into(),
            outcome.files_processed.into(),
            outcome.files_created.into(),
            outcome.partition.into(),
            outcome.status.name().into(),
            outcome.reason.into(),
            outcome.rows.into(),
            outcome.bytes_read.into(),
            outcome.bytes_written.into(),
            outcome.method.map(|method| method.name()).into(),
            outcome.snapshot.map(|snapshot| snapshot.0).into(),
            outcome.duration.into(),
        ]
    };
    Ok(outcomes.into_iter().map(row).collect())
}
