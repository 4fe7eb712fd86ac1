//! A table's columns through time, and the schema that a merge's output must have.

use serde::{Deserialize, Serialize};

use crate::model::{ColumnType, FieldId, MappedName, SnapshotId};

/// A column or a nested field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub id: FieldId,
    pub name: String,
    pub kind: ColumnType,
    /// What a file without the field shows, as text.
    pub default: Option<String>,
    pub children: Vec<Column>,
}

/// Parquet counts an interval's milliseconds in 32 bits.
pub const LONGEST_HOURS: u64 = 1192;

impl Column {
    /// Whether this version of a field may read a value otherwise than a cast from the `earlier` one would.
    fn rereads(&self, earlier: &Self) -> bool {
        let integers = [self, earlier].iter().all(|column| matches!(column.kind, ColumnType::Integer { .. }));
        self.default != earlier.default || (self.kind != earlier.kind && !integers)
    }

    /// Parquet holds times only in UTC and before 24:00, and intervals only of whole milliseconds, without a sign.
    fn default_can_be_written(&self) -> bool {
        match (&self.kind, self.default.as_deref()) {
            (ColumnType::TimeTz, Some(time)) => time.ends_with("+00") && !time.starts_with("24"),
            (ColumnType::Interval, Some(span)) => {
                let hours = span.rsplit(' ').next().and_then(|time| time.split_once(':')?.0.parse().ok());
                let digits = span.split_once('.').map_or(0, |(_, fraction)| fraction.len());
                !span.contains('-') && digits <= 3 && hours.unwrap_or(0) <= LONGEST_HOURS
            }
            _ => true,
        }
    }
}

/// A row of `ducklake_column`. A rename or a change of type ends one version and begins another.
#[derive(Clone, Debug)]
pub struct ColumnVersion {
    /// Without its children.
    pub column: Column,
    pub parent: Option<FieldId>,
    pub begin: SnapshotId,
    pub end: Option<SnapshotId>,
}

/// Every version of every field, in the columns' order.
#[derive(Clone, Debug, Default)]
pub struct SchemaHistory {
    versions: Vec<ColumnVersion>,
    /// The oldest retained snapshot.
    oldest: SnapshotId,
    /// The snapshots, ascending, at which a field that is still in use was added or widened.
    seams: Vec<SnapshotId>,
    /// Those that are not crossed however old they are: their default cannot be written, or a retained snapshot
    /// reads their field anew.
    lasting: Vec<SnapshotId>,
    /// The versions of fields from which on older values may read otherwise than after a detour through the version
    /// before, as the text 0.1 does as a FLOAT and then a DOUBLE. Each has the type that it replaced.
    rereads: Vec<(SnapshotId, FieldId, ColumnType)>,
}

impl SchemaHistory {
    pub fn new(versions: Vec<ColumnVersion>, oldest: SnapshotId) -> Self {
        let mut history = Self { versions, oldest, ..Self::default() };
        let mut by_field: Vec<_> = history.versions.iter().collect();
        by_field.sort_by_key(|version| (version.column.id, version.begin));
        let (mut seams, mut lasting, mut rereads) = (Vec::new(), Vec::new(), Vec::new());
        for field in by_field.chunk_by(|a, b| a.column.id == b.column.id) {
            if !field.iter().any(|version| history.is_seen(version)) {
                continue;
            }
            let own: Vec<_> = field.chunk_by(|a, b| a.column.kind == b.column.kind).map(|same| same[0].begin).collect();
            let added = &field[0].column;
            lasting.extend((!added.default_can_be_written()).then_some(own[0]));
            for pair in field.windows(2).filter(|pair| pair[1].column.rereads(&pair[0].column)) {
                rereads.push((pair[1].begin, added.id, pair[0].column.kind.clone()));
                // A NULL that is filled in reads the same for ever.
                let converting = own.iter().skip(added.default.is_none().into());
                lasting.extend(converting.filter(|_| pair[1].begin >= oldest));
            }
            seams.extend(own);
        }
        seams.sort_unstable();
        seams.dedup();
        (history.seams, history.lasting, history.rereads) = (seams, lasting, rereads);
        history
    }

    fn is_seen(&self, version: &ColumnVersion) -> bool {
        version.end.is_none_or(|end| end > self.oldest)
    }

    /// Files of one era may merge. Only a seam strictly before the oldest retained snapshot can be crossed: the
    /// output then begins at the seam, and a change feed that starts there would report all its rows as inserted.
    pub fn era(&self, begin: SnapshotId) -> u32 {
        self.seams
            .iter()
            .filter(|&&seam| (self.oldest <= seam || self.lasting.contains(&seam)) && seam <= begin)
            .count() as u32
    }

