//! What the rounds add up to.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use humantime::format_duration;
use serde::Serialize;

use super::{
    shape::Shape,
    targets::{COMPARISONS, target},
};
use crate::{
    distance::Distance,
    load::Trace,
    peers::Peer,
    report::{table, verdict},
    statistics::{Samples, milliseconds, rounded},
};

const BASELINE: Peer = Peer::EtcdLock;

/// One row with one length of work, at one distance.
pub struct Case {
    pub shape: Shape,
    pub work: Duration,
    pub distance: Distance,
    runs: BTreeMap<Peer, Runs>,
}

#[derive(Default)]
struct Runs {
    rates: Vec<f64>,
    waits: Vec<f64>,
    commits: Vec<f64>,
    cpu_micros: Vec<f64>,
    overlaps: u64,
}

#[derive(Serialize)]
pub struct Summary {
    #[serde(flatten)]
    shape: Shape,
    work_ms: f64,
    /// As measured.
    round_trip_ms: f64,
    pub peer: Peer,
    pub cycles_per_second: Samples,
    /// Of the medians, to the baseline.
    pub ratio: Option<f64>,
    commits_per_cycle: f64,
    /// Of servers, sidecars, relays and callers together.
    cpu_micros_per_cycle: f64,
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
    for (peer, rival) in COMPARISONS {
        let rows: Vec<_> = cases.iter().filter_map(|case| case.compare(peer, rival)).collect();
        if !rows.is_empty() {
            let (ours, theirs) = (peer.label(), rival.label());
            let header =
                ["Callers", "Locks", "Sidecars", "Conditions", ours, theirs, "Ratio", "Target"];
            sections.push(format!(
                "### Cycles a second of {ours} against {theirs}\n\n{}",
                table(header, rows)
            ));
        }
    }
    sections.join("\n")
}

impl Case {
    pub fn new(shape: Shape, work: Duration, distance: Distance) -> Self {
        Self { shape, work, distance, runs: BTreeMap::new() }
    }

    pub fn conditions(&self) -> String {
        format!(
            "work {}, round trip {} ms",
            format_duration(self.work),
            rounded(self.distance.measured)
        )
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
        runs.commits.extend(trace.commits.map(|it| it as f64 / trace.cycles.len() as f64));
        runs.cpu_micros.push(trace.cpu_time.as_micros() as f64 / trace.cycles.len() as f64);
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
            round_trip_ms: self.distance.measured,
            peer,
            ratio: rates(BASELINE).map(|baseline| cycles_per_second.median() / baseline.median()),
            commits_per_cycle: Samples::from_iter(runs.commits.iter().copied()).median(),
            cpu_micros_per_cycle: Samples::from_iter(runs.cpu_micros.iter().copied()).median(),
            cycles_per_second,
            wait_ms: Waits { p50, p90, p99, max },
            overlaps: runs.overlaps,
        })
    }

    fn section(&self) -> String {
        let header = [
            "Peer",
            "Cycles/s",
            "Ratio",
            "Commits",
            "CPU, µs",
            "Wait p50, ms",
            "p90",
            "p99",
            "max",
            "Overlaps",
        ];
        let rows = self.summaries().map(|summary| {
            let Waits { p50, p90, p99, max } = summary.wait_ms;
            let ratio = summary.ratio.unwrap_or(f64::NAN);
            let mut row = vec![summary.peer.label().into(), summary.cycles_per_second.to_string()];
            let (commits, cpu) = (summary.commits_per_cycle, summary.cpu_micros_per_cycle);
            row.extend(
                [ratio, commits, cpu, p50, p90, p99, max, summary.overlaps as f64].map(rounded),
            );
            row
        });
        format!("### {}, {}\n\n{}", self.shape, self.conditions(), table(header, rows))
    }

    fn compare(&self, peer: Peer, rival: Peer) -> Option<[String; 8]> {
        let (ours, theirs) = (self.summary(peer)?, self.summary(rival)?);
        let ratio = ours.cycles_per_second.median() / theirs.cycles_per_second.median();
        let judge = |target| format!("{target}: {}", verdict(ratio >= target));
        Some([
            self.shape.callers.to_string(),
            self.shape.locks.to_string(),
            self.shape.sidecars.to_string(),
            self.conditions(),
            ours.cycles_per_second.to_string(),
            theirs.cycles_per_second.to_string(),
            rounded(ratio),
            target(peer, rival, self).map(judge).unwrap_or_default(),
        ])
    }
}
