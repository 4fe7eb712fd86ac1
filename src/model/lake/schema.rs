//! A table's columns through time, and the schema that a merge's output must have.
//!
//! A *seam* is a snapshot at which a field that is still in use was added or widened. DuckLake's own merge reads a file
//! with the schema at its first snapshot, so an output must not begin before a seam whose field it holds. Where it
//! cannot begin at the seam instead, the seam is a *border*. The files between two borders are an *era*.

use std::ops::Range;

use foldhash::HashMap;

use crate::model::{
    Column, ColumnType, ColumnVersion, FieldId, MappedName, RetainedSnapshots, SnapshotId, SnapshotRange,
};

/// A table's columns at every retained snapshot.
#[derive(Clone, Debug, Default)]
pub struct SchemaHistory {
    /// Every version of every field, in the columns' order.
    versions: Vec<ColumnVersion>,
    /// The fields that a retained snapshot sees, each with the positions of its versions, oldest first.
    in_use: HashMap<FieldId, Vec<usize>>,
    /// The oldest retained snapshot.
    oldest: SnapshotId,
    /// Every snapshot at which a column changed. This list and those below are ascending.
    changes: Vec<SnapshotId>,
    seams: Vec<SnapshotId>,
    borders: Vec<SnapshotId>,
    new_readings: Vec<NewReading>,
    /// For each dropped field, the snapshots that had it.
    dropped: Vec<Range<SnapshotId>>,
    /// The fields in use that have had a type with a time zone.
    zoned: Vec<FieldId>,
}

/// A change of a field from which on stored values may read otherwise: see `Column::reads_otherwise_than`.
#[derive(Clone, Debug)]
struct NewReading {
    snapshot: SnapshotId,
    field: FieldId,
    earlier_kind: ColumnType,
}

impl SchemaHistory {
    pub fn new(versions: Vec<ColumnVersion>, retained: &RetainedSnapshots) -> Self {
        let oldest = retained.oldest();
        let in_use = fields_in_use(&versions, retained);
        let mut history = Self { oldest, dropped: lives_of_dropped_fields(&versions), ..Self::default() };
        for version in &versions {
            history.changes.push(version.begin);
            history.changes.extend(version.end);
        }
        for positions in in_use.values() {
            let field: Vec<&ColumnVersion> = positions.iter().map(|&position| &versions[position]).collect();
            history.add_field(&field, retained);
        }
        // A task must keep a dropped field that an earlier snapshot sees, so its output cannot begin after the drop.
        for dropped in in_use.values().filter_map(|positions| versions[*positions.last()?].end) {
            let is_crossed =
                |hole: SnapshotRange| history.seams.iter().any(|seam| (dropped..=hole.last).contains(seam));
            if retained.hole_at(dropped).is_some_and(is_crossed) {
                history.borders.push(dropped);
            }
        }
        for snapshots in [&mut history.changes, &mut history.seams, &mut history.borders] {
            snapshots.sort_unstable();
            snapshots.dedup();
        }
        history.zoned.sort_unstable();
        history.new_readings.sort_by_key(|reading| reading.snapshot);
        Self { versions, in_use, ..history }
    }

    /// As if no snapshot had expired.
    pub fn of_all_snapshots(versions: Vec<ColumnVersion>) -> Self {
        Self::new(versions, &RetainedSnapshots::since(SnapshotId(0)))
    }

    /// Notes the seams and the borders of one field, whose versions come oldest first.
    fn add_field(&mut self, versions: &[&ColumnVersion], retained: &RetainedSnapshots) {
        let added = versions[0];
        if versions.iter().any(|version| version.column.kind.has_zone()) {
            self.zoned.push(added.column.id);
        }
        let mut widenings = Vec::new();
        let mut snapshots_disagree = false;
        for (earlier, later) in versions.iter().zip(&versions[1..]) {
            if later.column.kind != earlier.column.kind {
                widenings.push(later.begin);
            }
            if later.column.reads_otherwise_than(&earlier.column) {
                let earlier_kind = earlier.column.kind.clone();
                self.new_readings.push(NewReading { snapshot: later.begin, field: added.column.id, earlier_kind });
                snapshots_disagree |= later.begin >= self.oldest;
            }
        }
        // To cross a seam is to write a default or a cast value into the output. That must wait while retained
        // snapshots disagree on the value, or it would change what some of them show. On a NULL all agree.
        let default_is_in_doubt = snapshots_disagree && added.column.default.is_some();
        self.add_seam(added.begin, default_is_in_doubt || !added.column.default_can_be_written(), retained);
        for widening in widenings {
            self.add_seam(widening, snapshots_disagree, retained);
        }
    }

