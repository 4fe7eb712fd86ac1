//! `plan_compaction`, `execute_compaction` and `commit_compaction`: one compaction as three calls, on any machines.

use super::arguments::{self, FromArgument};
use super::{compact_lake, compaction, settings, signature};
use crate::catalog::Access;
use crate::compact::{Serialized, SerializedResult, SerializedTask, execute_serialized};
use crate::host::{Call, Columns, Function, Type, Value};
use crate::model::{Error, Kind, Outcome, Result, Status};
use crate::rewrite::Rewriter;

const PLAN_COLUMNS: Columns = &[
    ("schema_name", Type::Text),
    ("table_name", Type::Text),
    ("partition", Type::Text),
    ("type", Type::Text),
    ("status", Type::Text),
    ("reason", Type::Text),
    ("files_processed", Type::Int),
    ("bytes_read", Type::Int),
    ("task", Type::Text),
];

pub fn functions() -> [Function; 3] {
    let execution = signature::on_lake("execute_compaction", &["lake"], &[("result", Type::Text)], execute);
    let committing = signature::on_lake("commit_compaction", &[], compaction::COLUMNS, commit);
    [
        signature::on_tables("plan_compaction", &[], PLAN_COLUMNS, plan),
        Function { required: &["task"], ..execution },
        Function { required: &["lake", "results"], ..committing },
    ]
}

/// What `compact_lake` would do, as tasks.
fn plan(call: &Call) -> Result<Vec<Vec<Value>>> {
    let compactor = compaction::open(call, Access::Read)?;
    let subjects = compact_lake::subjects(call, &compactor, |settings| settings)?;
    let round_plan = compactor.choose_tasks(&compaction::of(&subjects, &compactor.options.of_call()))?;
    let mut rows = Vec::new();
    for serialized in compactor.serialize_tasks(round_plan.tasks)? {
        let task = &serialized.task;
        let outcome = Outcome::of_task(task, Status::Planned, &task.reason);
        rows.push(row(outcome, Some(task.kind()), Some(serialized.to_text()?)));
    }
    for outcome in round_plan.left {
        rows.push(row(outcome, None, None));
    }
    Ok(rows)
}

fn row(outcome: Outcome, kind: Option<Kind>, task: Option<String>) -> Vec<Value> {
    vec![
        outcome.schema.into(),
        outcome.table.into(),
        outcome.partition.into(),
        kind.map(Kind::name).into(),
        outcome.status.name().into(),
        outcome.reason.into(),
        outcome.files_processed.into(),
        outcome.bytes_read.into(),
        task.into(),
    ]
}

impl FromArgument for SerializedTask {
    fn from_argument(value: &Value) -> Result<Self, String> {
        Self::from_text(&String::from_argument(value)?)
    }
}

/// Writes the files of one task, and commits nothing.
fn execute(call: &Call) -> Result<Vec<Vec<Value>>> {
    let serialized: SerializedTask = arguments::required(call, "task")?;
    let table = serialized.task.table();
    let result = if call.argument("lake").is_some() {
        compaction::open(call, Access::Read)?.execute_serialized(serialized)?
    } else if table.is_encrypted() {
        let problem = format!("{table} is encrypted, and its keys are in the catalog: attach the lake and name it");
        return Err(Error::argument("lake", problem));
    } else {
        let options = compaction::options(call, settings::given(call)?)?;
        let rewriter = Rewriter::new(&call.connect()?, options.limits, call.cancel.clone())?;
        execute_serialized(serialized, &rewriter, &options)?
    };
    Ok(vec![vec![result.to_text()?.into()]])
}

impl FromArgument for Vec<SerializedResult> {
    fn from_argument(value: &Value) -> Result<Self, String> {
        let items = if let Value::List(items) = value { items } else { std::slice::from_ref(value) };
        items.iter().map(|item| SerializedResult::from_text(&String::from_argument(item)?)).collect()
    }
}

/// Commits executed tasks, in as few snapshots as it can.
fn commit(call: &Call) -> Result<Vec<Vec<Value>>> {
    let results: Vec<SerializedResult> = arguments::required(call, "results")?;
    let compactor = compaction::open(call, Access::Write)?;
    compaction::rows(call, compactor.commit_results(results)?, compactor.options.of_call().on_error)
}
