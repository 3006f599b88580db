//! Each sidecar's two clocks, and a wall clock that goes wrong.

use std::time::{Duration, Instant};

use sidelock::internals::engine::Now;

use crate::{
    faults::Fault,
    world::{Event, Time, World, millis},
};

/// The true wall clock when a run begins.
pub const START: Duration = Duration::from_secs(1_800_000_000);
const HOUR: Duration = Duration::from_hours(1);

#[derive(Default)]
pub struct Clock {
    speed: f64,
    lead: Duration,
    error: Option<Error>,
}

#[derive(Clone, Copy, Debug)]
enum Error {
    Ahead(Duration),
    Behind(Duration),
    Absurd(Duration),
}

impl Clock {
    pub fn new(rng: &mut fastrand::Rng, lead: Duration) -> Self {
        let lead = if rng.bool() { lead } else { Duration::ZERO };
        Self { speed: 0.9985 + rng.f64() * 0.003, lead, error: None }
    }
}

impl World {
    pub fn clock(&self, sidecar: usize) -> Now {
        let Clock { speed, lead, error } = self.sidecars[sidecar].clock;
        let wall = match error {
            None => START + lead,
            Some(Error::Ahead(by)) => START + by,
            Some(Error::Behind(by)) => START - by,
            Some(Error::Absurd(time)) => time,
        };
        let instant = self.epoch + self.now.mul_f64(speed);
        Now { instant, unix_millis: (wall + self.now).as_millis() as u64 }
    }

    pub fn true_time(&self, sidecar: usize, local: Instant) -> Time {
        (local - self.epoch).div_f64(self.sidecars[sidecar].clock.speed)
    }

    pub fn break_clock(&mut self, sidecar: usize, length: Duration) {
        if self.sidecars[sidecar].clock.error.is_some() {
            return;
        }
        let errors = [
            Error::Ahead(HOUR),
            Error::Ahead(HOUR * 24 * 400),
            Error::Behind(HOUR),
            Error::Absurd(Duration::ZERO),
            Error::Absurd(START * 3),
        ];
        let error = self.rng.choice(errors).unwrap();
        match error {
            Error::Ahead(HOUR) => self.fencing.lead = self.fencing.lead.max(HOUR),
            Error::Behind(by) => self.fencing.lag = by,
            Error::Ahead(_) | Error::Absurd(_) => {}
        }
        self.sidecars[sidecar].clock.error = Some(error);
        self.checker.trusts_wall_clocks = false;
        self.after(length, Event::Fault(Fault::MendClock(sidecar)));
    }

    pub fn mend_clock(&mut self, sidecar: usize) {
        self.sidecars[sidecar].clock.error = None;
        self.trouble(sidecar, millis(0));
    }

    /// A process that has never seen another time has to believe the one that it reads.
    pub fn note_first_reading(&mut self, sidecar: usize) -> bool {
        let Clock { lead, error, .. } = self.sidecars[sidecar].clock;
        let lead = if let Some(Error::Ahead(by)) = error { by } else { lead };
        self.fencing.lead = self.fencing.lead.max(lead);
        !matches!(error, Some(Error::Absurd(_)))
    }
}
