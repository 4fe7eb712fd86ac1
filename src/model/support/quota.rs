//! Something of which threads may hold only so much at once, such as cores or memory.

use parking_lot::{Condvar, Mutex};

/// An amount, such as of memory, that threads take parts of and wait for.
pub struct Quota {
    total: u64,
    free: Mutex<u64>,
    freed: Condvar,
}

/// A part of a quota, until it is dropped.
pub struct Permit<'a> {
    quota: &'a Quota,
    amount: u64,
}

impl Quota {
    pub fn new(total: u64) -> Self {
        Self { total, free: Mutex::new(total), freed: Condvar::new() }
    }

    /// Waits until so much is free, or all of it. The holder must not wait for other work that needs the same quota.
    pub fn take(&self, amount: u64) -> Permit<'_> {
        let amount = amount.min(self.total);
        let mut free = self.free.lock();
        self.freed.wait_while(&mut free, |free| *free < amount);
        *free -= amount;
        Permit { quota: self, amount }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        *self.quota.free.lock() += self.amount;
        self.quota.freed.notify_all();
    }
}

/// Lets only so many threads compute at once, however many wait for storage or for each other.
pub struct Cores(Quota);

impl Cores {
    pub fn new(count: usize) -> Self {
        Self(Quota::new(count as u64))
    }

    /// The right to compute.
    pub fn take(&self) -> Permit<'_> {
        self.0.take(1)
    }
}
