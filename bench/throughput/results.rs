//! What the rounds add up to.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use humantime::format_duration;
use serde::Serialize;

use super::shape::Shape;
use crate::{
    load::Trace,
    peers::Peer,
    report::{table, verdict},
    statistics::{Samples, milliseconds, rounded},
};

const BASELINE: Peer = Peer::EtcdLock;
/// The least ratio to another sidelock that counts as level with it, given the noise of a run.
const LEVEL: f64 = 0.95;

/// One row with one length of work.
pub struct Case {
    pub shape: Shape,
    pub work: Duration,
    runs: BTreeMap<Peer, Runs>,
}

#[derive(Default)]
struct Runs {
    rates: Vec<f64>,
    waits: Vec<f64>,
    overlaps: u64,
}

#[derive(Serialize)]
pub struct Summary {
    #[serde(flatten)]
    shape: Shape,
    work_ms: f64,
    pub peer: Peer,
    pub cycles_per_second: Samples,
    /// Of the medians, to the baseline.
    pub ratio: Option<f64>,
    target: Option<f64>,
    wait_ms: Waits,
    overlaps: u64,
}

/// From asking for the lock to having it.
#[derive(Serialize)]
struct Waits {
    p50: f64,
    p90: f64,
    p99: f64,
    max: f64,
}

pub fn json(cases: &[Case]) -> Vec<Summary> {
    cases.iter().flat_map(Case::summaries).collect()
}

pub fn markdown(cases: &[Case]) -> String {
    let mut sections: Vec<String> = cases.iter().map(Case::section).collect();
    for (peer, rival, title) in [
        (Peer::Sidelock, BASELINE, "against the baseline"),
        (Peer::Sidelock, Peer::Released, "against the last release"),
        (Peer::Recorded, Peer::Sidelock, "with owners and history"),
    ] {
        let rows: Vec<_> = cases.iter().filter_map(|case| case.compare(peer, rival)).collect();
        if !rows.is_empty() {
            let (ours, theirs) = (peer.label(), rival.label());
            let header = ["Callers", "Locks", "Sidecars", "Work", ours, theirs, "Ratio", "Target"];
            sections.push(format!("### Cycles a second {title}\n\n{}", table(header, rows)));
        }
    }
    sections.join("\n")
}

impl Case {
    pub fn new(shape: Shape, work: Duration) -> Self {
        Self { shape, work, runs: BTreeMap::new() }
    }

    pub fn record(&mut self, peer: Peer, trace: &Trace, window: Range<Duration>) {
        let runs = self.runs.entry(peer).or_default();
        // A call that an unfair lock starves until the end must show among the waits. The calls
        // that filled the queue at the start waited less than later ones do.
        let waits = trace
            .cycles
            .iter()
            .filter(|cycle| cycle.granted >= window.end || cycle.asked >= window.start);
        runs.waits.extend(waits.map(|cycle| milliseconds(cycle.granted - cycle.asked)));
        runs.rates.push(trace.rate(window));
        runs.overlaps += trace.overlaps;
    }

    pub fn summaries(&self) -> impl Iterator<Item = Summary> {
        self.runs.keys().filter_map(|&peer| self.summary(peer))
    }

    fn summary(&self, peer: Peer) -> Option<Summary> {
        let rates = |peer| Some(Samples::from_iter(self.runs.get(&peer)?.rates.iter().copied()));
        let (runs, cycles_per_second) = (self.runs.get(&peer)?, rates(peer)?);
        let waits = Samples::from_iter(runs.waits.iter().copied());
        let [p50, p90, p99, max] = [50, 90, 99, 100].map(|percent| waits.percentile(percent));
        Some(Summary {
            shape: self.shape,
            work_ms: milliseconds(self.work),
            peer,
            ratio: rates(BASELINE).map(|baseline| cycles_per_second.median() / baseline.median()),
            target: self.shape.target().filter(|_| peer == Peer::Sidelock && self.work.is_zero()),
            cycles_per_second,
            wait_ms: Waits { p50, p90, p99, max },
            overlaps: runs.overlaps,
        })
    }

    fn section(&self) -> String {
        let header = ["Peer", "Cycles/s", "Ratio", "Wait p50, ms", "p90", "p99", "max", "Overlaps"];
        let rows = self.summaries().map(|summary| {
            let Waits { p50, p90, p99, max } = summary.wait_ms;
            let ratio = summary.ratio.unwrap_or(f64::NAN);
            let mut row = vec![summary.peer.label().into(), summary.cycles_per_second.to_string()];
            row.extend([ratio, p50, p90, p99, max, summary.overlaps as f64].map(rounded));
            row
        });
        let work = format_duration(self.work);
        format!("### {}, work {work}\n\n{}", self.shape, table(header, rows))
    }

    fn compare(&self, peer: Peer, rival: Peer) -> Option<[String; 8]> {
        let (ours, theirs) = (self.summary(peer)?, self.summary(rival)?);
        let ratio = ours.cycles_per_second.median() / theirs.cycles_per_second.median();
        let target = if rival == BASELINE { ours.target } else { Some(LEVEL) };
        let judge = |target| format!("{target}: {}", verdict(ratio >= target));
        Some([
            self.shape.callers.to_string(),
            self.shape.locks.to_string(),
            self.shape.sidecars.to_string(),
            format_duration(self.work).to_string(),
            ours.cycles_per_second.to_string(),
            theirs.cycles_per_second.to_string(),
            rounded(ratio),
            target.map(judge).unwrap_or_default(),
        ])
    }
}
