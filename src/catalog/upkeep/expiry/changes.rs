//! What is left of expired snapshots in `ducklake_snapshot_changes`, so that no open transaction misses a conflict.
//!
//! A transaction first tries to commit under the id after its own snapshot's, and checks for no conflict if that id is
//! free. So an expired snapshot's row stays for as long as a transaction may try its id. After a failed try, the
//! transaction reads the entries of all later rows. So a row that goes leaves its entries in a later one.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use crate::catalog::{Catalog, Dialect, Statement};
use crate::model::{Cancel, Result, SnapshotId, TableId, sql};

const ROWS_PER_TRANSACTION: u64 = 100_000;
/// Up to so many rows, each entry stays at its own snapshot.
const ROWS_THAT_STAY_APART: usize = 32;
/// How many entries stay that name no live table, such as those of dropped ones.
const OTHER_ENTRIES: usize = 10_000;

const EXPIRED: &str = "{lake}.ducklake_snapshot_changes AS c WHERE c.snapshot_id < $1
                       AND c.snapshot_id NOT IN (SELECT snapshot_id FROM {lake}.ducklake_snapshot WHERE snapshot_id < $1)";

impl Catalog {
    /// Folds the rows of the expired snapshots before `limit` into a few.
    pub fn fold_expired_changes(&self, limit: SnapshotId, cancel: &Cancel) -> Result<()> {
        // DuckDB does not tell which transactions are open. But each takes two connections, the user's and DuckLake's.
        if self.lake.dialect == Dialect::DuckDb && self.writers_connections()?.is_none_or(|count| count > 1) {
            return Ok(());
        }
        let sql =
            "SELECT snapshot_id FROM {lake}.ducklake_snapshot_changes WHERE snapshot_id >= $1 AND snapshot_id < $2
                   ORDER BY snapshot_id LIMIT 1 OFFSET $3";
        let mut end = SnapshotId(0);
        while end < limit {
            cancel.check()?;
            let parameters = [end.0.into(), limit.0.into(), ROWS_PER_TRANSACTION.into()];
            let mut next = self.patiently(cancel, |_| self.query(sql, &parameters, |row| row.get("snapshot_id")))?;
            end = next.pop().unwrap_or(limit);
            self.with_retention_locked(cancel, || self.fold_before(end))?;
        }
        Ok(())
    }

    /// The condition that no open transaction will try a row's id. On SQLite, one that has missed a commit cannot write.
    fn is_seen_by_all(&self) -> Result<String> {
        if self.lake.dialect != Dialect::Postgres {
            return Ok("true".into());
        }
        // Every user may read these columns. Autovacuum has no user.
        let sql = "SELECT coalesce(max(greatest(age(backend_xmin), age(backend_xid))), -1) AS oldest
                   FROM pg_catalog.pg_stat_activity
                   WHERE datname = current_database() AND pid <> pg_backend_pid() AND usesysid IS NOT NULL";
        let oldest = self.query(sql, &[], |row| row.get::<i64>("oldest"))?.pop().unwrap_or(i32::MAX.into());
        Ok(format!("age(c.xmin) NOT BETWEEN 0 AND {oldest}"))
    }

    fn fold_before(&self, end: SnapshotId) -> Result<()> {
        let rows = format!("{EXPIRED} AND {}", self.is_seen_by_all()?);
        let mut latest = LatestEntries::default();
        let sql = format!(
            "SELECT coalesce(changes_made, '') AS changes, max(snapshot_id) AS latest FROM {rows} GROUP BY changes_made"
        );
        self.for_each(&sql, &[end.0.into()], |row| {
            latest.add(row.get("changes")?, row.get("latest")?);
            Ok(())
        })?;
        let sql = "SELECT table_id FROM {lake}.ducklake_table WHERE end_snapshot IS NULL";
        let live = self.query(sql, &[], |row| row.get("table_id"))?;

        let mut statements = vec![Statement::new(format!("DELETE FROM {rows}"), [end.0.into()])];
        for (snapshot, changes) in latest.folded(&live.into_iter().collect()) {
            let sql = "INSERT INTO {lake}.ducklake_snapshot_changes (snapshot_id, changes_made) VALUES ($1, $2)";
            statements.push(Statement::new(sql, [snapshot.0.into(), changes.into()]));
        }
        self.execute_all(&statements)
    }
}

/// Each entry, such as `merge_adjacent:7`, with the latest snapshot that has it. Only that one decides a conflict.
#[derive(Default)]
struct LatestEntries(HashMap<String, SnapshotId>);

impl LatestEntries {
    fn add(&mut self, changes_made: &str, snapshot: SnapshotId) {
        for entry in sql::split(changes_made, ',').filter(|entry| !entry.is_empty()) {
            // DuckLake checks two DELETEs against each other by their files, which expiry may have freed.
            let implied = entry.strip_prefix("deleted_from_table:").map(|table| format!("merge_adjacent:{table}"));
            for entry in implied.into_iter().chain([entry.into()]) {
                let latest = self.0.entry(entry).or_insert(snapshot);
                *latest = snapshot.max(*latest);
            }
        }
    }

    /// The rows that hold the entries. Many rows become about two for each doubling of the distance from the newest.
    ///
    /// An entry moves only to a later snapshot, so no conflict is missed. It moves by less than that distance, so only
    /// a transaction that has been open for about as many snapshots can fail without need.
    fn folded(self, live_tables: &HashSet<TableId>) -> Vec<(SnapshotId, String)> {
        let names_live_table = |entry: &str| {
            let id = entry.split_once(':').and_then(|(_, id)| id.parse().ok());
            id.is_some_and(|id| live_tables.contains(&TableId(id)))
        };
        let stay_apart = self.0.values().collect::<HashSet<_>>().len() <= ROWS_THAT_STAY_APART;
        let mut entries: Vec<_> = self.0.into_iter().map(|(entry, snapshot)| (Reverse(snapshot), entry)).collect();
        entries.sort_unstable();
        let Some(&(Reverse(newest), _)) = entries.first() else { return Vec::new() };

        let mut rows = BTreeMap::<_, (SnapshotId, Vec<String>)>::new();
        let mut others = 0;
        for (Reverse(snapshot), entry) in entries {
            if !names_live_table(&entry) {
                others += 1;
                if others > OTHER_ENTRIES {
                    continue;
                }
            }
            let doublings = if stay_apart { 0 } else { (newest.0 - snapshot.0 + 1).ilog2() };
            rows.entry((doublings, snapshot.0 >> doublings)).or_insert((snapshot, Vec::new())).1.push(entry);
        }
        rows.into_values().map(|(snapshot, entries)| (snapshot, entries.join(","))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folding_again_and_again_keeps_few_rows_and_moves_no_entry_to_an_earlier_snapshot() {
        let live: HashSet<TableId> = (0..2000).map(TableId).collect();
        let mut rows: Vec<(SnapshotId, String)> = Vec::new();
        for round in 0..40 {
            let mut latest = LatestEntries::default();
            rows.extend((50 * round..50 * round + 50).map(|id| (SnapshotId(id), format!("altered_table:{id}"))));
            for (snapshot, changes) in &rows {
                latest.add(changes, *snapshot);
            }
            rows = latest.folded(&live);
        }
        assert!(rows.len() <= 22);
        let mut entries = 0;
        for (snapshot, changes) in &rows {
            for made_at in changes.split(',').map(|entry| entry["altered_table:".len()..].parse::<i64>().unwrap()) {
                assert!((0..=1999 - made_at).contains(&(snapshot.0 - made_at)));
                entries += 1;
            }
        }
        assert_eq!(entries, 2000);
    }
}
