//! Carries out one request.

use super::{Service, events, policies};
use crate::catalog::Scope;
use crate::compact::{Compactor, Job};
use crate::model::{Cancel, Claim, Error, Kind, Result, Status, Work};

/// How often a request is planned anew when other commits get in its way.
const TRIES: usize = 5;

impl Service {
    pub(super) fn work(&self, claim: Claim, work: &Work, cancel: Cancel) -> Result<()> {
        let mut catalog = self.open(&cancel)?;
        catalog.claim = Some(claim);
        let compactor = Compactor::new(catalog, self.options.clone(), cancel)?;
        let mut conflict = String::new();
        for _ in 0..TRIES {
            let table = compactor.all_tables(&Scope::default())?.into_iter().find(|table| table.id == work.table);
            let table =
                table.ok_or_else(|| Error::Lake(format!("table {}.{} has been dropped", work.schema, work.name)))?;
            let settings = compactor.catalog.stored_policies(compactor.cancel())?.of(table.id);
            let job = Job {
                policy: &*policies::of(work, &table, &settings)?,
                partition: work.partition.as_ref(),
                dry_run: false,
                most_files: None,
                settle: work.due.is_none() && work.kind == Kind::Minor,
            };
            let outcomes = compactor.compact(&table, &job)?;
            events::outcomes(&self.connection, &self.attachment.name, &outcomes);
            let reason = |status| Some(outcomes.iter().find(|outcome| outcome.status == status)?.reason.clone());
            match (reason(Status::Failed), reason(Status::Conflict)) {
                (Some(failure), _) => return Err(Error::Lake(failure)),
                (None, Some(reason)) => conflict = reason,
                (None, None) => return Ok(()),
            }
        }
        Err(Error::Lake(format!("it gave way to other commits {TRIES} times: {conflict}")))
    }
}
