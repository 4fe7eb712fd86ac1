//! The one error type. A message names the object, the cause and, where there is one, the way out.

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whatever can go wrong. Its text is what the user reads.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("{name}: {problem}")]
    Argument { name: String, problem: String },
    /// The lake, or something in it, cannot be compacted as it is.
    #[error("{0}")]
    Lake(String),
    /// DuckDB or the catalog database refused a statement.
    #[error("{0}")]
    Database(String),
    /// Another transaction was in the way. Only this error is worth a retry.
    #[error("{cause}")]
    Busy { kind: Contention, cause: String },
    /// Bytes that break their format or one of our limits. `in_file` adds whose they are.
    #[error("{0}")]
    Format(String),
    #[error("file '{path}': {cause}")]
    File { path: String, cause: String, fault: FileFault },
    /// An input holds a field that the task's columns lack, or holds it at a later type. A new plan can mend that.
    #[error(
        "file '{path}': it holds column '{column}' as a later schema has it, which this plan would lose; plan again"
    )]
    LaterSchema { path: String, column: String, field_id: i64 },
    /// Why a lost output of a compaction can never be written again.
    #[error("it cannot be rebuilt, as {0}")]
    CannotRebuild(String),
    /// Work that was given up for now, which is no failure.
    #[error("{0}")]
    Deferred(String),
    #[error("interrupted")]
    Interrupted,
    #[error("internal error in lake_compactor, please report it: {0}")]
    Internal(String),
}

/// Whose fault it is that a file cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileFault {
    /// Storage gave or took no bytes. The file may be missing, or only out of reach.
    Storage,
    Other,
}

/// How another transaction was in the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contention {
    /// It took the id of our snapshot or of one of our rows first.
    IdTaken,
    /// It held a lock for longer than we wait.
    Lock,
    /// It changed a row or a table that we change too.
    Conflict,
}

impl Error {
    pub fn busy(kind: Contention, cause: impl Into<String>) -> Self {
        Self::Busy { kind, cause: cause.into() }
    }

    pub fn argument(name: &str, problem: impl Into<String>) -> Self {
        Self::Argument { name: name.into(), problem: problem.into() }
    }

    /// What DuckDB says, less the statement that failed, and less any password: its errors about PostgreSQL quote the
    /// connection string.
    pub fn database(message: String) -> Self {
        Self::Database(super::secrets::hide(&without_statement(&message)))
    }

    pub fn format(problem: impl Into<String>) -> Self {
        Self::Format(problem.into())
    }

    pub fn file(path: &str, cause: impl ToString) -> Self {
        Self::File { path: path.into(), cause: cause.to_string(), fault: FileFault::Other }
    }

    pub fn storage(path: &str, cause: impl ToString) -> Self {
        Self::File { path: path.into(), cause: cause.to_string(), fault: FileFault::Storage }
    }

    /// Whether storage gave a file's bytes, and they were wrong.
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::File { fault: FileFault::Other, .. })
    }

    /// Names the file that a format error was found in.
    pub fn in_file(self, path: &str) -> Self {
        match self {
            Self::Format(cause) => Self::file(path, cause),
            other => other,
        }
    }

    /// Any error as an `Error::File`, with this path unless it has one.
    pub fn about_file(self, path: &str) -> Self {
        match self {
            Self::File { .. } => self,
            other => Self::file(path, other),
        }
    }

    /// Runs `work`, and turns a panic in it into an error.
    pub fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            let formatted = panic.downcast_ref::<String>().map(String::as_str);
            let literal = panic.downcast_ref::<&str>().copied();
            Err(Self::Internal(formatted.or(literal).unwrap_or("a panic without a message").into()))
        })
    }
}

/// DuckDB ends a message with the place in the statement. Its PostgreSQL and SQLite extensions quote the whole
/// statement, as in `Failed to execute query "<statement>": <cause>`.
fn without_statement(message: &str) -> String {
    let message = message.split_once("\nLINE ").map_or(message, |(before, _)| before).trim_end();
    if let Some((before, rest)) = message.split_once('"')
        && (before.ends_with(" query ") || before.ends_with(" COPY "))
        && let Some((_, cause)) = rest.rsplit_once("\": ERROR: ").or_else(|| rest.rsplit_once("\": "))
    {
        return format!("{}: {}", before.trim_end(), cause.trim_start());
    }
    message.into()
}
