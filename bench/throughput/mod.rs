//! Cycles a second of every peer, run in turn so that a slow minute hits them all alike.

mod plot;
mod results;
mod shape;
mod targets;

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::value_parser;
use humantime::{format_duration, parse_duration};

use self::{results::Case, shape::Shape};
use crate::{
    distance::Distance,
    load::Load,
    peers::{Peer, Servers},
    report::{Progress, Report},
};

#[derive(clap::Args)]
pub struct Args {
    /// Which locks to run
    #[arg(long, value_delimiter = ',')]
    #[arg(
        default_value = "sidelock,unfair,stubs,recorded,released,etcd-lock,go-mutex,floor,curator,redis"
    )]
    peers: Vec<Peer>,

    /// Each as CALLERS/LOCKS/SIDECARS
    #[arg(long, value_delimiter = ',')]
    #[arg(default_value = "1/1/1,3/1/3,10/1/1,64/1/1,512/512/1,64/1/8")]
    rows: Vec<Shape>,

    /// How long a caller holds the lock
    #[arg(long, value_delimiter = ',', value_parser = parse_duration, default_value = "0,1ms")]
    work: Vec<Duration>,

    /// The time that relays add between each pod and every server, though not to its sidecar
    #[arg(long, value_delimiter = ',', value_parser = parse_duration, default_value = "0,1ms")]
    round_trip: Vec<Duration>,

    /// How often each run is repeated
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u16).range(1..))]
    rounds: u16,

    /// How long each run is measured
    #[arg(long, default_value = "2", value_parser = parse_seconds)]
    seconds: Duration,

    /// Unmeasured load for each peer before the first round
    #[arg(long, value_parser = parse_duration, default_value = "1s")]
    warm_up: Duration,

    /// The same for Curator, whose four JVMs have to compile first
    #[arg(long, value_parser = parse_duration, default_value = "30s")]
    jvm_warm_up: Duration,
}

/// The start of each run is not measured: connections open, and queues fill.
const RAMP: Duration = Duration::from_millis(300);

pub async fn run(args: &Args, report: &Report) -> Result<()> {
    let mut cases = Vec::new();
    for &round_trip in &args.round_trip {
        let distance = Distance::calibrate(round_trip).await?;
        for &work in &args.work {
            cases.extend(args.rows.iter().map(|&shape| Case::new(shape, work, distance)));
        }
    }
    let runs = args.peers.len() * (1 + usize::from(args.rounds) * cases.len());
    let progress = Progress::new(runs);
    let mut servers = Servers::default();

    for &peer in &args.peers {
        progress.begin(format!("warming up {}", peer.label()));
        let length = if peer == Peer::Curator { args.jvm_warm_up } else { args.warm_up };
        // Busy enough to make code hot, and with queues, so that waiting is among that code.
        let load = Load { callers: 64, locks: 16, sidecars: 1, work: Duration::ZERO, length };
        servers.run(peer, load, Distance::default()).await?;
    }
    for round in 1..=args.rounds {
        for case in &mut cases {
            for &peer in &args.peers {
                let what = format!("{}, {}", case.shape, case.conditions());
                progress.begin(format!("round {round}, {what}, {}", peer.label()));
                let load = case.shape.load(case.work, RAMP + args.seconds);
                let trace = servers.run(peer, load, case.distance).await?;
                let overlaps = trace.overlaps;
                ensure!(
                    overlaps == 0 || peer == Peer::Floor,
                    "{} had overlapping holders {overlaps} times at {what}",
                    peer.label()
                );
                progress.note(format!("{:.0} cycles/s", trace.rate(RAMP..load.length)));
                case.record(peer, &trace, RAMP..load.length);
            }
        }
        // After every round, so that a run that is cut short leaves its results.
        report.save("throughput", &results::markdown(&cases), results::json(&cases))?;
        for cases in cases.chunks(args.rows.len()) {
            let [work, away] = [cases[0].work, cases[0].distance.wanted].map(format_duration);
            let name = format!("throughput-work-{work}-away-{away}");
            plot::draw(cases, &report.path(&name, "svg"))?;
        }
    }
    progress.print(&results::markdown(&cases));
    drop(progress);
    report.sign_off();
    Ok(())
}

fn parse_seconds(text: &str) -> Result<Duration> {
    let seconds = text.strip_suffix('s').unwrap_or(text).parse()?;
    ensure!((0.1..=3600.0).contains(&seconds), "give 0.1 to 3600 seconds");
    Ok(Duration::from_secs_f64(seconds))
}
