//! One consistent view of tables: the definition of each, and its live files by partition.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::by_table::ByTable;
use super::columns::{MappingRow, mappings};
use super::deletes::{ALL_FILES, DeleteRows};
use super::files::{LiveFile, TablesById};
use super::partitions::{KeyRow, Specs, ValueRow};
use super::retained::Holes;
use crate::catalog::connect::{Catalog, Version, table_list};
use crate::model::{
    Cancel, ColumnVersion, DataFile, Definition, Error, FileId, Hole, Partition, Pin, Result, RetainedSnapshots,
    SchemaHistory, SnapshotId, SortKey, StoredFile, Table, TableId, Timestamp,
};

#[derive(Clone)]
pub struct Listing {
    pub definition: Arc<Definition>,
    pub version: Version,
    pub history: SchemaHistory,
    /// In the order of their oldest files.
    pub partitions: Vec<PartitionFiles>,
    /// The snapshot that replaced the table's last partition spec with a `bucket` key.
    pub bucketed_until: Option<SnapshotId>,
    pub retained: Arc<RetainedSnapshots>,
    holes: Arc<Holes>,
    /// The rows that are newer than this pin stay where they are, so that its reader's change feed is exact.
    pub slowest_reader: Option<Pin>,
    /// The times of the oldest and the newest retained snapshot, and of those that the table's files name.
    times: BTreeMap<SnapshotId, Timestamp>,
}

#[derive(Clone)]
pub struct PartitionFiles {
    pub partition: Partition,
    /// In the order of their insertion.
    pub files: Vec<DataFile>,
}

impl Listing {
    /// The oldest retained snapshot.
    pub fn oldest(&self) -> SnapshotId {
        self.retained.oldest()
    }

    pub fn files_by_id(&self) -> HashMap<FileId, (&Partition, &DataFile)> {
        let mut by_id = HashMap::default();
        for PartitionFiles { partition, files } in &self.partitions {
            by_id.extend(files.iter().map(|file| (file.id, (partition, file))));
        }
        by_id
    }

    /// For a file that begins at this snapshot.
    pub fn hole_at(&self, begin: SnapshotId) -> Option<Hole> {
        self.holes.at(begin)
    }

    /// The snapshot that the listing shows.
    pub fn latest(&self) -> SnapshotId {
        self.times.keys().next_back().copied().unwrap_or_default()
    }

    /// Whether the next DELETE may date all deletes of a delete file alike, as it does with deletion vectors on 1.0.
    pub fn next_delete_loses_history(&self) -> bool {
        self.definition.table.writes_deletion_vectors() && self.version.has_writers_that_flatten_deletes()
    }

    /// When a snapshot of a file's was committed. For an expired one, it is when the file was made or the next
    /// retained one was committed, whichever came first.
    pub fn time_of(&self, snapshot: SnapshotId, file: &StoredFile) -> Timestamp {
        let next = self.times.range(snapshot..).next().or(self.times.last_key_value());
        let Some((&id, &time)) = next else { return Timestamp::default() };
        match file.made() {
            Some(made) if id != snapshot => made.min(time),
            _ => time,
        }
    }
}

impl Catalog {
    pub fn list(&self, table: &Table, cancel: &Cancel) -> Result<Listing> {
        let listing = self.list_tables(std::slice::from_ref(table), cancel)?.pop();
        listing.unwrap_or_else(|| Err(Error::Internal("a table was not listed".into())))
    }

    /// A listing for each of these distinct tables, from one transaction of about ten queries. A table with a row
    /// that cannot be read gets the error, and the others are listed all the same.
    pub fn list_tables(&self, tables: &[Table], cancel: &Cancel) -> Result<Vec<Result<Listing>>> {
        if tables.is_empty() {
            return Ok(Vec::new());
        }
        let mut rows = self.patiently(cancel, |_| self.listing_rows(tables, cancel))?;
        Ok(tables.iter().map(|table| rows.take_listing(&self.lake.name, self.version(), table)).collect())
    }

    fn listing_rows(&self, tables: &[Table], cancel: &Cancel) -> Result<ListingRows> {
        let tables = TablesById::new(tables);
        let ids = tables.ids();
        let files = self.live_files(&tables)?;
        let partitioned = files.tables_with(|live| live.spec.is_some());
        let with_imports = files.tables_with(|live| live.file.mapping.is_some());
        let mut times = self.snapshot_times(&ids)?;
        let ranges = self.ranges_spanning(&times)?;
        times.extend(ranges.iter().map(|row| (row.range.first, row.time)));
        Ok(ListingRows {
            files,
            retained: Arc::new(RetainedSnapshots::new(ranges.iter().map(|row| row.range))),
            holes: Arc::new(Holes::between(&ranges)),
            slowest_reader: self.slowest_reader(cancel)?,
            deletes: self.delete_rows(&tables, &ALL_FILES)?,
            times,
            columns: self.column_rows(&ids)?,
            sort_keys: self.sort_keys(&ids)?,
            mappings: self.mapping_rows(&with_imports)?,
            partition_keys: self.partition_key_rows(&ids)?,
            partition_values: self.partition_value_rows(&partitioned)?,
        })
    }

