//! The arguments and the result columns that all compacting functions share.

use std::time::Duration;

use super::arguments::{self, FromArgument, Size};
use super::signature;
use crate::catalog::Access;
use crate::compact::{Budget, Compaction, Compactor, Options, Selection, Subject, target_of};
use crate::host::{Body, Call, Columns, Function, Level, Type, Value};
use crate::model::{Error, Outcome, PolicySettings, Result, Status, Table};
use crate::policy::{BinPack, Chosen, Policy};
use crate::rewrite::Limits;
use crate::service::events;

/// How files are rewritten and committed.
pub const EXECUTION: [&str; 5] = ["verify", "check_pages", "keep_imported_files", "threads", "memory_limit"];
pub const SIZES: [&str; 5] = ["min_file_size", "max_file_size", "target_file_size", "min_input_files", "min_growth"];
pub const CALL: [&str; 3] = ["max_compacted_files", "dry_run", "on_error"];
pub const BUDGET: [&str; 3] = ["max_bytes", "max_duration", "max_bytes_per_second"];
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
    ("overlap", Type::Float),
    ("overlap_after", Type::Float),
    ("warning", Type::Text),
];

/// A function with the arguments in `SIZES`, `CALL` and `EXECUTION` beside its own, and with the usual rows.
pub fn function(name: &'static str, own: &[&'static str], run: Body) -> Function {
    signature::on_tables(name, &[&SIZES[..], &CALL, &EXECUTION, own].concat(), COLUMNS, run)
}

/// The arguments in `CALL` and `BUDGET`, and `partition`. One that a function lacks has its default.
pub struct CompactionArguments {
    pub dry_run: bool,
    /// Whether a failed group makes the call fail.
    pub raises: bool,
    pub most_files: Option<u64>,
    pub budget: Budget,
    pub selection: Selection,
}

impl CompactionArguments {
    pub fn read(call: &Call) -> Result<Self> {
        Ok(Self {
            dry_run: arguments::flag(call, "dry_run")?,
            raises: raises(call)?,
            most_files: arguments::count(call, "max_compacted_files")?,
            budget: budget(call)?,
            selection: Selection { partition: arguments::optional(call, "partition")?, ..Selection::default() },
        })
    }

    /// A dry run works on a lake that is attached read-only.
    pub fn access(&self) -> Access {
        if self.dry_run { Access::Read } else { Access::Write }
    }

    pub fn open(&self, call: &Call) -> Result<Compactor> {
        open(call, self.access(), options(call)?)
    }

    pub fn compaction<'a>(&self, subjects: &'a [Subject]) -> Compaction<'a> {
        Compaction {
            selection: self.selection.clone(),
            budget: self.budget,
            dry_run: self.dry_run,
            most_files: self.most_files,
            ..Compaction::of(subjects)
        }
    }
}

