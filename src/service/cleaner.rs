//! Removes the files that compactions have replaced, once readers have had their time.

use super::retention::Retention;
use super::{Service, events};
use crate::catalog::Catalog;
use crate::host::Level;
use crate::model::{Cancel, Error, Result, State, TableId, Timestamp};

/// Between removals of this many files, the cleaner looks again for `no_cleanup`.
const BATCH: usize = 5000;

impl Service {
    /// A table whose files cannot be removed does not hold up the others.
    pub(super) fn clean(&self, catalog: &Catalog, cancel: &Cancel) -> Result<()> {
        let (retention, now) = (self.retention(catalog, cancel)?, Timestamp::now());
        let mut result = Ok(());
        for (table, first) in catalog.first_freed(cancel)? {
            if retention.has_passed(table, first, now) {
                result = result.and(self.clean_table(catalog, table, now, cancel));
            }
        }
        catalog.forget_removed(cancel)?;
        mark_cleaned(catalog, cancel).and(result)
    }

    fn retention(&self, catalog: &Catalog, cancel: &Cancel) -> Result<Retention> {
        Ok(Retention {
            argument: self.settings.cleaner_retention,
            policies: catalog.stored_policies(cancel)?,
            delete_older_than: catalog.delete_older_than(cancel)?,
        })
    }

    fn clean_table(&self, catalog: &Catalog, table: TableId, now: Timestamp, cancel: &Cancel) -> Result<()> {
        let mut files = catalog.freed_files(table, cancel)?;
        loop {
            cancel.check()?;
            let retention = self.retention(catalog, cancel)?;
            let due: Vec<_> =
                files.extract_if(.., |file| retention.has_passed(table, file.since, now)).take(BATCH).collect();
            let Some(first) = due.first() else { return Ok(()) };
            let which = format!("{} replaced file(s), such as '{}'", due.len(), first.path);
            catalog.remove_freed(&due, cancel).map_err(|error| match error {
                Error::Interrupted => error,
                error => Error::Lake(format!("the cleaner could not remove {which}: {error}")),
            })?;
            events::note(catalog, Level::Info, format!("the cleaner removed {which}"));
        }
    }
}

fn mark_cleaned(catalog: &Catalog, cancel: &Cancel) -> Result<()> {
    let cleaned = catalog.change_queue(&[State::ReadyForCleaning], cancel, |queue| {
        let (waiting, now) = (catalog.requests_with_freed_files(cancel)?, queue.now);
        let cleaned = queue.requests.iter_mut().filter(|request| !waiting.contains(&request.id)).map(|request| {
            (request.state, request.cleaned) = (State::Succeeded, Some(now));
            request.clone()
        });
        Ok(cleaned.collect::<Vec<_>>())
    })?;
    events::changed(catalog, &cleaned);
    Ok(())
}
