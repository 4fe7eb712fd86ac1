//! Repetition and definition levels. An *entry* is a value, a NULL or an empty list, and has one level of each kind.

use std::ops::Range;

use super::rle::{self, RleRun, Runs};
use crate::model::Result;
use crate::parquet::cursor::damaged;
use crate::parquet::leaf::Leaf;

const PART: &str = "a run of levels";
/// DuckDB scans fastest where pages end with its vectors.
const VECTOR: usize = 2048;

/// The levels of one page, still encoded.
#[derive(Clone, Copy)]
pub struct EncodedLevels<'a> {
    pub entries: usize,
    pub repetition: &'a [u8],
    pub definition: &'a [u8],
}

/// What the levels of some pages add up to.
#[derive(Clone, Copy, Debug, Default)]
pub struct LevelCounts {
    pub entries: usize,
    pub rows: usize,
    pub values: usize,
    /// Whether the first entry belongs to a row that began before it.
    pub continues_a_row: bool,
}

impl LevelCounts {
    pub fn add(&mut self, next: Self) {
        if self.entries == 0 {
            self.continues_a_row = next.continues_a_row;
        }
        self.entries += next.entries;
        self.rows += next.rows;
        self.values += next.values;
    }

    /// A chunk with other rows than its row group would shift the rows of all that is joined after it.
    pub fn expect_rows(&self, rows: u64) -> Result<()> {
        if self.rows as u64 != rows || self.continues_a_row {
            return Err(damaged("a column's count of rows"));
        }
        Ok(())
    }
}

impl<'a> EncodedLevels<'a> {
    fn runs(&self, bytes: &'a [u8], max: u8) -> Runs<'a> {
        Runs { bytes, width: rle::bit_width(max.into()), count: self.entries }
    }

    /// Validates and counts the levels, without keeping them.
    pub fn tally(&self, leaf: Leaf) -> Result<LevelCounts> {
        let mut tally = LevelCounts { entries: self.entries, ..LevelCounts::default() };
        tally.rows = self.count(self.repetition, leaf.max_repetition, 0)?;
        tally.values = self.count(self.definition, leaf.max_definition, leaf.max_definition)?;
        let first = Self { entries: self.entries.min(1), ..*self };
        tally.continues_a_row = first.count(self.repetition, leaf.max_repetition, 0)? < first.entries;
        Ok(tally)
    }

    /// Where the highest level is zero, the page stores none and they are all zero.
    fn count(&self, bytes: &'a [u8], max: u8, wanted: u8) -> Result<usize> {
        if max == 0 {
            return Ok(self.entries);
        }
        let wanted = u32::from(wanted);
        let mut found = 0;
        rle::read(self.runs(bytes, max), |run| {
            run.check_below(u32::from(max) + 1, PART)?;
            found += match run {
                RleRun::Same { value, count } => usize::from(value == wanted) * count,
                RleRun::Mixed(levels) => levels.iter().map(|&level| u32::from(level == wanted)).sum::<u32>() as usize,
            };
            Ok(())
        })?;
        Ok(found)
    }

    fn decode(&self, bytes: &'a [u8], max: u8, out: &mut Vec<u8>) -> Result<()> {
        rle::decode(self.runs(bytes, max), u32::from(max) + 1, PART, out, |level| level as u8)
    }

    /// Whether every entry has a value. It only looks where the levels are so short that this is likely.
    fn are_plainly_full(&self, leaf: Leaf) -> Result<bool> {
        let is_short = self.definition.len() <= 16;
        Ok(leaf.max_definition == 0
            || (is_short && self.count(self.definition, leaf.max_definition, leaf.max_definition)? == self.entries))
    }
}

/// What one page holds.
pub struct Cut {
    pub entries: Range<usize>,
    pub values: Range<usize>,
}

/// The decoded levels of a column.
#[derive(Clone, Debug)]
pub struct Levels {
    pub leaf: Leaf,
    pub entries: usize,
    /// One for each entry, or none in a flat column.
    pub repetition: Vec<u8>,
    /// One for each entry, or none while every entry has a value.
    pub definition: Vec<u8>,
}

impl Levels {
    pub fn new(leaf: Leaf) -> Self {
        Self { leaf, entries: 0, repetition: Vec::new(), definition: Vec::new() }
    }

