//! Has DuckDB decode the outputs and the inputs, and compares them: values, row ids, snapshots and deletes.

use std::hash::BuildHasher;

use super::projection::Purpose;
use super::scan::{self, ORIGIN, ROW_ID, SNAPSHOT, Scan};
use super::{Context, deletes};
use crate::model::{Column, ColumnType, DataFile, Error, Kind, Result, Rewritten, Task};

/// The count of rows and the sum of their hashes, which does not depend on their order.
type Digest = (u64, u64);

pub fn verify(context: &Context, task: &Task, rewritten: &Rewritten) -> Result<()> {
    let outputs: Vec<_> = rewritten.outputs.iter().map(DataFile::from).collect();
    let (before, after) = (digest(context, task, &task.inputs)?, digest(context, task, &outputs)?);
    if before == after {
        return Ok(());
    }
    Err(Error::Internal(format!(
        "verify found that the output's {} rows differ from the inputs' {}",
        after.0, before.0
    )))
}

pub fn has_variant(column: &Column) -> bool {
    column.kind == ColumnType::Variant || column.children.iter().any(has_variant)
}

fn digest(context: &Context, task: &Task, files: &[DataFile]) -> Result<Digest> {
    let mut hashed: Vec<_> = task
        .columns
        .iter()
        .map(|column| scan::name_of(column) + if has_variant(column) { "::VARCHAR" } else { "" })
        .collect();
    hashed.push(ROW_ID.into());
    hashed.extend((task.kind() == Kind::Minor).then(|| SNAPSHOT.into()));
    let mut digest: Digest = (0, 0);
    for stretch in scan::stretches(&scan::shapes(context, task, files)?) {
        let deleted = deletes::by_origin(context, stretch.iter().map(|input| input.file))?;
        let mut scan = Scan::of(context, &task.definition.table)?;
        let source = scan.query(stretch, &task.columns, Purpose::Read, &[])?;
        let origins = scan.variable(format!("{:?}", deleted.keys().collect::<Vec<_>>()).into())?;
        // One row for each deleted row, and one for all the others.
        let sql = format!(
            "SELECT CASE WHEN {ORIGIN} IN (SELECT unnest({origins}::BIGINT[])) THEN {ORIGIN} END, count(*),
                    (sum(hash({})) % (1::HUGEINT << 64))::UBIGINT FROM ({source}) GROUP BY 1",
            hashed.join(", ")
        );
        let add = |mut row: crate::host::Row| {
            let (origin, count, hash): (Option<u64>, u64, i64) = (row.next()?, row.next()?, row.next()?);
            let hash = match origin.and_then(|origin| deleted.get(&origin)) {
                Some(&snapshot) if snapshot < task.history.drop_before() => return Ok(()),
                Some(snapshot) => foldhash::quality::FixedState::default().hash_one((hash, snapshot)),
                None => hash as u64,
            };
            digest = (digest.0 + count, digest.1.wrapping_add(hash));
            Ok(())
        };
        let summed = scan.connection.interruptible(&context.cancel, || scan.connection.for_each(&sql, &[], add));
        summed.map_err(|error| scan::blame(error, stretch))?;
    }
    Ok(digest)
}
