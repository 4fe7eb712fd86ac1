//! New files that no catalog row names yet. Each is recorded before it exists, so that none is left behind.

use parking_lot::Mutex;

use super::Context;
use super::layout::Layout;
use super::writer::Writer;
use crate::model::{Result, Task};

pub struct Drafts<'a> {
    context: &'a Context,
    task: &'a Task,
    /// A trial writes nothing.
    pub trial: bool,
    pub on_write: &'a super::OnWrite<'a>,
    paths: Mutex<Vec<String>>,
}

impl<'a> Drafts<'a> {
    pub fn new(context: &'a Context, task: &'a Task, trial: bool) -> Self {
        Self { context, task, trial, on_write: &|_, _| Ok(()), paths: Mutex::default() }
    }

    pub fn name(&self, folder: &str, suffix: &str) -> String {
        let path = format!("{folder}ducklake-{}{suffix}.parquet", uuid::Uuid::now_v7());
        self.paths.lock().extend((!self.trial).then(|| path.clone()));
        path
    }

    /// A file in the partition's folder.
    pub fn create<'w>(&self, layout: &'w Layout, suffix: &str) -> Result<Writer<'w>>
    where
        'a: 'w,
    {
        let table = &self.task.definition.table;
        let path = self.name(&table.folder_of(&self.task.partition), suffix);
        let file = (!self.trial).then(|| self.context.storage.create(&path)).transpose()?;
        Writer::new(layout, file, path, table.is_encrypted())
    }

    /// Counts a row group towards the call's progress.
    pub fn wrote(&self, rows: u64, bytes: u64) -> Result<()> {
        if self.trial { Ok(()) } else { (self.on_write)(rows, bytes) }
    }

    /// Keeps these files. Any others are removed.
    pub fn keep<'p>(self, kept: impl Iterator<Item = &'p str>) {
        let kept: foldhash::HashSet<_> = kept.collect();
        self.paths.lock().retain(|path| !kept.contains(path.as_str()));
    }
}

impl Drop for Drafts<'_> {
    fn drop(&mut self) {
        self.context.storage.discard(self.paths.get_mut().iter().map(String::as_str));
    }
}
