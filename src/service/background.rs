//! The services that run on threads of their own, at most one for each attached lake.

use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Service;
use crate::catalog::Attachment;
use crate::host::{Level, at_exit};
use crate::model::{Cancel, Error, Result};

/// The longest that a service keeps a closed database open before it begins to stop.
const WATCH: Duration = Duration::from_millis(50);
/// It looks for a DETACH less often, as that costs more.
const WATCHES_PER_DETACH_CHECK: u64 = 10;
/// How long the exit of the process waits for services to stop.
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

pub fn start(service: Service, interrupt: &Cancel) -> Result<()> {
    service.open(interrupt)?.prepare_queue(interrupt)?;
    let (lake, name, cancel) = (service.attachment.clone(), service.name.clone(), Cancel::default());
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
    let signal = cancel.clone();
    let thread = std::thread::Builder::new().name("lake_compactor".into()).spawn(move || run(&service, &signal));
    let thread = thread.map_err(|error| Error::Lake(format!("cannot start a thread for the compactor: {error}")))?;
    started.push(Arc::new(Started { lake, name, cancel, thread }));
    Ok(())
}

/// Waits until the lake's service has stopped, and gives its name. `None` if none was running.
pub fn stop(lake: &Attachment, interrupt: &Cancel) -> Result<Option<String>> {
    let found: Vec<_> = STARTED.lock().iter().filter(|started| started.lake == *lake).cloned().collect();
    let name = found.iter().find(|started| !started.cancel.is_raised()).map(|started| started.name.clone());
    halt(&found, || interrupt.is_raised());
    interrupt.check().map(|()| name)
}

/// A thread that is still inside DuckDB when its static data is destroyed would crash the process.
extern "C" fn stop_all() {
    if PROCESS.get() == Some(&std::process::id()) {
        let (start, all) = (Instant::now(), STARTED.lock().clone());
        halt(&all, || start.elapsed() > EXIT_PATIENCE);
    }
}

fn halt(services: &[Arc<Started>], give_up: impl Fn() -> bool) {
    services.iter().for_each(|started| started.cancel.raise());
    while !services.iter().all(|started| started.thread.is_finished()) && !give_up() {
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn run(service: &Service, cancel: &Cancel) {
    service.log(Level::Info, "started");
    std::thread::scope(|scope| {
        scope.spawn(|| watch(service, cancel));
        // `serve` outlasts errors once it is under way, but can meet one on the way there.
        while let Err(error) = Error::catch(|| service.serve(Duration::MAX, cancel)) {
            service.warn(&error);
            if cancel.sleep(service.settings.check_interval).is_err() {
                break;
            }
        }
    });
    service.log(Level::Info, "stopped");
}

/// Raises the signal once nobody could call `stop_compactor` any more. An error here means that the database is dead.
fn watch(service: &Service, cancel: &Cancel) {
    for watch in (0..).take_while(|_| cancel.sleep(WATCH).is_ok()) {
        let detached = watch % WATCHES_PER_DETACH_CHECK == 0 && service.check_attached().is_err();
        if detached || service.connection.is_abandoned() != Ok(false) {
            cancel.raise();
        }
    }
}
