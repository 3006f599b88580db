use std::collections::BTreeMap;

use super::*;
use crate::proto::{Mode, Ticket, TicketState};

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
