//! Bytes of a file that are at hand.

use std::ops::Range;

use bytes::Bytes;

#[derive(Clone, Default)]
pub struct Window {
    pub(super) start: u64,
    pub(super) bytes: Bytes,
}

impl Window {
    pub(super) fn get(&self, range: &Range<u64>) -> Option<Bytes> {
        let start = range.start.checked_sub(self.start)? as usize;
        let end = range.end.checked_sub(self.start)? as usize;
        if start <= end && end <= self.bytes.len() { Some(self.bytes.slice(start..end)) } else { None }
    }
}
