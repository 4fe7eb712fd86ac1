//! What all compacting functions share: how they open a lake, and their result.

use super::{arguments, settings, signature};
use crate::catalog::Access;
use crate::compact::{Budget, Compaction, Compactor, Options, Selection, Subject, policy_of};
use crate::host::{Body, Call, Columns, Function, Level, Type, Value};
use crate::model::{Error, OnError, Outcome, PolicyName, Resolver, Result, Settings, Stated, Status, Table};
use crate::policy::{ConfiguredPolicy, Policy};
use crate::rewrite::Limits;
use crate::service::events;

/// More threads than this are of no use to anyone.
const MOST_THREADS: usize = 256;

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

/// `name(lake [, table], …)`, with the usual rows.
pub fn function(name: &'static str, run: Body) -> Function {
    signature::on_tables(name, &[], COLUMNS, run)
}

/// Opens the lake with the call's settings and the stored ones. A dry run only reads, whatever `access` is.
pub fn open(call: &Call, access: Access) -> Result<Compactor> {
    let mut options = options(call, settings::given(call)?)?;
    let access = if options.of_call().dry_run { Access::Read } else { access };
    let catalog = arguments::catalog(call, access)?;
    options.resolver.stored = catalog.stored_policies(&call.cancel)?;
    Compactor::new(catalog, options, call.cancel.clone())
}

/// The options of a call that has read no stored policy yet.
pub fn options(call: &Call, given: Stated) -> Result<Options> {
    let Settings { threads, memory_limit, .. } = given.clone().over(&settings::of_session(call)?).or_defaults();
    Ok(Options {
        limits: Limits::new(threads.min(MOST_THREADS), memory_limit),
        resolver: Resolver { arguments: given, ..Resolver::default() },
        overrides: overridden_table_options(call)?,
        progress: call.progress(),
    })
}

/// What a call with these settings asks of the driver.
pub fn of<'a>(subjects: &'a [Subject], settings: &Settings) -> Compaction<'a> {
    Compaction {
        selection: Selection { partition: settings.partition.clone(), ..Selection::default() },
        budget: Budget::new(settings),
        dry_run: settings.dry_run,
        most_files: settings.max_compacted_files,
        ..Compaction::of(subjects)
    }
}

/// Compacts the subjects, and makes the call's result.
pub fn run(call: &Call, compactor: &Compactor, subjects: &[Subject]) -> Result<Vec<Vec<Value>>> {
    let settings = compactor.options.of_call();
    rows(call, compactor.run(&of(subjects, &settings))?, settings.on_error)
}

/// The caller's settings, as the table options that they override.
pub fn overridden_table_options(call: &Call) -> Result<Vec<(String, String)>> {
    let mut overrides = Vec::new();
    if let Some(target) = settings::number_of_session(call, "ducklake_target_file_size")? {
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

/// The call's tables, for a function that takes sizes and no policy. `rule` picks what each is planned by.
pub fn subjects_by_size<P: Policy + 'static>(
    call: &Call,
    compactor: &Compactor,
    rule: impl Fn(ConfiguredPolicy) -> P,
) -> Result<Vec<Subject>> {
    let mut subjects = Vec::new();
    for table in compactor.tables(&arguments::scope(call)?)? {
        let settings = Settings { policy: PolicyName::BinPack, ..compactor.options.resolver.of(&table) };
        let policy = Box::new(rule(policy_of(&table, &settings)?));
        subjects.push(Subject::new(table, policy));
    }
    Ok(subjects)
}

/// Logs the outcomes and the warnings, and makes the call's result of them.
pub fn rows(call: &Call, outcomes: Vec<Outcome>, on_error: OnError) -> Result<Vec<Vec<Value>>> {
    events::outcomes(&call.connect()?, &arguments::lake(call)?.name, &outcomes);
    let warning = log_warnings(call)?;
    if on_error == OnError::Raise {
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

/// An error with the first failed group's reason, if there is one.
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
