use std::{
    collections::HashMap,
    env, fs,
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use sidelock::{
    client::Client,
    internals::proto::{GetQueueRequest, Ticket},
};

use crate::support::{Process, SIDELOCK, Sidecar, clean_command, eventually, in_time};

/// Says `ready` and its pid, and works until it is stopped.
pub const WORKER: &str = "echo ready pid=$$; while :; do sleep 0.1; done";

pub const SECOND: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Finished {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn client(sidecar: &Sidecar) -> Client {
    Client::new(&sidecar.address()).unwrap()
}

/// `sidelock WORDS`.
pub fn cli(sidecar: &Sidecar, words: &str) -> Command {
    let mut command = aimed(SIDELOCK, sidecar);
    command.args(words.split_whitespace());
    command
}

/// `sidelock WORDS -- sh -c SCRIPT`.
pub fn wrapping(sidecar: &Sidecar, words: &str, script: &str) -> Command {
    let mut command = cli(sidecar, words);
    command.args(["--", "sh", "-c", script]);
    command
}

pub fn shell(sidecar: &Sidecar, script: &str) -> Command {
    let mut command = aimed("sh", sidecar);
    command.args(["-c", script]);
    command
}

/// A program that finds `sidelock` on its PATH, and this sidecar through it.
pub fn aimed(program: &str, sidecar: &Sidecar) -> Command {
    let bin = Path::new(SIDELOCK).parent().unwrap().display();
    let mut command = clean_command(program);
    command.env("PATH", format!("{bin}:{}", env::var("PATH").unwrap()));
    command.env("SIDELOCK_ADDR", sidecar.address());
    command
}

pub async fn finish(command: Command) -> Finished {
    let mut command = tokio::process::Command::from(command);
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = in_time("the command ends", output).await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let code = output.status.code().expect("the command exits by itself");
    Finished { code, stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// Starts a command, and waits until it has said `ready`.
pub async fn start(command: Command) -> Process {
    let process = Process::spawn(command);
    process.wait_for_log("ready").await;
    process
}

pub async fn exit_code(process: &mut Process) -> i32 {
    process.wait_for_exit().await.code().expect("the process exits by itself")
}

/// The rows of a table, by the titles of its columns.
pub fn rows(table: &str) -> Vec<HashMap<String, String>> {
    let cells = |line: &str| -> Vec<String> {
        line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).map(Into::into).collect()
    };
    let mut lines = table.lines().map(cells);
    let titles = lines.next().expect("a table has a header");
    lines.map(|row| titles.iter().cloned().zip(row).collect()).collect()
}

pub async fn table(command: Command) -> Vec<HashMap<String, String>> {
    rows(&finish(command).await.success())
}

/// The numbers that follow `label` in `text`.
pub fn numbers(text: &str, label: &str) -> Vec<i64> {
    text.split_whitespace().filter_map(|word| word.strip_prefix(label)?.parse().ok()).collect()
}

/// Those of the processes that said `pid=…` which still exist.
pub fn survivors(output: &str) -> Vec<i64> {
    let pids = numbers(output, "pid=");
    assert!(!pids.is_empty(), "no process gave its pid: {output}");
    pids.into_iter().filter(|&pid| state(pid).is_some_and(|state| state != 'Z')).collect()
}

/// As `ps` shows it.
pub fn state(pid: i64) -> Option<char> {
    fs::read_to_string(format!("/proc/{pid}/stat")).ok()?.rsplit_once(") ")?.1.chars().next()
}

pub async fn queue(sidecar: &Sidecar, name: &str) -> Vec<Ticket> {
    let request = GetQueueRequest { name: name.into(), after_token: 0 };
    sidecar.inspect().get_queue(request).await.unwrap().into_inner().queue.unwrap().tickets
}

pub async fn wait_for_queue(sidecar: &Sidecar, name: &str, length: usize) {
    let what = format!("{name} has {length} tickets");
    eventually(&what, async || queue(sidecar, name).await.len() == length).await;
}

impl Finished {
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, 0, "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub fn failure(self, code: i32, complaint: &str) {
        assert!(self.code == code && self.stderr.contains(complaint), "{self:#?}");
    }
}
