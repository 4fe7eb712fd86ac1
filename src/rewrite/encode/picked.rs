//! Encodes rows that a sort has picked from decoded ones.

use super::buffers::Buffers;
use super::row_group::{BytesByMethod, RowGroup};
use crate::model::{Cancel, FieldId, Result};
use crate::parquet::{Decoded, Pick};
use crate::rewrite::arrange::DecodedRows;
use crate::rewrite::columns::FileLayout;

/// The sources may have further columns after the layout's, which are left out.
pub fn encode_picked(
    sources: &[&DecodedRows],
    picks: &[Pick],
    layout: &FileLayout,
    buffers: &Buffers,
    cancel: &Cancel,
) -> Result<RowGroup> {
    let mut encoder = buffers.take_encoder(layout);
    let mut chunks = Vec::with_capacity(layout.targets.len());
    let mut by_method = BytesByMethod::default();
    let mut id_checksum = Default::default();
    for leaf in 0..layout.targets.len() {
        cancel.check()?;
        let columns: Vec<&Decoded> = sources.iter().map(|source| &source.columns[leaf]).collect();
        encoder.start(layout, leaf, true);
        encoder.builder.rows().push_picked(&columns, picks)?;
        if layout.targets[leaf].field == FieldId::ROW_ID {
            id_checksum = encoder.builder.rows().checksum();
        }
        let chunk = encoder.builder.finish(&mut encoder.codecs)?;
        by_method.recoded += chunk.bytes();
        chunks.push(chunk);
    }
    buffers.give_back_encoder(encoder);
    let deletes = DecodedRows::deletes_among(sources, picks);
    Ok(RowGroup { rows: picks.len() as u64, chunks, deletes, first_id: None, id_checksum, by_method })
}
