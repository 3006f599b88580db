//! Puts the records of many logs together: into holds, and into the gaps between records.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    fs::File,
    io::{self, BufRead, BufReader},
    path::PathBuf,
    time::{Duration, SystemTime},
};

use anyhow::{Context as _, ensure};

use super::lines::{Kind, Record, each_record};
use crate::time::UnixMillis;

/// About a gigabyte.
const MAX_KEPT_RECORDS: usize = 2_000_000;

/// Each list is oldest first.
#[derive(Default)]
pub struct Archive {
    pub holds: Vec<Hold>,
    pub summaries: Vec<Summary>,
    pub gaps: Vec<Gap>,
    /// The ids of those that have a record of any lock.
    pub sidecars: Vec<String>,
}

pub struct Hold {
    pub name: String,
    pub token: i64,
    pub sidecar: String,
    pub owner: String,
    pub note: String,
    /// `exclusive`, `unfair`, `shared`, `semaphore` or `election`.
    pub mode: String,
    pub limit: Option<u32>,
    pub waited: Option<Duration>,
    pub start: SystemTime,
    /// When it ended, or else when it was last known to last.
    pub end: SystemTime,
    /// A hold whose end is not known may have lasted until one that excludes it began, if one did.
    pub latest_end: Option<SystemTime>,
    /// Why it ended. `None` if no record says that it did.
    pub ended: Option<String>,
}

/// Short holds of a hot lock on one sidecar.
pub struct Summary {
    pub name: String,
    pub sidecar: String,
    pub holds: u64,
    pub first_token: i64,
    pub last_token: i64,
    /// By all of them together.
    pub waited: Duration,
    pub held: Duration,
    pub start: SystemTime,
    pub end: SystemTime,
}

/// A time of which a sidecar's records, of any lock, are or may be missing.
pub struct Gap {
    pub sidecar: String,
    pub from: SystemTime,
    /// `None` if nothing later is known of that sidecar.
    pub to: Option<SystemTime>,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// This many were written, and are not in the logs.
    Missing(u64),
    /// This many were not written, because too many locks were busy.
    Omitted(u64),
    /// A process has no last record, and a later one has its id.
    Killed,
    /// A process has no last record.
    LogEnds,
}

#[derive(Default)]
struct Reader<'a> {
    name: Option<&'a str>,
    /// By sidecar and boot, then by sequence number.
    processes: BTreeMap<(String, u64), BTreeMap<u64, Mark>>,
    archive: Archive,
}

struct Mark {
    written: SystemTime,
    is_last: bool,
}

impl Archive {
    /// Keeps the holds of `name`, or of every lock. No file, or `-`, is stdin.
    pub fn read(files: &[PathBuf], name: Option<&str>) -> anyhow::Result<Self> {
        let mut reader = Reader { name, ..Reader::default() };
        let stdin = [PathBuf::from("-")];
        for file in if files.is_empty() { &stdin } else { files } {
            let read = match *file == stdin[0] {
                true => reader.read(io::stdin().lock()),
                false => File::open(file).and_then(|log| reader.read(BufReader::new(log))),
            };
            read.with_context(|| format!("cannot read {file:?}"))?;
        }
        ensure!(
            !reader.processes.is_empty(),
            "these logs have no history records; a sidecar writes them with --history, and its \
             --log-format must be json"
        );
        Ok(reader.finish())
    }
}

