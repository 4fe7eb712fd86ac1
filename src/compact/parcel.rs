//! Tasks and their results as text, to travel between machines.
//!
//! No key travels in the clear. A task has none: its executor reads them from the catalog. A result carries its keys,
//! and the statistics that tell of its rows, sealed with the key of the task's first input.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Compactor, Finished};
use crate::model::{Error, Key, Result, Rewritten, Statistics, StoredFile, Table, Task};
use crate::parquet::Cipher;
use crate::rewrite::Rewriter;

/// It changes with the serialised form of anything in a parcel.
const FORMAT: &str = "1";

/// Tells a table from those of other lakes, and from itself in a copy of the lake.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Origin {
    table_uuid: Option<String>,
    data_path: String,
}

#[derive(Serialize, Deserialize)]
pub struct TaskParcel {
    pub origin: Origin,
    pub task: Task,
}

#[derive(Serialize, Deserialize)]
pub struct ResultParcel {
    pub origin: Origin,
    pub task: Task,
    pub rewritten: Rewritten,
    sealed: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Secrets {
    /// By path.
    keys: Vec<(String, Box<[u8]>)>,
    statistics: Vec<Vec<Statistics>>,
}

pub trait Parcel: Serialize + DeserializeOwned {
    const NAME: &str;
    /// The SQL function that makes one.
    const MAKER: &str;

    fn to_text(&self) -> Result<String> {
        let pack = || {
            let mut packer = zstd::Encoder::new(Vec::new(), 1)?;
            packer.include_checksum(true)?;
            packer.write_all(&serde_json::to_vec(self)?)?;
            packer.finish()
        };
        let packed = pack().map_err(|error| Error::Internal(error.to_string()))?;
        Ok(format!("lake_compactor:{}:{FORMAT}:{}", Self::NAME, BASE64_STANDARD.encode(packed)))
    }

    /// The error says what is wrong with the text.
    fn from_text(text: &str) -> Result<Self, String> {
        let (name, maker) = (Self::NAME, Self::MAKER);
        match text.splitn(4, ':').collect::<Vec<_>>()[..] {
            ["lake_compactor", found, FORMAT, body] if found == name => {
                let json = BASE64_STANDARD.decode(body).ok().and_then(|packed| zstd::decode_all(&packed[..]).ok());
                json.and_then(|json| serde_json::from_slice(&json).ok())
                    .ok_or_else(|| format!("the {name} is damaged; pass it on exactly as {maker} gave it"))
            }
            ["lake_compactor", found, format, _] if found == name => Err(format!(
                "the {name} has format {format}, and this release has format {FORMAT}; \
                 use one release of lake_compactor on all machines"
            )),
            _ => Err(format!("it is not a {name} that {maker} gave")),
        }
    }
}

impl Parcel for TaskParcel {
    const NAME: &str = "task";
    const MAKER: &str = "plan_compaction";
}

impl Parcel for ResultParcel {
    const NAME: &str = "result";
    const MAKER: &str = "execute_compaction";
}

impl TaskParcel {
    /// Rewrites its files. It needs no catalog, once the task has its keys.
    pub fn execute(self, rewriter: &Rewriter, verify: bool) -> Result<ResultParcel> {
        let Finished { mut task, result } = Compactor::execute(rewriter, self.task, verify);
        let mut rewritten = result?;
        let mut sealed = None;
        if let Some(key) = task.inputs.first().and_then(|input| input.stored.key.clone()) {
            let files = task.files_mut().chain(rewritten.files_mut());
            let secrets = Secrets {
                keys: files.filter_map(|file| Some((file.path.clone(), file.key.take()?.0))).collect(),
                statistics: rewritten.outputs.iter_mut().map(|output| std::mem::take(&mut output.statistics)).collect(),
            };
            let (plain, mut bytes) =
                (serde_json::to_vec(&secrets).map_err(|error| Error::Internal(error.to_string()))?, Vec::new());
            Cipher::new(&key)?.seal(&plain, &mut bytes)?;
            sealed = Some(BASE64_STANDARD.encode(bytes));
        }
        Ok(ResultParcel { origin: self.origin, task, rewritten, sealed })
    }
}

impl Compactor {
    pub fn origin(&self, table: &Table) -> Result<Origin> {
        let table_uuid = self.catalog.table_uuid(table, self.cancel())?;
        Ok(Origin { table_uuid, data_path: self.catalog.lake.data_path.clone() })
    }

    pub fn check_origin(&self, origin: &Origin, table: &Table) -> Result<()> {
        let (here, lake) = (self.origin(table)?, &self.catalog.lake.name);
        let cause = if here.table_uuid != origin.table_uuid {
            "it has no such table".into()
        } else if here.data_path != origin.data_path {
            format!("its data path is '{}', not '{}'", here.data_path, origin.data_path)
        } else {
            return Ok(());
        };
        Err(Error::Lake(format!("the task for {table} was not planned on lake '{lake}': {cause}")))
    }

    pub fn fetch_keys(&self, task: &mut Task) -> Result<()> {
        let ids: Vec<_> = task.inputs.iter().map(|input| input.id).collect();
        let keys = self.catalog.keys(&task.definition.table, &ids, self.cancel())?;
        give_keys(task.files_mut(), &keys);
        match task.files_mut().find(|file| file.key.is_none()) {
            Some(file) => Err(Error::file(&file.path, "the catalog no longer has its key; plan again")),
            None => Ok(()),
        }
    }

    /// Where the first input has left the catalog, the seal stays closed, and the commit finds a conflict.
    pub fn unseal(&self, parcel: ResultParcel) -> Result<Finished> {
        let ResultParcel { mut task, mut rewritten, sealed, .. } = parcel;
        if let Some((sealed, first)) = sealed.zip(task.inputs.first())
            && let Some(key) =
                self.catalog.keys(&task.definition.table, &[first.id], self.cancel())?.get(&first.stored.path)
        {
            let damaged = || Error::file(&first.stored.path, "its key does not open the result of its task");
            let plain = Cipher::new(key)?.unseal(&BASE64_STANDARD.decode(sealed).map_err(|_| damaged())?);
            let secrets: Secrets = serde_json::from_slice(&plain.map_err(|_| damaged())?).map_err(|_| damaged())?;
            let keys = secrets.keys.into_iter().map(|(path, key)| (path, Key(key))).collect();
            give_keys(task.files_mut().chain(rewritten.files_mut()), &keys);
            rewritten.outputs.iter_mut().zip(secrets.statistics).for_each(|(output, own)| output.statistics = own);
        }
        Ok(Finished { task, result: Ok(rewritten) })
    }
}

fn give_keys<'a>(files: impl Iterator<Item = &'a mut StoredFile>, keys: &foldhash::HashMap<String, Key>) {
    files.for_each(|file| file.key = keys.get(&file.path).cloned());
}
