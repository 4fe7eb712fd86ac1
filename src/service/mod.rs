//! Unattended compaction. An initiator queues what is due, workers do it, and a cleaner removes what they replaced.
//! All that they share is in the catalog database, so any number of processes can take part.

pub mod background;
mod cleaner;
mod dispatcher;
pub mod events;
pub mod history;
mod initiator;
pub mod policies;
pub mod queue;
pub mod retention;
mod worker;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use self::dispatcher::Dispatcher;
use crate::catalog::{Access, Attachment, Catalog, LakeName};
use crate::compact::Options;
use crate::host::{Connection, Level};
use crate::model::{Cancel, Error, RequestId, Result, State};

/// Each field is the SQL argument of its name.
#[derive(Clone, Debug)]
pub struct Settings {
    pub workers: usize,
    pub check_interval: Duration,
    pub worker_timeout: Duration,
    pub cleaner_retention: Option<Duration>,
    pub pool: Option<String>,
    pub initiator: bool,
    pub cleaner: bool,
}

/// One process's part in the compaction of one lake.
pub struct Service {
    /// It stands in the `worker` column.
    pub name: String,
    settings: Settings,
    /// For each worker.
    options: Options,
    lake: LakeName,
    attachment: Attachment,
    connection: Connection,
}

impl Service {
    pub fn new(
        connection: Connection,
        lake: LakeName,
        settings: Settings,
        options: Options,
        cancel: &Cancel,
    ) -> Result<Self> {
        Catalog::open(connection.sibling()?, &lake, Access::Write, cancel)?;
        let attachment = Attachment::of(&connection, &lake)?;
        let host = hostname::get().unwrap_or_default();
        let name = format!("{}-{}-{:04x}", host.to_string_lossy(), std::process::id(), fastrand::u16(..));
        Ok(Self { name, settings, options, lake, attachment, connection })
    }

    /// Initiates, works until there is nothing to claim, and cleans. It gives the requests that it took.
    pub fn pass(&self, cancel: &Cancel) -> Result<BTreeSet<RequestId>> {
        let catalog = self.open(cancel)?;
        catalog.prepare_queue(cancel)?;
        self.initiate(&catalog, cancel)?;
        let taken = std::thread::scope(|scope| {
            let mut dispatcher = Dispatcher::new(self, scope, cancel)?;
            loop {
                dispatcher.turn(true)?;
                if dispatcher.is_idle() {
                    return Ok(std::mem::take(&mut dispatcher.taken));
                }
                dispatcher.wait(|| false)?;
            }
        })?;
        self.tidy(&catalog, cancel).map(|()| taken)
    }

    /// Keeps going, through errors, until the signal is raised or the lake is detached. After `span` it takes no more
    /// requests, and ends with those that it has.
    pub fn serve(&self, span: Duration, cancel: &Cancel) -> Result<BTreeSet<RequestId>> {
        self.open(cancel)?.prepare_queue(cancel)?;
        let (start, checks, queued) = (Instant::now(), cancel.child(), AtomicBool::new(false));
        let taken = std::thread::scope(|scope| {
            scope.spawn(|| self.keep_checking(&queued, &checks));
            let taken = Error::catch(|| {
                let mut dispatcher = Dispatcher::new(self, scope, cancel)?;
                loop {
                    let accepting = start.elapsed() < span;
                    if !accepting {
                        checks.raise();
                    }
                    if let Err(error) = dispatcher.turn(accepting) {
                        cancel.check().and_then(|()| self.check_attached())?;
                        self.warn(&error);
                    }
                    if !accepting && dispatcher.is_idle() {
                        return Ok(std::mem::take(&mut dispatcher.taken));
                    }
                    dispatcher
                        .wait(|| queued.swap(false, Ordering::Relaxed) || accepting && start.elapsed() >= span)?;
                }
            });
            checks.raise();
            taken
        })?;
        self.tidy(&self.open(cancel)?, cancel).map(|()| taken)
    }

    /// On a thread of its own, so that a long plan delays no heartbeat.
    fn keep_checking(&self, queued: &AtomicBool, cancel: &Cancel) {
        let step = |step: &dyn Fn(&Catalog) -> Result<()>| {
            if let Err(error) = cancel.check().and_then(|()| Error::catch(|| step(&self.open(cancel)?))) {
                self.warn(&error);
            }
        };
        loop {
            step(&|catalog| self.initiate(catalog, cancel));
            queued.store(true, Ordering::Relaxed);
            step(&|catalog| self.tidy(catalog, cancel));
            if cancel.sleep(self.settings.check_interval).is_err() {
                return;
            }
        }
    }

    fn tidy(&self, catalog: &Catalog, cancel: &Cancel) -> Result<()> {
        let cleaned = if self.settings.cleaner { self.clean(catalog, cancel) } else { Ok(()) };
        let trimmed = catalog.change_queue(&State::ALL, cancel, |queue| {
            history::trim(queue);
            Ok(())
        });
        cleaned.and(trimmed)
    }

    fn open(&self, cancel: &Cancel) -> Result<Catalog> {
        let catalog = Catalog::open(self.connection.sibling()?, &self.lake, Access::Write, cancel);
        self.check_attached().and(catalog)
    }

    fn check_attached(&self) -> Result<()> {
        self.attachment.check(&self.connection)
    }

    fn log(&self, level: Level, message: impl std::fmt::Display) {
        self.connection.log(level, [format!("{}: compactor {} {message}", self.attachment.name, self.name)]);
    }

    fn warn(&self, error: &Error) {
        if *error != Error::Interrupted {
            self.log(Level::Warning, format!("met an error: {error}"));
        }
    }
}
