//! The transaction that takes snapshots out of the catalog, together with what only they needed.

use std::collections::BTreeMap;

use super::unused::{Unused, UnusedKind};
use crate::catalog::read::files::inlined_deletes_table;
use crate::catalog::{Catalog, Expirable, Statement, id_list, table_list};
use crate::host::Value;
use crate::model::{Cancel, FileId, Pin, Result, SnapshotId, Timestamp, sql};

const BY_DATA_FILE: [&str; 4] = [
    "ducklake_data_file",
    "ducklake_file_column_stats",
    "ducklake_file_variant_stats",
    "ducklake_file_partition_value",
];
const BY_TABLE: [&str; 11] = [
    "ducklake_table",
    "ducklake_table_stats",
    "ducklake_table_column_stats",
    "ducklake_partition_info",
    "ducklake_partition_column",
    "ducklake_column",
    "ducklake_column_tag",
    "ducklake_sort_info",
    "ducklake_sort_expression",
    "ducklake_schema_versions",
    "ducklake_column_mapping",
];
/// Only version 1.1 has it.
const VIEW_COLUMN_TAGS: &str = "ducklake_view_column_tag";

/// What one transaction removes.
pub struct ExpiryBatch<'a> {
    /// Earlier batches have dealt with the snapshots before this one.
    pub first: SnapshotId,
    pub expirable: Expirable,
    pub unused: &'a [Unused],
}

impl Expirable {
    fn takes_from(&self, pin: &Pin) -> bool {
        pin.snapshot < self.limit && (pin.changes || !self.spared.contains(&pin.snapshot))
    }
}

impl Catalog {
    /// Commits a batch, and gives the count of the snapshots that it took. `None` if a new pin is in its way.
    pub fn expire(&self, batch: &ExpiryBatch, cancel: &Cancel) -> Result<Option<u64>> {
        let Expirable { limit, spared } = &batch.expirable;
        let spared = Value::List(spared.iter().map(|snapshot| snapshot.0.into()).collect());
        let bounds = [limit.0.into(), spared, batch.first.0.into()];
        let snapshots =
            "{lake}.ducklake_snapshot WHERE snapshot_id >= $3 AND snapshot_id < $1 AND snapshot_id NOT IN $2";
        self.with_retention_locked(cancel, || {
            let now = Timestamp::now();
            if self.pins_in_force(now, cancel)?.iter().any(|pin| batch.expirable.takes_from(pin)) {
                return Ok(None);
            }
            let sql = format!("SELECT count(*) AS snapshots FROM {snapshots}");
            let counts = self.query(&sql, &bounds, |row| row.get::<u64>("snapshots"))?;
            self.execute(&format!("DELETE FROM {snapshots}"), &bounds)?;
            self.note_expired_before(*limit)?;
            self.free_files(batch.unused, now, cancel)?;
            self.execute_all(&removal_of_tables(batch.unused))?;
            self.execute_all(&self.removal_of_other_objects(&bounds)?)?;
            Ok(Some(counts.iter().sum()))
        })
    }

    fn free_files(&self, unused: &[Unused], now: Timestamp, cancel: &Cancel) -> Result<()> {
        let freed = self.freed_files(unused, cancel)?;
        if freed.is_empty() {
            return Ok(());
        }
        self.schedule(freed.iter().map(|file| (file.id, file.path.as_str())), now)?;
        let sql = "DELETE FROM {lake}.ducklake_delete_file WHERE delete_file_id IN $1";
        let mut statements = vec![Statement::new(sql, [id_list(freed.iter().map(|file| file.id))])];

        let mut by_inlined_table = BTreeMap::<String, Vec<FileId>>::new();
        for Unused { table, kind, .. } in unused {
            if let UnusedKind::DataFile(id) = kind {
                by_inlined_table.entry(inlined_deletes_table(*table)).or_default().push(*id);
            }
        }
        let data_files = id_list(by_inlined_table.values().flatten().copied());
        for table in BY_DATA_FILE {
            let sql = format!("DELETE FROM {{lake}}.{table} WHERE data_file_id IN $1");
            statements.push(Statement::new(sql, [data_files.clone()]));
        }
        let existing = self.existing_tables(&Vec::from_iter(by_inlined_table.keys().cloned()))?;
        for (table, files) in by_inlined_table.into_iter().filter(|(table, _)| existing.contains(table)) {
            statements
                .push(Statement::new(format!("DELETE FROM {{lake}}.{table} WHERE file_id IN $1"), [id_list(files)]));
        }
        self.execute_all(&statements)
    }