impl Reader<'_> {
    fn read(&mut self, log: impl BufRead) -> io::Result<()> {
        each_record(log, |record| {
            self.take(record);
            if self.archive.holds.len() + self.archive.summaries.len() > MAX_KEPT_RECORDS {
                let problem = format!("over {MAX_KEPT_RECORDS} records match; give shorter logs");
                return Err(io::Error::other(problem));
            }
            Ok(())
        })
    }

    fn take(&mut self, Record { timestamp, sidecar, boot, seq, kind }: Record) {
        let mark = Mark { written: timestamp, is_last: matches!(kind, Kind::Stopped) };
        // Logs that were fetched at different times overlap.
        if self.processes.entry((sidecar.clone(), boot)).or_default().insert(seq, mark).is_some() {
            return;
        }
        let is_wanted = |name: &str| self.name.is_none_or(|wanted| wanted == name);
        match kind {
            Kind::Hold {
                name,
                token,
                owner,
                note,
                mode,
                limit,
                waited_ms,
                start,
                held_ms,
                ended,
            } if is_wanted(&name) => {
                self.archive.holds.push(Hold {
                    name,
                    token,
                    sidecar,
                    owner,
                    note,
                    mode,
                    limit,
                    waited: waited_ms.map(Duration::from_millis),
                    start,
                    end: UnixMillis(UnixMillis::from(start).0.saturating_add(held_ms)).into(),
                    latest_end: None,
                    ended,
                });
            }
            Kind::Summary {
                name,
                holds,
                first_token,
                last_token,
                waited_ms,
                held_ms,
                start,
                end,
            } if is_wanted(&name) => {
                self.archive.summaries.push(Summary {
                    name,
                    sidecar,
                    holds,
                    first_token,
                    last_token,
                    waited: Duration::from_millis(waited_ms),
                    held: Duration::from_millis(held_ms),
                    start,
                    end,
                });
            }
            Kind::Omitted { records, start, end } => {
                let reason = Reason::Omitted(records);
                self.archive.gaps.push(Gap { sidecar, from: start, to: Some(end), reason });
            }
            _ => {}
        }
    }

    fn finish(self) -> Archive {
        let Self { processes, mut archive, .. } = self;
        let mut processes = processes.into_iter().peekable();
        while let Some(((sidecar, boot), marks)) = processes.next() {
            let successor = processes.peek().filter(|((next, _), _)| *next == sidecar);
            let next_boot = successor.map(|((_, boot), _)| UnixMillis(*boot).into());
            archive.gaps.extend(gaps(&sidecar, UnixMillis(boot).into(), &marks, next_boot));
            archive.sidecars.extend(next_boot.is_none().then_some(sidecar));
        }
        merge_records_of_one_hold(&mut archive.holds);
        archive.holds.sort_by_key(|hold| (hold.start, hold.token));
        bound_ends(&mut archive.holds);
        archive.summaries.sort_by_key(|summary| summary.start);
        archive.gaps.sort_by_key(|gap| gap.from);
        archive
    }
}

/// A process numbers its records from 1.
fn gaps(
    sidecar: &str,
    boot: SystemTime,
    marks: &BTreeMap<u64, Mark>,
    next_boot: Option<SystemTime>,
) -> Vec<Gap> {
    let gap = |from, to, reason| Gap { sidecar: sidecar.to_owned(), from, to, reason };
    let (mut gaps, mut last, mut from, mut has_stopped) = (Vec::new(), 0, boot, false);
    for (&number, mark) in marks {
        if let missing @ 1.. = (number - last).saturating_sub(1) {
            gaps.push(gap(from, Some(mark.written), Reason::Missing(missing)));
        }
        (last, from, has_stopped) = (number, mark.written, mark.is_last);
    }
    let ending = if next_boot.is_some() { Reason::Killed } else { Reason::LogEnds };
    gaps.extend((!has_stopped).then(|| gap(from, next_boot, ending)));
    gaps
}

/// A long hold has many records, also from the process that adopted it.
fn merge_records_of_one_hold(holds: &mut Vec<Hold>) {
    fn identity(hold: &Hold) -> (i64, &str, &str) {
        (hold.token, &hold.name, &hold.sidecar)
    }
    let progress = |hold: &Hold| (hold.end, hold.ended.is_some());
    holds.sort_by(|a, b| (identity(a), progress(a)).cmp(&(identity(b), progress(b))));
    holds.dedup_by(|later, hold| {
        // After a restore of etcd, a token can come again.
        let is_same = identity(later) == identity(hold)
            && (hold.ended.is_none() || later.start == hold.start);
        // A restarted sidecar cannot know that the hold whose key it deletes had already ended.
        let is_late_unlock = hold.ended.is_some() && later.ended.as_deref() == Some("unlocked");
        if is_same && !is_late_unlock {
            (hold.end, hold.ended) = (later.end, later.ended.take());
        }
        is_same
    });
}

/// `holds` are oldest first.
fn bound_ends(holds: &mut [Hold]) {
    let mut next_alone: HashMap<&str, SystemTime> = HashMap::new();
    for Hold { name, mode, start, end, latest_end, ended, .. } in holds.iter_mut().rev() {
        let cleared = next_alone.get(name.as_str()).map(|next| *next - Duration::from_millis(1));
        *latest_end = if ended.is_some() { Some(*end) } else { cleared.map(|it| it.max(*end)) };
        if matches!(mode.as_str(), "exclusive" | "unfair" | "election") {
            next_alone.insert(name, *start);
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing(1) => write!(formatter, "1 record is missing from the logs"),
            Self::Missing(count) => write!(formatter, "{count} records are missing from the logs"),
            Self::Omitted(count) => {
                write!(formatter, "too many locks were busy, so {count} records were left out")
            }
            Self::Killed => write!(formatter, "it was killed, or the end of its log is missing"),
            Self::LogEnds => write!(formatter, "its log ends: it was running, or was killed"),
        }
    }
}
