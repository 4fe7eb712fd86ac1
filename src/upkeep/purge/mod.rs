//! Erases deleted values. A purge flushes every inlined row and rewrites every file that has deletes, so that the
//! values are left only in files which expiry and clean-up then take. Last it narrows the tables' bounds.

pub mod bounds;
mod narrow;
pub mod records;
pub mod retained;

use crate::model::Settings;

/// The settings to compact by: under `purge`, a single deleted row or a dropped column makes its file due for a major
/// compaction.
pub fn for_compaction(settings: Settings) -> Settings {
    if !settings.purge {
        return settings;
    }
    Settings { major: true, delete_threshold: 0.0, ..settings }
}