    /// Where a merge of files that begin from `first` to `last` begins: no earlier than any field that they hold. One
    /// that converts values, across a seam or from imported files, does so as the oldest retained snapshot reads them.
    pub fn merged_begin(&self, first: SnapshotId, last: SnapshotId, imported: bool) -> SnapshotId {
        let begin = self.seams.iter().copied().filter(|&seam| seam <= last).fold(first, SnapshotId::max);
        let rereads = self.rereads.iter().map(|reread| reread.0).filter(|&reread| reread < self.oldest);
        if imported || begin > first { rereads.fold(begin, SnapshotId::max) } else { begin }
    }

    /// Whether retained snapshots may disagree on what an imported file holds. A value in its path, or a timestamp in
    /// it, can be finer than the type that its column had.
    pub fn disagrees_on(&self, begin: SnapshotId, mapping: &[MappedName]) -> bool {
        self.rereads.iter().any(|(snapshot, field, earlier)| {
            let in_path = mapping.iter().any(|name| name.field == *field && name.in_path);
            *snapshot >= self.oldest
                && *snapshot > begin
                && (in_path || matches!(earlier, ColumnType::Timestamp(_) | ColumnType::TimestampTz))
        })
    }

    /// The latest snapshot up to this one at which any column changed.
    pub fn last_change(&self, snapshot: SnapshotId) -> SnapshotId {
        let changes = self.versions.iter().flat_map(|version| version.end.into_iter().chain([version.begin]));
        changes.filter(|&change| change <= snapshot).max().unwrap_or_default()
    }

    /// The columns at a snapshot, less the dropped ones that no retained snapshot sees.
    pub fn at(&self, snapshot: SnapshotId) -> Vec<Column> {
        let in_use: foldhash::HashSet<_> =
            self.versions.iter().filter(|version| self.is_seen(version)).map(|version| version.column.id).collect();
        let alive =
            |version: &&ColumnVersion| version.begin <= snapshot && version.end.is_none_or(|end| end > snapshot);
        let mut by_parent = foldhash::HashMap::<_, Vec<&Column>>::default();
        for version in self.versions.iter().filter(alive) {
            by_parent.entry(version.parent).or_default().push(&version.column);
        }
        take_children(None, &mut by_parent, &in_use)
    }
}

fn take_children(
    parent: Option<FieldId>,
    by_parent: &mut foldhash::HashMap<Option<FieldId>, Vec<&Column>>,
    in_use: &foldhash::HashSet<FieldId>,
) -> Vec<Column> {
    let mut children = by_parent.remove(&parent).unwrap_or_default();
    // A struct needs one field, if only to record where it is NULL.
    if children.iter().any(|child| in_use.contains(&child.id)) {
        children.retain(|child| in_use.contains(&child.id));
    }
    let whole = |child: &Column| Column { children: take_children(Some(child.id), by_parent, in_use), ..child.clone() };
    children.into_iter().map(whole).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn history(oldest: i64) -> SchemaHistory {
        let version = |id, name: &str, kind, begin, end: Option<i64>| ColumnVersion {
            column: Column {
                id: FieldId(id),
                name: name.into(),
                kind: ColumnType::parse(kind),
                default: None,
                children: vec![],
            },
            parent: None,
            begin: SnapshotId(begin),
            end: end.map(SnapshotId),
        };
        let versions = vec![
            version(1, "a", "int32", 1, Some(3)),
            version(1, "renamed", "int32", 3, Some(5)),
            version(1, "renamed", "int64", 5, None),
            version(2, "dropped", "varchar", 1, Some(7)),
            version(3, "added", "date", 9, None),
        ];
        SchemaHistory::new(versions, SnapshotId(oldest))
    }

    #[test]
    fn only_an_added_or_widened_field_that_history_sees_starts_an_era() {
        let eras = |oldest| [2, 4, 6, 8, 10].map(|begin| history(oldest).era(SnapshotId(begin)));
        assert_eq!(eras(0), [1, 1, 2, 2, 3]);
        assert_eq!(eras(9), [0, 0, 0, 0, 1]);
        assert_eq!(eras(10), [0; 5]);
    }

    #[test]
    fn an_output_begins_at_the_last_seam_that_it_crosses() {
        let begin = |first, last| history(10).merged_begin(SnapshotId(first), SnapshotId(last), false).0;
        assert_eq!([begin(2, 4), begin(2, 8), begin(2, 10)], [2, 5, 9]);
    }

    #[test]
    fn a_dropped_column_stays_while_a_retained_snapshot_sees_it() {
        let width = |oldest| history(oldest).at(SnapshotId(6)).len();
        assert_eq!([width(6), width(7)], [2, 1]);
    }
}
