//! Work spread over threads, with its results in order and few of them in memory.

use std::sync::{Arc, mpsc};
use std::thread::Scope;

use parking_lot::{Condvar, Mutex};

use crate::model::{Error, Result};

pub type Stream<'s, T> = Box<dyn Iterator<Item = Result<T>> + Send + 's>;

/// Maps `items` on `width` threads, which run at most `width` results ahead and end when the stream is dropped.
/// A width of one uses no thread.
pub fn map<'s, T: Send + 's, U: Send + 's>(
    scope: &'s Scope<'s, '_>,
    width: usize,
    items: impl Iterator<Item = T> + Send + 's,
    work: impl Fn(T) -> Result<U> + Send + Sync + 's,
) -> Stream<'s, U> {
    let width = width.min(items.size_hint().1.unwrap_or(width));
    if width <= 1 {
        return Box::new(items.map(work));
    }
    let (queue, results) = mpsc::sync_channel(width);
    let shared = Arc::new((Mutex::new((items.fuse(), queue)), work));
    for _ in 0..width {
        let shared = Arc::clone(&shared);
        scope.spawn(move || {
            let next = || {
                let (items, queue) = &mut *shared.0.lock();
                let (item, (slot, result)) = (items.next()?, mpsc::sync_channel(1));
                queue.send(result).ok().map(|()| (item, slot))
            };
            while let Some((item, slot)) = next() {
                // Nobody waits for it if the stream was dropped.
                let _ = slot.send(Error::catch(|| shared.1(item)));
            }
        });
    }
    Box::new(
        results.into_iter().map(|result| result.recv().unwrap_or(Err(Error::Internal("a thread was lost".into())))),
    )
}

/// `map` for results that are all wanted at once.
pub fn collect<T: Sync, U: Send>(
    width: usize,
    items: &[T],
    work: impl Fn(&T) -> Result<U> + Send + Sync,
) -> Result<Vec<U>> {
    let share = (items.len() / (8 * width.max(1))).clamp(1, 64);
    std::thread::scope(|scope| {
        let mut all = Vec::with_capacity(items.len());
        for part in map(scope, width, items.chunks(share), |part| part.iter().map(&work).collect::<Result<Vec<_>>>()) {
            all.extend(part?);
        }
        Ok(all)
    })
}

/// Lets only so many threads compute at once, however many wait for storage or for each other.
pub struct Cores {
    free: Mutex<usize>,
    freed: Condvar,
}

impl Cores {
    pub fn new(count: usize) -> Self {
        Self { free: Mutex::new(count), freed: Condvar::new() }
    }

    /// `work` must not wait for other work that needs a core.
    pub fn run<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut free = self.free.lock();
        self.freed.wait_while(&mut free, |free| *free == 0);
        *free -= 1;
        drop(free);
        let result = Error::catch(work);
        *self.free.lock() += 1;
        self.freed.notify_one();
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_keep_their_order() {
        let numbers: Vec<u64> = (0..1000).collect();
        assert_eq!(collect(4, &numbers, |number| Ok(*number)), Ok(numbers));
    }

    #[test]
    fn a_panic_becomes_an_error_and_ends_an_endless_stream() {
        let work = |number: u64| if number == 5 { std::panic::resume_unwind(Box::new("five")) } else { Ok(number) };
        let result: Result<Vec<_>> = std::thread::scope(|scope| map(scope, 3, 0.., work).collect());
        assert_eq!(result, Err(Error::Internal("five".into())));
    }
}
