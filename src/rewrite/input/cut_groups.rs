//! What the pieces of a row group share where it is cut, so that each of its bytes is read once.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::reader::Window;
use crate::model::Result;
use crate::parquet::PageMap;

struct SharedWindow {
    row_group: usize,
    window: Window,
    /// Of the pieces that have not asked for it yet.
    rows_left: u64,
}

/// Of one file.
#[derive(Default)]
pub struct CutGroups {
    windows: Mutex<Vec<SharedWindow>>,
    /// By row group and column.
    page_maps: Mutex<HashMap<(usize, usize), Arc<PageMap>>>,
}

impl CutGroups {
    /// The bytes of a row group of `all_rows`, for a piece that has `rows` of them. The first to ask reads them.
    pub fn window(
        &self,
        row_group: usize,
        all_rows: u64,
        rows: u64,
        read: impl FnOnce() -> Result<Window>,
    ) -> Result<Window> {
        let mut windows = self.windows.lock();
        if let Some(shared) = windows.iter_mut().find(|shared| shared.row_group == row_group) {
            shared.rows_left = shared.rows_left.saturating_sub(rows);
            let window = shared.window.clone();
            windows.retain(|shared| shared.rows_left > 0);
            return Ok(window);
        }
        // A piece whose rows are all dropped never asks, so earlier row groups must not wait for it.
        windows.retain(|shared| shared.row_group + 1 == row_group);
        let window = read()?;
        windows.push(SharedWindow { row_group, window: window.clone(), rows_left: all_rows - rows });
        Ok(window)
    }

    pub fn page_map(
        &self,
        row_group: usize,
        column: usize,
        make: impl FnOnce() -> Result<PageMap>,
    ) -> Result<Arc<PageMap>> {
        let mut page_maps = self.page_maps.lock();
        if let Some(known) = page_maps.get(&(row_group, column)) {
            return Ok(Arc::clone(known));
        }
        let made = Arc::new(make()?);
        page_maps.insert((row_group, column), Arc::clone(&made));
        Ok(made)
    }
}
