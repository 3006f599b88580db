//! A call with several names steps aside when one of them is stuck, so that it stalls no others.
//!
//! It keeps its key in the stuck queue, and gives up the rest. When that key's turn comes, it
//! queues for all its names anew, so it still cannot deadlock, and its token is the highest on each.

use std::{
    mem,
    time::{Duration, Instant},
};

use super::{Phase, Ticket};
use crate::engine::{
    context::Context, format::Position, messages::Report, queues::Standing, timers::Alarm,
};

/// A queue is stuck when its front has not changed for this long.
const FIRST_PATIENCE: Duration = Duration::from_millis(500);
/// A waiter watches only the key before it. So it reads the front again this long before it judges.
const TIME_TO_LOOK: Duration = Duration::from_millis(250);

/// How long a call has been behind the same front.
#[derive(Default)]
pub struct Stall {
    front: Option<(Position, Instant)>,
    has_looked: bool,
    /// All that it had waited when it last queued. Its patience doubles, so it cannot starve.
    waited: Duration,
}

impl Stall {
    pub fn after(waited: Duration) -> Self {
        Self { waited, ..Self::default() }
    }

    /// When the call's patience with that front ends.
    fn ends(&mut self, front: Position, now: Instant) -> Instant {
        if self.front.take_if(|(known, _)| *known != front).is_some() {
            self.has_looked = false;
        }
        self.front.get_or_insert((front, now)).1 + self.waited.max(FIRST_PATIENCE)
    }
}

impl Ticket {
    /// Steps aside or comes back, if it is time. Returns a ticket for the keys that it gives up.
    pub(super) fn step_aside(&mut self, cx: &mut Context, alarm: &mut Alarm) -> Option<Box<Self>> {
        let Context { sidecar, etcd } = cx;
        let (Phase::Waiting(waiter), keys) = (&mut self.phase, &mut self.keys) else { return None };
        // Keys cannot be parted while a write of theirs is in flight.
        if keys.queues().len() == 1 || !waiter.was_blocked() || keys.are_in_flight() {
            return None;
        }
        keys.position()?;
        let queue_that_is = |standing| keys.first_queue_that_is(standing, &etcd.queues).cloned();
        let Some(queue) = queue_that_is(Standing::Blocked).or(queue_that_is(Standing::Unknown))
        else {
            keys.are_aside().then(|| waiter.queue_again(keys, sidecar.now))?;
            return Some(Self::for_cleanup(keys.split_off(sidecar.ids.next_serial(), etcd)));
        };
        if keys.are_aside() {
            return None;
        }

        let front = etcd.queues.get(&queue).view().entries()[0].position;
        let stall = waiter.stall();
        let due = stall.ends(front, sidecar.now);
        if alarm.wait_for(due - TIME_TO_LOOK) && !mem::replace(&mut stall.has_looked, true) {
            etcd.queues.doubt(&queue);
        }
        // An earlier process may have granted these keys.
        let promised = waiter.linger(keys.terms(), sidecar.now).until(false);
        alarm.wait_for(promised.map_or(due, |promised| promised.max(due))).then_some(())?;

        waiter.take_inheritance();
        let (name, token) = (sidecar.name_of(&queue), keys.known_token());
        sidecar.outbox.report(Report::SteppedAside { name, token });
        Some(Self::for_cleanup(keys.keep_only(&queue, sidecar.ids.next_serial(), etcd)))
    }
}
