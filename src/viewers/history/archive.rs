//! Puts the records of many logs together, in memory that does not grow with them.

use std::{
    fmt,
    fs::File,
    hash::{BuildHasher as _, BuildHasherDefault, DefaultHasher},
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, bail};

use super::{
    call::{Call, OPEN, Outcome},
    gaps::{Gap, Numbering},
    record::{Kind, Record},
    search::each_record,
    spool::Spool,
    succession::{Skew, Succession},
};
use crate::time::UnixMillis;

const MEMORY: usize = 24 << 20;
/// An entry of the spool begins with which hold it is of, and how far that had got.
const HOLD_BYTES: usize = 24;
const KEY_BYTES: usize = HOLD_BYTES + 9;

pub struct Archive {
    pub inputs: Vec<Input>,
    /// Oldest first.
    pub gaps: Vec<Gap>,
    /// How many have a record, of any lock.
    pub sidecars: usize,
    spool: Spool,
    succession: Succession,
}

/// What one file had.
pub struct Input {
    name: String,
    records: u64,
    span: Option<(u64, u64)>,
    unreadable: u64,
    first_problem: Option<anyhow::Error>,
}

impl Archive {
    /// Keeps the holds of `name`, or of every lock. No file, or `-`, is stdin.
    pub fn read(files: &[PathBuf], name: Option<&str>) -> anyhow::Result<Self> {
        let (mut numbering, mut spool) = (Numbering::default(), Spool::new(MEMORY));
        let mut take = |record: Record| match (numbering.add(&record), record.kind) {
            (true, Kind::Call(call)) if name.is_none_or(|it| it == call.name) => {
                spool.push(&entry(&call))
            }
            _ => Ok(()),
        };
        let stdin = [PathBuf::from("-")];
        let files = if files.is_empty() { &stdin } else { files };
        let inputs = files.iter().map(|file| Input::read(file, &mut take));
        let inputs: Vec<Input> = inputs.collect::<Result<_, _>>()?;
        if inputs.iter().all(|input| input.records == 0) {
            let inputs: String = inputs.iter().map(|input| format!("{input}\n")).collect();
            bail!(
                "{inputs}a sidecar writes records with --history, and its --log-format must be json"
            );
        }
        let (gaps, sidecars) = numbering.finish();
        let mut succession = Succession::default();
        each_hold(&mut spool, |place, call| {
            succession.add(place, &call);
            Ok(())
        })?;
        Ok(Self { inputs, gaps, sidecars, spool, succession })
    }

    /// Oldest first.
    pub fn each_call(&mut self, mut take: impl FnMut(Call) -> io::Result<()>) -> io::Result<()> {
        each_hold(&mut self.spool, |place, mut call| {
            if let Some(successor) = self.succession.cuts.get(&place) {
                let cut = successor.saturating_sub(1).max(call.end);
                call.freed = call.freed.min(cut);
                call.latest_end = if call.latest_end == OPEN { cut } else { call.latest_end };
            }
            take(call)
        })
    }

    pub fn skew(&self) -> Option<&Skew> {
        self.succession.skew.as_ref()
    }
}

fn entry(call: &Call) -> Vec<u8> {
    let whose = (call.name, call.sidecar, call.outcome == Outcome::Summed);
    let whose = BuildHasherDefault::<DefaultHasher>::default().hash_one(whose);
    let mut entry = Vec::with_capacity(256);
    for number in [call.granted.unwrap_or_default(), call.token as u64, whose, call.end] {
        entry.extend_from_slice(&number.to_be_bytes());
    }
    entry.push((call.outcome != Outcome::NoEnd).into());
    call.pack(entry)
}

/// A long hold has many records, also from the process that adopted it. This makes one of them.
fn each_hold(
    spool: &mut Spool,
    mut take: impl FnMut(usize, Call) -> io::Result<()>,
) -> io::Result<()> {
    fn call(entry: &[u8]) -> Call<'_> {
        Call::unpack(&entry[KEY_BYTES..]).0
    }
    let (mut entries, mut place) = (spool.sorted()?.peekable(), 0);
    while let Some(first) = entries.next().transpose()? {
        let is_same = |it: &io::Result<Vec<u8>>| {
            it.as_ref().is_ok_and(|it| it[..HOLD_BYTES] == first[..HOLD_BYTES])
        };
        let mut latest: Option<Vec<u8>> = None;
        while let Some(Ok(later)) = entries.next_if(is_same) {
            // A restarted sidecar cannot know that the hold whose key it deletes had already ended.
            let has_ended = call(latest.as_ref().unwrap_or(&first)).outcome != Outcome::NoEnd;
            if !(has_ended && call(&later).outcome == Outcome::Ended("unlocked")) {
                latest = Some(later);
            }
        }
        let first = call(&first);
        let Call { asked, waited, .. } = first;
        take(place, Call { asked, waited, ..latest.as_deref().map_or(first, call) })?;
        place += 1;
    }
    Ok(())
}

impl Input {
    fn read(file: &Path, mut take: impl FnMut(Record) -> io::Result<()>) -> anyhow::Result<Self> {
        let is_stdin = file == "-";
        let name = if is_stdin { "stdin".to_owned() } else { format!("{file:?}") };
        let mut input = Self { name, records: 0, span: None, unreadable: 0, first_problem: None };
        let log: io::Result<Box<dyn Read>> = match is_stdin {
            true => Ok(Box::new(io::stdin().lock())),
            false => File::open(file).map(|log| Box::new(log) as _),
        };
        let read = log.and_then(|log| {
            each_record(log, &mut |fields| match Record::new(fields) {
                Ok(record) => {
                    let (from, to) = input.span.unwrap_or((record.written, record.written));
                    input.span = Some((from.min(record.written), to.max(record.written)));
                    input.records += 1;
                    take(record)
                }
                Err(problem) => {
                    input.first_problem.get_or_insert(problem);
                    input.unreadable += 1;
                    Ok(())
                }
            })
        });
        read.with_context(|| format!("cannot read {}", input.name))?;
        Ok(input)
    }

    /// Whether an answer may be wrong for what could not be read here.
    pub fn is_suspect(&self) -> bool {
        self.records == 0 || self.unreadable > 0
    }
}

impl fmt::Display for Input {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, records, span, unreadable, first_problem } = self;
        match span.map(|(from, to)| (UnixMillis(from), UnixMillis(to))) {
            None => write!(formatter, "{name} has no history records")?,
            Some((at, _)) if *records == 1 => write!(formatter, "{name} has 1 record, of {at}")?,
            Some((from, to)) => write!(formatter, "{name} has {records} records, {from} to {to}")?,
        }
        first_problem.iter().try_for_each(|problem| {
            write!(formatter, ", and {unreadable} that cannot be read: the first has {problem}")
        })
    }
}