    /// Empties it for a column, and keeps its memory.
    pub fn start(&mut self, leaf: Leaf) {
        self.leaf = leaf;
        self.entries = 0;
        self.repetition.clear();
        self.definition.clear();
    }

    /// Counts entries that all have a value.
    pub fn push_full(&mut self, entries: usize) {
        self.entries += entries;
        if !self.definition.is_empty() {
            self.definition.resize(self.entries, self.leaf.max_definition);
        }
    }

    /// Must come before the first entry without a value.
    pub fn spell_out_definitions(&mut self) {
        self.definition.resize(self.entries, self.leaf.max_definition);
    }

    pub fn append(&mut self, other: &Self) {
        self.repetition.extend_from_slice(&other.repetition);
        if other.definition.is_empty() {
            return self.push_full(other.entries);
        }
        self.spell_out_definitions();
        self.definition.extend_from_slice(&other.definition);
        self.entries += other.entries;
    }

    /// Appends the levels of a page of the column `source`. `mapping` has our definition level for each of its.
    pub fn push_page(&mut self, page: EncodedLevels, source: Leaf, mapping: Option<&[u8]>) -> Result<LevelCounts> {
        let first = self.entries;
        let mut tally =
            LevelCounts { entries: page.entries, rows: page.entries, values: page.entries, ..LevelCounts::default() };
        if source.is_repeated() {
            page.decode(page.repetition, source.max_repetition, &mut self.repetition)?;
            tally.rows = count_level(&self.repetition[first..], 0);
            tally.continues_a_row = self.repetition.get(first).is_some_and(|&level| level != 0);
        }
        if page.are_plainly_full(source)? {
            self.push_full(page.entries);
            return Ok(tally);
        }
        self.spell_out_definitions();
        page.decode(page.definition, source.max_definition, &mut self.definition)?;
        self.entries += page.entries;
        tally.values = count_level(&self.definition[first..], source.max_definition);
        if let Some(mapping) = mapping {
            for level in &mut self.definition[first..] {
                *level = mapping[*level as usize];
            }
        }
        Ok(tally)
    }

    pub fn count_values(&self, entries: Range<usize>) -> usize {
        match self.definition.get(entries.clone()) {
            Some(levels) => count_level(levels, self.leaf.max_definition),
            None => entries.len(),
        }
    }

    /// Cuts the column into about so many pages of like size, each of which ends with a row.
    pub fn cuts(&self, pages: usize) -> Vec<Cut> {
        let even = self.entries.div_ceil(pages.max(1));
        let step = if even < VECTOR / 8 { even } else { even.next_multiple_of(VECTOR) };
        let mut cuts = Vec::new();
        let mut entry = 0;
        let mut value = 0;
        while entry < self.entries {
            let mut end = (entry + step).min(self.entries);
            while self.repetition.get(end).is_some_and(|&level| level != 0) {
                end += 1;
            }
            let values = self.count_values(entry..end);
            cuts.push(Cut { entries: entry..end, values: value..value + values });
            entry = end;
            value += values;
        }
        cuts
    }

    /// Appends the levels of these entries as a page of version 1 begins: each kind follows its length.
    pub fn put(&self, entries: Range<usize>, out: &mut Vec<u8>) {
        if self.leaf.is_repeated() {
            let width = rle::bit_width(self.leaf.max_repetition.into());
            put_counted(out, |out| rle::encode(out, width, &self.repetition[entries.clone()]));
        }
        if self.leaf.max_definition > 0 {
            put_counted(out, |out| self.put_definitions(entries, out));
        }
    }

    pub fn put_definitions(&self, entries: Range<usize>, out: &mut Vec<u8>) {
        let max = u32::from(self.leaf.max_definition);
        match self.definition.get(entries.clone()) {
            _ if max == 0 => {}
            Some(levels) => rle::encode(out, rle::bit_width(max), levels),
            None => rle::put_same(out, rle::bit_width(max), max, entries.len()),
        }
    }
}

fn put_counted(out: &mut Vec<u8>, put: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend([0; 4]);
    put(out);
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

pub fn count_level(levels: &[u8], wanted: u8) -> usize {
    let mut count = 0;
    // A sum of one byte is vectorised, and cannot overflow in so short a part.
    for part in levels.chunks(224) {
        count += part.iter().fold(0u8, |sum, &level| sum + u8::from(level == wanted)) as usize;
    }
    count
}
