//! How much storage the files that the catalog names take, by what keeps them there.

use crate::catalog::Catalog;
use crate::host::Value;
use crate::model::{Cancel, Pin, Result, Timestamp};

/// What keeps a file in storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    /// A table's present rows are in it.
    Tables,
    /// Only earlier snapshots read it.
    Snapshots,
    /// As `Snapshots`, but its table has been dropped.
    DroppedTables,
    /// As one of those two, but a pin keeps such a snapshot.
    Pins,
    /// No snapshot reads it, and it is scheduled for deletion.
    Cleanup,
}

impl Holder {
    pub fn name(self) -> &'static str {
        match self {
            Self::Tables => "tables",
            Self::Snapshots => "snapshots",
            Self::DroppedTables => "dropped tables",
            Self::Pins => "pins",
            Self::Cleanup => "cleanup",
        }
    }
}

/// The data and delete files of one holder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HeldFiles {
    pub holder: Holder,
    pub files: u64,
    pub bytes: u64,
}

impl Catalog {
    /// One entry for each holder but `Cleanup`, whose sizes the catalog does not have, and `Pins` where there are none.
    pub fn held_files(&self, pins: &[Pin], cancel: &Cancel) -> Result<Vec<HeldFiles>> {
        let sql = "WITH files AS (
                       SELECT table_id, file_size_bytes, begin_snapshot, end_snapshot FROM {lake}.ducklake_data_file
                       UNION ALL SELECT d.table_id, d.file_size_bytes, d.begin_snapshot,
                                        coalesce(d.end_snapshot, f.end_snapshot)
                       FROM {lake}.ducklake_delete_file d LEFT JOIN {lake}.ducklake_data_file f USING (data_file_id))
                   SELECT coalesce(f.end_snapshot > $2, false) OR EXISTS (
                              SELECT 1 FROM $1 AS pins(id) WHERE id >= f.begin_snapshot AND id < f.end_snapshot) AS is_pinned,
                          t.table_id IS NULL AS is_dropped, f.end_snapshot IS NOT NULL AS has_ended,
                          count(*) AS files, coalesce(sum(file_size_bytes), 0)::BIGINT AS bytes
                   FROM files f LEFT JOIN {lake}.ducklake_table t ON t.table_id = f.table_id AND t.end_snapshot IS NULL
                   GROUP BY 1, 2, 3";
        let pinned = Value::List(pins.iter().map(|pin| pin.snapshot.0.into()).collect());
        let read_until = pins.iter().filter(|pin| pin.changes).map(|pin| pin.snapshot.0).min();
        let parameters = [pinned, read_until.unwrap_or(i64::MAX).into()];
        let groups = self.patiently(cancel, |_| {
            self.query(sql, &parameters, |row| {
                let holder = match (row.get("is_pinned")?, row.get("is_dropped")?, row.get("has_ended")?) {
                    (true, _, _) => Holder::Pins,
                    (_, true, _) => Holder::DroppedTables,
                    (_, _, true) => Holder::Snapshots,
                    _ => Holder::Tables,
                };
                Ok(HeldFiles { holder, files: row.get("files")?, bytes: row.get("bytes")? })
            })
        })?;
        let total = |holder| {
            let own = || groups.iter().filter(move |group| group.holder == holder);
            HeldFiles { holder, files: own().map(|own| own.files).sum(), bytes: own().map(|own| own.bytes).sum() }
        };
        let of_pins = pins.first().map(|_| Holder::Pins);
        Ok([Holder::Tables, Holder::Snapshots, Holder::DroppedTables].into_iter().chain(of_pins).map(total).collect())
    }

    /// How many snapshots are retained, and the date of the oldest.
    pub fn snapshots_and_first_date(&self, cancel: &Cancel) -> Result<(u64, Option<Timestamp>)> {
        let sql =
            "SELECT count(*) AS snapshots, min(snapshot_time::TIMESTAMPTZ) AS oldest FROM {lake}.ducklake_snapshot";
        let mut found =
            self.patiently(cancel, |_| self.query(sql, &[], |row| Ok((row.get("snapshots")?, row.get("oldest")?))))?;
        Ok(found.pop().unwrap_or_default())
    }
}
