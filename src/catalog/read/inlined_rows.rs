//! Reads the inlined rows that a flush takes, and what has become of them since.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::listing::Listing;
use crate::catalog::connect::{Catalog, Dialect, InlinedColumns, Statement, classify};
use crate::host::{Connection, Value};
use crate::model::{
    Cancel, Column, ColumnType, DataFile, Delete, Deletes, FileId, InlinedRows, InlinedVersions, Result, RowLimit,
    SchemaHistory, SnapshotId, TableId, sql,
};

/// A catalog table with inlined rows to flush. DuckLake begins a new one at each change of a table's schema.
pub struct InlinedTable {
    pub versions: Arc<InlinedVersions>,
    /// How many those are.
    pub rows: u64,
    /// The snapshot at which its schema began.
    pub schema_begin: SnapshotId,
    /// That schema, with the fields that have been dropped since.
    pub columns: Vec<Column>,
}

/// The inlined rows that ended at one snapshot, or that are live.
struct RowsByEnd {
    end: Option<SnapshotId>,
    rows: u64,
    /// Whether that snapshot deleted rows of the table and added none, so that it superseded no version.
    only_deleted: bool,
}

impl Catalog {
    /// Those of a listed table that have rows to flush, as of the listing or of its slowest reader's pin.
    /// `with_deleted` adds the deleted rows.
    pub fn inlined_tables(&self, listing: &Listing, with_deleted: bool, cancel: &Cancel) -> Result<Vec<InlinedTable>> {
        let seen_at = listing.slowest_reader.as_ref().map_or(listing.latest(), |pin| pin.snapshot);
        self.inlined_tables_at(listing.definition.table.id, seen_at, with_deleted, cancel)
    }

    /// As `inlined_tables`, as of any snapshot.
    pub fn inlined_tables_at(
        &self,
        table: TableId,
        seen_at: SnapshotId,
        with_deleted: bool,
        cancel: &Cancel,
    ) -> Result<Vec<InlinedTable>> {
        self.patiently(cancel, |_| {
            let schemas = SchemaHistory::of_all_snapshots(self.column_rows(&[table])?.take(table)?);
            let mut found = Vec::new();
            for (catalog_table, schema_begin) in self.inlined_table_names(table)? {
                let mut taken = self.rows_by_end(table, &catalog_table, seen_at)?;
                taken.retain(|rows| rows.end.is_none() || (with_deleted && rows.only_deleted));
                let deleted_at = taken.iter().filter_map(|rows| rows.end).collect();
                if !taken.is_empty() {
                    found.push(InlinedTable {
                        versions: Arc::new(InlinedVersions { catalog_table, seen_at, deleted_at }),
                        rows: taken.iter().map(|rows| rows.rows).sum(),
                        schema_begin,
                        columns: schemas.at(schema_begin),
                    });
                }
            }
            Ok(found)
        })
    }

    /// Whether a later snapshot has inlined a row of the table that is still in the catalog.
    pub fn has_inlined_rows_after(&self, table: TableId, snapshot: SnapshotId, cancel: &Cancel) -> Result<bool> {
        let begin_snapshot = self.version().inlined_columns().begin_snapshot;
        self.patiently(cancel, |_| {
            for (name, _) in self.inlined_table_names(table)? {
                let sql =
                    format!("SELECT 1 FROM {{lake}}.{} WHERE {begin_snapshot} > $1 LIMIT 1", sql::identifier(&name));
                if !self.query(&sql, &[snapshot.0.into()], |_| Ok(()))?.is_empty() {
                    return Ok(true);
                }
            }
            Ok(false)
        })
    }

    /// How many of a table's inlined rows are versions that no flush takes.
    pub fn superseded_rows(&self, table: TableId, cancel: &Cancel) -> Result<u64> {
        self.patiently(cancel, |_| {
            let mut superseded = 0;
            for (catalog_table, _) in self.inlined_table_names(table)? {
                let by_end = self.rows_by_end(table, &catalog_table, SnapshotId(i64::MAX))?;
                let left = by_end.iter().filter(|rows| rows.end.is_some() && !rows.only_deleted);
                superseded += left.map(|rows| rows.rows).sum::<u64>();
            }
            Ok(superseded)
        })
    }

