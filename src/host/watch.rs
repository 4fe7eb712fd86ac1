//! A second thread that looks out for a reason to stop, while the first one works.

use std::sync::mpsc::{self, RecvTimeoutError};

use crate::model::Cancel;

/// Runs `work` while another thread calls `look` many times a second. At the process's thread limit, the work runs
/// unwatched: it then cannot be stopped early, but it gets done.
pub(super) fn watched<T>(work: impl FnOnce() -> T, look: impl Fn() + Send) -> T {
    std::thread::scope(|scope| {
        // Dropping the sender ends the watcher.
        let (_working, done) = mpsc::channel::<()>();
        let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
            while done.recv_timeout(Cancel::POLL) == Err(RecvTimeoutError::Timeout) {
                look();
            }
        });
        work()
    })
}
