//! How a call rewrites and commits, whatever it has chosen to compact.

use crate::model::{PolicyOwner, Progress, Resolver, Settings, TableId};
use crate::rewrite::{Execution, Limits};

#[derive(Clone, Debug)]
pub struct Options {
    pub limits: Limits,
    pub resolver: Resolver,
    /// The caller's settings, as the table options that they override.
    pub overrides: Vec<(String, String)>,
    pub progress: Progress,
}

impl Options {
    /// The call's arguments or their defaults, for the settings that cannot be stored.
    pub fn of_call(&self) -> Settings {
        self.resolver.arguments.or_defaults()
    }

    pub(super) fn settings(&self, table: TableId) -> Settings {
        self.resolver.at(PolicyOwner::Table(table))
    }

    /// For a task of this table that runs alone, and whose writes nobody counts.
    pub(super) fn execution(&self, table: TableId) -> Execution<'static> {
        let Settings { verify, check_pages, .. } = self.settings(table);
        Execution { verify, check_pages, ..Execution::default() }
    }
}