    /// Each with the snapshot at which its schema began.
    pub(in crate::catalog) fn inlined_table_names(&self, table: TableId) -> Result<Vec<(String, SnapshotId)>> {
        let sql = "SELECT i.table_name, coalesce(
                       (SELECT max(v.begin_snapshot) FROM {lake}.ducklake_schema_versions v
                        WHERE v.table_id = $1 AND v.schema_version <= i.schema_version),
                       (SELECT min(t.begin_snapshot) FROM {lake}.ducklake_table t WHERE t.table_id = $1)) AS schema_begin
                   FROM {lake}.ducklake_inlined_data_tables i WHERE i.table_id = $1 GROUP BY i.table_name, i.schema_version
                   ORDER BY i.schema_version";
        self.query(sql, &[table.0.into()], |row| Ok((row.get("table_name")?, row.get("schema_begin")?)))
    }

    /// As the snapshot `seen_at` has them.
    fn rows_by_end(&self, table: TableId, catalog_table: &str, seen_at: SnapshotId) -> Result<Vec<RowsByEnd>> {
        let InlinedColumns { begin_snapshot, end_snapshot, .. } = self.version().inlined_columns();
        let sql = format!(
            "SELECT ended, row_count, c.changes_made
             FROM (SELECT CASE WHEN {end_snapshot} <= $1 THEN {end_snapshot} END AS ended, count(*) AS row_count
                   FROM {{lake}}.{} WHERE {begin_snapshot} <= $1 GROUP BY 1) counts
             LEFT JOIN {{lake}}.ducklake_snapshot s ON s.snapshot_id = ended
             LEFT JOIN {{lake}}.ducklake_snapshot_changes c ON c.snapshot_id = s.snapshot_id",
            sql::identifier(catalog_table)
        );
        let additions = [format!("inlined_insert:{table}"), format!("inserted_into_table:{table}")];
        let adds_rows =
            |changes: &str| sql::split(changes, ',').any(|change| additions.iter().any(|added| added == change));
        self.query(&sql, &[seen_at.0.into()], |row| {
            let only_deleted = row.get::<Option<&str>>("changes_made")?.is_some_and(|changes| !adds_rows(changes));
            Ok(RowsByEnd { end: row.get("ended")?, rows: row.get("row_count")?, only_deleted })
        })
    }

    /// Runs `read` on the catalog's connection, with a query for the rows that began at `earliest` or later. The query
    /// gives each row's id, its snapshot, and its values in the form that the catalog database stores them in.
    pub fn read_inlined_rows<T>(
        &self,
        inlined: &InlinedTable,
        earliest: SnapshotId,
        cancel: &Cancel,
        read: impl Fn(&Connection, &str) -> Result<T>,
    ) -> Result<T> {
        let InlinedColumns { row_id, begin_snapshot, .. } = self.version().inlined_columns();
        let (condition, parameters) = self.condition_on(&inlined.versions);
        let name = sql::identifier(&inlined.versions.catalog_table);
        let stored = format!("SELECT * FROM {{lake}}.{name} WHERE {condition} AND {begin_snapshot} >= {earliest}");
        let mut selected = vec![row_id.to_string(), begin_snapshot.to_string()];
        selected.extend(inlined.columns.iter().map(|column| self.stored_value(column)));
        let query = format!("SELECT {} FROM ({})", selected.join(", "), self.query_in_duckdb(&stored, &parameters)?);
        self.patiently(cancel, |_| read(self.connection(), &query).map_err(classify))
    }

    /// The live inlined rows of a listed table that are too old, also those that a reader's pin holds back.
    pub fn expired_inlined_rows(
        &self,
        listing: &Listing,
        limit: &RowLimit,
        cancel: &Cancel,
    ) -> Result<Vec<InlinedRows>> {
        let mut expired = Vec::new();
        for inlined in self.inlined_tables_at(listing.definition.table.id, listing.latest(), false, cancel)? {
            // The query has two columns before the table's. Rows from before the column have its default.
            let value = match inlined.columns.iter().position(|column| column.id == limit.column.id) {
                Some(place) => format!("#{}", place + 3),
                None => limit.column.default.as_deref().map_or("NULL".into(), sql::text),
            };
            let row_ids: Vec<i64> = self.read_inlined_rows(&inlined, SnapshotId(0), cancel, |connection, query| {
                let sql = format!("SELECT #1::BIGINT AS expired_id FROM ({query}) WHERE {}", limit.condition(&value));
                connection.query(&sql, &[], |row| row.get("expired_id"))
            })?;
            expired.push(InlinedRows { versions: inlined.versions, row_ids: row_ids.into() });
        }
        Ok(expired)
    }

    /// PostgreSQL's text cannot hold a NUL, so DuckLake stores its bytes there. Other writers may store the text.
    fn stored_value(&self, column: &Column) -> String {
        let name = sql::identifier(&column.name);
        if self.lake.dialect == Dialect::Postgres && matches!(column.kind, ColumnType::Varchar | ColumnType::Json) {
            return format!("CASE WHEN typeof({name}) = 'BLOB' THEN decode({name}::BLOB) ELSE {name}::VARCHAR END");
        }
        name
    }

    /// A condition that holds for just these versions, whatever has been committed since. It takes `$1` and `$2`.
    fn condition_on(&self, versions: &InlinedVersions) -> (String, Vec<Value>) {
        let InlinedColumns { begin_snapshot, end_snapshot, .. } = self.version().inlined_columns();
        let deleted = if versions.deleted_at.is_empty() { String::new() } else { format!(" OR {end_snapshot} IN $2") };
        let condition = format!("{begin_snapshot} <= $1 AND ({end_snapshot} IS NULL OR {end_snapshot} > $1{deleted})");
        let deleted_at = Value::List(versions.deleted_at.iter().map(|snapshot| snapshot.0.into()).collect());
        (condition, vec![versions.seen_at.0.into(), deleted_at])
    }

    /// The deletes that the rows of each staged file have now, by their positions in it. A file has no entry if some
    /// rows of its catalog table that were copied have left the catalog.
    pub fn deletes_of_copies(&self, files: &[&DataFile], cancel: &Cancel) -> Result<HashMap<FileId, Deletes>> {
        let InlinedColumns { row_id, end_snapshot, .. } = self.version().inlined_columns();
        let copies = copied_rows(files.iter().copied());
        let names: Vec<String> = copies.iter().map(|copied| copied.versions.catalog_table.clone()).collect();
        self.patiently(cancel, |_| {
            let existing = self.existing_tables(&names)?;
            let mut present = HashMap::default();
            for copied in copies.iter().filter(|copied| existing.contains(&copied.versions.catalog_table)) {
                let (rows, parameters) = self.sql_for(copied);
                let sql = format!(
                    "SELECT CASE WHEN {end_snapshot} IS NOT NULL THEN {row_id} END AS deleted_row,
                            {end_snapshot} AS deleted_at, count(*) AS row_count
                     FROM {rows} GROUP BY 1, 2"
                );
                let mut ends = HashMap::<i64, SnapshotId>::default();
                let mut found = 0;
                self.for_each(&sql, &parameters, |row| {
                    ends.extend(row.get::<Option<i64>>("deleted_row")?.zip(row.get("deleted_at")?));
                    found += row.get::<u64>("row_count")?;
                    Ok(())
                })?;
                if found == copied.row_ids().count() as u64 {
                    present.extend(copied.files.iter().map(|(file, rows)| (*file, deletes_among(rows, &ends))));
                }
            }
            Ok(present)
        })
    }

    pub(in crate::catalog) fn removal_of(&self, copied: &CopiedRows) -> Statement {
        let (rows, parameters) = self.sql_for(copied);
        Statement::new(format!("DELETE FROM {rows}"), parameters)
    }

    /// The catalog table and a WHERE clause for exactly these rows. Their ids mostly have no gaps, and need no list.
    fn sql_for(&self, copied: &CopiedRows) -> (String, Vec<Value>) {
        let row_id = self.version().inlined_columns().row_id;
        let (condition, mut parameters) = self.condition_on(copied.versions);
        let first = copied.row_ids().min().unwrap_or_default();
        let last = copied.row_ids().max().unwrap_or_default();
        let name = sql::identifier(&copied.versions.catalog_table);
        let mut sql = format!("{{lake}}.{name} WHERE {condition} AND {row_id} BETWEEN $3 AND $4");
        parameters.extend([first.into(), last.into()]);
        if copied.row_ids().count() as i64 != last - first + 1 {
            sql += &format!(" AND {row_id} IN $5");
            parameters.push(Value::List(copied.row_ids().map(Value::from).collect()));
        }
        (sql, parameters)
    }
}

