//! All of our threads start here. They end with the work that they were started for, so none outlives a call.
//!
//! A pool does with as many threads as the process may still start. With none, its caller does the work.

use std::iter::Fuse;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread::{Builder, JoinHandle, Scope, ScopedJoinHandle};

use parking_lot::Mutex;

use super::cancel::Cancel;
use super::error::{Error, Result};

pub type Stream<'s, T, E = Error> = Box<dyn Iterator<Item = Result<T, E>> + Send + 's>;

/// Starts one thread. It fails where the process is at its limit of threads.
pub fn spawn<'s, T: Send + 's>(
    scope: &'s Scope<'s, '_>,
    work: impl FnOnce() -> T + Send + 's,
) -> Result<ScopedJoinHandle<'s, T>> {
    builder().spawn_scoped(scope, work).map_err(no_thread)
}

/// `spawn` for a thread that its owner joins or stops.
pub fn spawn_unscoped<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<JoinHandle<T>> {
    builder().spawn(work).map_err(no_thread)
}

fn builder() -> Builder {
    Builder::new().name("lake_compactor".into())
}

fn no_thread(cause: std::io::Error) -> Error {
    Error::Lake(format!("cannot start a thread for the compactor: {cause}"))
}

/// Has up to `width` threads run `serve`, and says whether any does.
fn start_pool<'s>(scope: &'s Scope<'s, '_>, width: usize, serve: impl FnOnce() + Clone + Send + 's) -> bool {
    (0..width).take_while(|_| spawn(scope, serve.clone()).is_ok()).count() > 0
}

/// Runs `work` while another thread calls `look` many times a second. At the process's thread limit, the work runs
/// unwatched: it then cannot be stopped early, but it gets done.
pub fn watched<T>(work: impl FnOnce() -> T, look: impl Fn() + Send) -> T {
    std::thread::scope(|scope| {
        // Dropping the sender ends the watcher.
        let (_working, done) = mpsc::channel::<()>();
        let _ = spawn(scope, move || {
            while done.recv_timeout(Cancel::POLL) == Err(RecvTimeoutError::Timeout) {
                look();
            }
        });
        work()
    })
}

/// Maps `items` on `width` threads, which run at most `width` results ahead and end when the stream is dropped.
/// With a width of one, or where the process may start no more threads, the stream's reader does the work.
pub fn map<'s, T: Send + 's, U: Send + 's>(
    scope: &'s Scope<'s, '_>,
    width: usize,
    items: impl Iterator<Item = T> + Send + 's,
    work: impl Fn(T) -> Result<U> + Send + Sync + 's,
) -> Stream<'s, U> {
    try_map(scope, width, items, work)
}

/// `map` for work that can end in more ways than an `Error` tells.
pub fn try_map<'s, T: Send + 's, U: Send + 's, E: From<Error> + Send + 's>(
    scope: &'s Scope<'s, '_>,
    width: usize,
    items: impl Iterator<Item = T> + Send + 's,
    work: impl Fn(T) -> Result<U, E> + Send + Sync + 's,
) -> Stream<'s, U, E> {
    let most_items = items.size_hint().1.unwrap_or(usize::MAX);
    let width = width.min(most_items);
    if width <= 1 {
        return Box::new(items.map(work));
    }
    let (results, results_in_order) = mpsc::sync_channel(width);
    let pool = Arc::new(Pool { queue: Mutex::new(Backlog { items: items.fuse(), results }), work });
    let shared = Arc::clone(&pool);
    if !start_pool(scope, width, move || shared.serve()) {
        return Box::new(std::iter::from_fn(move || pool.queue.lock().items.next().map(&pool.work)));
    }
    let lost = || Err(Error::Internal("a thread was lost".into()).into());
    Box::new(results_in_order.into_iter().map(move |result| result.recv().unwrap_or_else(|_| lost())))
}

/// Maps `items` on `width` threads, which wait for no reader. Each result arrives when it is ready.
pub fn map_unordered<'s, T, U: Send + 's>(
    scope: &'s Scope<'s, '_>,
    width: usize,
    items: impl Iterator<Item = T> + Send + 's,
    work: impl Fn(T) -> U + Send + Sync + 's,
) -> Receiver<U> {
    let (sender, results) = mpsc::channel();
    let shared = Arc::new((Mutex::new(items.fuse()), work));
    // Each thread has a sender of its own, so the channel closes when the last one ends.
    let serve = move || {
        let (items, work) = &*shared;
        loop {
            let Some(item) = items.lock().next() else { return };
            // Nobody waits for it if the receiver was dropped.
            let _ = sender.send(work(item));
        }
    };
    if !start_pool(scope, width, serve.clone()) {
        serve();
    }
    results
}

struct Pool<I, R, W> {
    queue: Mutex<Backlog<I, R>>,
    work: W,
}

struct Backlog<I, R> {
    items: Fuse<I>,
    /// For each item that was taken, in order, the place where its result will arrive.
    results: SyncSender<Receiver<R>>,
}

/// An item, and the place for its result.
type Job<Item, R> = (Item, SyncSender<R>);

impl<I: Iterator, U, E: From<Error>, W: Fn(I::Item) -> Result<U, E>> Pool<I, Result<U, E>, W> {
    fn serve(&self) {
        while let Some((item, place)) = self.take_item() {
            let result = Error::catch(|| Ok((self.work)(item))).unwrap_or_else(|panic| Err(panic.into()));
            // Nobody waits for it if the stream was dropped.
            let _ = place.send(result);
        }
    }

    /// Waits while the results are too far ahead of their reader. `None` once the items or the reader are gone.
    fn take_item(&self) -> Option<Job<I::Item, Result<U, E>>> {
        let mut queue = self.queue.lock();
        let item = queue.items.next()?;
        let (place, result) = mpsc::sync_channel(1);
        queue.results.send(result).ok()?;
        Some((item, place))
    }
}

/// `map` for results that are all wanted at once.
pub fn collect<T: Sync, U: Send>(
    width: usize,
    items: &[T],
    work: impl Fn(&T) -> Result<U> + Send + Sync,
) -> Result<Vec<U>> {
    // Handing over one item at a time would cost more than many an item does.
    let items_per_part = (items.len() / (8 * width.max(1))).clamp(1, 64);
    let work_on_part = |part: &[T]| part.iter().map(&work).collect::<Result<Vec<U>>>();
    std::thread::scope(|scope| {
        let mut all = Vec::with_capacity(items.len());
        for part in map(scope, width, items.chunks(items_per_part), work_on_part) {
            all.extend(part?);
        }
        Ok(all)
    })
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
    fn without_threads_the_caller_does_all_the_work() {
        for width in [0, 3] {
            let sum: u64 = std::thread::scope(|scope| map_unordered(scope, width, 1..=100, |n| 2 * n).iter().sum());
            assert_eq!(sum, 10_100);
        }
    }

    #[test]
    fn a_panic_becomes_an_error_and_ends_an_endless_stream() {
        let work = |number: u64| if number == 5 { std::panic::resume_unwind(Box::new("five")) } else { Ok(number) };
        let result: Result<Vec<_>> = std::thread::scope(|scope| map(scope, 3, 0.., work).collect());
        assert_eq!(result, Err(Error::Internal("five".into())));
    }
}
