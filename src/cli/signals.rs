//! The signals that a holder catches, so that it can end its command before it lets go.

use std::{fs, io, process::ExitCode, thread};

use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2},
    iterator::{SignalsInfo, exfiltrator::WithRawSiginfo},
    low_level::emulate_default_handler,
};
use tokio::sync::mpsc;

use super::exit;

/// Linux's `si_code` for a signal that no process sent.
const SI_KERNEL: i32 = 0x80;
const BACKLOG: usize = 16;

pub struct Signals {
    caught: mpsc::Receiver<Caught>,
    ctrl_c_was_typed: bool,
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
        let mut signals = SignalsInfo::<WithRawSiginfo>::new(numbers)?;
        let (sender, caught) = mpsc::channel(BACKLOG);
        thread::spawn(move || {
            for info in &mut signals {
                let typed = info.si_code == SI_KERNEL && [SIGINT, SIGQUIT].contains(&info.si_signo);
                let _ = sender.try_send(Caught { number: info.si_signo, typed });
            }
        });
        Ok(Self { caught, ctrl_c_was_typed: false })
    }

    pub async fn next(&mut self) -> Caught {
        let caught = self.caught.recv().await.expect("the thread never ends");
        self.note(caught)
    }

    pub fn pending(&mut self) -> Option<Caught> {
        let caught = self.caught.try_recv().ok()?;
        Some(self.note(caught))
    }

    /// A shell stops its script on Ctrl-C only if the child died of it, so this does not return
    /// then. The shell still sees the same code.
    pub fn exit_with(mut self, code: u8) -> ExitCode {
        // The command may have died of it before it reached us.
        while self.pending().is_some() {}
        // A container's first process cannot die of its own signal.
        if self.ctrl_c_was_typed && code == exit::by_signal(SIGINT) && std::process::id() != 1 {
            let _ = emulate_default_handler(SIGINT);
        }
        code.into()
    }

    fn note(&mut self, caught: Caught) -> Caught {
        self.ctrl_c_was_typed |= caught.typed && caught.number == SIGINT;
        caught
    }
}

fn is_ignored(number: i32) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (number - 1) & 1 == 1)
}
