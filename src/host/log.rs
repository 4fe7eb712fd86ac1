//! Writes to `duckdb_logs`.

use super::connection::Connection;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Level {
    Info,
    Warning,
}

impl Connection {
    /// One entry for each message, with the type `lake_compactor`.
    pub fn log(&self, level: Level, messages: impl IntoIterator<Item = String>) {
        let lines: Vec<_> = messages.into_iter().map(|message| message.replace(['\n', '\0'], " ")).collect();
        if lines.is_empty() {
            return;
        }
        let level = match level {
            Level::Info => "info",
            Level::Warning => "warning",
        };
        let sql = format!(
            "SELECT system.main.write_log(line, level := '{level}', scope := 'database', log_type := 'lake_compactor')
             FROM unnest(string_split($1, chr(10))) lines(line)"
        );
        // A log that cannot be written must not undo the work that it is about.
        let _ = self.execute(&sql, &[lines.join("\n").into()]);
    }
}