    /// A file crosses a seam only if no snapshot from its own up to the seam is retained. The output then begins at
    /// the seam, and a change feed that starts there would report all its rows as inserted.
    fn add_seam(&mut self, snapshot: SnapshotId, cannot_be_crossed: bool, retained: &RetainedSnapshots) {
        self.seams.push(snapshot);
        if cannot_be_crossed || retained.first_from(snapshot) == snapshot {
            self.borders.push(snapshot);
        } else if let Some(hole) = retained.hole_at(snapshot) {
            self.borders.push(hole.first);
        }
    }

    /// The era of a file that begins at this snapshot. Files of one era may merge.
    pub fn era(&self, begin: SnapshotId) -> u32 {
        self.borders.partition_point(|&border| border <= begin) as u32
    }

    /// Whether a later snapshot has added or widened a field.
    /// Whether a file with rows from `first` to `last` may hold a field that has been dropped.
    pub fn has_dropped_field(&self, first: SnapshotId, last: SnapshotId) -> bool {
        self.dropped.iter().any(|life| life.start <= last && first < life.end)
    }

    pub fn has_seam_after(&self, snapshot: SnapshotId) -> bool {
        self.seams.last().is_some_and(|&seam| seam > snapshot)
    }

    /// Where a merge of files that begin from `first` to `last` begins: no earlier than any field that they hold.
    ///
    /// A merge across a seam, or of imported files, converts values. It must do so as the oldest retained snapshot
    /// reads them, so it also begins no earlier than the last new reading before that snapshot.
    pub fn merged_begin(&self, first: SnapshotId, last: SnapshotId, imported: bool) -> SnapshotId {
        let begin = latest_up_to(&self.seams, last).max(first);
        let converts_values = imported || begin > first;
        match self.new_readings[..self.expired_readings()].last() {
            Some(reading) if converts_values => begin.max(reading.snapshot),
            _ => begin,
        }
    }

    fn expired_readings(&self) -> usize {
        self.new_readings.partition_point(|reading| reading.snapshot < self.oldest)
    }

    /// Whether retained snapshots may disagree on what an imported file holds. A value in its path, or a timestamp in
    /// it, can be finer than the type that its column had.
    pub fn disagrees_on(&self, begin: SnapshotId, mapping: &[MappedName]) -> bool {
        for reading in &self.new_readings[self.expired_readings()..] {
            let was_timestamp = matches!(reading.earlier_kind, ColumnType::Timestamp(_) | ColumnType::TimestampTz);
            let is_in_path = || mapping.iter().any(|name| name.field == reading.field && name.in_path);
            if reading.snapshot > begin && (was_timestamp || is_in_path()) {
                return true;
            }
        }
        false
    }

    /// The first snapshot from `begin` on whose schema has these fields of a file, at the types that the file has.
    /// A field that no retained snapshot sees does not count.
    pub fn first_to_have(&self, held: &[(FieldId, Option<ColumnType>)], begin: SnapshotId) -> SnapshotId {
        let mut needed = begin;
        for (field, kind) in held {
            let from_begin_on = || self.versions_of(*field).filter(|version| is_seen_from(version, begin));
            let of_that_type = from_begin_on().find(|version| Some(&version.column.kind) == kind.as_ref());
            if let Some(version) = of_that_type.or(from_begin_on().next()) {
                needed = needed.max(version.begin);
            }
        }
        needed
    }

    /// Oldest first. There are none of a field that no retained snapshot sees.
    fn versions_of(&self, field: FieldId) -> impl DoubleEndedIterator<Item = &ColumnVersion> {
        self.in_use.get(&field).into_iter().flatten().map(|&position| &self.versions[position])
    }

