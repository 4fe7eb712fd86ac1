//! Makes work, and takes it through a queue.

use std::collections::BTreeSet;
use std::time::Duration;

use lake_compactor::model::{Claim, Error, Kind, PartitionFilter, Queue, Result, Table, TableId, Work};
use lake_compactor::service::queue::{self, Claimant};

pub const MINUTE: Duration = Duration::from_secs(60);
pub const DAY: Duration = Duration::from_secs(24 * 3600);
pub const INSTANT: Duration = Duration::from_micros(1);

/// As the initiator would ask for it.
pub fn work(table: i64) -> Work {
    Work { due: Some("due".into()), ..Work::on(&Table { id: TableId(table), ..Table::default() }, Kind::Minor) }
}

pub fn within(partition: &str) -> Work {
    Work { partition: PartitionFilter::parse(partition).ok(), ..work(1) }
}

pub fn worker(name: &str) -> Claimant {
    Claimant { name: name.into(), pool: None, timeout: MINUTE }
}

pub fn wait(queue: &mut Queue, span: Duration) {
    queue.now = queue.now.plus(span);
}

pub fn failure() -> Result<()> {
    Err(Error::Lake("broken".into()))
}

pub fn take(queue: &mut Queue, claimant: &Claimant) -> Option<Claim> {
    queue::claim(queue, claimant, &BTreeSet::new()).map(|claimed| claimed.claim)
}

pub fn start(queue: &mut Queue, work: Work) -> Claim {
    queue::add(queue, work);
    take(queue, &worker("a")).unwrap()
}

pub fn run(queue: &mut Queue, work: Work, result: Result<()>) {
    let claim = start(queue, work);
    if result.is_ok() {
        commit(queue, &claim);
    }
    assert!(queue::finish(queue, &claim, &result).is_some());
}

pub fn commit(queue: &mut Queue, claim: &Claim) {
    queue.requests.iter_mut().find(|request| request.is_held_by(claim)).unwrap().totals.files_in += 2;
}
