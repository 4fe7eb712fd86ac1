//! The signal that tells work in progress to stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::model::{Error, Result};

/// Clones share one signal.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<Signal>);

#[derive(Debug, Default)]
struct Signal {
    raised: AtomicBool,
    parent: Option<Cancel>,
}

impl Cancel {
    /// How often a wait looks at the signal.
    pub const POLL: Duration = Duration::from_millis(20);

    /// A signal that is raised with this one, and can also be raised alone.
    pub fn child(&self) -> Self {
        Self(Arc::new(Signal { raised: AtomicBool::new(false), parent: Some(self.clone()) }))
    }

    pub fn raise(&self) {
        self.0.raised.store(true, Ordering::Relaxed);
    }

    pub fn is_raised(&self) -> bool {
        self.0.raised.load(Ordering::Relaxed) || self.0.parent.as_ref().is_some_and(Self::is_raised)
    }

    pub fn check(&self) -> Result<()> {
        if self.is_raised() { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Sleeps, and ends early with an error if the signal is raised.
    pub fn sleep(&self, span: Duration) -> Result<()> {
        let start = Instant::now();
        while let Some(left) = span.checked_sub(start.elapsed()) {
            self.check()?;
            std::thread::sleep(left.min(Self::POLL));
        }
        self.check()
    }
}
