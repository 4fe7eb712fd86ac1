//! Random columns, chunks of them as various writers lay them out, and a simple reader to compare with.

use std::ops::Range;

use fastrand::Rng;
use parquet::basic::Type as Physical;

use crate::model::Result;
use crate::parquet::chunks::{Chunk, Rows};
use crate::parquet::content::Content;
use crate::parquet::decoded::Decoded;
use crate::parquet::encoding::{Dictionary, Levels, Values, ids, rle};
use crate::parquet::leaf::Leaf;
use crate::parquet::order::Order;
use crate::parquet::pages::{Codec, Codecs, HeaderV2, INDEX, Page, PageKind, read_pages};
use crate::parquet::stitch::Allowed;

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub repetition: u8,
    pub definition: u8,
    pub value: Option<Vec<u8>>,
}

pub type Row = Vec<Entry>;

pub fn choose<T: Copy>(random: &mut Rng, options: &[T]) -> T {
    options[random.usize(..options.len())]
}

/// A flat column that may hold NULLs.
pub fn leaf(physical: Physical, width: usize, order: Order) -> Leaf {
    Leaf { physical, width, max_definition: 1, max_repetition: 0, order, content: Content::Any, modern: false }
}

pub fn random_leaf(random: &mut Rng) -> Leaf {
    let kinds = [
        leaf(Physical::BOOLEAN, 1, Order::Unsigned),
        leaf(Physical::INT32, 4, Order::Signed),
        leaf(Physical::INT64, 8, Order::Unsigned),
        leaf(Physical::DOUBLE, 8, Order::Float),
        leaf(Physical::BYTE_ARRAY, 0, Order::Bytes),
        leaf(Physical::FIXED_LEN_BYTE_ARRAY, 16, Order::SignedBytes),
    ];
    let max_repetition = choose(random, &[0, 0, 1, 2]);
    let max_definition = max_repetition + random.u8(..3);
    Leaf { max_definition, max_repetition, modern: random.bool(), ..choose(random, &kinds) }
}

pub fn codecs(name: &str) -> Codecs {
    Codecs::new(Codec::named(name).unwrap(), 1)
}

pub fn random_codecs(random: &mut Rng) -> Codecs {
    codecs(choose(random, &["uncompressed", "snappy", "snappy", "zstd", "lz4"]))
}

pub fn everything(codecs: &Codecs) -> Allowed {
    Allowed { codec: codecs.output, later_encodings: true, v2_pages: true, unchecked_pages: false }
}

/// Equal numbers give equal values.
fn value_of(leaf: Leaf, number: u64) -> Vec<u8> {
    let mut random = Rng::with_seed(number);
    let length = if leaf.width == 0 { random.usize(..12) } else { leaf.width };
    let largest = if leaf.physical == Physical::BOOLEAN { 1 } else { 255 };
    (0..length).map(|_| random.u8(..=largest)).collect()
}

pub fn random_rows(random: &mut Rng, leaf: Leaf, count: usize) -> Vec<Row> {
    let distinct = choose(random, &[1, 7, 300, u64::MAX, u64::MAX]);
    let repeats = choose(random, &[0.0, 0.0, 0.95]);
    let nulls = choose(random, &[0.0, 0.25, 0.25, 1.0]);
    let mut number = 0;
    let mut rows = vec![Row::new(); count];
    for row in &mut rows {
        let entries = if leaf.is_repeated() { random.usize(1..4) } else { 1 };
        for position in 0..entries {
            if random.f64() >= repeats {
                number = random.u64(..distinct);
            }
            let repetition = if position == 0 { 0 } else { random.u8(1..=leaf.max_repetition) };
            let mut definition = leaf.max_definition;
            if random.f64() < nulls {
                definition = random.u8(repetition..=leaf.max_definition);
            }
            let value = (definition == leaf.max_definition).then(|| value_of(leaf, number));
            row.push(Entry { repetition, definition, value });
        }
    }
    rows
}

pub fn flat_rows(values: impl IntoIterator<Item = Vec<u8>>) -> Vec<Row> {
    values.into_iter().map(|value| vec![Entry { repetition: 0, definition: 1, value: Some(value) }]).collect()
}

/// How a writer lays out a chunk.
#[derive(Clone, Copy)]
pub struct Style {
    pub page_rows: usize,
    /// The pages at the start that use a dictionary, whether it pays or not.
    pub indexed_pages: usize,
    pub v2: bool,
    pub checksums: bool,
}

impl Style {
    pub const PLAIN: Self = Self { page_rows: 5000, indexed_pages: 0, v2: false, checksums: false };
    pub const INDEXED: Self = Self { indexed_pages: usize::MAX, ..Self::PLAIN };

    pub fn random(random: &mut Rng) -> Self {
        Self {
            page_rows: choose(random, &[100, 1100, 5000]),
            indexed_pages: choose(random, &[0, 1, usize::MAX]),
            v2: random.bool(),
            checksums: random.bool(),
        }
    }

