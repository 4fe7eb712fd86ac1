//! Keeps the caller's time zone out of files.
//!
//! Once a TIMESTAMP column is a TIMESTAMPTZ, each reader takes the times in its older files to be in the reader's own
//! zone. No cast keeps that, so such values stay at their type in every output, and their files join only each other.
//! The same goes for a TIMESTAMPTZ that has become JSON, and for a time without an offset in an imported file's path.

use percent_encoding::percent_decode_str;

use crate::catalog::{FileBounds, Listing};
use crate::model::{Candidate, Column, ColumnType, DataFile, FieldId, Group, MappedName, Plan, Unit, value_in_path};

const KEPT_APART: &str = "it holds times that each reader takes in its own time zone, so they are left uncast, and it \
                          joins only files like it; an UPDATE of its rows writes them in the writer's zone";
const IN_PATH: &str = "its path holds a time without an offset, which each reader takes in its own time zone";
const KEY_IS_UNCAST: &str = "its partition depends on the reader's time zone, since the key holds times without one";

/// The fields whose bounds `note_uncast_fields` needs: those that have had a type with a time zone, and another type.
pub fn fields(listing: &Listing) -> impl Iterator<Item = FieldId> {
    listing.history.zoned_fields().iter().copied().filter(|&field| has_changed(listing, field))
}

fn has_changed(listing: &Listing, field: FieldId) -> bool {
    listing.history.kinds_of(field).any(|kind| !kind.has_zone())
}

pub fn note_uncast_fields(listing: &Listing, bounds: &FileBounds, file: &DataFile, candidate: &mut Candidate) {
    candidate.uncast = uncast_fields(listing, bounds, file);
    // No later plan would know such an output from the others, since it reads no bounds of a field that never changed.
    if candidate.uncast.iter().any(|&(field, _)| !has_changed(listing, field)) {
        leave_alone(candidate, IN_PATH);
    }
}

fn leave_alone(file: &mut Candidate, cause: &'static str) {
    file.keep_from_merging(cause);
    file.hidden = true;
}

fn uncast_fields(listing: &Listing, bounds: &FileBounds, file: &DataFile) -> Vec<(FieldId, ColumnType)> {
    let mut uncast = Vec::new();
    for &field in listing.history.zoned_fields() {
        let kinds = || listing.history.kinds_of(field);
        let unit = if kinds().any(|kind| *kind == ColumnType::TimestampTzNanos) { Unit::Nanos } else { Unit::Micros };
        match holds_zone(listing, bounds, file, field) {
            Some(false) => uncast.push((field, ColumnType::Timestamp(unit))),
            Some(true) if kinds().any(|kind| *kind == ColumnType::Json) => {
                uncast.push((field, ColumnType::TimestampTz))
            }
            _ => {}
        }
    }
    uncast
}

/// Whether a file's times in a field have a zone. `None` if it holds no times there, or if that changes nothing.
///
/// A file's first snapshot does not always tell, since a major compaction's output begins after the ALTER.
fn holds_zone(listing: &Listing, bounds: &FileBounds, file: &DataFile, field: FieldId) -> Option<bool> {
    if let Some(mapping) = file.mapping.and_then(|id| listing.definition.mappings.get(&id)) {
        let name = mapped_name(mapping, field)?;
        if name.in_path {
            let value = value_in_path(&file.stored.path, &name.name)?;
            return spells_zone(&percent_decode_str(value).decode_utf8_lossy());
        }
    }
    if !has_changed(listing, field) {
        return None;
    }
    let texts = bounds.get(file.id, field).into_iter().flat_map(|bounds| [&bounds.min, &bounds.max]);
    if let Some(has_zone) = texts.flatten().find_map(|text| spells_zone(text)) {
        return Some(has_zone);
    }
    let kind = listing.history.kind_at(field, file.begin)?;
    (kind.has_zone() || kind.is_local_time()).then(|| kind.has_zone())
}

fn mapped_name(names: &[MappedName], field: FieldId) -> Option<&MappedName> {
    names.iter().find_map(|name| if name.field == field { Some(name) } else { mapped_name(&name.children, field) })
}

/// Whether the text of a date or a time ends in an offset or the name of a zone. `None` for any other text.
fn spells_zone(text: &str) -> Option<bool> {
    let text = text.trim();
    let after_year = text.strip_prefix(|first: char| first.is_ascii_digit())?.trim_start_matches(char::is_numeric);
    if !after_year.starts_with(['-', '/', ' ']) {
        return None;
    }
    let (_, after_hour) = text.split_once(':').unwrap_or_default();
    Some(after_hour.contains(|character: char| !character.is_ascii_digit() && !":.".contains(character)))
}

/// Plans the files that are alike in what they leave uncast by themselves, and gives the plans as one.
pub fn plan_apart(files: &[Candidate], plan: impl Fn(&[Candidate]) -> Plan) -> Plan {
    if files.iter().all(|file| file.uncast.is_empty()) {
        return plan(files);
    }
    let mut whole = Plan::default();
    let mut unplanned: Vec<usize> = (0..files.len()).collect();
    for file in unplanned.extract_if(.., |file| files[*file].hidden && !files[*file].uncast.is_empty()) {
        whole.leave([file], files[file].why_unmergeable());
    }
    while let Some(&first) = unplanned.first() {
        let uncast = &files[first].uncast;
        let positions: Vec<usize> = unplanned.extract_if(.., |file| files[*file].uncast == *uncast).collect();
        let part = plan(&positions.iter().map(|&file| files[file].clone()).collect::<Vec<_>>());
        for group in part.groups {
            whole.groups.push(Group { files: group.files.iter().map(|&file| positions[file]).collect(), ..group });
        }
        for (file, reason) in part.left {
            let reason = if uncast.is_empty() { reason } else { format!("{reason}; {KEPT_APART}").into() };
            whole.left.push((positions[file], reason));
        }
        whole.spare.extend(part.spare.iter().map(|&file| positions[file]));
    }
    whole
}

/// Readers skip partitions by a value or its bucket, so no one partition is right for all of them.
pub fn keep_in_place_if_key_is_uncast(listing: &Listing, file: &mut Candidate) {
    let mut keys = listing.definition.partition_spec.iter().flat_map(|spec| &spec.keys);
    let is_period = |transform: &str| ["year", "month", "day", "hour"].contains(&&*transform.to_ascii_lowercase());
    if keys.any(|key| !is_period(&key.transform) && file.uncast.iter().any(|(field, _)| *field == key.field)) {
        leave_alone(file, KEY_IS_UNCAST);
    }
}

/// Gives a task's columns the types at which its inputs hold these fields.
pub fn leave_uncast(columns: &mut [Column], uncast: &[(FieldId, ColumnType)]) {
    for column in columns {
        if let Some((_, kind)) = uncast.iter().find(|(field, _)| *field == column.id)
            && kind.casts_by_zone_to(&column.kind)
        {
            column.kind = kind.clone();
        }
        leave_uncast(&mut column.children, uncast);
    }
}
