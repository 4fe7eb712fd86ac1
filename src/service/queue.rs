//! How requests move from state to state. Pure functions of a queue, which brings the time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::model::{Claim, Error, Queue, Request, RequestId, Result, State, TableId, Timestamp, Totals, Work};

/// A request whose workers have died this often is taken to be what kills them.
const MOST_DEATHS: u64 = 3;

/// A process that takes requests.
#[derive(Clone, Debug)]
pub struct Claimant {
    pub name: String,
    pub pool: Option<String>,
    /// How long it may stay silent before it counts as dead.
    pub timeout: Duration,
}

/// A request that has just been taken.
#[derive(Clone, Debug)]
pub struct Claimed {
    pub claim: Claim,
    pub work: Work,
}

/// Queues work, unless the same is already waiting. Either way it gives the request.
pub fn add(queue: &mut Queue, work: Work) -> Request {
    if let Some(same) = queue.requests.iter().find(|other| other.state == State::Initiated && other.work == work) {
        return same.clone();
    }
    queue.last_id.0 += 1;
    let request = Request {
        id: queue.last_id,
        work,
        state: State::Initiated,
        claim: None,
        lease: Timestamp::default(),
        takeovers: 0,
        queued: queue.now,
        ended: None,
        cleaned: None,
        totals: Totals::default(),
        error: None,
        failed_on_files: false,
    };
    queue.requests.push(request.clone());
    request
}

/// Ends an open request at the wish of a user.
pub fn abort(queue: &mut Queue, id: RequestId) -> Result<Request> {
    let request = queue.requests.iter_mut().find(|request| request.id == id).ok_or_else(|| unknown(id))?;
    if !request.state.is_open() {
        let state = request.state.name();
        return Err(Error::argument("id", format!("request {id} has already ended: its state is '{state}'")));
    }
    request.end(State::Aborted, None, queue.now);
    Ok(request.clone())
}

/// The error for an id that no request has.
pub fn unknown(id: RequestId) -> Error {
    Error::argument("id", format!("there is no request {id}; show_compactions lists them"))
}

/// Puts the requests of dead workers back in the queue, or fails them, and gives them.
pub fn reclaim(queue: &mut Queue) -> Vec<Request> {
    let mut reclaimed = Vec::new();
    for request in &mut queue.requests {
        if request.state != State::Working || request.lease >= queue.now {
            continue;
        }
        request.takeovers += 1;
        request.state = State::Initiated;
        if request.takeovers >= MOST_DEATHS {
            let error = format!("{MOST_DEATHS} workers in a row stopped sending heartbeats while on it");
            request.end(State::Failed, Some(error), queue.now);
        }
        reclaimed.push(request.clone());
    }
    reclaimed
}

/// Takes the oldest request of the claimant's pool whose files no other worker is on.
pub fn claim(queue: &mut Queue, claimant: &Claimant, passed_over: &BTreeSet<RequestId>) -> Option<Claimed> {
    let working: Vec<_> = queue.requests.iter().filter(|request| request.state == State::Working).collect();
    let place = queue.requests.iter().position(|request| {
        request.state == State::Initiated
            && !passed_over.contains(&request.id)
            && pool(&request.work.pool) == pool(&claimant.pool)
            && !working.iter().any(|other| other.work.overlaps(&request.work))
    })?;
    let request = &mut queue.requests[place];
    let claim = Claim { request: request.id, worker: claimant.name.clone(), since: queue.now };
    request.state = State::Working;
    request.lease = queue.now.plus(claimant.timeout);
    request.claim = Some(claim.clone());
    request.error = None;
    Some(Claimed { claim, work: request.work.clone() })
}

/// As in Hive, no pool is the one named `default`.
fn pool(name: &Option<String>) -> &str {
    name.as_deref().unwrap_or("default")
}

/// Brings the initiator's waiting requests in line with the policies, and gives those that it withdrew. `pools` has
/// the tables that it may still queue, and is newer than the requests up to `last`.
pub fn revise(queue: &mut Queue, last: RequestId, pools: &BTreeMap<TableId, Option<String>>) -> Vec<Request> {
    let mut withdrawn = Vec::new();
    for request in &mut queue.requests {
        if request.id > last || request.state != State::Initiated || request.work.due.is_none() {
            continue;
        }
        if let Some(pool) = pools.get(&request.work.table) {
            request.work.pool.clone_from(pool);
        } else {
            let error = "the table was dropped, or its compaction was turned off";
            request.end(State::Aborted, Some(error.into()), queue.now);
            withdrawn.push(request.clone());
        }
    }
    withdrawn
}

/// Says whether the claim still holds. To spare the catalog, the lease moves only once a quarter of it has passed.
pub fn heartbeat(queue: &mut Queue, claim: &Claim, timeout: Duration) -> bool {
    let now = queue.now;
    let Some(request) = held(queue, claim) else { return false };
    if request.lease.since(now) <= timeout - timeout / 4 {
        request.lease = now.plus(timeout);
    }
    true
}

/// Records how the work ended, if the claim still holds. Work that was interrupted or put off goes back in the queue,
/// and so is no failure to back off from.
pub fn finish(queue: &mut Queue, claim: &Claim, result: &Result<()>) -> Option<Request> {
    let now = queue.now;
    let request = held(queue, claim)?;
    match result {
        Err(Error::Interrupted) => put_back(request, None),
        Err(Error::Deferred(cause)) => put_back(request, Some(cause.clone())),
        Err(error) => {
            request.failed_on_files = matches!(error, Error::File { .. });
            request.end(State::Failed, Some(error.to_string()), now);
        }
        Ok(()) if request.totals.freed > 0 => request.end(State::ReadyForCleaning, None, now),
        Ok(()) if request.work.due.is_some() && request.totals.files_in == 0 => {
            let error = "it compacted nothing: its files were no longer due, or would have become no fewer";
            request.end(State::Aborted, Some(error.into()), now);
        }
        Ok(()) => request.end(State::Succeeded, None, now),
    }
    Some(request.clone())
}

fn put_back(request: &mut Request, cause: Option<String>) {
    request.state = State::Initiated;
    request.claim = None;
    request.error = cause;
}

fn held<'a>(queue: &'a mut Queue, claim: &Claim) -> Option<&'a mut Request> {
    queue.requests.iter_mut().find(|request| request.is_held_by(claim))
}
