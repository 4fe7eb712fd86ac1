//! Limits on a call's bytes and time: which tasks they leave room for, and how writers are held to them.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::forecast;
use crate::model::size::show;
use crate::model::{Cancel, Error, Outcome, Status, Task};
use crate::rewrite::OnWrite;

/// A group counts as this many times its forecast, so that `max_bytes` holds where the forecast is low.
const MARGIN: f64 = 1.15;
/// A throttled call that has been idle may catch up by this much.
const BURST: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Budget {
    pub max_bytes: Option<u64>,
    /// No group starts after it. Those under way finish.
    pub max_duration: Option<Duration>,
    pub max_bytes_per_second: Option<u64>,
}

impl Budget {
    /// The most that the call may write, also by its rate and its time together.
    pub(super) fn bytes(&self) -> Option<u64> {
        let paced = self.max_bytes_per_second.zip(self.max_duration);
        paced.map(|(rate, span)| (rate as f64 * span.as_secs_f64()) as u64).into_iter().chain(self.max_bytes).min()
    }

    /// After each row group, a writer stops if the call has passed its bytes, and waits until it is back at its rate.
    pub(super) fn enforce(self, on_write: &mut Box<OnWrite<'static>>, cancel: Cancel) {
        let start = OnceLock::new();
        let spent = Mutex::new((0, Duration::ZERO));
        let before = std::mem::replace(on_write, Box::new(|_, _| Ok(())));
        *on_write = Box::new(move |rows, bytes| {
            before(rows, bytes)?;
            let mut spent = spent.lock();
            spent.0 += bytes;
            if let Some(most) = self.bytes().filter(|&most| spent.0 > most) {
                let cause = format!("it was stopped, as the call had written its budget of {}", show(most));
                return Err(Error::Deferred(cause));
            }
            let Some(rate) = self.max_bytes_per_second else { return Ok(()) };
            let start = start.get_or_init(Instant::now);
            let paid_until = start.elapsed().saturating_sub(BURST).max(spent.1)
                + Duration::from_secs_f64(bytes as f64 / rate as f64);
            spent.1 = paid_until;
            drop(spent);
            cancel.sleep(paid_until.saturating_sub(start.elapsed()))
        });
    }
}

/// Cuts the tasks that no call could afford whole. A part is forecast less well, and so gets a second margin.
pub fn cut_down(tasks: &mut [Task], budget: u64, fewest_inputs: usize, outcomes: &mut Vec<Outcome>) {
    for task in tasks.iter_mut().filter(|task| task.forecast as f64 * MARGIN > budget as f64) {
        let cut = forecast::cut(task, (budget as f64 / MARGIN / MARGIN) as u64, fewest_inputs);
        outcomes.extend((cut > 0).then(|| deferred(task, cut, "the group is larger than the call's budget")));
    }
}

/// Takes tasks in order, passing over those that no longer fit.
pub fn keep_affordable(tasks: &mut Vec<Task>, budget: u64, outcomes: &mut Vec<Outcome>) {
    let mut left = budget;
    tasks.retain(|task| {
        let rest = left.checked_sub((task.forecast as f64 * MARGIN) as u64);
        left = rest.unwrap_or(left);
        if rest.is_none() {
            let (needed, budget) = (show(task.forecast), show(budget));
            let cause = format!("about {needed} more do not fit in this call's budget of {budget}");
            outcomes.push(deferred(task, task.inputs.len(), &cause));
        }
        rest.is_some()
    });
}

pub fn deferred(task: &Task, files: usize, cause: &str) -> Outcome {
    let reason = format!("{cause}; {files} file(s) are still due: {}", task.reason);
    Outcome::new(&task.definition.table, &task.partition, Status::Skipped, reason)
}