pub fn open(call: &Call, access: Access, options: Options) -> Result<Compactor> {
    Compactor::new(arguments::catalog(call, access)?, options, call.cancel.clone())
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

pub fn budget(call: &Call) -> Result<Budget> {
    let max_duration = arguments::span(call, "max_duration")?;
    if max_duration == Some(Duration::ZERO) {
        return Err(Error::argument("max_duration", "must be more than zero"));
    }
    Ok(Budget {
        max_bytes: size_above_zero(call, "max_bytes")?,
        max_duration,
        max_bytes_per_second: size_above_zero(call, "max_bytes_per_second")?,
    })
}

fn size_above_zero(call: &Call, name: &str) -> Result<Option<u64>> {
    match arguments::size(call, name)? {
        Some(0) => Err(Error::argument(name, "must be more than zero")),
        size => Ok(size),
    }
}

/// The arguments in `EXECUTION`, with the caller's settings where they are left out.
pub fn options(call: &Call) -> Result<Options> {
    let threads = arguments::count(call, "threads")?.or(numeric_setting(call, "threads")?);
    let threads = threads.unwrap_or(1).min(MOST_THREADS);
    let memory = size_above_zero(call, "memory_limit")?.or(numeric_setting(call, "memory_limit")?);
    Ok(Options {
        limits: Limits::new(threads as usize, memory.unwrap_or(u64::MAX)),
        verify: arguments::flag(call, "verify")?,
        check_pages: arguments::optional(call, "check_pages")?.unwrap_or(true),
        keep_imported_files: arguments::optional(call, "keep_imported_files")?.unwrap_or(true),
        overrides: overridden_table_options(call)?,
        progress: call.progress(),
    })
}

fn numeric_setting(call: &Call, name: &str) -> Result<Option<u64>> {
    let size = Size::from_argument(&call.setting(name)?).ok();
    Ok(size.map(|size| size.0))
}

/// The caller's settings, as the table options that they override.
fn overridden_table_options(call: &Call) -> Result<Vec<(String, String)>> {
    let mut overrides = Vec::new();
    if let Some(target) = numeric_setting(call, "ducklake_target_file_size")? {
        overrides.push(("target_file_size".into(), target.to_string()));
    }
    if call.setting("ducklake_write_deletion_vectors")? == Value::Bool(true) {
        overrides.push(("write_deletion_vectors".into(), "true".into()));
    }
    for name in Table::SESSION_SETTINGS {
        if let Value::Text(value) = call.setting(name)? {
            overrides.push((name.into(), value));
        }
    }
    Ok(overrides)
}

/// Whether a failed group makes the call fail.
pub fn raises(call: &Call) -> Result<bool> {
    raises_unless_told(call, true)
}

/// As `raises`, for a function with a default of its own.
pub fn raises_unless_told(call: &Call, default: bool) -> Result<bool> {
    let Some(text) = arguments::optional::<String>(call, "on_error")? else { return Ok(default) };
    match text.trim().to_lowercase().as_str() {
        "raise" => Ok(true),
        "report" => Ok(false),
        other => Err(Error::argument("on_error", format!("it must be 'raise' or 'report', not '{other}'"))),
    }
}

/// The call's tables, each with the policy that `policy` makes of its sizes. Stored policies play no part.
pub fn subjects_by_size<P: Policy + 'static>(
    call: &Call,
    compactor: &Compactor,
    settings: &PolicySettings,
    policy: impl Fn(&Table, BinPack) -> P,
) -> Result<Vec<Subject>> {
    let mut subjects = Vec::new();
    for table in compactor.tables(&arguments::scope(call)?)? {
        let sizes = sizes_for(settings, target_of(&table))?;
        let policy = Box::new(policy(&table, sizes));
        subjects.push(Subject::new(table, policy));
    }
    Ok(subjects)
}

/// The sizes can contradict each other even where there is no table.
pub fn check_sizes(settings: &PolicySettings) -> Result<()> {
    settings.validate()?;
    sizes_for(settings, u64::MAX).map(drop)
}

/// Logs the outcomes and the warnings, and makes the call's result of them.
pub fn rows(call: &Call, outcomes: Vec<Outcome>, raises: bool) -> Result<Vec<Vec<Value>>> {
    events::outcomes(&call.connect()?, &arguments::lake(call)?.name, &outcomes);
    let warning = log_warnings(call)?;
    if raises {
        raise_first_failure(&outcomes)?;
    }
    let mut rows: Vec<_> = outcomes.into_iter().map(row).collect();
    if let Some(warning) = warning {
        if rows.is_empty() {
            rows.push(row_of_warning(&warning));
        }
        for last_column in rows.iter_mut().filter_map(|row| row.last_mut()) {
            *last_column = warning.as_str().into();
        }
    }
    Ok(rows)
}

/// Writes the warnings about a call's arguments to the log, and gives them as one text for its result.
pub fn log_warnings(call: &Call) -> Result<Option<String>> {
    let warnings = arguments::warnings(call);
    if warnings.is_empty() {
        return Ok(None);
    }
    let text = warnings.join("; ");
    call.connect()?.log(Level::Warning, [format!("{}: {text}", arguments::lake(call)?.name)]);
    Ok(Some(text))
}

pub fn raise_first_failure(outcomes: &[Outcome]) -> Result<()> {
    let failed: Vec<_> = outcomes.iter().filter(|outcome| outcome.status == Status::Failed).collect();
    let Some(Outcome { schema, table, reason, .. }) = failed.first() else { return Ok(()) };
    let committed = outcomes.iter().filter(|outcome| outcome.status.is_committed()).count();
    Err(Error::Lake(format!(
        "compacting {schema}.{table} failed: {reason} ({} group(s) failed and {committed} committed; \
         on_error => 'report' lists them)",
        failed.len()
    )))
}

/// One value for each of `COLUMNS`.
pub fn row(outcome: Outcome) -> Vec<Value> {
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
        outcome.overlap.map(|overlap| overlap.now).into(),
        outcome.overlap.map(|overlap| overlap.after).into(),
        Value::Null,
    ]
}

/// A call that has nothing else to say still has to show its warning. The row is about no table.
fn row_of_warning(warning: &str) -> Vec<Value> {
    let mut row = row(Outcome::new(&Table::default(), &Default::default(), Status::Skipped, warning));
    row[..2].fill(Value::Null);
    row
}
