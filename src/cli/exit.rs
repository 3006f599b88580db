//! Exit codes. Those for the lock follow `sysexits.h`, and those for a command follow the shell.

use std::{io, process::ExitCode};

use rustix::process::Signal;

use super::output;
use crate::client::Error;

pub const USAGE: u8 = 2;
pub const UNAVAILABLE: u8 = 69;
pub const BUSY: u8 = 75;
pub const LOST: u8 = 76;
pub const REFUSED: u8 = 77;
pub const CANNOT_EXECUTE: u8 = 126;
pub const NOT_FOUND: u8 = 127;

pub fn report(error: &anyhow::Error) -> ExitCode {
    if error.downcast_ref().is_some_and(|it: &io::Error| it.kind() == io::ErrorKind::BrokenPipe) {
        return by_signal(Signal::PIPE.as_raw()).into();
    }
    // The messages of other errors are our own, and may take several lines.
    let Some(cause) = error.downcast_ref::<Error>() else {
        format!("{error:#}").lines().for_each(output::say);
        return ExitCode::FAILURE;
    };
    output::say(format_args!("{error:#}"));
    ExitCode::from(match cause {
        Error::Busy(_) => BUSY,
        Error::Lost { .. } => LOST,
        Error::Unavailable(_) => UNAVAILABLE,
        Error::Invalid(_) => USAGE,
        Error::Refused(_) => REFUSED,
    })
}

pub fn by_signal(signal: i32) -> u8 {
    128 + signal as u8
}

/// For a command that answers a question.
pub fn answer(yes: bool) -> ExitCode {
    if yes { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
