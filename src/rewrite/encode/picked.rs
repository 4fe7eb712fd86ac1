//! Encodes rows that a sort has picked from decoded ones.

use super::buffers::Buffers;
use super::row_group::{Effort, RowGroup};
use crate::model::{Cancel, Result};
use crate::parquet::{Decoded, Pick};
use crate::rewrite::arrange::DecodedRows;
use crate::rewrite::columns::Layout;

/// The sources may have further columns after the layout's, which are left out.
pub fn encode_picked(
    sources: &[&DecodedRows],
    picks: &[Pick],
    layout: &Layout,
    buffers: &Buffers,
    cancel: &Cancel,
) -> Result<RowGroup> {
    let mut codecs = layout.settings.codecs();
    let mut picked = buffers.take(layout.targets[0].leaf);
    let mut chunks = Vec::with_capacity(layout.targets.len());
    let mut effort = Effort::default();
    for (leaf, target) in layout.targets.iter().enumerate() {
        cancel.check()?;
        let columns: Vec<&Decoded> = sources.iter().map(|source| &source.columns[leaf]).collect();
        picked.start(target.leaf);
        picked.push_picked(&columns, picks)?;
        let chunk = picked.encode(&mut codecs)?;
        effort.recoded += chunk.bytes();
        chunks.push(chunk);
    }
    buffers.give_back(picked);
    let deletes = DecodedRows::deletes_among(sources, picks);
    Ok(RowGroup { rows: picks.len() as u64, chunks, deletes, first_id: None, effort })
}
