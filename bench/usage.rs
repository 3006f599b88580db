//! What a process uses, from Linux's /proc.

use std::{fs, time::Duration};

use anyhow::{Context, Result};

use crate::support::Process;

/// The unit of times in /proc, whatever the kernel's own clock rate.
const TICK: Duration = Duration::from_millis(10);

/// Resident memory, in millions of bytes.
pub fn megabytes(process: &Process) -> Result<f64> {
    let kibibytes = field(&format!("/proc/{}/status", process.pid()), "VmRSS")?;
    Ok(kibibytes.trim_end_matches(" kB").parse::<f64>()? * 1024.0 / 1e6)
}

/// User and system time so far.
pub fn cpu_time(process: &Process) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.pid()))?;
    let (_, after_name) = stat.rsplit_once(") ").context("unknown format in /proc")?;
    after_name.split(' ').skip(11).take(2).map(|ticks| Ok(TICK * ticks.parse()?)).sum()
}

/// What all processors have spent so far, on anything but waiting.
pub fn machine_cpu_time() -> Result<Duration> {
    let stat = fs::read_to_string("/proc/stat")?;
    let mut ticks = stat.split_whitespace().skip(1).map(|ticks| Ok(TICK * ticks.parse()?));
    // User, nice and system; then, after idle and iowait, the two kinds of interrupt.
    let work: Result<Duration> = ticks.by_ref().take(3).sum();
    Ok(work? + ticks.skip(2).take(2).sum::<Result<Duration>>()?)
}

/// From a file of `name: value` lines.
pub fn field(path: &str, name: &str) -> Result<String> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.split_once(':'));
    Ok(value.with_context(|| format!("{path} has no {name}"))?.1.trim().to_owned())
}
