//! How the bytes of two values compare.

use std::cmp::Ordering;

use super::cursor::word;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    None,
    Signed,
    Unsigned,
    Float,
    Bytes,
    /// Big-endian two's complement, as in a wide decimal.
    SignedBytes,
}

impl Order {
    /// A number that sorts as a value of at most eight bytes does. NaNs rank beyond the infinities.
    #[inline]
    pub(super) fn rank(self, value: &[u8]) -> i64 {
        let top = (word(value) << (64 - 8 * value.len().clamp(1, 8))) as i64;
        match self {
            Self::Unsigned => top ^ i64::MIN,
            Self::Float => top ^ ((top >> 63) & i64::MAX),
            _ => top,
        }
    }

    pub fn compare(self, a: &[u8], b: &[u8]) -> Ordering {
        let sign = |value: &[u8]| value.first().map(|&byte| byte as i8);
        match self {
            Self::None | Self::Bytes => a.cmp(b),
            Self::SignedBytes => sign(a).cmp(&sign(b)).then_with(|| a.cmp(b)),
            Self::Signed | Self::Unsigned | Self::Float => self.rank(a).cmp(&self.rank(b)),
        }
    }
}

/// How many bytes both begin with.
#[inline]
pub fn shared_prefix(one: &[u8], other: &[u8]) -> usize {
    let mut shared = 0;
    for (one, other) in one.as_chunks().0.iter().zip(other.as_chunks().0) {
        let difference = u64::from_le_bytes(*one) ^ u64::from_le_bytes(*other);
        if difference != 0 {
            return shared + difference.trailing_zeros() as usize / 8;
        }
        shared += 8;
    }
    shared + one[shared..].iter().zip(&other[shared..]).take_while(|(one, other)| one == other).count()
}
