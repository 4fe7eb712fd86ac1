//! Has DuckDB decode the outputs and the inputs, and compares them: values, row ids, snapshots and deletes.

use std::hash::BuildHasher;

use super::projection::Purpose;
use super::scan::{self, ORIGIN, ROW_ID, SNAPSHOT, Scan, Selected};
use super::session::{Engine, ShapedFile};
use crate::host::Row;
use crate::model::{Column, ColumnType, DataFile, Error, Result, Rewritten, Task, sql};
use crate::rewrite::columns::any_field;
use crate::rewrite::input::deletes;

/// It does not depend on the order of the rows.
#[derive(Default, PartialEq)]
struct Digest {
    rows: u64,
    sum_of_hashes: u64,
}

/// Fails unless the outputs read as the inputs do.
pub fn verify(engine: &Engine, rewritten: &Rewritten) -> Result<()> {
    let mut output_files: Vec<_> = rewritten.outputs.iter().map(DataFile::from).collect();
    for output in &mut output_files {
        let mut holes = engine.task.inputs.iter().filter_map(|input| input.hole);
        output.hole = holes.find(|hole| (hole.first..hole.end).contains(&output.begin));
    }
    let inputs = engine.shapes(&engine.task.inputs)?;
    let outputs = engine.shapes(&output_files)?;
    let later_views = later_views(engine.task, &inputs);
    let before = digest(engine, &inputs, &later_views)?;
    let after = digest(engine, &outputs, &later_views)?;
    if before != after {
        let message =
            format!("verify found that the output's {} rows differ from the inputs' {}", after.rows, before.rows);
        return Err(Error::Internal(message));
    }
    Ok(())
}

/// The columns that an input holds and that a retained snapshot reads otherwise than the task does, or that the task
/// lacks. A wrong plan loses such a column on both sides of a comparison that goes by the plan alone.
fn later_views(task: &Task, inputs: &[ShapedFile]) -> Vec<Column> {
    let definition = &task.definition;
    let seen = if task.history.ends_inputs() { &definition.columns } else { &definition.visible_columns };
    let planned: Vec<_> = task.columns.iter().map(named_by_id).collect();
    let mut views: Vec<_> = seen.iter().map(named_by_id).collect();
    views.retain(|view| !planned.contains(view) && inputs.iter().any(|input| input.shape.find(view.id).is_some()));
    views
}

/// Names say nothing here, and a dropped field may have that of a later one.
fn named_by_id(column: &Column) -> Column {
    let children = column.children.iter().map(named_by_id).collect();
    Column { name: format!("__compactor_view_{}", column.id), children, ..column.clone() }
}

fn hashable(column: &Column, name: String) -> String {
    let has_variant = any_field(std::slice::from_ref(column), |kind| *kind == ColumnType::Variant);
    if has_variant { format!("{name}::VARCHAR") } else { name }
}

fn digest(engine: &Engine, files: &[ShapedFile], later_views: &[Column]) -> Result<Digest> {
    let task = engine.task;
    let mut hashed = vec![ROW_ID.to_string()];
    if task.history.dates_rows() {
        hashed.push(SNAPSHOT.into());
    }
    hashed.extend(task.columns.iter().map(|column| hashable(column, scan::name_of(column.id))));
    hashed.extend(later_views.iter().map(|view| hashable(view, sql::identifier(&view.name))));

    let mut digest = Digest::default();
    for sequence in scan::sequences(files) {
        let deleted = deletes::by_origin(engine.files, task.history, sequence.iter().map(|input| input.file))?;
        let mut scan = Scan::new(engine.connect()?);
        let source =
            scan.query(sequence, Selected { by_id: &task.columns, purpose: Purpose::Read, by_name: later_views })?;
        let origins = scan.variable(format!("{:?}", deleted.positions().iter().collect::<Vec<_>>()).into())?;
        // One row for each deleted row, in their order, and then one for all the others.
        let sql = format!(
            "SELECT CASE WHEN {ORIGIN} IN (SELECT unnest({origins}::BIGINT[])) THEN {ORIGIN} END AS deleted_row,
                    count(*) AS row_count, (sum(hash({})) % (1::HUGEINT << 64))::UBIGINT AS hashes
             FROM ({source}) GROUP BY 1 ORDER BY 1 ASC NULLS LAST",
            hashed.join(", ")
        );
        let mut deletes = deleted.iter();
        engine.run(&scan.connection, &sql, sequence, |row: Row| {
            let origin: Option<u64> = row.get("deleted_row")?;
            let rows: u64 = row.get("row_count")?;
            let mut hash = row.get::<i64>("hashes")? as u64;
            if let Some(delete) = origin.and_then(|origin| deletes.find(|delete| delete.position == origin)) {
                if delete.snapshot == deletes::BEFORE_ALL_SNAPSHOTS {
                    return Ok(());
                }
                hash = foldhash::quality::FixedState::default().hash_one((hash, delete.snapshot));
            }
            digest.rows += rows;
            digest.sum_of_hashes = digest.sum_of_hashes.wrapping_add(hash);
            Ok(())
        })?;
    }
    Ok(digest)
}