    /// The fields that have had a type with a time zone, in the order of their ids.
    pub fn zoned_fields(&self) -> &[FieldId] {
        &self.zoned
    }

    /// A field's types, oldest first.
    pub fn kinds_of(&self, field: FieldId) -> impl Iterator<Item = &ColumnType> {
        self.versions_of(field).map(|version| &version.column.kind)
    }

    /// `None` before the field was added.
    pub fn kind_at(&self, field: FieldId, snapshot: SnapshotId) -> Option<&ColumnType> {
        self.versions_of(field).rfind(|version| version.begin <= snapshot).map(|version| &version.column.kind)
    }

    /// The snapshot of a field's first version.
    pub fn added_at(&self, field: FieldId) -> Option<SnapshotId> {
        self.versions_of(field).next().map(|version| version.begin)
    }

    /// The snapshot since which a field has had its newest type.
    pub fn last_seam_of(&self, field: FieldId) -> SnapshotId {
        let Some(newest) = self.versions_of(field).next_back() else { return SnapshotId::default() };
        let of_that_type =
            self.versions_of(field).rev().take_while(|version| version.column.kind == newest.column.kind);
        of_that_type.last().unwrap_or(newest).begin
    }

    /// The top-level column that most recently had this name.
    pub fn column_last_named(&self, name: &str) -> Option<FieldId> {
        let lower = name.to_lowercase();
        let is_named =
            |version: &&ColumnVersion| version.parent.is_none() && version.column.name.to_lowercase() == lower;
        self.versions.iter().filter(is_named).max_by_key(|version| version.begin).map(|version| version.column.id)
    }

    /// The latest snapshot up to this one at which any column changed.
    pub fn last_change(&self, snapshot: SnapshotId) -> SnapshotId {
        latest_up_to(&self.changes, snapshot)
    }

    /// The columns at a snapshot, less the dropped ones that no retained snapshot sees.
    pub fn at(&self, snapshot: SnapshotId) -> Vec<Column> {
        self.tree_of(
            self.versions.iter().filter(|version| version.begin <= snapshot && is_seen_from(version, snapshot)),
        )
    }

    /// Every field that a retained snapshot sees, dropped ones included, each in its newest version.
    pub fn visible_columns(&self) -> Vec<Column> {
        let mut newest: Vec<usize> = self.in_use.values().filter_map(|positions| positions.last().copied()).collect();
        newest.sort_unstable();
        self.tree_of(newest.into_iter().map(|position| &self.versions[position]))
    }

    fn tree_of<'a>(&self, versions: impl Iterator<Item = &'a ColumnVersion>) -> Vec<Column> {
        let mut by_parent = HashMap::<Option<FieldId>, Vec<&Column>>::default();
        for version in versions {
            by_parent.entry(version.parent).or_default().push(&version.column);
        }
        self.take_children(None, &mut by_parent)
    }

    fn take_children(
        &self,
        parent: Option<FieldId>,
        by_parent: &mut HashMap<Option<FieldId>, Vec<&Column>>,
    ) -> Vec<Column> {
        let mut children = by_parent.remove(&parent).unwrap_or_default();
        // A struct needs one field, if only to record where it is NULL.
        if children.iter().any(|child| self.in_use.contains_key(&child.id)) {
            children.retain(|child| self.in_use.contains_key(&child.id));
        }
        let mut columns = Vec::with_capacity(children.len());
        for child in children {
            columns.push(Column { children: self.take_children(Some(child.id), by_parent), ..child.clone() });
        }
        columns
    }
}

/// Whether this snapshot, or a later one, has the version.
fn is_seen_from(version: &ColumnVersion, snapshot: SnapshotId) -> bool {
    version.end.is_none_or(|end| end > snapshot)
}

