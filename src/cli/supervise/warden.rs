//! The command's parent, which ends it and its descendants before validity does.

use std::{
    env,
    ffi::OsString,
    io,
    os::fd::{FromRawFd as _, OwnedFd, RawFd},
    process::{Command, ExitCode},
    time::Duration,
};

use clap::Parser;
use rustix::process::{Pid, Signal, setsid};
use tokio::{
    signal::unix::{self, SignalKind},
    time::{sleep, timeout},
};

use super::{
    Timing, family,
    link::{Order, Report, Tether},
};
use crate::{
    cli::{exit, output, signals::Signals},
    client::moment::Moment,
};

/// The program name under which the binary is a warden. A subcommand would be a public promise.
pub const NAME: &str = "sidelock-warden";

/// For the likes of a `tee` behind the command to finish by themselves.
const LEFTOVER_PAUSE: Duration = Duration::from_millis(250);
/// Timers stand still while the machine is suspended, so none runs longer than this.
const LONGEST_TIMER: Duration = Duration::from_millis(100);

#[derive(Parser)]
struct Args {
    #[arg(value_parser = clap::value_parser!(RawFd).range(3..))]
    link: RawFd,
    grace: humantime::Duration,
    margin: humantime::Duration,
    #[arg(action = clap::ArgAction::Set)]
    leave_running: bool,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

struct Warden<'a> {
    link: &'a mut Tether<Report, Order>,
    timing: Timing,
    leave_running: bool,
    until: Moment,
    child_ended: unix::Signal,
    state: State,
}

#[derive(Clone, Copy)]
enum State {
    Running(Pid),
    Ended { code: u8, at: Moment },
}

pub fn is_this_process() -> bool {
    env::args_os().next().is_some_and(|program| program == NAME)
}

/// What comes before the command.
pub fn arguments(link: RawFd, timing: Timing, leave_running: bool) -> [String; 5] {
    let (grace, margin) = (output::exact(timing.grace), output::exact(timing.margin));
    [link.to_string(), grace, margin, leave_running.to_string(), "--".to_owned()]
}

pub async fn run() -> anyhow::Result<ExitCode> {
    let args = Args::parse();
    // SAFETY: the wrapper left this descriptor open for us, and nothing else here knows of it.
    #[expect(unsafe_code)]
    let mut link = Tether::new(unsafe { OwnedFd::from_raw_fd(args.link) })?;
    // Until it has started the command, the warden gets the signals of the caller's process group.
    // They are caught and not ignored, or the command would inherit that.
    let mut signals = Signals::catch()?;
    for suspend in [Signal::TSTP, Signal::TTIN, Signal::TTOU] {
        drop(unix::signal(SignalKind::from_raw(suspend.as_raw()))?);
    }
    let child_ended = unix::signal(SignalKind::child())?;
    family::adopt_orphans()?;

    let timing = Timing { grace: *args.grace, margin: *args.margin };
    let until = match link.receive().await {
        Some(Order::WorkUntil(until)) => Some(until),
        _ => None,
    };
    let code = if let Some(signal) = signals.pending() {
        exit::by_signal(signal.number)
    } else if let Some(until) = until.filter(|&until| Moment::now() + timing.margin < until) {
        match start(&args.command) {
            Ok(pid) => {
                let (state, leave_running) = (State::Running(pid), args.leave_running);
                Warden { link: &mut link, timing, leave_running, until, child_ended, state }
                    .guard()
                    .await
            }
            Err(error) => {
                let why = format!("cannot run {:?}: {error}", args.command[0]);
                link.send(&Report::CannotStart(why)).await;
                let missing = error.kind() == io::ErrorKind::NotFound;
                if missing { exit::NOT_FOUND } else { exit::CANNOT_EXECUTE }
            }
        }
    } else {
        link.send(&Report::Stopping).await;
        exit::LOST
    };
    link.send(&Report::Ended(code)).await;
    Ok(ExitCode::SUCCESS)
}

fn start(words: &[OsString]) -> io::Result<Pid> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    // The last resort, for when the wrapper and the warden are killed together.
    // SAFETY: the closure makes one system call, which is safe between fork and exec.
    #[cfg(target_os = "linux")]
    #[expect(unsafe_code)]
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(&mut command, || {
            Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?)
        });
    }
    let pid = Pid::from_child(&command.spawn()?);
    // The command has inherited the caller's group. Leave it, out of reach of a STOP or KILL for all.
    setsid().expect("a warden leads no process group");
    Ok(pid)
}

impl Warden<'_> {
    /// Returns the command's exit code once no descendant is left that has to be stopped.
    async fn guard(mut self) -> u8 {
        self.let_work().await;
        if self.has_charges() {
            self.stop().await;
        } else if Moment::now() >= self.until {
            // We were paused too, so the command may have worked past the end.
            self.link.send(&Report::Stopping).await;
        }
        match self.state {
            State::Ended { code, .. } => code,
            State::Running(_) => exit::by_signal(Signal::KILL.as_raw()),
        }
    }

    async fn let_work(&mut self) {
        while self.has_charges() {
            let mut stop_at = self.until - self.timing.warning();
            if let State::Ended { at, .. } = self.state {
                stop_at = stop_at.min(at + LEFTOVER_PAUSE);
            }
            tokio::select! {
                biased;
                _ = self.child_ended.recv() => {}
                order = self.link.receive() => match order {
                    Some(Order::WorkUntil(until)) => self.until = until,
                    Some(Order::Signal(number)) => self.pass_on(number),
                    Some(Order::Stop) | None => return,
                },
                () = sleep(stop_at.left().min(LONGEST_TIMER)) => {
                    if Moment::now() >= stop_at {
                        return;
                    }
                }
            }
        }
    }

    async fn stop(&mut self) {
        let kill_at = (Moment::now() + self.timing.grace).min(self.until - self.timing.margin);
        if Moment::now() < kill_at {
            let family = self.family();
            family::signal(&family, Signal::TERM);
            // A suspended process cannot act on TERM.
            family::signal(&family, Signal::CONT);
        }
        let running = matches!(self.state, State::Running(_));
        self.link.send(if running { &Report::Stopping } else { &Report::Leftovers }).await;
        while self.any_left() {
            if timeout(kill_at.left(), self.child_ended.recv()).await.is_err() {
                self.pass_on(Signal::KILL.as_raw());
                return family::kill_all().await;
            }
        }
    }

    fn pass_on(&self, number: i32) {
        if let (State::Running(command), Some(signal)) =
            (self.state, Signal::from_named_raw(number))
        {
            family::signal(&[command], signal);
        }
    }

    /// Without Linux's /proc, that is the command alone.
    fn family(&self) -> Vec<Pid> {
        match (family::descendants(), self.state) {
            (family, State::Running(command)) if family.is_empty() => vec![command],
            (family, _) => family,
        }
    }

    /// A command that was killed has had no say in what it leaves, so that is never let go.
    fn has_charges(&mut self) -> bool {
        self.any_left()
            && !(self.leave_running && matches!(self.state, State::Ended { code: ..128, .. }))
    }

    fn any_left(&mut self) -> bool {
        family::reap(|child, status| {
            if matches!(self.state, State::Running(command) if command == child) {
                let by_signal = status.terminating_signal().map(exit::by_signal);
                let code = by_signal.or(status.exit_status().map(|code| code as u8));
                self.state = State::Ended { code: code.unwrap_or(1), at: Moment::now() };
            }
        })
    }
}
