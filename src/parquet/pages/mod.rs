//! Pages: their headers, their compression, and the parts of their bodies.

mod codec;
mod header;
mod neighbours;
mod page;
mod snappy;
pub(super) mod snappy_reader;
mod unpack;
mod wrap;

pub use codec::{Codec, Codecs};
pub use header::{PageReader, read_pages};
#[cfg(test)]
pub use page::{HeaderV2, MAX_PAGE_BYTES};
pub use page::{Page, PageKind};
pub use unpack::INDEX;
