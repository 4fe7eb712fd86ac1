//! The queue of requests and their history. Every change also counts up one row, so of two at once only one commits.

use super::own_tables::OwnTable;
use super::replaced::REPLACED;
use crate::catalog::Catalog;
use crate::host::Value;
use crate::model::{Cancel, Claim, Error, Queue, Request, RequestId, Result, State, sql};

const REQUESTS: OwnTable = OwnTable {
    name: "lake_compactor_request",
    steps: &["CREATE TABLE {lake}.lake_compactor_request
              (id BIGINT PRIMARY KEY, state VARCHAR NOT NULL, details VARCHAR NOT NULL)"],
};

const COUNTERS: OwnTable = OwnTable {
    name: "lake_compactor_queue",
    steps: &[
        "CREATE TABLE {lake}.lake_compactor_queue (revision BIGINT NOT NULL, last_id BIGINT NOT NULL)",
        "INSERT INTO {lake}.lake_compactor_queue (revision, last_id) VALUES (0, 0)",
    ],
};

impl Catalog {
    /// Creates the tables of the queue and the cleaner, or brings them to today's format.
    pub fn prepare_queue(&self, cancel: &Cancel) -> Result<()> {
        self.patiently(cancel, |_| self.prepare_own_tables(&[&REQUESTS, &COUNTERS, &REPLACED]))
    }

    /// Runs several reads in one transaction, which saves their round trips. It may run them more than once.
    pub fn read_together<T>(&self, cancel: &Cancel, reads: impl Fn() -> Result<T>) -> Result<T> {
        self.patiently(cancel, |_| reads())
    }

    pub fn has_queue(&self, cancel: &Cancel) -> Result<bool> {
        self.patiently(cancel, |_| self.has_own_table(&REQUESTS))
    }

    /// The requests in these states. The queue must exist.
    pub fn queue(&self, states: &[State], cancel: &Cancel) -> Result<Queue> {
        self.patiently(cancel, |_| self.read_queue(states))
    }

    /// Lets `change` edit, add and remove the requests in these states, atomically. It may be called several times.
    /// Where it changes nothing, nothing is written.
    pub fn change_queue<T>(
        &self,
        states: &[State],
        cancel: &Cancel,
        change: impl Fn(&mut Queue) -> Result<T>,
    ) -> Result<T> {
        self.patiently(cancel, |_| {
            let before = self.read_queue(states)?;
            let mut after = before.clone();
            let value = change(&mut after)?;
            if after != before {
                self.write_queue(&before, &after)?;
            }
            Ok(value)
        })
    }

    /// Edits a request inside the open transaction, and fails if it has been aborted or taken over.
    pub(in crate::catalog) fn change_claimed(&self, claim: &Claim, change: impl FnOnce(&mut Request)) -> Result<()> {
        let found = self.requests_where("id = $1", &[claim.request.0.into()])?.pop();
        let mut request = found.filter(|request| request.is_held_by(claim)).ok_or(Error::Interrupted)?;
        change(&mut request);
        self.update_request(&request)
    }

    fn read_queue(&self, states: &[State]) -> Result<Queue> {
        let sql = "SELECT now() AS read_at, last_id FROM {lake}.lake_compactor_queue";
        let mut counters = self.query(sql, &[], |row| {
            Ok(Queue { now: row.get("read_at")?, last_id: RequestId(row.get("last_id")?), requests: Vec::new() })
        })?;
        let Some(mut queue) = counters.pop() else {
            return Err(Error::Lake(format!(
                "{} in the catalog of '{}' has lost its row",
                COUNTERS.name, self.lake.name
            )));
        };
        let names: Vec<_> = states.iter().map(|state| sql::text(state.name())).collect();
        queue.requests = self.requests_where(&format!("state IN ({})", names.join(", ")), &[])?;
        Ok(queue)
    }

    fn requests_where(&self, condition: &str, parameters: &[Value]) -> Result<Vec<Request>> {
        let sql = format!("SELECT id, details FROM {{lake}}.lake_compactor_request WHERE {condition} ORDER BY id");
        self.query(&sql, parameters, |row| {
            let id: i64 = row.get("id")?;
            serde_json::from_str(row.get("details")?).map_err(|cause| {
                let name = REQUESTS.name;
                let lake = &self.lake.name;
                Error::Lake(format!(
                    "row {id} of {name} in the catalog of '{lake}' cannot be read ({cause}); delete it"
                ))
            })
        })
    }

    fn write_queue(&self, before: &Queue, after: &Queue) -> Result<()> {
        let sql = "UPDATE {lake}.lake_compactor_queue SET revision = revision + 1, last_id = $1";
        self.execute(sql, &[after.last_id.0.into()])?;
        let mut old: foldhash::HashMap<_, _> = before.requests.iter().map(|request| (request.id, request)).collect();
        for request in &after.requests {
            match old.remove(&request.id) {
                Some(old) if old == request => {}
                Some(_) => self.update_request(request)?,
                None => self.execute(
                    "INSERT INTO {lake}.lake_compactor_request (id, state, details) VALUES ($1, $2, $3)",
                    &row(request)?,
                )?,
            }
        }
        if old.is_empty() {
            return Ok(());
        }
        let removed = Value::List(old.into_keys().map(|id| id.0.into()).collect());
        self.execute("DELETE FROM {lake}.lake_compactor_request WHERE id IN $1", &[removed])
    }

    fn update_request(&self, request: &Request) -> Result<()> {
        self.execute("UPDATE {lake}.lake_compactor_request SET state = $2, details = $3 WHERE id = $1", &row(request)?)
    }
}

fn row(request: &Request) -> Result<[Value; 3]> {
    let details = serde_json::to_string(request).map_err(|error| Error::Internal(error.to_string()))?;
    Ok([request.id.0.into(), request.state.name().into(), details.into()])
}
