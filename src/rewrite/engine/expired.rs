//! Has DuckDB find the rows of a file that are too old.

use roaring::RoaringTreemap;

use super::projection::Purpose;
use super::scan::{ORIGIN, Scan, Selected, name_of};
use super::session::Engine;
use crate::model::{Result, RowLimit};
use crate::rewrite::input::deletes;

/// The positions of those that are live, in the task's one input.
pub fn expired_rows(engine: &Engine, limit: &RowLimit) -> Result<RoaringTreemap> {
    let inputs = engine.shapes(&engine.task.inputs)?;
    let selected = Selected { by_id: std::slice::from_ref(&limit.column), purpose: Purpose::Read, by_name: &[] };
    let mut scan = Scan::new(engine.connect()?);
    let source = scan.query(&inputs, selected)?;
    let sql =
        format!("SELECT {ORIGIN} AS expired_row FROM ({source}) WHERE {}", limit.condition(&name_of(limit.column.id)));
    let mut positions = RoaringTreemap::new();
    engine.run(&scan.connection, &sql, &inputs, |row| {
        positions.insert(row.get("expired_row")?);
        Ok(())
    })?;
    Ok(positions - deletes::read(engine.files, inputs[0].file)?.positions())
}
