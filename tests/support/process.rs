//! A child process that can be frozen and restarted, and dies with its guard.

use std::{
    ffi::OsStr,
    fs,
    future::ready,
    iter::once,
    process::{Child, Command, ExitStatus, Stdio},
};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::NamedTempFile;

use super::retry;

const LINES_SHOWN_ON_FAILURE: usize = 25;
const DEFAULT_SIGNALS: [&str; 2] = ["/usr/bin/env", "--default-signal"];

pub struct Process {
    command: Command,
    child: Child,
    log: NamedTempFile,
}

/// A command that does not depend on how the tests were started: `nohup` and `&` pass on ignored
/// signals.
pub fn clean_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = server_command(DEFAULT_SIGNALS[0]);
    command.arg(DEFAULT_SIGNALS[1]).arg(program);
    command
}

/// A command without the settings that the developer's own shell may hold. It keeps ignored
/// signals, so that a long run under `nohup` outlives its terminal.
pub(super) fn server_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if ["SIDELOCK_", "ETCD_", "ETCDCTL_", "OTEL_"].iter().any(|ours| text.starts_with(ours)) {
            command.env_remove(name);
        }
    }
    command
}

/// The most resident memory that a process has had, in millions of bytes, while it runs.
pub fn peak_megabytes(pid: u32) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(kibibytes.trim_end_matches("kB").trim().parse::<f64>().ok()? * 1024.0 / 1e6)
}

impl Process {
    /// Captures stdout and stderr in one log.
    pub fn spawn(command: Command) -> Self {
        Self::spawn_with(command, None)
    }

    /// As [`Self::spawn`], but stderr can go elsewhere.
    pub fn spawn_with(mut command: Command, stderr: Option<Stdio>) -> Self {
        let log = tempfile::Builder::new().append(true).tempfile().unwrap();
        let output = || log.as_file().try_clone().unwrap();
        command.stdin(Stdio::null()).stdout(output()).stderr(stderr.unwrap_or(output().into()));
        Self { child: start(&mut command), command, log }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// All output so far, across restarts.
    pub fn logs(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap()).into_owned()
    }

    pub async fn wait_for_log(&self, text: &str) {
        let what = format!("the log says {text:?}");
        retry(&what, || ready(self.logs().contains(text).then_some(()))).await;
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub async fn wait_for_exit(&mut self) -> ExitStatus {
        retry("the process exits", || ready(self.child.try_wait().unwrap())).await
    }

    /// Sends SIGKILL, and returns once the process is gone.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    /// Sends SIGTERM, and returns at once.
    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    /// Sends SIGSTOP, and returns once the process has stopped.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
        let until = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(Pid::from_child(&self.child)), until).unwrap();
    }

    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    pub fn signal(&self, signal: Signal) {
        // Once a child has been reaped, its id may be another process's.
        let pid = Pid::from_child(&self.child);
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(pid), peek).expect("the process is still there");
        kill_process(pid, signal).unwrap();
    }

    /// From its next start on.
    pub(super) fn set_variable(&mut self, name: &str, value: &str) {
        self.command.env(name, value);
    }

    /// Kills the process if it still runs, and starts the same command again.
    pub fn respawn(&mut self) {
        self.kill();
        self.child = start(&mut self.command);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let logs = self.logs();
            let lines: Vec<&str> = logs.lines().collect();
            let tail = lines[lines.len().saturating_sub(LINES_SHOWN_ON_FAILURE)..].join("\n");
            let mut words = once(self.command.get_program()).chain(self.command.get_args());
            let program = words.find(|word| !DEFAULT_SIGNALS.iter().any(|it| it == word));
            eprintln!("--- end of the log of {:?}\n{tail}", program.unwrap_or_default());
        }
    }
}

fn start(command: &mut Command) -> Child {
    command.spawn().unwrap_or_else(|error| {
        panic!("cannot start {:?}: {error}; scripts/test installs it", command.get_program())
    })
}