fn fields_in_use(versions: &[ColumnVersion], retained: &RetainedSnapshots) -> HashMap<FieldId, Vec<usize>> {
    let mut fields = HashMap::<FieldId, Vec<usize>>::default();
    for (position, version) in versions.iter().enumerate() {
        fields.entry(version.column.id).or_default().push(position);
    }
    let is_seen = |version: &ColumnVersion| is_seen_from(version, retained.first_from(version.begin));
    fields.retain(|_, positions| positions.iter().any(|&position| is_seen(&versions[position])));
    for positions in fields.values_mut() {
        positions.sort_by_key(|&position| versions[position].begin);
    }
    fields
}

/// Zero where there is none.
fn lives_of_dropped_fields(versions: &[ColumnVersion]) -> Vec<Range<SnapshotId>> {
    const NEVER: SnapshotId = SnapshotId(i64::MAX);
    let mut lives = HashMap::<FieldId, Range<SnapshotId>>::default();
    for ColumnVersion { column, begin, end, .. } in versions {
        let life = lives.entry(column.id).or_insert(*begin..*begin);
        *life = life.start.min(*begin)..life.end.max(end.unwrap_or(NEVER));
    }
    lives.into_values().filter(|life| life.end != NEVER).collect()
}

fn latest_up_to(ascending: &[SnapshotId], snapshot: SnapshotId) -> SnapshotId {
    let count = ascending.partition_point(|&listed| listed <= snapshot);
    ascending[..count].last().copied().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn history(oldest: i64) -> SchemaHistory {
        history_with(&RetainedSnapshots::since(SnapshotId(oldest)))
    }

    fn history_with(retained: &RetainedSnapshots) -> SchemaHistory {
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
        SchemaHistory::new(versions, retained)
    }

    #[test]
    fn only_an_added_or_widened_field_that_history_sees_starts_an_era() {
        let eras = |oldest| [2, 4, 6, 8, 10].map(|begin| history(oldest).era(SnapshotId(begin)));
        assert_eq!(eras(0), [1, 1, 2, 2, 3]);
        assert_eq!(eras(9), [0, 0, 0, 0, 1]);
        assert_eq!(eras(10), [0; 5]);
    }

    #[test]
    fn a_spared_snapshot_keeps_apart_only_the_files_and_the_dropped_field_that_it_sees() {
        let retained = RetainedSnapshots::since(SnapshotId(0)).after_expiry(SnapshotId(10), &[SnapshotId(2)].into());
        let eras = [2, 4, 6, 8, 10].map(|begin| history_with(&retained).era(SnapshotId(begin)));
        assert_eq!(eras, [0, 1, 1, 2, 2]);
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

    #[test]
    fn visible_columns_have_their_newest_type_and_include_a_dropped_one_that_history_sees() {
        let visible =
            |oldest| history(oldest).visible_columns().iter().map(|column| column.kind.name()).collect::<Vec<_>>();
        assert_eq!(visible(6), ["int64", "varchar", "date"]);
        assert_eq!(visible(7), ["int64", "date"]);
    }

    #[test]
    fn a_promoted_null_column_starts_an_era_but_its_values_read_as_before() {
        let version = |kind, begin, end: Option<i64>| ColumnVersion {
            column: Column { id: FieldId(1), name: "a".into(), kind, default: None, children: vec![] },
            parent: None,
            begin: SnapshotId(begin),
            end: end.map(SnapshotId),
        };
        let versions = vec![version(ColumnType::Null, 1, Some(5)), version(ColumnType::Varchar, 5, None)];
        let history = SchemaHistory::new(versions, &RetainedSnapshots::since(SnapshotId(2)));
        assert_ne!(history.era(SnapshotId(4)), history.era(SnapshotId(5)));
        let in_path = MappedName { name: "a".into(), field: FieldId(1), in_path: true, children: vec![] };
        assert!(!history.disagrees_on(SnapshotId(2), &[in_path]));
    }

    #[test]
    fn a_footer_tells_the_schema_that_a_file_needs() {
        let needed =
            |field, kind| history(0).first_to_have(&[(FieldId(field), Some(ColumnType::parse(kind)))], SnapshotId(2)).0;
        assert_eq!([needed(1, "int32"), needed(1, "int64"), needed(3, "date"), needed(99, "date")], [2, 5, 9, 2]);
    }
}
