//! The compactors that run on threads of their own, at most one for each attached lake.

use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::process::CompactorProcess;
use super::runs;
use crate::catalog::Attachment;
use crate::host::{Level, at_exit};
use crate::model::{Cancel, Error, Result, parallel};

/// The longest that a compactor keeps a closed database open before it begins to stop.
const WATCH: Duration = Duration::from_millis(50);
/// It looks for a DETACH less often, as that costs more.
const WATCHES_PER_DETACH_CHECK: u64 = 10;
/// How long the exit of the process waits for compactors to stop.
const EXIT_PATIENCE: Duration = Duration::from_secs(10);

struct Started {
    lake: Attachment,
    name: String,
    cancel: Cancel,
    thread: JoinHandle<()>,
}

static STARTED: Mutex<Vec<Arc<Started>>> = Mutex::new(Vec::new());
/// The process that has the threads. One that is forked from it has only the list.
static PROCESS: OnceLock<u32> = OnceLock::new();

/// Starts rounds on a thread of their own, unless the lake has a compactor here already.
pub fn start(process: CompactorProcess) -> Result<()> {
    let lake = process.attachment.clone();
    let mut started = STARTED.lock();
    started.retain(|other| !other.thread.is_finished());
    if started.iter().any(|other| other.lake == lake && !other.cancel.is_raised()) {
        let lake = &lake.name;
        return Err(Error::Lake(format!(
            "a compactor is already running for lake '{lake}'; call stop_compactor first"
        )));
    }
    PROCESS.get_or_init(std::process::id);
    at_exit(stop_all);
    let name = process.name.clone();
    let cancel = Cancel::default();
    let signal = cancel.clone();
    let thread = parallel::spawn_unscoped(move || watch(&process, &signal));
    started.push(Arc::new(Started { lake, name, cancel, thread: thread? }));
    Ok(())
}

/// Waits until the lake's compactor has stopped, and gives its name. `None` if none was running.
pub fn stop(lake: &Attachment, interrupt: &Cancel) -> Result<Option<String>> {
    let found: Vec<_> = STARTED.lock().iter().filter(|started| started.lake == *lake).cloned().collect();
    let name = found.iter().find(|started| !started.cancel.is_raised()).map(|started| started.name.clone());
    halt(&found, || interrupt.is_raised());
    interrupt.check()?;
    Ok(name)
}

/// A thread that is still inside DuckDB when its static data is destroyed would crash the process.
extern "C" fn stop_all() {
    if PROCESS.get() == Some(&std::process::id()) {
        let start = Instant::now();
        let all = STARTED.lock().clone();
        halt(&all, || start.elapsed() > EXIT_PATIENCE);
    }
}

fn halt(compactors: &[Arc<Started>], give_up: impl Fn() -> bool) {
    for started in compactors {
        started.cancel.raise();
    }
    while !compactors.iter().all(|started| started.thread.is_finished()) && !give_up() {
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Starts the work on another thread, as soon as the process can have one. It raises the signal once nobody could
/// call `stop_compactor` any more.
fn watch(process: &CompactorProcess, cancel: &Cancel) {
    process.log(Level::Info, "started");
    std::thread::scope(|scope| {
        let mut is_working = false;
        for watches in 0_u64.. {
            if !is_working {
                match parallel::spawn(scope, || keep_running(process, cancel)) {
                    Ok(_) => is_working = true,
                    Err(error) if watches == 0 => process.warn(&error),
                    Err(_) => {}
                }
            }
            if cancel.sleep(WATCH).is_err() {
                return;
            }
            let is_detached = watches % WATCHES_PER_DETACH_CHECK == 0 && process.check_attached().is_err();
            // An error here means that the database is dead.
            if is_detached || process.connection.is_abandoned() != Ok(false) {
                cancel.raise();
            }
        }
    });
    process.log(Level::Info, "stopped");
}

/// A run outlasts errors once it is under way, but can meet one on the way there.
fn keep_running(process: &CompactorProcess, cancel: &Cancel) {
    while let Err(error) = Error::catch(|| runs::run_for(process, Duration::MAX, cancel)) {
        process.warn(&error);
        if cancel.sleep(process.settings.check_interval).is_err() {
            return;
        }
    }
}
