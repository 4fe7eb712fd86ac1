use lake_compactor::model::size::{KB, MB};
use lake_compactor::model::{Candidate, Group, Kind};
use lake_compactor::policy::worth;

use crate::files::*;

fn value(files: &[Candidate], kind: Kind, second: u64) -> f64 {
    let group = Group::new(kind, (0..files.len()).collect(), 500 * MB, "");
    worth::value(files, &group, at(second))
}

#[test]
fn more_files_for_fewer_bytes_is_worth_more() {
    let values =
        [(100, KB), (100, MB), (2, 100 * MB)].map(|(count, size)| value(&stream(count, size, 0), Kind::Minor, 0));
    assert!(values.is_sorted_by(|a, b| a > b), "{values:?}");
}

#[test]
fn a_rewrite_is_worth_the_deleted_bytes_that_it_drops() {
    let values = [900, 500, 200].map(|deleted| value(&[Candidate { deleted, ..file(100 * MB, 0) }], Kind::Major, 0));
    assert!(values.is_sorted_by(|a, b| a > b) && values[2] > 0.0, "{values:?}");
}

#[test]
fn dear_work_that_has_waited_overtakes_fresh_cheap_work() {
    let (dear, fresh) = (stream(5, 10 * MB, 0), value(&stream(8, MB / 2, 0), Kind::Minor, 0));
    assert!(value(&dear, Kind::Minor, HOUR) < fresh);
    assert!(value(&dear, Kind::Minor, 24 * HOUR) > fresh);
}
