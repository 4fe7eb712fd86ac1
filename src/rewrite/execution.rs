//! How one task is executed.

use crate::model::Result;

/// Told the rows and the bytes of each row group that is written. It may sleep, and its error ends the task.
pub type OnWrite<'a> = dyn Fn(u64, u64) -> Result<()> + Send + Sync + 'a;

#[derive(Clone, Copy)]
pub struct Execution<'a> {
    /// The tasks that run at once, this one included. They share the threads and the memory.
    pub beside: usize,
    pub verify: bool,
    pub check_pages: bool,
    pub on_write: &'a OnWrite<'a>,
}

impl Default for Execution<'_> {
    fn default() -> Self {
        Self { beside: 1, verify: false, check_pages: false, on_write: &|_, _| Ok(()) }
    }
}
