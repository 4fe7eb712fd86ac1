//! What a purge asks of compaction.

use crate::model::Settings;

/// The settings to compact by: under `purge`, a single deleted row or a dropped column makes its file due for a major
/// compaction.
pub fn for_compaction(settings: Settings) -> Settings {
    if !settings.purge {
        return settings;
    }
    Settings { major: true, delete_threshold: 0.0, ..settings }
}
