//! Opens a task's inputs in their order, several at a time.

use std::thread::Scope;

use parking_lot::Mutex;

use super::open::{AttemptError, Input, Opener};
use super::reader::Reader;
use crate::model::parallel::{self, Stream};
use crate::model::quota::{Cores, Permit};
use crate::model::size::MIB;
use crate::model::{DataFile, is_remote};
use crate::rewrite::limits::TaskShare;

/// Up to this size, reading all of a file costs no more than reading a part.
const TINY_FILE: u64 = MIB / 4;
const MOST_FILES_AT_ONCE: u64 = 32;

/// How much of each input is going to be read.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    AllColumns,
    FewColumns,
}

/// A task's inputs, which it opens on demand.
pub struct Inputs<'a> {
    opener: Opener<'a>,
    files: &'a [DataFile],
    /// The first file's reader. It was needed for the layout, and a remote file is not fetched twice.
    first: Mutex<Option<Reader<'a>>>,
    cores: &'a Cores,
    share: TaskShare,
    is_remote: bool,
}

impl<'a> Inputs<'a> {
    pub fn new(
        opener: Opener<'a>,
        files: &'a [DataFile],
        first: Reader<'a>,
        cores: &'a Cores,
        share: TaskShare,
    ) -> Self {
        let is_remote = files.iter().any(|file| is_remote(&file.stored.path));
        Self { opener, files, first: Mutex::new(Some(first)), cores, share, is_remote }
    }

    /// Reading local files is computing, and needs a core. Reading remote ones is waiting.
    pub fn core_for_reading(&self) -> Option<Permit<'a>> {
        if self.is_remote { None } else { Some(self.cores.take()) }
    }

    pub fn core(&self) -> Permit<'a> {
        self.cores.take()
    }

    pub fn open(&self, file: &'a DataFile, extent: Wanted) -> Result<Input<'a>, AttemptError> {
        let at_hand = self.first.lock().take_if(|reader| reader.stored.path == file.stored.path);
        let reader = match at_hand {
            Some(reader) => reader,
            None if extent == Wanted::FewColumns && file.stored.size > TINY_FILE => {
                Reader::open_footer(self.opener.files, &file.stored)?
            }
            None => Reader::open(self.opener.files, &file.stored)?,
        };
        self.opener.bind(file, reader)
    }

    pub fn open_all<'s>(&'s self, scope: &'s Scope<'s, '_>, extent: Wanted) -> Stream<'s, Input<'a>, AttemptError> {
        let bytes: u64 = self.files.iter().map(|file| file.stored.size).sum();
        let average_size = (bytes / self.files.len() as u64).max(1);
        let threads = if self.is_remote { self.share.requests(average_size) } else { self.share.threads() };
        // Handing a tiny local file to another thread would cost as much as opening it.
        let files_at_once = if self.is_remote { 1 } else { (MIB / average_size).clamp(1, MOST_FILES_AT_ONCE) };
        let open_some = move |files: &'a [DataFile]| {
            let _core = self.core_for_reading();
            files.iter().map(|file| self.open(file, extent)).collect::<Result<Vec<_>, AttemptError>>()
        };
        let opened = parallel::try_map(scope, threads, self.files.chunks(files_at_once as usize), open_some);
        Box::new(opened.flat_map(|some| match some {
            Ok(inputs) => inputs.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }))
    }
}
