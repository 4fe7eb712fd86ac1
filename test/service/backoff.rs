use lake_compactor::model::{Error, Kind, Queue, RequestId, SnapshotId, State, Work};
use lake_compactor::service::history::{admits, has_news};
use lake_compactor::service::queue;

use crate::requests::*;

/// Lets minutes pass until the work is admitted.
fn pause(queue: &mut Queue, work: &Work) -> u32 {
    let mut minutes = 0;
    while !admits(queue, work) {
        assert!(minutes < 10_000);
        wait(queue, MINUTE);
        minutes += 1;
    }
    minutes
}

#[test]
fn the_pause_doubles_from_the_second_failure_up_to_a_day() {
    let mut queue = Queue::default();
    let pauses = [(); 13].map(|()| {
        run(&mut queue, work(1), failure());
        pause(&mut queue, &work(1))
    });
    assert_eq!(pauses, [0, 5, 10, 20, 40, 80, 160, 320, 640, 1280, 1440, 1440, 1440]);
}

#[test]
fn a_success_by_hand_ends_the_pause() {
    let mut queue = Queue::default();
    (0..5).for_each(|_| run(&mut queue, work(1), failure()));
    assert!(!admits(&queue, &work(1)));
    run(&mut queue, Work { due: None, ..work(1) }, Ok(()));
    run(&mut queue, work(1), failure());
    assert!(admits(&queue, &work(1)));
}

#[test]
fn a_failing_partition_neither_holds_up_the_others_nor_hides_behind_them() {
    let mut queue = Queue::default();
    for _ in 0..2 {
        run(&mut queue, within("p=1"), failure());
        run(&mut queue, within("p=2"), Ok(()));
    }
    assert!(!admits(&queue, &within("p=1")) && admits(&queue, &within("p=2")) && admits(&queue, &work(2)));
}

#[test]
fn what_a_user_has_aborted_is_not_queued_again_at_once() {
    for (work, minutes) in [(work(1), 5), (Work { due: None, ..work(1) }, 0)] {
        let mut queue = Queue::default();
        let id = queue::add(&mut queue, work.clone()).id;
        queue::abort(&mut queue, id).unwrap();
        assert_eq!(pause(&mut queue, &work), minutes);
    }
}

#[test]
fn open_work_is_not_queued_twice() {
    let mut queue = Queue::default();
    let claim = start(&mut queue, work(1));
    assert!(!admits(&queue, &work(1)) && !admits(&queue, &within("p=1")));
    assert!(!admits(&queue, &Work { kind: Kind::Major, ..work(1) }));
    commit(&mut queue, &claim);
    queue::finish(&mut queue, &claim, &Ok(()));
    assert!(admits(&queue, &work(1)));
    assert!(has_news(&queue, RequestId(0), &work(1)) && !has_news(&queue, claim.request, &work(1)));
}

#[test]
fn work_that_gave_way_goes_back_in_the_queue_and_is_no_failure() {
    let mut queue = Queue::default();
    for _ in 0..5 {
        run(&mut queue, work(1), Err(Error::Deferred("it lost a race".into())));
    }
    assert_eq!(queue.requests.iter().map(|request| request.state).collect::<Vec<_>>(), [State::Initiated]);
    run(&mut queue, work(1), failure());
    assert_eq!(pause(&mut queue, &work(1)), 0);
}

#[test]
fn a_bad_file_pauses_only_until_new_files_are_due() {
    let written_at = |snapshot| Work { newest_write: Some(SnapshotId(snapshot)), ..work(1) };
    for (error, admits_new_files) in [(Err(Error::file("a.parquet", "it is damaged")), true), (failure(), false)] {
        let mut queue = Queue::default();
        for _ in 0..2 {
            run(&mut queue, written_at(5), error.clone());
        }
        assert!(!admits(&queue, &written_at(5)));
        assert_eq!(admits(&queue, &written_at(6)), admits_new_files);
    }
}

#[test]
fn a_due_request_that_did_nothing_is_no_success_and_pauses_until_new_files_are_due() {
    let written_at = |snapshot| Work { newest_write: Some(SnapshotId(snapshot)), ..work(1) };
    let mut queue = Queue::default();
    let claim = start(&mut queue, written_at(5));
    assert_eq!(queue::finish(&mut queue, &claim, &Ok(())).unwrap().state, State::Aborted);
    assert!(admits(&queue, &written_at(6)));
    assert_eq!(pause(&mut queue, &written_at(5)), 5);
}

#[test]
fn merges_go_on_while_a_major_compaction_keeps_failing() {
    let major = Work { kind: Kind::Major, ..work(1) };
    let mut queue = Queue::default();
    (0..2).for_each(|_| run(&mut queue, major.clone(), failure()));
    assert!(!admits(&queue, &major) && admits(&queue, &Work { merges_only: true, ..work(1) }));
}
