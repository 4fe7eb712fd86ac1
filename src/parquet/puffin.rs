//! Deletion vectors, as Iceberg's Puffin format defines them: one bare vector, or a file of several with a footer.

use roaring::RoaringTreemap;
use serde::Deserialize;

use crate::model::{Error, Result};

const FILE_MAGIC: &[u8; 4] = b"PFA1";
const VECTOR_MAGIC: &[u8; 4] = &[0xd1, 0xd3, 0x39, 0x64];
const VECTOR_TYPE: &str = "deletion-vector-v1";

/// The positions of deleted rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Vector {
    /// The snapshot from which all of them are deleted, where the file names it.
    pub snapshot: Option<i64>,
    pub positions: RoaringTreemap,
}

#[derive(Deserialize)]
struct Footer {
    blobs: Vec<Blob>,
}

#[derive(Deserialize)]
struct Blob {
    #[serde(rename = "type")]
    kind: String,
    offset: usize,
    length: usize,
    properties: Option<Properties>,
}

#[derive(Deserialize)]
struct Properties {
    #[serde(rename = "ducklake-snapshot-id")]
    snapshot: Option<String>,
}

/// The vectors of a whole file, in its order. Blobs of other types are left out.
pub fn read(file: &[u8]) -> Result<Vec<Vector>> {
    let vectors = if file.starts_with(FILE_MAGIC) {
        read_container(file)?
    } else {
        read_positions(file).map(|positions| vec![Vector { snapshot: None, positions }])
    };
    vectors.ok_or_else(|| Error::format("its deletion vector is damaged"))
}

/// The file ends with the magic number, the footer, its length, flags and the magic number. `None` if it is damaged.
fn read_container(file: &[u8]) -> Result<Option<Vec<Vector>>> {
    let Some((rest, flags)) = file.strip_suffix(FILE_MAGIC).and_then(<[u8]>::split_last_chunk::<4>) else {
        return Ok(None);
    };
    if *flags != [0; 4] {
        return Err(Error::format("its Puffin footer is compressed or has unknown flags, which DuckLake refuses too"));
    }
    Ok(read_blobs(rest))
}

fn read_blobs(up_to_flags: &[u8]) -> Option<Vec<Vector>> {
    let (rest, length) = up_to_flags.split_last_chunk::<4>()?;
    let (rest, footer) = rest.split_at(rest.len().checked_sub(u32::from_le_bytes(*length) as usize)?);
    let blobs = rest.strip_suffix(FILE_MAGIC)?;
    let footer: Footer = serde_json::from_slice(footer).ok()?;
    // Blobs do not overlap. Without this bound, a footer could name one large blob a million times.
    let mut unclaimed = blobs.len();
    let mut vectors = Vec::new();
    for blob in footer.blobs {
        if blob.kind != VECTOR_TYPE {
            continue;
        }
        unclaimed = unclaimed.checked_sub(blob.length)?;
        let positions = read_positions(blobs.get(blob.offset..)?.get(..blob.length)?)?;
        let snapshot = match blob.properties.and_then(|properties| properties.snapshot) {
            Some(text) => Some(text.parse().ok().filter(|&id| id >= 0)?),
            None => None,
        };
        vectors.push(Vector { snapshot, positions });
    }
    Some(vectors)
}

/// A length, the magic number, a roaring bitmap, and a checksum of the last two.
fn read_positions(blob: &[u8]) -> Option<RoaringTreemap> {
    let (length, rest) = blob.split_first_chunk()?;
    let (checked, checksum) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    if crc32fast::hash(checked) != u32::from_be_bytes(*checksum.first_chunk()?) {
        return None;
    }
    RoaringTreemap::deserialize_from(checked.strip_prefix(VECTOR_MAGIC)?).ok()
}
