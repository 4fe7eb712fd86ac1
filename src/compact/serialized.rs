//! Tasks and their results as text, to travel between machines.
//!
//! No key travels in the clear. A task has none: its executor reads them from the catalog. A result carries its keys,
//! and the statistics that tell of its rows, sealed with the key of the task's first input.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::task_ending::{BadFile, Executed};
use crate::model::size::{MB, show};
use crate::model::{Error, Key, Result, Rewritten, Statistics, StoredFile, Task};
use crate::parquet::Cipher;

/// It changes with every release that changes what a task or a result holds or means. No other format is read.
const FORMAT: &str = "2";
/// The most that the text may unpack to. A task of 100,000 files takes about 30 MB.
const LARGEST_UNPACKED: u64 = 500 * MB;

/// Tells a table from those of other lakes, and from itself in a copy of the lake.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableIdentity {
    pub(super) table_uuid: Option<String>,
    pub(super) data_path: String,
}

#[derive(Serialize, Deserialize)]
pub struct SerializedTask {
    pub origin: TableIdentity,
    pub task: Task,
}

#[derive(Serialize, Deserialize)]
pub struct SerializedResult {
    pub(super) origin: TableIdentity,
    pub(super) task: Task,
    pub(super) rewritten: Rewritten,
    bad_files: Vec<BadFile>,
    sealed: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Secrets {
    /// By path.
    keys: Vec<(String, Box<[u8]>)>,
    /// One entry for each output.
    statistics: Vec<Vec<Statistics>>,
}

pub trait Serialized: Serialize + DeserializeOwned {
    const NAME: &str;
    /// The SQL function that makes one.
    const MAKER: &str;

    fn to_text(&self) -> Result<String> {
        Ok(format!("lake_compactor:{}:{FORMAT}:{}", Self::NAME, pack(self)?))
    }

    /// The error says what is wrong with the text.
    fn from_text(text: &str) -> Result<Self, String> {
        let name = Self::NAME;
        let maker = Self::MAKER;
        let after_name = text.trim().strip_prefix(&format!("lake_compactor:{name}:"));
        let Some((format, body)) = after_name.and_then(|rest| rest.split_once(':')) else {
            return Err(format!("it is not a {name} that {maker} gave"));
        };
        if format != FORMAT {
            return Err(format!(
                "the {name} has format {format}, and this release has format {FORMAT}; use one release of \
                 lake_compactor on all machines, and plan again"
            ));
        }
        let damaged = || format!("the {name} is damaged; pass it on exactly as {maker} gave it");
        let json = unpack(body).ok_or_else(damaged)?;
        if json.len() as u64 > LARGEST_UNPACKED {
            return Err(format!("the {name} unpacks to more than {}", show(LARGEST_UNPACKED)));
        }
        serde_json::from_slice(&json).map_err(|_| damaged())
    }
}

/// JSON, compressed, as base64.
pub(super) fn pack(value: &impl Serialize) -> Result<String> {
    let compress = || {
        let mut packer = zstd::bulk::Compressor::new(1)?;
        packer.include_checksum(true)?;
        packer.compress(&serde_json::to_vec(value)?)
    };
    compress().map(|packed| BASE64_STANDARD.encode(packed)).map_err(|error| Error::Internal(error.to_string()))
}

/// It stops one byte past the limit.
pub(super) fn unpack(body: &str) -> Option<Vec<u8>> {
    let packed = BASE64_STANDARD.decode(body).ok()?;
    let mut json = Vec::new();
    zstd::Decoder::new(&packed[..]).ok()?.take(LARGEST_UNPACKED + 1).read_to_end(&mut json).ok()?;
    Some(json)
}

impl Serialized for SerializedTask {
    const NAME: &str = "task";
    const MAKER: &str = "plan_compaction";
}

impl Serialized for SerializedResult {
    const NAME: &str = "result";
    const MAKER: &str = "execute_compaction";
}

impl SerializedResult {
    pub(super) fn seal(
        origin: TableIdentity,
        task: Task,
        rewritten: Rewritten,
        bad_files: Vec<BadFile>,
    ) -> Result<Self> {
        let first_key = task.inputs.first().and_then(|input| input.stored.key.clone());
        let mut serialized = Self { origin, task, rewritten, bad_files, sealed: None };
        let Some(first_key) = first_key else { return Ok(serialized) };
        let mut secrets = Secrets { keys: Vec::new(), statistics: Vec::new() };
        for file in serialized.files_mut() {
            if let Some(key) = file.key.take() {
                secrets.keys.push((file.path.clone(), key.0));
            }
        }
        for output in &mut serialized.rewritten.outputs {
            secrets.statistics.push(std::mem::take(&mut output.statistics));
        }
        serialized.sealed = Some(seal(&secrets, &first_key)?);
        Ok(serialized)
    }

    /// The input whose key opens the seal, if there is a seal.
    pub(super) fn key_holder(&self) -> Option<&crate::model::DataFile> {
        self.sealed.as_ref().and(self.task.inputs.first())
    }

    /// `keys` are by path. Where the first input has left the catalog, the seal stays closed, and the commit finds a
    /// conflict.
    pub(super) fn unseal(mut self, number: usize, keys: &foldhash::HashMap<String, Key>) -> Result<Executed> {
        if let Some(path) = self.key_holder().map(|input| input.stored.path.clone())
            && let Some(key) = keys.get(&path)
        {
            let secrets: Option<Secrets> = self.sealed.as_ref().and_then(|sealed| unseal(sealed, key));
            let secrets = secrets.ok_or_else(|| Error::file(&path, "its key does not open the result of its task"))?;
            let own_keys = secrets.keys.into_iter().map(|(path, key)| (path, Key(key))).collect();
            give_keys(self.files_mut(), &own_keys);
            for (output, statistics) in self.rewritten.outputs.iter_mut().zip(secrets.statistics) {
                output.statistics = statistics;
            }
        }
        Ok(Executed { number, task: self.task, bad_files: self.bad_files, written: Ok(self.rewritten) })
    }

    fn files_mut(&mut self) -> impl Iterator<Item = &mut StoredFile> {
        self.task.files_mut().chain(self.rewritten.files_mut())
    }
}

/// JSON, encrypted, as base64.
pub(super) fn seal(secret: &impl Serialize, key: &Key) -> Result<String> {
    let plain = serde_json::to_vec(secret).map_err(|error| Error::Internal(error.to_string()))?;
    let mut sealed = Vec::new();
    Cipher::new(key)?.seal(&plain, &mut sealed)?;
    Ok(BASE64_STANDARD.encode(sealed))
}

pub(super) fn unseal<T: DeserializeOwned>(sealed: &str, key: &Key) -> Option<T> {
    let plain = Cipher::new(key).ok()?.unseal(&BASE64_STANDARD.decode(sealed).ok()?).ok()?;
    serde_json::from_slice(&plain).ok()
}

pub(super) fn give_keys<'a>(files: impl Iterator<Item = &'a mut StoredFile>, keys: &foldhash::HashMap<String, Key>) {
    for file in files {
        file.key = keys.get(&file.path).cloned();
    }
}
