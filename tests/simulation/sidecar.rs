//! The engine as a process that has its own clock, and can be paused, killed and restarted.

use std::{mem, time::Duration};

use sidelock::internals::{
    engine::{Answer, Config, Effect, Engine, Error, Input, Loss, Report, Sizes, format::Layout},
    store::{Request, memory::Watches},
};

use crate::{
    clocks::Clock,
    endpoints::Connection,
    world::{Event, Time, World, millis},
};

pub const PREFIX: &str = "p/";

/// One life of a sidecar. Whatever is addressed to an earlier one is dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    pub sidecar: usize,
    pub life: u32,
}

#[derive(Default)]
pub struct Sidecar {
    pub life: u32,
    engine: Option<Engine>,
    pub clock: Clock,
    has_read_clock: bool,
    pub connection: Connection,
    sizes: Option<Sizes>,
    /// How likely it is to be killed just as it sends a write.
    fragility: f64,
    wake: Option<Time>,
    backlog: Vec<Input>,
    pub paused_until: Time,

    pub watches: Watches,
    /// Watch commands arrive in order, so none arrives before this.
    pub watch_commands_until: Time,
    pub flaky_until: Time,
    pub cut_off_until: Time,
    /// The end of the last fault that touched it.
    pub troubled_until: Time,
}

impl Sidecar {
    pub fn new(rng: &mut fastrand::Rng, clock_lead: Duration) -> Self {
        Self {
            clock: Clock::new(rng, clock_lead),
            sizes: Some(Sizes {
                page: rng.choice([1, 2, 3, 1024, 1024]).unwrap(),
                lease: rng.choice([4, 64, 64]).unwrap(),
                watched: rng.choice([1, 3, 1024, 1024]).unwrap(),
                busy: rng.choice([1, 1, 2, 3]).unwrap(),
            }),
            fragility: rng.choice([0.0, 0.0, 0.01, 0.05]).unwrap(),
            ..Self::default()
        }
    }

    pub fn is_up(&self) -> bool {
        self.engine.is_some()
    }

    pub fn is_running(&self, now: Time) -> bool {
        self.is_up() && self.paused_until < now
    }

    pub fn is_empty(&self) -> bool {
        self.engine.as_ref().is_some_and(Engine::is_empty)
    }
}

impl World {
    pub fn process(&self, sidecar: usize) -> Process {
        Process { sidecar, life: self.sidecars[sidecar].life }
    }

    pub fn is_alive(&self, process: Process) -> bool {
        self.process(process.sidecar) == process && self.sidecars[process.sidecar].is_up()
    }

    pub fn start_sidecar(&mut self, sidecar: usize) {
        let config = Config {
            history: true,
            has_offset: true,
            id: format!("sidecar-{sidecar}").into(),
            machine: 0,
            layout: Layout::new(PREFIX),
            max_tickets: 1000,
            max_waiters: 100,
            sizes: self.sidecars[sidecar].sizes.unwrap(),
        };
        self.sidecars[sidecar].engine =
            Some(Engine::new(config, self.rng.u128(..), self.clock(sidecar)));
    }

    /// Its requests that are under way may still land.
    pub fn kill_sidecar(&mut self, sidecar: usize) {
        let downtime = self.some_time(millis(3000));
        let state = &mut self.sidecars[sidecar];
        if state.engine.take().is_some() {
            state.life += 1;
            (state.wake, state.paused_until) = (None, Time::ZERO);
            state.backlog.clear();
            (state.watches, state.connection, state.has_read_clock) = Default::default();
            self.trouble(sidecar, downtime);
            self.after(downtime, Event::Start(sidecar));
            self.count("fault: sidecar killed");
            self.trace(format_args!("sidecar {sidecar} is killed"));
            let broken =
                self.calls.iter().filter(|(_, (_, on))| *on == sidecar).map(|(call, _)| *call);
            for call in broken.collect::<Vec<_>>() {
                self.on_answer(call, Answer::Failed(Error::ShuttingDown));
            }
        }
    }

    pub fn deliver(&mut self, process: Process, input: Input) {
        if self.is_alive(process) {
            self.note_what_arrives(&input);
            self.sidecars[process.sidecar].backlog.push(input);
            // Now and then inputs pile up, as they do in a busy driver.
            let delay = if self.chance(0.2) { self.some_time(millis(2)) } else { Duration::ZERO };
            self.wake_by(process, self.now + delay);
        }
    }

    pub fn wake_sidecar(&mut self, process: Process) {
        let (sidecar, now) = (process.sidecar, self.clock(process.sidecar));
        if !self.is_alive(process)
            || self.sidecars[sidecar].wake.take_if(|wake| *wake == self.now).is_none()
        {
            return;
        }
        let state = &mut self.sidecars[sidecar];
        if self.now < state.paused_until {
            let resume = state.paused_until;
            return self.wake_by(process, resume);
        }
        if !state.has_read_clock {
            self.sidecars[sidecar].has_read_clock = self.note_first_reading(sidecar);
        }
        let state = &mut self.sidecars[sidecar];
        let engine = state.engine.as_mut().unwrap();
        mem::take(&mut state.backlog).into_iter().for_each(|input| engine.handle(now, input));
        let (effects, wake, has_stopped) =
            (engine.flush(now), engine.next_wake(), engine.has_stopped());
        let invariants = engine.check_invariants();
        if let Some(wake) = wake {
            self.wake_by(process, self.true_time(sidecar, wake) + Duration::from_micros(1));
        }

        let writes = effects
            .iter()
            .any(|effect| matches!(effect, Effect::Request(_, Request::Commit { .. })));
        let hands_off =
            effects.iter().any(|effect| matches!(effect, Effect::Report(Report::HandedOff)));
        let risk = self.sidecars[sidecar].fragility * if hands_off { 20.0 } else { 1.0 };
        let dies = writes && self.now < self.busy_until && self.chance(risk);
        for effect in effects {
            self.trace(format_args!("sidecar {sidecar}: {effect:?}"));
            match effect {
                Effect::Answer(call, answer) => self.on_answer(call, answer),
                Effect::Request(id, request) => self.send(process, id, request, dies),
                Effect::Watch(command) => self.send_watch_command(process, command),
                Effect::Report(Report::HandedOff) => self.count("local hand-offs"),
                Effect::Report(Report::Adopted { token, .. }) => self.note_adoption(token),
                Effect::Report(Report::SteppedAside { token, .. }) => self.check_step_aside(token),
                Effect::Report(Report::ClockIgnored) => self.count("schedule: a clock is ignored"),
                Effect::Report(Report::Swept { .. }) => self.count("keys swept"),
                Effect::Report(Report::Restored) if self.restores.latest.is_some() => {
                    self.count("schedule: a running sidecar sees a restore");
                }
                Effect::Report(Report::Restored | Report::Lost { loss: Loss::TakenOver, .. })
                    if self.restores.latest.is_none() =>
                {
                    panic!("a false alarm: {effect:?}")
                }
                Effect::Report(Report::Lost { .. }) => self.count("losses"),
                Effect::Report(_) => {}
            }
        }
        invariants.unwrap_or_else(|broken| panic!("invariant: {broken}"));
        if dies || has_stopped {
            self.kill_sidecar(sidecar);
        }
    }

    fn wake_by(&mut self, process: Process, moment: Time) {
        let moment = moment.max(self.now);
        let wake = &mut self.sidecars[process.sidecar].wake;
        if wake.is_none_or(|wake| moment < wake) {
            *wake = Some(moment);
            self.after(moment - self.now, Event::Wake(process));
        }
    }
}
