//! The step that deletes the rows which are older than `expire_rows_after`.

use std::collections::BTreeMap;
use std::time::Duration;

use super::flush::{flush_alone, flush_of};
use super::report::{Report, Step, StepStatus};
use super::rules::{Caller, Rules};
use crate::compact::Compactor;
use crate::model::{Error, Result, RowLimit, Settings, Status, Table, Timestamp, span};

/// How often a table is planned, where other commits take its files first.
const MOST_PLANS: usize = 3;
/// A compactor moves the limit on in steps of at most this, so that it does not commit in every round.
const LONGEST_STEP: Duration = Duration::from_secs(3600);

/// Only a table with one of the two settings has a report.
pub fn run(
    compactor: &Compactor,
    tables: &[Table],
    rules: &Rules,
    dry_run: bool,
    now: Timestamp,
) -> Result<Vec<Report>> {
    let mut reports = Vec::new();
    for table in tables.iter().filter(|table| rules.looks_after(table)) {
        let Settings { expire_rows_by, expire_rows_after, .. } = rules.settings(Some(table.id));
        let lacking = match (expire_rows_by, expire_rows_after) {
            (None, None) => continue,
            (None, Some(_)) => "expire_rows_by",
            (Some(_), None) => "expire_rows_after",
            (Some(column), Some(age)) => {
                let expiry = TableExpiry { compactor, table, rules, column, age, dry_run, now };
                if let Err(error) = Error::catch(|| expiry.run(&mut reports)) {
                    reports.push(Report::of_error(Step::ExpireRows, Some(table), error)?);
                }
                continue;
            }
        };
        let reason = format!("no row expires without {lacking}");
        reports.push(Report::new(Step::ExpireRows, Some(table), StepStatus::Skipped, reason));
    }
    Ok(reports)
}

struct TableExpiry<'a> {
    compactor: &'a Compactor,
    table: &'a Table,
    rules: &'a Rules,
    column: String,
    age: Duration,
    dry_run: bool,
    now: Timestamp,
}

impl TableExpiry<'_> {
    fn run(&self, reports: &mut Vec<Report>) -> Result<()> {
        let Self { compactor, table, dry_run, .. } = *self;
        let (catalog, cancel) = (&compactor.catalog, compactor.cancel());
        let mut listing = catalog.list(table, cancel)?;
        let limit = RowLimit::new(&listing.definition, &self.column, self.age, self.counted_from())?;

        let mut inlined = catalog.expired_inlined_rows(&listing, &limit, cancel)?;
        let mut rows: u64 = inlined.iter().map(|rows| rows.row_ids.len() as u64).sum();
        if rows > 0 && !dry_run {
            let flush = flush_of(table, self.rules, format!("{rows} inlined row(s) have expired"));
            reports.extend(flush_alone(compactor, std::slice::from_ref(table), BTreeMap::from([(table.id, flush)]))?);
            listing = catalog.list(table, cancel)?;
            // What the flush has to leave is deleted where it is.
            inlined = catalog.expired_inlined_rows(&listing, &limit, cancel)?;
            rows = inlined.iter().map(|rows| catalog.expire_inlined_rows(table, rows, cancel)).sum::<Result<_>>()?;
        }

        let mut ends = Vec::new();
        for plans in 1..=MOST_PLANS {
            let outcomes = compactor.expire_rows(&listing, &limit, dry_run)?;
            rows += outcomes.iter().map(|outcome| outcome.rows).sum::<u64>();
            if plans < MOST_PLANS && outcomes.iter().any(|outcome| outcome.status == Status::Conflict) {
                listing = catalog.list(table, cancel)?;
                continue;
            }
            for outcome in outcomes {
                ends.extend(outcome.ends);
                match outcome.status {
                    Status::Conflict => reports.push(self.report(StepStatus::Conflict, outcome.reason)),
                    Status::Failed => reports.push(self.report(StepStatus::Failed, outcome.reason)),
                    _ => {}
                }
            }
            break;
        }

        let status = match rows {
            0 => StepStatus::Skipped,
            _ if dry_run => StepStatus::Planned,
            _ => StepStatus::Expired,
        };
        let reason = format!("{rows} row(s) are older than {} by '{}'", span::show(self.age), limit.column.name);
        let mut report = Report { ends, ..self.report(status, reason) };
        report.done.rows = rows;
        reports.push(report);
        Ok(())
    }

    /// The moment from which the rows' ages are counted.
    fn counted_from(&self) -> Timestamp {
        if self.rules.caller == Caller::ByHand {
            return self.now;
        }
        let step = (self.age / 24).min(LONGEST_STEP).as_micros().max(1) as i64;
        Timestamp(self.now.0 - self.now.0 % step)
    }

    fn report(&self, status: StepStatus, reason: String) -> Report {
        Report::new(Step::ExpireRows, Some(self.table), status, reason)
    }
}
