//! One write or sync at a time, beside the thread that computes the next bytes.

use std::io;
use std::thread::JoinHandle;

use crate::model::parallel;

/// Dropping it waits for its work, so that an abandoned file can be removed.
#[derive(Default)]
pub struct IoThread {
    thread: Option<JoinHandle<io::Result<()>>>,
}

impl IoThread {
    /// Waits for the earlier work first. Where the process may start no thread, `work` is done at once.
    pub fn begin(&mut self, work: impl FnOnce() -> io::Result<()> + Clone + Send + 'static) -> io::Result<()> {
        self.wait()?;
        match parallel::spawn_unscoped(work.clone()) {
            Ok(thread) => self.thread = Some(thread),
            Err(_) => work()?,
        }
        Ok(())
    }

    pub fn is_busy(&self) -> bool {
        self.thread.as_ref().is_some_and(|thread| !thread.is_finished())
    }

    pub fn wait(&mut self) -> io::Result<()> {
        let Some(thread) = self.thread.take() else { return Ok(()) };
        thread.join().unwrap_or_else(|_| Err(io::Error::other("a write or sync has panicked")))
    }
}

impl Drop for IoThread {
    fn drop(&mut self) {
        let _ = self.wait();
    }
}
