//! Rows in memory, column by column, from which any can be picked.

use crate::model::{Delete, Error, Result, SnapshotId};
use crate::parquet::{Decoded, Pick};
use crate::rewrite::columns::FileLayout;
use crate::rewrite::input::LoadedPiece;

pub struct DecodedRows {
    pub count: usize,
    /// One for each leaf of the layout. One that was not asked for is empty.
    pub columns: Vec<Decoded>,
    /// The deleted rows among them, by position.
    deletes: Vec<Delete>,
}

impl DecodedRows {
    pub fn empty(layout: &FileLayout) -> Self {
        let columns = layout.targets.iter().map(|target| Decoded::new(target.leaf)).collect();
        Self { count: 0, columns, deletes: Vec::new() }
    }

    /// Decodes the kept rows of these pieces, in those of these leaves that it does not have yet.
    pub fn decode(
        &mut self,
        pieces: &[LoadedPiece],
        layout: &FileLayout,
        leaves: impl IntoIterator<Item = usize>,
    ) -> Result<()> {
        let mut codecs = layout.settings.codecs();
        for leaf in leaves {
            let column = &mut self.columns[leaf];
            if !column.is_empty() {
                continue;
            }
            column.reserve(LoadedPiece::bytes_of_all(pieces, leaf));
            for loaded in pieces {
                loaded.decode(leaf, column, &mut codecs)?;
            }
            column.shrink();
            column.index_rows();
        }
        self.count = pieces.iter().map(|loaded| loaded.rows as usize).sum();
        self.deletes = LoadedPiece::deletes_of_all(pieces);
        Ok(())
    }

    pub fn memory(&self) -> u64 {
        let columns: usize = self.columns.iter().map(Decoded::memory).sum();
        (columns + size_of_val(&self.deletes[..])) as u64
    }

    /// The deleted rows among the picked ones, by position among those.
    pub fn deletes_among(sources: &[&Self], picks: &[Pick]) -> Vec<Delete> {
        let mut deletes = Vec::new();
        if sources.iter().all(|source| source.deletes.is_empty()) {
            return deletes;
        }
        for (position, pick) in (0..).zip(picks) {
            let own = &sources[pick.source as usize].deletes;
            if let Ok(found) = own.binary_search_by_key(&u64::from(pick.row), |delete| delete.position) {
                deletes.push(Delete { position, snapshot: own[found].snapshot });
            }
        }
        deletes
    }

    /// Appends these rows in a form that `read_from` takes. `scratch` only lends its memory.
    pub fn write_to(&self, rows: &[u32], scratch: &mut Decoded, out: &mut Vec<u8>) -> Result<()> {
        let picks: Vec<_> = rows.iter().map(|&row| Pick { source: 0, row }).collect();
        for column in &self.columns {
            scratch.start(column.leaf());
            scratch.push_picked(&[column], &picks)?;
            scratch.write_to(out);
        }
        for delete in Self::deletes_among(&[self], &picks) {
            out.extend(delete.position.to_le_bytes());
            out.extend(delete.snapshot.0.to_le_bytes());
        }
        Ok(())
    }

    /// Undoes `write_to`.
    pub fn read_from(mut bytes: &[u8], layout: &FileLayout) -> Result<Self> {
        let mut rows = Self::empty(layout);
        for column in &mut rows.columns {
            *column = Decoded::read_from(column.leaf(), &mut bytes)
                .map_err(|error| Error::Lake(format!("rows that waited to be sorted are lost: {error}")))?;
            column.index_rows();
            rows.count = column.rows();
        }
        let (numbers, _) = bytes.as_chunks();
        for &[position, snapshot] in numbers.as_chunks().0 {
            let snapshot = SnapshotId(i64::from_le_bytes(snapshot));
            rows.deletes.push(Delete { position: u64::from_le_bytes(position), snapshot });
        }
        Ok(rows)
    }
}