    /// Views, tags, macros and schemas. `bounds` begins with the limit and the spared snapshots.
    fn removal_of_other_objects(&self, bounds: &[Value]) -> Result<Vec<Statement>> {
        let is_unused = "end_snapshot <= $1 AND NOT EXISTS (
                             SELECT 1 FROM $2 AS spared(id) WHERE id >= begin_snapshot AND id < end_snapshot)";
        let mut tables = vec!["ducklake_view", "ducklake_tag", "ducklake_macro"];
        if self.has_table(VIEW_COLUMN_TAGS)? {
            tables.push(VIEW_COLUMN_TAGS);
        }
        let mut deletions: Vec<String> = tables.iter().map(|table| format!("{table} WHERE {is_unused}")).collect();
        for table in ["ducklake_macro_impl", "ducklake_macro_parameters"] {
            deletions.push(format!("{table} WHERE macro_id NOT IN (SELECT macro_id FROM {{lake}}.ducklake_macro)"));
        }
        // A table that waits for a later batch needs its schema's folder.
        deletions.push(format!(
            "ducklake_schema WHERE {is_unused} AND schema_id NOT IN (SELECT schema_id FROM {{lake}}.ducklake_table)"
        ));
        deletions.push(
            "ducklake_metadata WHERE scope = 'schema' AND scope_id NOT IN (SELECT schema_id FROM {lake}.ducklake_schema)"
                .into(),
        );
        Ok(deletions.iter().map(|rows| Statement::new(format!("DELETE FROM {{lake}}.{rows}"), bounds)).collect())
    }
}

fn removal_of_tables(unused: &[Unused]) -> Vec<Statement> {
    let mut inlined_rows = Vec::new();
    let mut tables = Vec::new();
    for Unused { table, kind, .. } in unused {
        match kind {
            UnusedKind::InlinedRows(name) => inlined_rows.push(name.to_string()),
            UnusedKind::Table => tables.push(*table),
            _ => {}
        }
    }
    let mut statements = Vec::new();
    for name in inlined_rows.iter().cloned().chain(tables.iter().copied().map(inlined_deletes_table)) {
        statements.push(Statement::new(format!("DROP TABLE IF EXISTS {{lake}}.{}", sql::identifier(&name)), []));
    }
    if !inlined_rows.is_empty() {
        let names: Vec<String> = inlined_rows.iter().map(|name| sql::text(name)).collect();
        let sql =
            format!("DELETE FROM {{lake}}.ducklake_inlined_data_tables WHERE table_name IN ({})", names.join(", "));
        statements.push(Statement::new(sql, []));
    }
    if !tables.is_empty() {
        let mut deletions = vec![
            "ducklake_metadata WHERE scope = 'table' AND scope_id IN $1".to_string(),
            "ducklake_name_mapping
             WHERE mapping_id IN (SELECT mapping_id FROM {lake}.ducklake_column_mapping WHERE table_id IN $1)"
                .into(),
        ];
        deletions.extend(BY_TABLE.map(|table| format!("{table} WHERE table_id IN $1")));
        let tables = [table_list(tables)];
        statements.extend(
            deletions.iter().map(|rows| Statement::new(format!("DELETE FROM {{lake}}.{rows}"), tables.clone())),
        );
    }
    statements
}
