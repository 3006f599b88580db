//! `sidelock run` typed into an interactive bash on a pseudo-terminal.

use std::{
    fs::File,
    io::{Read as _, Write as _},
    process::Child,
    sync::{Arc, Mutex},
    thread,
};

use rustix::{
    fs::{Mode, OFlags, open},
    process::{Pid, Signal, kill_process},
    pty::{OpenptFlags, openpt, ptsname, unlockpt},
};

use crate::{
    harness::*,
    support::{Sidecar, eventually, eventually_some, in_time},
};

const CTRL_C: &str = "\x03";
const CTRL_Z: &str = "\x1a";
const PROMPT: &str = "prompt>";

#[tokio::test]
async fn the_command_reads_the_terminal_even_beside_a_pager() {
    let sidecar = Sidecar::dev().await;
    let mut terminal = Terminal::open(&sidecar).await;
    let command = "sidelock run job -- sh -c 'echo ready >&2; read word; echo $word'";
    let pager = "{ read first; read second </dev/tty; echo got $first and $second; }";

    terminal.enter(&format!("{command} | {pager}\n"), "ready").await;

    terminal.enter("one\ntwo\n", "got one and two").await;
}

#[tokio::test]
async fn ctrl_c_reaches_the_command_once() {
    let sidecar = Sidecar::dev().await;
    let mut terminal = Terminal::open(&sidecar).await;
    // A second INT would cut the last `wait` short.
    let script = "trap \"echo caught; got=1\" INT; echo ready; \
                  until [ $got ]; do sleep 0.1 & wait $!; done; sleep 1 & wait $!";
    terminal.enter(&format!("sidelock run job -- sh -c '{script}'\n"), "ready").await;

    let screen = terminal.enter(CTRL_C, PROMPT).await;

    assert_eq!(screen.matches("caught").count(), 1, "{screen}");
    terminal.enter("echo code=$?\n", "code=0").await;
}

#[tokio::test]
async fn ctrl_c_ends_a_script_that_loops_over_runs_and_frees_the_lock() {
    let sidecar = Sidecar::dev().await;
    let mut terminal = Terminal::open(&sidecar).await;
    let script = "while :; do sidelock run job -- sh -c \"echo ready; exec sleep 100\"; done";
    terminal.enter(&format!("bash -c '{script}'\n"), "ready").await;

    terminal.enter(CTRL_C, PROMPT).await;

    terminal.enter("echo code=$?\n", "code=130").await;
    assert_eq!(queue(&sidecar, "job").await, []);
}

#[tokio::test]
async fn a_short_ctrl_z_suspends_the_command_and_fg_resumes_it() {
    let sidecar = Sidecar::dev().await;
    let mut terminal = Terminal::open(&sidecar).await;
    let line = "sidelock run --ttl 1m job -- sh -c 'echo pid=$$ ready; read word; exit $word'\n";
    let pid = numbers(&terminal.enter(line, "ready").await, "pid=")[0];

    terminal.enter(CTRL_Z, PROMPT).await;
    eventually("the command is suspended", async || state(pid) == Some('T')).await;
    terminal.enter("fg\n", "sidelock run").await;
    terminal.enter("7\n", PROMPT).await;

    terminal.enter("echo code=$?\n", "code=7").await;
}

#[tokio::test]
async fn a_long_ctrl_z_ends_the_command_before_the_successor() {
    let sidecar = Sidecar::builder().args(["--dev", "--app-timeout", "1s"]).start().await;
    let mut terminal = Terminal::open(&sidecar).await;
    let line = "sidelock run --ttl 3s job -- sh -c 'echo pid=$$ ready; exec sleep 100'\n";
    let screen = terminal.enter(line, "ready").await;

    terminal.enter(CTRL_Z, PROMPT).await;

    let _successor = in_time("a successor", client(&sidecar).lock("job")).await.unwrap();
    assert_eq!(survivors(&screen), [0; 0]);
    terminal.enter("fg; echo code=$?\n", "code=76").await;
}

struct Terminal {
    bash: Child,
    keyboard: File,
    screen: Arc<Mutex<String>>,
}

impl Terminal {
    async fn open(sidecar: &Sidecar) -> Self {
        let master =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        unlockpt(&master).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = open(ptsname(&master, []).unwrap(), flags, Mode::empty()).unwrap();
        let tty = || slave.try_clone().unwrap();
        // Tests that a script started with `&` would pass on an ignored INT.
        let mut bash = aimed("env", sidecar);
        bash.args(["--default-signal", "HISTFILE=", "setsid", "--ctty"]);
        bash.args(["bash", "--norc", "--noediting", "-i"]);
        let bash = bash.stdin(tty()).stdout(tty()).stderr(tty()).spawn().unwrap();

        let (keyboard, screen) = (File::from(master), Arc::<Mutex<String>>::default());
        let (mut output, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        thread::spawn(move || {
            let mut bytes = [0; 1024];
            while let Ok(count @ 1..) = output.read(&mut bytes) {
                shown.lock().unwrap().push_str(&String::from_utf8_lossy(&bytes[..count]));
            }
        });
        let mut terminal = Self { bash, keyboard, screen };
        // Spelt so that the echo of this line is not taken for the prompt.
        terminal.enter("stty -echo; PS1=prompt'>'\n", PROMPT).await;
        terminal
    }

    /// Types `keys`, and returns what appears until `expected` has.
    async fn enter(&mut self, keys: &str, expected: &str) -> String {
        self.screen.lock().unwrap().clear();
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        let screen = async || Some(self.screen.lock().unwrap().clone());
        let shown = async || screen().await.filter(|screen| screen.contains(expected));
        eventually_some(&format!("the terminal shows {expected:?}"), shown).await
    }
}

impl Drop for Terminal {
    /// bash passes a hang-up on to its jobs.
    fn drop(&mut self) {
        kill_process(Pid::from_child(&self.bash), Signal::HUP).unwrap();
        self.bash.wait().unwrap();
        if thread::panicking() {
            eprintln!("--- the terminal\n{}", self.screen.lock().unwrap());
        }
    }
}
