//! One process's part in the compaction of one lake.

use crate::catalog::{Access, Attachment, Catalog, LakeName};
use crate::compact::Options;
use crate::host::{Connection, Level};
use crate::model::{Cancel, Error, Result, Settings};
use crate::rewrite::Limits;

/// This process as one lake's compactor: its name and its settings.
pub struct CompactorProcess {
    /// It stands in the `worker` column.
    pub name: String,
    /// Its arguments. The budgets among them are for all workers together, in each round.
    pub(super) settings: Settings,
    /// For each worker.
    pub(super) options: Options,
    pub(super) attachment: Attachment,
    pub(super) connection: Connection,
    lake: LakeName,
}

impl CompactorProcess {
    /// Gives the lake a queue, if it has none.
    pub fn join(catalog: &Catalog, lake: LakeName, mut options: Options, cancel: &Cancel) -> Result<Self> {
        let settings = options.of_call();
        // The argument names the pool that this process works in, and moves no table into it.
        options.resolver.arguments.pool = None;
        let shares = settings.workers.max(1);
        options.limits = Limits::new(options.limits.threads.div_ceil(shares), options.limits.memory / shares as u64);
        catalog.prepare_queue(cancel)?;
        let connection = catalog.connection().sibling()?;
        let attachment = Attachment::of(&connection, &lake)?;
        let host = hostname::get().unwrap_or_default();
        let name = format!("{}-{}-{:04x}", host.to_string_lossy(), std::process::id(), fastrand::u16(..));
        Ok(Self { name, settings, options, attachment, connection, lake })
    }

    /// The catalog as it is now, which may be of a newer version than at the last opening.
    pub(super) fn open(&self, cancel: &Cancel) -> Result<Catalog> {
        let catalog = Catalog::open(self.connection.sibling()?, &self.lake, Access::Write, cancel);
        // After a DETACH, the name may have led to another lake.
        self.check_attached()?;
        catalog
    }

    /// An error once the lake has been detached.
    pub(super) fn check_attached(&self) -> Result<()> {
        self.attachment.check(&self.connection)
    }

    pub(super) fn log(&self, level: Level, message: impl std::fmt::Display) {
        self.connection.log(level, [format!("{}: compactor {} {message}", self.attachment.name, self.name)]);
    }

    /// Logs an error, unless it is an interrupt.
    pub(super) fn warn(&self, error: &Error) {
        if *error != Error::Interrupted {
            self.log(Level::Warning, format!("met an error: {error}"));
        }
    }
}
