//! Turns arranged rows into row groups that fit an output.

use super::arrange::{DecodedRows, Placement, SortedSlice, Start};
use super::encode::{Joiner, RowGroup, encode_picked};
use super::input::{Inputs, LoadedPiece, Piece};
use super::output::size_of_file_with;
use crate::model::Result;
use crate::parquet::Pick;

/// A row group, and where it may go.
pub struct Placed {
    pub group: RowGroup,
    pub placement: Placement,
}

/// Builds row groups, and halves those that no output could hold.
pub struct Builder<'a> {
    pub joiner: Joiner<'a>,
    pub inputs: &'a Inputs<'a>,
    pub largest_output: u64,
}

impl Builder<'_> {
    /// Of rows that keep their order.
    pub fn join(&self, pieces: Vec<Piece>, placement: Placement) -> Result<Vec<Placed>> {
        let group = {
            let reading = self.inputs.core_for_reading();
            let loaded = pieces.iter().map(LoadedPiece::in_sequence).collect::<Result<Vec<_>>>()?;
            self.joiner.join(&loaded, reading.unwrap_or_else(|| self.inputs.core()))?
        };
        if !self.is_too_large(&group) {
            return Ok(vec![Placed { group, placement }]);
        }
        drop(group);
        let mut placed = Vec::new();
        for mut half in halves(pieces) {
            half.retain(|piece| piece.kept_row_count() > 0);
            if !half.is_empty() {
                placed.extend(self.join(half, placement)?);
            }
        }
        Ok(placed)
    }

    /// Of rows that a sort has moved.
    pub fn pick(&self, slice: &SortedSlice) -> Result<Vec<Placed>> {
        let sources = slice.sources();
        let mut placed = Vec::new();
        for group in &slice.row_groups {
            placed.extend(self.pick_group(&sources, &slice.picks[group.picks.clone()], group.placement)?);
        }
        Ok(placed)
    }

    fn pick_group(&self, sources: &[&DecodedRows], picks: &[Pick], placement: Placement) -> Result<Vec<Placed>> {
        let Joiner { layout, buffers, cancel, .. } = self.joiner;
        let group = encode_picked(sources, picks, layout, buffers, cancel)?;
        if !self.is_too_large(&group) {
            return Ok(vec![Placed { group, placement }]);
        }
        let (first, second) = picks.split_at(picks.len() / 2);
        let mut placed = self.pick_group(sources, first, placement)?;
        placed.extend(self.pick_group(sources, second, Placement { start: Start::Anywhere, ..placement })?);
        Ok(placed)
    }

    /// Whether a row group is to be halved, as even a file of its own would be too large. Where the footer takes most
    /// of a file, smaller row groups would only make more files of much the same size.
    fn is_too_large(&self, group: &RowGroup) -> bool {
        let layout = self.joiner.layout;
        group.rows > 1
            && size_of_file_with(layout, &group.chunks) > self.largest_output
            && size_of_file_with(layout, &[]) < self.largest_output / 2
    }
}

fn halves(mut pieces: Vec<Piece>) -> [Vec<Piece>; 2] {
    let second = match &mut pieces[..] {
        [only] => vec![only.split_off(only.row_count() / 2)],
        _ => pieces.split_off(pieces.len() / 2),
    };
    [pieces, second]
}
