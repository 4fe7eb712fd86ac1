//! Validates a chunk, by decoding all of it or by looking at no more than its pages need.

use std::mem;
use std::slice;

use parquet::basic::Type as Physical;

use super::allowed::Allowed;
use super::stretch::Stretch;
use super::trust::Trust;
use crate::model::Result;
use crate::parquet::chunks::{Chunk, Rows, Summary};
use crate::parquet::cursor::damaged;
use crate::parquet::decoded::{Decoded, OpenChunk};
use crate::parquet::encoding::{LevelCounts, ids, rle};
use crate::parquet::leaf::Leaf;
use crate::parquet::pages::{Codecs, INDEX, Page};

impl Chunk {
    /// Decodes every page, and gives the statistics that the values have, whatever the footer says.
    pub fn check(&self, leaf: Leaf, rows: u64, codecs: &mut Codecs) -> Result<Summary> {
        let all = 0..rows;
        let rows = Rows { leaf, levels: None, count: rows, wanted: slice::from_ref(&all) };
        let source = OpenChunk { chunk: self, rows: &rows };
        source.check_counts()?;
        let mut column = Decoded::new(leaf);
        let mut summary = Summary::default();
        let mut total = LevelCounts::default();
        for stretch in Stretch::all_of(self) {
            column.start(leaf);
            total.add(column.push_pages(source, stretch.pages, codecs)?);
            summary.add(leaf.order, &column.summary());
        }
        total.expect_rows(rows.count)?;
        Ok(summary)
    }
}

/// Validates the data pages of a chunk that is kept as it is. Damage to levels, counts and indices would reach the rows
/// of other chunks, so `allowed` decides only about other values. It gives the footer's statistics with the true count
/// of NULLs.
pub fn check_kept(
    source: OpenChunk,
    dictionary_length: usize,
    trust: Trust,
    allowed: Allowed,
    codecs: &mut Codecs,
) -> Result<Summary> {
    let OpenChunk { chunk, rows } = source;
    if chunk.is_checked() {
        return Ok(chunk.summary.clone());
    }
    source.check_counts()?;
    let mut buffer = mem::take(&mut codecs.spare);
    let mut total = LevelCounts::default();
    let mut has_counted_all = true;
    for page in chunk.data_pages() {
        if page.has_indices() {
            let parts = page.unpack(rows.leaf, chunk.codec, codecs, &mut buffer)?;
            let tally = parts.levels.tally(rows.leaf)?;
            rle::read(parts.indices(tally.values), |run| run.check_below(dictionary_length as u32, INDEX))?;
            total.add(tally);
        } else if allowed.needs_validating(page) {
            let (levels, tally) = page.validate(rows.leaf, chunk.codec, codecs, &mut buffer)?;
            check_value_bytes(rows.leaf, page, page.value_bytes(rows.leaf, levels), tally.values, trust)?;
            total.add(tally);
        } else if rows.leaf.is_repeated() || page.has_levels_at_hand(rows.leaf, chunk.codec) {
            let levels = page.levels(rows.leaf, chunk.codec, codecs, &mut buffer)?;
            let tally = levels.tally(rows.leaf)?;
            check_value_bytes(rows.leaf, page, page.value_bytes(rows.leaf, levels), tally.values, trust)?;
            total.add(tally);
        } else {
            // In a flat column each entry is a row, so these levels say nothing about the rows of any other page.
            page.check_checksum()?;
            total.add(LevelCounts { entries: page.entries, rows: page.entries, ..LevelCounts::default() });
            has_counted_all = false;
        }
    }
    codecs.spare = buffer;
    total.expect_rows(rows.count)?;
    let mut summary = Summary { entries: total.entries as u64, ..chunk.summary.clone() };
    if has_counted_all {
        check_null_count(source, trust, total)?;
        summary.recount(rows.leaf, total.values);
    }
    Ok(summary)
}

/// Whether so many values can take so many bytes. Some writers pad their pages, but not a trusted one.
pub fn check_value_bytes(leaf: Leaf, page: &Page, bytes: usize, values: usize, trust: Trust) -> Result<()> {
    let agrees = match leaf.physical {
        _ if page.encoding != ids::PLAIN && !page.is_dictionary() => true,
        Physical::BOOLEAN | Physical::BYTE_ARRAY => bytes >= leaf.plain_bytes(values),
        _ if trust == Trust::Writer => bytes == leaf.plain_bytes(values),
        _ => bytes >= leaf.plain_bytes(values),
    };
    if agrees { Ok(()) } else { Err(damaged("a page's count of values")) }
}

/// A trusted writer counts the NULLs of a top-level column right, so another count means damaged levels.
pub fn check_null_count(source: OpenChunk, trust: Trust, total: LevelCounts) -> Result<()> {
    let leaf = source.rows.leaf;
    let found = (total.entries - total.values) as u64;
    let differs = source.chunk.summary.nulls.is_some_and(|claimed| claimed != found);
    if trust == Trust::Writer && leaf.max_definition == 1 && !leaf.is_repeated() && differs {
        return Err(damaged("a column's count of NULLs"));
    }
    Ok(())
}
