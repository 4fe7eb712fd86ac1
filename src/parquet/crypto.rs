//! Parquet's modular encryption as DuckDB writes it: AES-GCM with one key and no associated data.

use aes_gcm::aead::consts::U12;
use aes_gcm::aead::{AeadInPlace, KeyInit};
use aes_gcm::aes::Aes192;
use aes_gcm::{Aes128Gcm, Aes256Gcm, AesGcm};

use super::cursor::Cursor;
use crate::model::{Error, Key, Result};

const NONCE: usize = 12;
const TAG: usize = 16;

pub enum Cipher {
    Short(Box<Aes128Gcm>),
    Middle(Box<AesGcm<Aes192, U12>>),
    Long(Box<Aes256Gcm>),
}

macro_rules! with_key {
    ($cipher:expr, $aes:ident => $work:expr) => {
        match $cipher {
            Cipher::Short($aes) => $work,
            Cipher::Middle($aes) => $work,
            Cipher::Long($aes) => $work,
        }
    };
}

impl Cipher {
    /// The bytes that sealing adds.
    pub const OVERHEAD: usize = 4 + NONCE + TAG;

    pub fn new(key: &Key) -> Result<Self> {
        let cipher = match key.0.len() {
            16 => KeyInit::new_from_slice(&key.0).map(|aes| Self::Short(Box::new(aes))),
            24 => KeyInit::new_from_slice(&key.0).map(|aes| Self::Middle(Box::new(aes))),
            _ => KeyInit::new_from_slice(&key.0).map(|aes| Self::Long(Box::new(aes))),
        };
        cipher.map_err(|_| Error::format("its key in the catalog is not an AES key"))
    }

    /// Appends one module: its length, a fresh nonce, the ciphertext and the tag.
    pub fn seal(&self, plain: &[u8], out: &mut Vec<u8>) -> Result<()> {
        self.seal_parts(&[plain], out)
    }

    /// `seal` for bytes that are in several parts.
    pub fn seal_parts(&self, parts: &[&[u8]], out: &mut Vec<u8>) -> Result<()> {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let mut nonce = [0; NONCE];
        getrandom::fill(&mut nonce).map_err(|error| Error::Internal(format!("no randomness for a nonce: {error}")))?;
        out.extend(((NONCE + length + TAG) as u32).to_le_bytes());
        out.extend(nonce);
        let start = out.len();
        for part in parts {
            out.extend_from_slice(part);
        }
        let tag = with_key!(self, aes => aes.encrypt_in_place_detached(&nonce.into(), &[], &mut out[start..]));
        out.extend(tag.map_err(|_| Error::Internal("a page is too large to encrypt".into()))?);
        Ok(())
    }

    /// Undoes one `seal`.
    pub fn unseal(&self, sealed: &[u8]) -> Result<Vec<u8>> {
        self.open(&mut Cursor::new(sealed, "sealed part"))
    }

    pub(super) fn open(&self, cursor: &mut Cursor) -> Result<Vec<u8>> {
        let wrong = || Error::format("it does not decrypt with its key in the catalog");
        let (nonce, sealed) = cursor.counted()?.split_first_chunk::<NONCE>().ok_or_else(wrong)?;
        let mut plain = sealed.to_vec();
        with_key!(self, aes => aes.decrypt_in_place(nonce.into(), &[], &mut plain)).map_err(|_| wrong())?;
        Ok(plain)
    }
}