    /// The chunk's summary is the true one, as a trusted footer would have it.
    pub fn write(self, leaf: Leaf, rows: &[Row], codecs: &mut Codecs) -> Chunk {
        let mut chunk = Chunk { codec: codecs.output, ..Chunk::default() };
        let mut dictionary = Dictionary::new(leaf.width, 0);
        for (number, rows) in rows.chunks(self.page_rows).enumerate() {
            let entries = rows.concat();
            let mut values = Values::new(leaf.width);
            for value in entries.iter().filter_map(|entry| entry.value.as_ref()) {
                values.push(value);
            }
            let mut data = Vec::new();
            let mut encoding = ids::RLE_DICTIONARY;
            if number < self.indexed_pages && leaf.physical != Physical::BOOLEAN {
                let mut indices = Vec::new();
                dictionary.intern(&values, 0..values.len(), &mut indices);
                data.push(dictionary.index_width());
                rle::encode(&mut data, dictionary.index_width(), &indices);
            } else {
                encoding = values.encode(leaf, 0..values.len(), &mut data);
            }
            chunk.pages.push(self.data_page(leaf, &entries, encoding, &data, codecs));
        }
        if chunk.pages.iter().any(Page::has_indices) {
            let page = codecs.page(PageKind::Dictionary, dictionary.len(), ids::PLAIN, &dictionary.values.bytes);
            chunk.pages.insert(0, page.unwrap());
        }
        for page in &mut chunk.pages {
            page.checksum = self.checksums.then(|| crc32fast::hash(&page.body));
            page.is_checked = false;
        }
        chunk.summary = chunk.check(leaf, rows.len() as u64, codecs).unwrap();
        chunk
    }

    fn data_page(self, leaf: Leaf, entries: &[Entry], encoding: usize, data: &[u8], codecs: &mut Codecs) -> Page {
        let mut levels = Levels::new(leaf);
        levels.entries = entries.len();
        levels.definition = entries.iter().map(|entry| entry.definition).collect();
        levels.repetition = entries.iter().map(|entry| entry.repetition).collect();
        let mut start = Vec::new();
        if !self.v2 {
            levels.put(0..entries.len(), &mut start);
            return codecs.page(PageKind::DATA, entries.len(), encoding, &[&start, data].concat()).unwrap();
        }
        if leaf.is_repeated() {
            rle::encode(&mut start, rle::bit_width(leaf.max_repetition.into()), &levels.repetition);
        }
        let repetition_bytes = start.len();
        levels.put_definitions(0..entries.len(), &mut start);
        let header = HeaderV2 {
            nulls: entries.iter().filter(|entry| entry.value.is_none()).count(),
            rows: entries.iter().filter(|entry| entry.repetition == 0).count(),
            repetition_bytes,
            definition_bytes: start.len() - repetition_bytes,
            compressed: true,
        };
        let page = codecs.page(PageKind::DataV2(header), entries.len(), encoding, data).unwrap();
        Page { body: [&start[..], &page.body].concat().into(), uncompressed_size: start.len() + data.len(), ..page }
    }
}

pub fn serialised(chunk: &Chunk) -> Vec<u8> {
    let mut bytes = Vec::new();
    for page in &chunk.pages {
        page.put_header(page.checksum, &mut bytes);
        bytes.extend_from_slice(&page.prefix);
        bytes.extend_from_slice(&page.body);
    }
    bytes
}

/// Reads the chunk from its bytes, one page at a time.
pub fn entries(leaf: Leaf, chunk: &Chunk, codecs: &mut Codecs) -> Vec<Entry> {
    let mut dictionary = Values::new(leaf.width);
    let mut buffer = Vec::new();
    let mut all = Vec::new();
    for page in read_pages(&serialised(chunk).into(), chunk.summary.entries, None).unwrap() {
        if page.is_dictionary() {
            page.read_dictionary(leaf, chunk.codec, codecs, &mut buffer, &mut dictionary).unwrap();
            continue;
        }
        let parts = page.unpack(leaf, chunk.codec, codecs, &mut buffer).unwrap();
        let mut levels = Levels::new(leaf);
        let count = levels.push_page(parts.levels, leaf, None).unwrap().values;
        levels.spell_out_definitions();
        let mut values = Vec::new();
        if page.has_indices() {
            let look_up = |index| dictionary.get(index as usize).to_vec();
            rle::decode(parts.indices(count), dictionary.len() as u32, INDEX, &mut values, look_up).unwrap();
        } else {
            let mut plain = Values::new(leaf.width);
            plain.decode(leaf, page.encoding, parts.values, count).unwrap();
            values.extend(plain.iter().map(Vec::from));
        }
        let mut values = values.into_iter();
        for (entry, &definition) in levels.definition.iter().enumerate() {
            let value = (definition == leaf.max_definition).then(|| values.next().unwrap());
            all.push(Entry { repetition: levels.repetition.get(entry).copied().unwrap_or(0), definition, value });
        }
    }
    all
}

/// All rows of a chunk, which are the one range in `all`.
pub fn whole(leaf: Leaf, all: &Range<u64>) -> Rows<'_> {
    Rows { leaf, levels: None, count: all.end, wanted: std::slice::from_ref(all) }
}

pub fn decoded(leaf: Leaf, chunk: &Chunk, rows: usize, codecs: &mut Codecs) -> Result<Decoded> {
    let mut column = Decoded::new(leaf);
    column.push_chunk(chunk, &whole(leaf, &(0..rows as u64)), codecs)?;
    Ok(column)
}