/// The rows of one catalog table that some staged files are copies of.
pub(in crate::catalog) struct CopiedRows<'a> {
    versions: &'a InlinedVersions,
    files: Vec<(FileId, &'a InlinedRows)>,
}

impl CopiedRows<'_> {
    fn row_ids(&self) -> impl Iterator<Item = i64> {
        self.files.iter().flat_map(|(_, rows)| rows.row_ids.iter().copied())
    }
}

/// Passes over the files of the lake. The others are of one round, which stages each catalog table once.
pub(in crate::catalog) fn copied_rows<'a>(files: impl Iterator<Item = &'a DataFile>) -> Vec<CopiedRows<'a>> {
    let mut by_table = BTreeMap::<&str, CopiedRows>::new();
    for file in files {
        let Some(rows @ InlinedRows { versions, .. }) = &file.inlined else { continue };
        let copied = by_table.entry(&versions.catalog_table).or_insert(CopiedRows { versions, files: Vec::new() });
        copied.files.push((file.id, rows));
    }
    by_table.into_values().collect()
}

fn deletes_among(rows: &InlinedRows, ends: &HashMap<i64, SnapshotId>) -> Deletes {
    let mut inlined = Vec::new();
    for (position, id) in (0..).zip(rows.row_ids.iter()) {
        inlined.extend(ends.get(id).map(|&snapshot| Delete { position, snapshot }));
    }
    Deletes { inlined, ..Deletes::default() }
}
