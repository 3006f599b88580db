//! Callers in another language. The process lasts from run to run, so that a JVM stays warm.
//!
//! It reads a line `CALLERS LOCKS WORK LENGTH ADDRESS...` and runs that load. Then it writes
//! `ASKED GRANTED` for each cycle, and `overlaps COUNT`. Times are in microseconds.

use std::{process::Stdio, time::Duration};

use anyhow::{Context, Result, bail};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdin, ChildStdout, Command},
};

use crate::{
    load::{Cycle, Load, Trace},
    usage::machine_cpu_time,
};

pub struct External {
    _child: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
}

impl External {
    pub fn start(mut command: Command) -> Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().context("cannot start the callers")?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        Ok(Self { _child: child, input, output: BufReader::new(output).lines() })
    }

    pub async fn run(&mut self, members: &[String], load: Load) -> Result<Trace> {
        let (work, length) = (load.work.as_micros(), load.length.as_micros());
        let line =
            format!("{} {} {work} {length} {}\n", load.callers, load.locks, members.join(" "));
        let cpu_before = machine_cpu_time()?;
        self.input.write_all(line.as_bytes()).await?;
        let trace = load.in_time(self.read_trace()).await?;
        Ok(Trace { cpu_time: machine_cpu_time()? - cpu_before, ..trace })
    }

    async fn read_trace(&mut self) -> Result<Trace> {
        let time = |text: &str| text.parse().map(Duration::from_micros);
        let mut cycles = Vec::new();
        while let Some(line) = self.output.next_line().await? {
            match line.split_once(' ').with_context(|| format!("the callers wrote {line:?}"))? {
                ("overlaps", count) => {
                    return Ok(Trace { cycles, overlaps: count.parse()?, ..Trace::default() });
                }
                (asked, granted) => {
                    cycles.push(Cycle { asked: time(asked)?, granted: time(granted)? });
                }
            }
        }
        bail!("the callers exited")
    }
}
