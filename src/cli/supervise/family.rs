//! This process's descendants. A process group would miss those that leave it, as daemons,
//! `timeout` and the jobs of an interactive shell do.

use std::{collections::HashMap, fs, time::Duration};

use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, getpid, kill_process, wait};

const KILL_PERIOD: Duration = Duration::from_millis(10);

/// Makes descendants whose parent dies our own children, so that none drops out of sight.
pub fn adopt_orphans() -> anyhow::Result<()> {
    #[cfg(target_os = "linux")]
    {
        // The ids in another namespace's /proc would be those of strangers.
        let seen = fs::read_link("/proc/self").unwrap_or_default();
        anyhow::ensure!(
            seen.as_os_str() == std::process::id().to_string().as_str(),
            "running a command needs /proc, mounted for this PID namespace"
        );
        rustix::process::set_child_subreaper(Some(getpid()))?;
    }
    Ok(())
}

/// Parents come before their children, so that a script does not go on after its step is killed.
pub fn descendants() -> Vec<Pid> {
    let mut children: HashMap<Pid, Vec<Pid>> = HashMap::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        if let Some((parent, child)) = entry.file_name().to_str().and_then(parent_and_child) {
            children.entry(parent).or_default().push(child);
        }
    }
    let mut family = children.remove(&getpid()).unwrap_or_default();
    let mut visited = 0;
    while let Some(parent) = family.get(visited) {
        family.extend(children.remove(parent).unwrap_or_default());
        visited += 1;
    }
    family
}

/// Skips those that have just ended, and those of another user.
pub fn signal(processes: &[Pid], signal: Signal) {
    for &process in processes {
        let _ = kill_process(process, signal);
    }
}

/// Passes each child that has ended to `ended`, and returns whether any is left.
pub fn reap(mut ended: impl FnMut(Pid, WaitStatus)) -> bool {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some((child, status))) => ended(child, status),
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}

/// Repeats, because a process can fork between being listed and being killed.
pub async fn kill_all() {
    while reap(|_, _| {}) {
        signal(&descendants(), Signal::KILL);
        tokio::time::sleep(KILL_PERIOD).await;
    }
}

fn parent_and_child(directory: &str) -> Option<(Pid, Pid)> {
    let child = Pid::from_raw(directory.parse().ok()?)?;
    // "pid (name) state parent …", where the name may hold any bytes.
    let stat = fs::read(format!("/proc/{directory}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let parent = stat.rsplit_once(')')?.1.split_whitespace().nth(1)?;
    Some((Pid::from_raw(parent.parse().ok()?)?, child))
}
