//! What a purge asks of compaction.

use crate::model::PolicySettings;

/// The settings to compact by: under `purge`, a single deleted row makes its file due for a major compaction.
pub fn for_compaction(settings: PolicySettings) -> PolicySettings {
    if settings.purge != Some(true) {
        return settings;
    }
    PolicySettings { major: Some(true), delete_threshold: Some(0.0), ..settings }
}
