//! The signal that tells work in progress to stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::error::{Error, Result};

/// Clones share one signal.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<Signal>);

#[derive(Debug, Default)]
struct Signal {
    raised: AtomicBool,
    parent: Option<Cancel>,
    /// Shared with the parent, so that raising any signal wakes those who sleep on its children.
    alarm: Arc<Alarm>,
}

#[derive(Debug, Default)]
struct Alarm {
    lock: Mutex<()>,
    rung: Condvar,
}

impl Cancel {
    /// How often a wait for something else looks at the signal.
    pub const POLL: Duration = Duration::from_millis(20);

    /// A signal that is raised with this one, and can also be raised alone.
    pub fn child(&self) -> Self {
        let alarm = Arc::clone(&self.0.alarm);
        Self(Arc::new(Signal { raised: AtomicBool::new(false), parent: Some(self.clone()), alarm }))
    }

    /// Tells all that watch this signal, or one of its children, to stop.
    pub fn raise(&self) {
        // Under the lock, so that no sleeper is between its look at the signal and its wait.
        let _guard = self.0.alarm.lock.lock();
        self.0.raised.store(true, Ordering::Relaxed);
        self.0.alarm.rung.notify_all();
    }

    pub fn is_raised(&self) -> bool {
        self.0.raised.load(Ordering::Relaxed) || self.0.parent.as_ref().is_some_and(Self::is_raised)
    }

    /// `Error::Interrupted` once it is raised.
    pub fn check(&self) -> Result<()> {
        if self.is_raised() { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Sleeps without using the CPU, and ends early with an error if the signal is raised.
    pub fn sleep(&self, span: Duration) -> Result<()> {
        let Alarm { lock, rung } = &*self.0.alarm;
        rung.wait_while_for(&mut lock.lock(), |()| !self.is_raised(), span);
        self.check()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parent_ends_the_endless_sleep_of_its_child() {
        let parent = Cancel::default();
        let child = parent.child();
        let sleeper = std::thread::spawn(move || child.sleep(Duration::MAX));
        parent.raise();
        assert_eq!(sleeper.join().unwrap(), Err(Error::Interrupted));
    }

    #[test]
    fn a_child_does_not_end_the_sleep_of_its_parent() {
        let parent = Cancel::default();
        parent.child().raise();
        assert_eq!(parent.sleep(Duration::from_millis(1)), Ok(()));
    }
}
