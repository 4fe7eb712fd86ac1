//! Tells the errors that another transaction causes from those that no retry can mend.
//!
//! DuckDB's C API gives PostgreSQL's and SQLite's errors only as text. A message may quote paths and names,
//! which can hold any word. So only the start of the database's own cause is looked at.

use crate::model::{Contention, Error};

/// How each database begins the causes that can pass.
const CAUSES: [(&str, Contention); 15] = [
    // DuckLake
    ("Exceeded the maximum retry count", Contention::IdTaken),
    ("Transaction conflict", Contention::Conflict),
    // DuckDB
    ("Duplicate key \"", Contention::IdTaken),
    ("PRIMARY KEY or UNIQUE constraint violation", Contention::IdTaken),
    ("Conflict on ", Contention::Conflict),
    ("Catalog write-write conflict", Contention::Conflict),
    ("write-write conflict on key", Contention::Conflict),
    ("Attempting to modify table ", Contention::Conflict),
    // PostgreSQL
    ("duplicate key value violates unique constraint", Contention::IdTaken),
    ("canceling statement due to lock timeout", Contention::Lock),
    ("deadlock detected", Contention::Lock),
    ("could not serialize access", Contention::Conflict),
    // SQLite
    ("UNIQUE constraint failed", Contention::IdTaken),
    ("database is locked", Contention::Lock),
    ("database table is locked", Contention::Lock),
];

/// Makes an error of the catalog database, or of one of DuckLake's own functions, `Busy` if it can pass.
pub fn classify(error: Error) -> Error {
    let Error::Database(message) = error else { return error };
    match contention_in(&message) {
        Some(kind) => Error::busy(kind, message),
        None => Error::Database(message),
    }
}

/// A message is a chain such as `TransactionContext Error: Failed to commit: <cause>`.
fn contention_in(message: &str) -> Option<Contention> {
    for link in message.lines().flat_map(|line| line.split(": ")) {
        for (start, kind) in CAUSES {
            if link.trim_start().starts_with(start) {
                return Some(kind);
            }
        }
        // From the first quotation mark on, the text may be the user's.
        if link.contains(['"', '\'']) {
            return None;
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn contention_in(message: &str) -> Option<Contention> {
        super::contention_in(&Error::database(message.into()).to_string())
    }

    #[test]
    fn each_databases_lost_races_and_locks_can_pass() {
        use Contention::{Conflict, IdTaken, Lock};
        for (kind, message) in [
            (IdTaken, "Constraint Error: Duplicate key \"snapshot_id: 0\" violates primary key constraint."),
            (IdTaken, "TransactionContext Error: Failed to commit: PRIMARY KEY or UNIQUE constraint violation: \"7\""),
            (Conflict, "TransactionContext Error: Conflict on tuple deletion!"),
            (IdTaken, "Failed to copy data: ERROR:  duplicate key value violates unique constraint \"pkey\"\nDETAIL:"),
            (Lock, "Failed to prepare query \"FROM \"a\".b\": ERROR:  canceling statement due to lock timeout\nLINE 1"),
            (Lock, "Failed to prepare COPY \"COPY \"a\".b\": ERROR:  canceling statement due to lock timeout"),
            (Conflict, "Failed to commit: Failed to commit DuckLake transaction.\nTransaction conflict - attempting"),
            (IdTaken, "Invalid Error: UNIQUE constraint failed: ducklake_snapshot.snapshot_id"),
            (
                Lock,
                "TransactionContext Error: Failed to commit: Failed to execute query \"COMMIT\": database is locked",
            ),
            (Lock, "Failed to prepare query \"select 1\": database is locked\n\nLINE 1: FROM f('\": ')"),
        ] {
            assert_eq!(contention_in(message), Some(kind), "{message}");
        }
    }

    #[test]
    fn no_name_makes_another_error_pass() {
        let whole_causes = CAUSES.map(|(start, _)| format!("a: {start}"));
        for name in whole_causes.iter().map(String::as_str).chain(["unique_users", "conflicts", "deadlock"]) {
            for message in [
                format!("Binder Error: Failed to find attached database \"{name}\""),
                format!("Failed to execute query \"INSERT INTO \"{name}\".t\": ERROR:  permission denied for table t"),
                format!("Failed to execute query \"SELECT 1\": ERROR:  schema \"{name}\" does not exist"),
                format!("IO Error: Cannot open file '/{name}/lake.db': No such file or directory"),
            ] {
                assert_eq!(contention_in(&message), None, "{message}");
            }
        }
    }
}
