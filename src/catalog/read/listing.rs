//! One consistent view of a table: its definition, and its live files by partition.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::catalog::Catalog;
use crate::model::{
    Cancel, ColumnVersion, DataFile, Definition, FieldId, FileId, Partition, Result, SchemaHistory, SnapshotId,
    StoredFile, Table, TableId, Timestamp,
};

pub struct Listing {
    pub definition: Arc<Definition>,
    pub history: SchemaHistory,
    /// In the order of their oldest files.
    pub partitions: Vec<PartitionFiles>,
    /// The retained snapshots, ascending. There is always one.
    snapshots: Vec<(SnapshotId, Timestamp)>,
}

pub struct PartitionFiles {
    pub partition: Partition,
    /// In the order of their insertion.
    pub files: Vec<DataFile>,
}

impl Listing {
    pub fn oldest(&self) -> SnapshotId {
        self.snapshots.first().map(|snapshot| snapshot.0).unwrap_or_default()
    }

    /// When a snapshot of a file's was committed. For an expired one, it is when the file was made or the next
    /// retained one was committed, whichever came first.
    pub fn time_of(&self, snapshot: SnapshotId, file: &StoredFile) -> Timestamp {
        let next = self.snapshots.partition_point(|retained| retained.0 < snapshot);
        let (id, time) = self.snapshots.get(next).or(self.snapshots.last()).copied().unwrap_or_default();
        if id == snapshot { time } else { file.made().map_or(time, |made| made.min(time)) }
    }
}

impl Catalog {
    pub fn list(&self, table: &Table, cancel: &Cancel) -> Result<Listing> {
        self.patiently(cancel, |_| {
            let files = self.live_files(table)?;
            let snapshots = self.snapshot_times(table.id)?;
            let versions = self.column_versions(table.id)?;
            let imported = files.iter().any(|file| file.0.mapping.is_some());
            let partitions = self.by_partition(table, files, &versions)?;
            let history = SchemaHistory::new(versions, snapshots.first().map(|first| first.0).unwrap_or_default());
            let definition = Definition {
                lake: self.lake.name.clone(),
                table: table.clone(),
                columns: history.at(SnapshotId(i64::MAX)),
                visible_columns: Vec::new(),
                partition_spec: None,
                sort: self.sort_keys(table.id)?,
                mappings: if imported { self.mappings(table.id)? } else { BTreeMap::new() },
            };
            Ok(Listing { definition: Arc::new(definition), history, partitions, snapshots })
        })
    }

    /// The oldest and the newest snapshot, and those in which the table's live files begin and end.
    fn snapshot_times(&self, table: TableId) -> Result<Vec<(SnapshotId, Timestamp)>> {
        let sql = "SELECT snapshot_id, snapshot_time::TIMESTAMPTZ FROM {lake}.ducklake_snapshot WHERE snapshot_id IN (
                       SELECT min(snapshot_id) FROM {lake}.ducklake_snapshot
                       UNION ALL SELECT max(snapshot_id) FROM {lake}.ducklake_snapshot
                       UNION ALL SELECT unnest(ARRAY[begin_snapshot, partial_max]) FROM {lake}.ducklake_data_file
                                 WHERE table_id = $1 AND end_snapshot IS NULL)";
        let mut snapshots = self.query(sql, &[table.0.into()], |mut row| Ok((row.next()?, row.next()?)))?;
        snapshots.sort_unstable();
        Ok(snapshots)
    }

    fn by_partition(
        &self,
        table: &Table,
        files: Vec<(DataFile, Option<i64>)>,
        versions: &[ColumnVersion],
    ) -> Result<Vec<PartitionFiles>> {
        let (mut values, mut key_names) =
            (foldhash::HashMap::<FileId, Vec<Option<String>>>::default(), BTreeMap::new());
        if files.iter().any(|file| file.1.is_some()) {
            key_names = self.partition_keys(table.id, versions)?;
            let sql = "SELECT data_file_id, partition_value FROM {lake}.ducklake_file_partition_value
                       WHERE table_id = $1 ORDER BY partition_key_index";
            self.for_each(sql, &[table.id.0.into()], |mut row| {
                values.entry(row.next()?).or_default().push(row.next()?);
                Ok(())
            })?;
        }
        let mut deletes = self.deletes(table, None)?;
        let (mut partitions, mut places) = (Vec::new(), foldhash::HashMap::default());
        for (mut file, spec) in files {
            file.deletes = deletes.remove(&file.id).unwrap_or_default();
            let key = (spec, values.remove(&file.id).unwrap_or_default());
            let place = *places.entry(key).or_insert_with_key(|(spec, values)| {
                let known: &[String] = spec.and_then(|spec| key_names.get(&spec)).map_or(&[], Vec::as_slice);
                let names = known.iter().cloned().chain((known.len()..).map(|number| format!("key{number}")));
                let partition = Partition { spec: *spec, values: names.zip(values.iter().cloned()).collect() };
                partitions.push(PartitionFiles { partition, files: Vec::new() });
                partitions.len() - 1
            });
            partitions[place].files.push(file);
        }
        for partition in &mut partitions {
            partition.files.sort_by_key(|file| (file.begin, file.row_id_start, file.id));
        }
        Ok(partitions)
    }

    /// The names that DuckLake gives to the keys of each partition spec in its folders.
    fn partition_keys(&self, table: TableId, versions: &[ColumnVersion]) -> Result<BTreeMap<i64, Vec<String>>> {
        let sql = "SELECT partition_id, column_id, transform FROM {lake}.ducklake_partition_column
                   WHERE table_id = $1 ORDER BY partition_key_index";
        let mut specs = BTreeMap::<i64, Vec<String>>::new();
        self.for_each(sql, &[table.0.into()], |mut row| {
            let (names, field, transform): (_, FieldId, &str) =
                (specs.entry(row.next()?).or_default(), row.next()?, row.next()?);
            let newest =
                versions.iter().filter(|version| version.column.id == field).max_by_key(|version| version.begin);
            let column = newest.map_or("column", |version| &version.column.name);
            let name = if transform == "identity" { column } else { transform.split('(').next().unwrap_or(transform) };
            names.push(if names.iter().any(|taken| taken == name) { format!("{name}_{column}") } else { name.into() });
            Ok(())
        })?;
        Ok(specs)
    }
}