    /// The oldest and the newest snapshot, and those of the first and the last rows of the tables' live files.
    fn snapshot_times(&self, tables: &[TableId]) -> Result<BTreeMap<SnapshotId, Timestamp>> {
        let sql = "SELECT snapshot_id, snapshot_time::TIMESTAMPTZ AS made_at
                   FROM {lake}.ducklake_snapshot WHERE snapshot_id IN (
                       SELECT min(snapshot_id) FROM {lake}.ducklake_snapshot
                       UNION ALL SELECT max(snapshot_id) FROM {lake}.ducklake_snapshot
                       UNION ALL SELECT unnest(ARRAY[begin_snapshot, partial_max]) FROM {lake}.ducklake_data_file
                                 WHERE table_id IN $1 AND end_snapshot IS NULL)";
        let times = self.query(sql, &[table_list(tables.iter().copied())], |row| {
            Ok((row.get("snapshot_id")?, row.get("made_at")?))
        })?;
        Ok(times.into_iter().collect())
    }
}

/// All that the catalog says about the tables that are being listed.
struct ListingRows {
    files: ByTable<LiveFile>,
    retained: Arc<RetainedSnapshots>,
    holes: Arc<Holes>,
    slowest_reader: Option<Pin>,
    deletes: DeleteRows,
    times: BTreeMap<SnapshotId, Timestamp>,
    columns: ByTable<ColumnVersion>,
    sort_keys: ByTable<SortKey>,
    mappings: ByTable<MappingRow>,
    partition_keys: ByTable<KeyRow>,
    partition_values: ByTable<ValueRow>,
}

impl ListingRows {
    fn take_listing(&mut self, lake: &str, version: &Version, table: &Table) -> Result<Listing> {
        let mut files = self.files.take(table.id)?;
        let mut deletes = self.deletes.take(table.id)?;
        for live in &mut files {
            live.file.deletes = deletes.remove(&live.file.id).unwrap_or_default();
            live.file.hole = self.holes.at(live.file.begin);
        }
        let times = self.times_of(&files);

        let versions = self.columns.take(table.id)?;
        let specs = Specs::new(self.partition_keys.take(table.id)?, &versions);
        let partitions = by_partition(files, self.partition_values.take(table.id)?, &specs);
        let history = SchemaHistory::new(versions, &self.retained);
        let definition = Definition {
            lake: lake.into(),
            table: table.clone(),
            columns: history.at(SnapshotId(i64::MAX)),
            visible_columns: history.visible_columns(),
            partition_spec: specs.in_force(),
            sort: self.sort_keys.take(table.id)?,
            mappings: mappings(self.mappings.take(table.id)?),
        };
        Ok(Listing {
            definition: Arc::new(definition),
            version: version.clone(),
            history,
            partitions,
            bucketed_until: specs.bucketed_until,
            retained: Arc::clone(&self.retained),
            holes: Arc::clone(&self.holes),
            slowest_reader: self.slowest_reader.clone(),
            times,
        })
    }

    /// Only the table's own snapshots, so that its listing is the same whichever tables are listed with it.
    fn times_of(&self, files: &[LiveFile]) -> BTreeMap<SnapshotId, Timestamp> {
        let mut times = BTreeMap::new();
        times.extend(self.times.first_key_value());
        times.extend(self.times.last_key_value());
        for live in files {
            times.extend(self.times.get_key_value(&self.retained.first_from(live.file.begin)));
            times.extend(self.times.get_key_value(&self.retained.first_from(live.file.last)));
        }
        times
    }
}

fn by_partition(mut files: Vec<LiveFile>, value_rows: Vec<ValueRow>, specs: &Specs) -> Vec<PartitionFiles> {
    let mut values_of = HashMap::<FileId, Vec<Option<String>>>::default();
    for ValueRow { file, value } in value_rows {
        values_of.entry(file).or_default().push(value);
    }
    files.sort_unstable_by_key(|live| live.file.id);
    let mut partitions = Vec::new();
    let mut positions = HashMap::default();
    for LiveFile { file, spec } in files {
        let values = values_of.remove(&file.id).unwrap_or_default();
        let position = *positions.entry((spec, values)).or_insert_with_key(|(spec, values)| {
            partitions.push(PartitionFiles { partition: specs.partition(*spec, values), files: Vec::new() });
            partitions.len() - 1
        });
        partitions[position].files.push(file);
    }
    for partition in &mut partitions {
        partition.files.sort_by_key(|file| (file.begin, file.row_id_start, file.id));
    }
    partitions
}
