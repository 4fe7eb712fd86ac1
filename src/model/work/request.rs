//! A request for a compaction, from the moment it is queued until it leaves the history.

use serde::{Deserialize, Serialize};

use crate::model::{Kind, PartitionFilter, RequestId, SnapshotId, Table, TableId, Timestamp};

/// Where a request is on its way through the queue. The names are those of Hive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Initiated,
    Working,
    ReadyForCleaning,
    Succeeded,
    Failed,
    Aborted,
}

impl State {
    pub const ALL: [Self; 6] =
        [Self::Initiated, Self::Working, Self::ReadyForCleaning, Self::Succeeded, Self::Failed, Self::Aborted];
    /// Those of a request that is still to be compacted.
    pub const OPEN: [Self; 2] = [Self::Initiated, Self::Working];

    pub fn name(self) -> &'static str {
        match self {
            Self::Initiated => "initiated",
            Self::Working => "working",
            Self::ReadyForCleaning => "ready for cleaning",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Aborted => "aborted",
        }
    }

    /// Whether it waits or is being worked on.
    pub fn is_open(self) -> bool {
        Self::OPEN.contains(&self)
    }
}

/// What is asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub table: TableId,
    /// The names at the time of the request. The work follows the id through a rename.
    pub schema: String,
    pub name: String,
    /// `None` for the whole table.
    pub partition: Option<PartitionFilter>,
    pub kind: Kind,
    pub pool: Option<String>,
    /// The initiator's reason, or `None` for a request made by hand.
    pub due: Option<String>,
    /// The snapshot of the newest rows that the initiator found due.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub newest_write: Option<SnapshotId>,
    /// Whether to leave out the major compactions that are due, since those keep failing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub merges_only: bool,
}

impl Work {
    /// By hand, on the whole table, and for workers without a pool.
    pub fn on(table: &Table, kind: Kind) -> Self {
        Self {
            table: table.id,
            schema: table.schema.clone(),
            name: table.name.clone(),
            partition: None,
            kind,
            pool: None,
            due: None,
            newest_write: None,
            merges_only: false,
        }
    }

    /// Whether the two may take the same files.
    pub fn overlaps(&self, other: &Self) -> bool {
        if self.table != other.table {
            return false;
        }
        match (&self.partition, &other.partition) {
            (Some(one), Some(other)) => !one.excludes(other),
            _ => true,
        }
    }
}

impl std::fmt::Display for Work {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} compaction of {}.{}", self.kind.name(), self.schema, self.name)?;
        if let Some(partition) = &self.partition {
            write!(f, " ({partition})")?;
        }
        Ok(())
    }
}

/// One worker's hold on a request. A takeover makes a new one, and the old one then counts for nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub request: RequestId,
    pub worker: String,
    pub since: Timestamp,
}

/// What has been committed for a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub files_in: u64,
    pub files_out: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
    /// Files that no snapshot needs any more, and that wait for the cleaner.
    pub freed: u64,
}

/// Work in the queue, with all that has happened to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub id: RequestId,
    pub work: Work,
    pub state: State,
    /// The latest one.
    pub claim: Option<Claim>,
    /// Past this, its worker counts as dead. Each heartbeat moves it.
    pub lease: Timestamp,
    pub takeovers: u64,
    pub queued: Timestamp,
    pub ended: Option<Timestamp>,
    pub cleaned: Option<Timestamp>,
    pub totals: Totals,
    /// Why it failed or was withdrawn, or why it went back in the queue.
    pub error: Option<String>,
    /// Whether nothing failed but missing or damaged files, which were set aside.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed_on_files: bool,
}

impl Request {
    pub fn end(&mut self, state: State, error: Option<String>, now: Timestamp) {
        self.state = state;
        self.error = error;
        self.ended = Some(now);
    }

    pub fn is_held_by(&self, claim: &Claim) -> bool {
        self.state == State::Working && self.claim.as_ref() == Some(claim)
    }
}

/// The requests in some states, as one transaction sees them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Queue {
    /// By the catalog database's clock, which all machines share.
    pub now: Timestamp,
    pub last_id: RequestId,
    /// By id.
    pub requests: Vec<Request>,
}
