use lake_compactor::model::{Error, Queue, RequestId, State, TableId, Work};
use lake_compactor::service::history;
use lake_compactor::service::queue::{self, Claimant};

use crate::requests::*;

fn claimed(queue: &mut Queue, claimant: &Claimant) -> Vec<i64> {
    std::iter::from_fn(|| take(queue, claimant)).map(|claim| claim.request.0).collect()
}

#[test]
fn requests_that_may_share_files_never_run_together() {
    let mut queue = Queue::default();
    for work in [within("y=1/m=1"), within("y=1"), within("Y=2"), work(1), within("y=1/m=2"), work(2)] {
        queue::add(&mut queue, work);
    }
    assert_eq!(claimed(&mut queue, &worker("a")), [1, 3, 5, 6]);
}

#[test]
fn a_worker_takes_only_its_pools_requests() {
    let (mut queue, pool) = (Queue::default(), Some("heavy".to_string()));
    queue::add(&mut queue, Work { pool: pool.clone(), ..work(1) });
    queue::add(&mut queue, work(2));
    assert_eq!(claimed(&mut queue.clone(), &worker("a")), [2]);
    assert_eq!(claimed(&mut queue, &Claimant { pool, ..worker("b") }), [1]);
}

#[test]
fn heartbeats_keep_a_request_and_silence_loses_it() {
    let mut queue = Queue::default();
    let first = start(&mut queue, work(1));
    for _ in 0..10 {
        wait(&mut queue, MINUTE / 2);
        assert!(queue::reclaim(&mut queue).is_empty() && queue::heartbeat(&mut queue, &first, MINUTE));
    }
    wait(&mut queue, MINUTE);
    assert!(queue::reclaim(&mut queue).is_empty());
    wait(&mut queue, INSTANT);
    assert_eq!(queue::reclaim(&mut queue).len(), 1);

    // Even under the same name, the new claim is not the old one.
    let second = take(&mut queue, &worker("a")).unwrap();
    assert!(!queue::heartbeat(&mut queue, &first, MINUTE));
    assert_eq!(queue::finish(&mut queue, &first, &failure()), None);
    commit(&mut queue, &second);
    assert_eq!(queue::finish(&mut queue, &second, &Ok(())).unwrap().state, State::Succeeded);
}

#[test]
fn an_early_heartbeat_writes_nothing() {
    let mut queue = Queue::default();
    let claim = start(&mut queue, work(1));
    wait(&mut queue, MINUTE / 5);
    let before = queue.clone();
    assert!(queue::heartbeat(&mut queue, &claim, MINUTE));
    assert_eq!(queue, before);
}

#[test]
fn a_request_that_kills_three_workers_fails() {
    let mut queue = Queue::default();
    queue::add(&mut queue, work(1));
    let states = [(); 3].map(|()| {
        take(&mut queue, &worker("a")).unwrap();
        wait(&mut queue, 2 * MINUTE);
        queue::reclaim(&mut queue)[0].state
    });
    assert_eq!(states, [State::Initiated, State::Initiated, State::Failed]);
}

#[test]
fn a_stopped_worker_gives_its_request_back_without_blame() {
    let mut queue = Queue::default();
    let claim = start(&mut queue, work(1));
    let request = queue::finish(&mut queue, &claim, &Err(Error::Interrupted)).unwrap();
    assert_eq!((request.state, request.takeovers, request.ended), (State::Initiated, 0, None));
}

#[test]
fn an_abort_outlasts_the_workers_end() {
    let mut queue = Queue::default();
    let claim = start(&mut queue, work(1));
    queue::abort(&mut queue, claim.request).unwrap();
    assert_eq!(queue::finish(&mut queue, &claim, &Err(Error::Interrupted)), None);
    assert_eq!(queue.requests[0].state, State::Aborted);
}

#[test]
fn history_keeps_a_hundred_requests_for_each_table_and_state() {
    let mut queue = Queue::default();
    run(&mut queue, work(1), failure());
    run(&mut queue, work(2), Ok(()));
    (0..105).for_each(|_| run(&mut queue, work(1), Ok(())));
    history::trim(&mut queue, |_| true);
    let ids: Vec<_> = queue.requests.iter().map(|request| request.id.0).collect();
    assert_eq!(ids, [1, 2].into_iter().chain(8..=107).collect::<Vec<_>>());
}

#[test]
fn history_keeps_a_hundred_requests_for_all_dropped_tables_together() {
    let mut queue = Queue::default();
    (1..=106).for_each(|table| run(&mut queue, work(table), Ok(())));
    history::trim(&mut queue, |table| table == TableId(1));
    let ids: Vec<_> = queue.requests.iter().map(|request| request.id.0).collect();
    assert_eq!(ids, [1].into_iter().chain(7..=106).collect::<Vec<_>>());
}

#[test]
fn history_keeps_a_week_and_all_that_has_work_left() {
    let mut queue = Queue::default();
    run(&mut queue, work(1), Ok(()));
    let claim = start(&mut queue, work(2));
    queue.requests[1].totals.freed = 1;
    queue::finish(&mut queue, &claim, &Ok(()));
    queue::add(&mut queue, work(3));
    let mut after = |span| {
        wait(&mut queue, span);
        history::trim(&mut queue, |_| true);
        queue.requests.iter().map(|request| request.id).collect::<Vec<_>>()
    };
    assert_eq!(after(7 * DAY), [1, 2, 3].map(RequestId));
    assert_eq!(after(INSTANT), [2, 3].map(RequestId));
}
