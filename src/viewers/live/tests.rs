use std::collections::BTreeMap;

use super::*;
use crate::{
    proto::{Mode, Ticket, TicketState},
    queueing::State,
};

const MINUTE: Duration = Duration::from_secs(60);

fn at(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1000 + seconds)
}

/// `None` deletes the ticket.
fn change(seconds: u64, token: i64, mode: Option<Mode>) -> TicketChange {
    let limit = if mode == Some(Mode::Semaphore) { 2 } else { 0 };
    let ticket =
        |mode: Mode| Ticket { fencing_token: token, mode: mode.into(), limit, ..Ticket::default() };
    let (ticket, change_time) = (mode.map(ticket), Some(at(seconds).into()));
    TicketChange { name: "a".into(), key: format!("a/{token}"), ticket, change_time }
}

fn send(board: &mut Board, seconds: u64, changes: impl IntoIterator<Item = TicketChange>) {
    let (changes, send_time) = (changes.into_iter().collect(), Some(at(seconds).into()));
    board.apply(Ok(WatchTicketsResponse { restart: false, changes, current: true, send_time }));
}

fn load(board: &Board) -> Option<(u64, u64)> {
    let load = board.load(board.lines().next()?.1);
    Some((load.waited.as_secs(), load.grants))
}

#[test]
fn waits_add_up_while_they_last_and_leave_with_the_window() {
    let mut board = Board::new(MINUTE);
    send(&mut board, 0, [change(0, 1, Some(Mode::Exclusive))]);
    send(&mut board, 10, [2, 3].map(|token| change(10, token, Some(Mode::Exclusive))));

    send(&mut board, 20, []);
    assert_eq!(load(&board), Some((20, 0)));
    send(&mut board, 200, []);
    assert_eq!(load(&board), Some((120, 0)));
    send(&mut board, 200, [1, 2, 3].map(|token| change(200, token, None)));
    assert_eq!(load(&board), Some((120, 2)));
    send(&mut board, 240, []);
    assert_eq!(load(&board), Some((40, 2)));
    send(&mut board, 270, []);
    assert_eq!(load(&board), None);
}

#[test]
fn the_right_tickets_hold_in_whatever_order_they_come_and_go() {
    for seed in 0..500 {
        let (mut random, mut board) = (fastrand::Rng::with_seed(seed), Board::new(MINUTE));
        let mut queue = BTreeMap::new();
        for second in 0..30 {
            let token = random.i64(0..8);
            if queue.remove(&token).is_none() {
                let modes =
                    [Mode::Exclusive, Mode::Shared, Mode::Shared, Mode::Semaphore, Mode::Semaphore];
                queue.insert(token, random.choice(modes).unwrap());
            }
            send(&mut board, second, [change(second, token, queue.get(&token).copied())]);

            let front = queue.values().next();
            let room = match front {
                Some(Mode::Shared) => usize::MAX,
                Some(Mode::Semaphore) => 2,
                _ => 1,
            };
            let holders = queue.iter().take(room).take_while(|(_, mode)| Some(*mode) == front);
            let stays = board.lines().flat_map(|(_, line)| line.stays());
            let shown = stays.map(|it| &it.ticket).filter(|it| it.state() == TicketState::Holding);
            assert!(shown.map(|it| it.fencing_token).eq(holders.map(|it| *it.0)), "seed {seed}");
        }
    }
}

/// A key of the call `token`, which has `names` of them.
fn key(name: usize, token: i64, names: usize, exists: bool) -> TicketChange {
    let ticket =
        Ticket { fencing_token: token, other_names: names as u32 - 1, ..Ticket::default() };
    let (name, key) = (name.to_string(), format!("{name}/{token}"));
    TicketChange { name, key, ticket: exists.then_some(ticket), change_time: Some(at(0).into()) }
}

#[test]
fn a_call_holds_only_once_it_is_first_under_all_its_names() {
    for seed in 0..300 {
        let (mut random, mut live) = (fastrand::Rng::with_seed(seed), Board::new(MINUTE));
        let mut calls: BTreeMap<i64, Vec<usize>> = BTreeMap::new();
        send(&mut live, 0, []);
        for token in 0..20 {
            let leaver = random.choice(calls.keys().copied()).filter(|_| random.u8(..5) < 2);
            let count = random.usize(1..4);
            let (token, names) = match leaver {
                Some(token) => (token, calls.remove(&token).unwrap()),
                None => (
                    token,
                    calls.entry(token).or_insert(random.choose_multiple(0..5, count)).clone(),
                ),
            };
            send(
                &mut live,
                0,
                names.iter().map(|it| key(*it, token, names.len(), leaver.is_none())),
            );
            let all = calls.iter().flat_map(|(token, names)| {
                names.iter().map(|name| key(*name, *token, names.len(), true))
            });
            let (mut listed, mut all) = (Board::new(MINUTE), Vec::from_iter(all));
            random.shuffle(&mut all);
            send(&mut listed, 0, all);

            for (_, line) in live.lines().chain(listed.lines()) {
                for stay in line.stays() {
                    let own = stay.ticket.fencing_token;
                    let mut ahead = calls.range(..own).flat_map(|(_, names)| names);
                    let waits = ahead.any(|name| calls[&own].contains(name));
                    let expected = if waits { State::Waiting } else { State::Holding };
                    assert_eq!(stay.state(), expected, "seed {seed}");
                }
                assert_eq!(
                    line.waiters(),
                    line.stays().filter(|it| it.waits()).count(),
                    "seed {seed}"
                );
            }
        }
    }
}

#[test]
fn a_long_chain_has_one_root_and_a_short_answer() {
    const CALLS: usize = 10_000;
    let mut board = Board::new(MINUTE);
    let call = |it: usize| [it - 1, it].map(|name| key(name, it as i64, 2, true));
    send(&mut board, 0, (1..=CALLS).flat_map(call).chain([key(0, 0, 1, true)]));

    let waits = Waits::of(&board);
    let why = waits.why(&CALLS.to_string());

    assert_eq!((waits.behind("0").calls, waits.behind("1").calls), (CALLS, 0));
    assert_eq!((why.waiters, why.chain.len() + why.omitted_steps), (CALLS, CALLS + 1));
    assert!(why.chain.last().unwrap().name == "0" && why.sentences.len() < 15);
}

#[test]
fn figures_are_marked_for_a_window_after_changes_were_missed_or_late() {
    for (restart, seconds, is_marked) in [(false, 1, false), (true, 1, true), (false, 9, true)] {
        let mut board = Board::new(MINUTE);
        send(&mut board, 0, []);
        let send_time = Some(at(seconds).into());
        board.apply(Ok(WatchTicketsResponse {
            restart,
            changes: vec![],
            current: true,
            send_time,
        }));

        assert_eq!(board.gap().is_some(), is_marked);
        (seconds..=seconds + 60).for_each(|second| send(&mut board, second, []));
        assert_eq!(board.gap(), None);
    }
}
