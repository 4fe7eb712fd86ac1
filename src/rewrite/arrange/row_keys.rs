//! The whole key of a row: the number of its section, and then its values in the order's key columns.

use parking_lot::Mutex;

use super::decoded_rows::DecodedRows;
use super::key_bytes::{KeyBytes, KeyPart};
use super::tiles::Tiles;
use crate::model::{Partition, PartitionSpec};

const SECTION_BYTES: usize = 4;

/// Makes the bytes by which rows are sorted.
pub struct RowKeys {
    pub sections: Sections,
    parts: Vec<KeyPart>,
}

/// How a row's section is found.
pub enum Sections {
    Single,
    Slabs(Tiles),
    Partitions(Partitions),
}

/// Numbers the partitions as they are met.
pub struct Partitions {
    spec: PartitionSpec,
    /// The text of each key's value.
    values: Vec<KeyPart>,
    numbers: Mutex<foldhash::HashMap<Partition, u32>>,
}

impl RowKeys {
    pub fn new(sections: Sections, mut parts: Vec<KeyPart>) -> Self {
        if let Some(last) = parts.last_mut() {
            last.make_last();
        }
        Self { sections, parts }
    }

    /// The leaves that keys are made from.
    pub fn leaves(&self) -> Vec<usize> {
        let mut leaves: Vec<usize> = self.parts.iter().map(|part| part.leaf).collect();
        // The keys of tiles are among the parts.
        if let Sections::Partitions(partitions) = &self.sections {
            leaves.extend(partitions.values.iter().map(|part| part.leaf));
        }
        leaves.sort_unstable();
        leaves.dedup();
        leaves
    }

    /// Appends the keys of some rows.
    pub fn append(&self, rows: &DecodedRows, which: &[u32], keys: &mut KeyBytes) {
        if let (Sections::Single, [only]) = (&self.sections, &self.parts[..]) {
            return only.append_alone(rows, which, keys);
        }
        let sections = self.sections.of_rows(rows, which);
        for (number, &row) in which.iter().enumerate() {
            if let Some(section) = sections.get(number) {
                keys.bytes.extend(section.to_be_bytes());
            }
            for part in &self.parts {
                part.append(rows, row as usize, &mut keys.bytes);
            }
            keys.end_key();
        }
    }

    pub fn of_all(&self, rows: &DecodedRows) -> KeyBytes {
        let mut keys = KeyBytes::default();
        let all: Vec<u32> = (0..rows.count as u32).collect();
        let (first, others) = all.split_at(rows.count.min(1));
        self.append(rows, first, &mut keys);
        keys.reserve(rows.count);
        self.append(rows, others, &mut keys);
        keys
    }

    pub fn section_of(&self, key: &[u8]) -> usize {
        match (&self.sections, key.first_chunk::<SECTION_BYTES>()) {
            (Sections::Single, _) | (_, None) => 0,
            (_, Some(&number)) => u32::from_be_bytes(number) as usize,
        }
    }

    /// The length of a key's *lead*: its section and its first column. Files are best cut where the lead changes.
    pub fn lead_length(&self, rows: &DecodedRows, row: usize) -> usize {
        let mut first_column = Vec::new();
        if let Some(part) = self.parts.first() {
            part.append(rows, row, &mut first_column);
        }
        match self.sections {
            Sections::Single => first_column.len(),
            _ => SECTION_BYTES + first_column.len(),
        }
    }

    /// The partition of each section so far. Unless rows are routed, that is the inputs' own.
    pub fn partitions(&self, of_inputs: &Partition) -> Vec<Partition> {
        match &self.sections {
            Sections::Single => vec![of_inputs.clone()],
            Sections::Slabs(tiles) => vec![of_inputs.clone(); tiles.slabs()],
            Sections::Partitions(partitions) => {
                let numbers = partitions.numbers.lock();
                let mut all = vec![Partition::default(); numbers.len()];
                for (partition, &number) in numbers.iter() {
                    all[number as usize] = partition.clone();
                }
                all
            }
        }
    }
}

impl Sections {
    /// The section of each of these rows, or nothing if there is only one.
    fn of_rows(&self, rows: &DecodedRows, which: &[u32]) -> Vec<u32> {
        match self {
            Self::Single => Vec::new(),
            Self::Slabs(tiles) => tiles.slabs_of(rows, which),
            Self::Partitions(partitions) => {
                let mut scratch = Vec::new();
                let mut known = foldhash::HashMap::default();
                which.iter().map(|&row| partitions.number_of(rows, row as usize, &mut scratch, &mut known)).collect()
            }
        }
    }
}

impl Partitions {
    pub fn new(spec: PartitionSpec, values: Vec<KeyPart>) -> Self {
        Self { spec, values, numbers: Mutex::default() }
    }

    /// `known` has the numbers that this thread has looked up, by the encoded values. `encoded` only lends its memory.
    fn number_of(
        &self,
        rows: &DecodedRows,
        row: usize,
        encoded: &mut Vec<u8>,
        known: &mut foldhash::HashMap<Vec<u8>, u32>,
    ) -> u32 {
        encoded.clear();
        for part in &self.values {
            part.append(rows, row, encoded);
        }
        if let Some(&number) = known.get(encoded) {
            return number;
        }
        let mut partition = Partition { spec: Some(self.spec.id), values: Vec::new() };
        for (key, part) in self.spec.keys.iter().zip(&self.values) {
            let text = rows.columns[part.leaf].value_in(row).map(|text| String::from_utf8_lossy(text).into_owned());
            partition.values.push((key.name.clone(), text));
        }
        let mut numbers = self.numbers.lock();
        let next = numbers.len() as u32;
        let number = *numbers.entry(partition).or_insert(next);
        known.insert(encoded.clone(), number);
        number
    }
}
