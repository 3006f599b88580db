//! The signals that a holder catches, so that it can end its command before it lets go.

use std::{fs, io, process::ExitCode};

use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2},
    iterator::{backend::SignalDelivery, exfiltrator::WithRawSiginfo},
    low_level::emulate_default_handler,
};
use tokio::{io::AsyncReadExt as _, net::UnixStream};

use super::exit;

/// Linux's `si_code` for a signal that no process sent.
const SI_KERNEL: i32 = 0x80;

pub struct Signals {
    delivery: SignalDelivery<UnixStream, WithRawSiginfo>,
    ctrl_c_was_typed: bool,
    stop: Option<i32>,
}

pub struct Caught {
    pub number: i32,
    /// From the keyboard, so the whole process group has it already. tokio's signals cannot tell.
    pub typed: bool,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let numbers = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];
        // A handler would undo `nohup`, for the command too.
        let numbers = numbers.into_iter().filter(|&number| number != SIGHUP || !is_ignored(number));
        let (reader, writer) = UnixStream::pair()?;
        let delivery =
            SignalDelivery::with_pipe(reader, writer.into_std()?, WithRawSiginfo, numbers)?;
        Ok(Self { delivery, ctrl_c_was_typed: false, stop: None })
    }

    /// Cancel safe.
    pub async fn next(&mut self) -> Caught {
        loop {
            if let Some(caught) = self.pending() {
                return caught;
            }
            self.delivery.get_read_mut().read_u8().await.expect("we hold the other end");
        }
    }

    /// Asks the handler itself, so it misses no signal that has arrived.
    pub fn pending(&mut self) -> Option<Caught> {
        let info = self.delivery.pending().next()?;
        let typed = info.si_code == SI_KERNEL && [SIGINT, SIGQUIT].contains(&info.si_signo);
        self.ctrl_c_was_typed |= typed && info.si_signo == SIGINT;
        self.stop = self.stop.or(Some(info.si_signo).filter(|it| ![SIGUSR1, SIGUSR2].contains(it)));
        Some(Caught { number: info.si_signo, typed })
    }

    /// The first signal so far that asked to stop.
    pub fn stop(&mut self) -> Option<i32> {
        while self.pending().is_some() {}
        self.stop
    }

    /// A shell stops its script on Ctrl-C only if the child died of it, so this does not return
    /// then. The shell still sees the same code.
    pub fn exit_with(mut self, code: u8) -> ExitCode {
        // The command may have died of it before it reached us.
        self.stop();
        // A container's first process cannot die of its own signal.
        if self.ctrl_c_was_typed && code == exit::by_signal(SIGINT) && std::process::id() != 1 {
            let _ = emulate_default_handler(SIGINT);
        }
        code.into()
    }
}

fn is_ignored(number: i32) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (number - 1) & 1 == 1)
}
