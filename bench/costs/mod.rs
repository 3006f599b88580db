//! What sidelock costs besides its speed. Each measurement has a three-member etcd of its own.

mod drain;
mod held;
mod hot;
mod layers;
mod pauses;
mod stream;
mod stuck;
mod unfair;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{ValueEnum, value_parser};
use humantime::parse_duration;
use serde::Serialize;

pub use self::pauses::doomed_app;
use crate::{
    report::{Progress, Report, table, verdict},
    statistics::Samples,
};

#[derive(clap::Args)]
pub struct Args {
    /// What to measure [default: all]
    #[arg(value_delimiter = ',')]
    costs: Vec<Cost>,

    /// How long held-unary, held-session and hot last
    #[arg(long, value_parser = parse_length, default_value = "10m")]
    long: Duration,

    /// How long idle-requests, partitions and records count while nothing happens
    #[arg(long, value_parser = parse_length, default_value = "20s")]
    idle: Duration,

    /// The locks of held-unary and held-session; idle-requests takes a tenth
    #[arg(long, default_value_t = 100_000, value_parser = value_parser!(u32).range(10..=200_000))]
    holds: u32,

    /// The ttl of renewed holds, each of which gets an event every third of it
    #[arg(long, value_parser = parse_length, default_value = "10s")]
    stream_ttl: Duration,

    /// The longer queue of drain and drain-across; the shorter is a tenth
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u32).range(10..=100_000))]
    waiters: u32,

    /// The size of the group in partitions
    #[arg(long, default_value_t = 1024, value_parser = value_parser!(u32).range(2..=16_384))]
    partitions: u32,

    /// The workers of that group, on up to 32 sidecars
    #[arg(long, default_value_t = 32, value_parser = value_parser!(u16).range(2..=1000))]
    workers: u16,

    /// How many pieces of work records does once
    #[arg(long, default_value_t = 100_000, value_parser = value_parser!(u32).range(1..=100_000))]
    records: u32,

    /// How often the short measurements are repeated
    #[arg(long, default_value_t = 7, value_parser = value_parser!(u16).range(1..))]
    samples: u16,
}

#[derive(Clone, Copy, ValueEnum)]
enum Cost {
    /// Hand-over to another sidecar after an app with release_on_disconnect is killed
    Crash,
    /// From starting the sidecar to its first grant, and its memory when idle
    Start,
    /// etcd requests a second for one idle hold and for many
    IdleRequests,
    /// A hand-off in a long and in a short queue, on one sidecar
    Drain,
    /// The same with every hand-off crossing between two sidecars
    DrainAcross,
    /// The pause in new locks when etcd's leader is killed
    LeaderKill,
    /// The same when the follower that the sidecar uses is killed
    MemberKill,
    /// Memory and CPU for many unary holds with a long ttl
    HeldUnary,
    /// The same for holds that the sidecar renews on one session
    HeldSession,
    /// Rate and memory of 64 callers on one lock over time, as etcd compacts
    Hot,
    /// The wait of a fair caller behind three busy unfair pods
    UnfairRival,
    /// Unfair against fair calls, on names that never repeat
    FreshNames,
    /// The commits for an unfair name that one pod uses every 50 ms
    OwnName,
    /// Unfair names that three pods pick at random, against a ttl too long for any to be kept
    SharedNames,
    /// Transfers among 100 accounts, with and without one that is held for good
    StuckName,
    /// How soon a group's shares are even after a join, and what it costs while idle
    Partitions,
    /// The speed of once, and of locks, beside many records
    Records,
}

#[derive(Serialize)]
struct Figure {
    what: String,
    samples: Samples,
    target: Option<Target>,
}

/// For the median.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Target {
    AtMost(f64),
    AtLeast(f64),
    /// A promise: missing it fails the run.
    Zero,
}

pub async fn run(args: &Args, report: &Report) -> Result<()> {
    let costs = if args.costs.is_empty() { Cost::value_variants() } else { &args.costs };
    let progress = Progress::new(costs.len());
    for &cost in costs {
        let name = cost.to_possible_value().expect("none is skipped").get_name().to_owned();
        progress.begin(name.clone());
        progress.note("starting etcd");
        let figures = match cost {
            Cost::Crash => pauses::crash(args).await,
            Cost::Start => pauses::start(args).await,
            Cost::IdleRequests => held::idle_requests(args, &progress).await,
            Cost::Drain => drain::measure(args, 1, &progress).await,
            Cost::DrainAcross => drain::measure(args, 2, &progress).await,
            Cost::LeaderKill => pauses::etcd_kill(args, pauses::Victim::Leader).await,
            Cost::MemberKill => pauses::etcd_kill(args, pauses::Victim::OwnMember).await,
            Cost::HeldUnary => held::footprint(args, held::Kind::Unary, &progress).await,
            Cost::HeldSession => held::footprint(args, held::Kind::Session, &progress).await,
            Cost::Hot => hot::measure(args, &report.path(&name, "svg"), &progress).await,
            Cost::UnfairRival => unfair::rival(args).await,
            Cost::FreshNames => unfair::fresh_names(args).await,
            Cost::OwnName => unfair::own_name(args).await,
            Cost::SharedNames => unfair::shared_names(args).await,
            Cost::StuckName => stuck::measure(args).await,
            Cost::Partitions => layers::partitions(args, &progress).await,
            Cost::Records => layers::records(args, &progress).await,
        };
        let figures = figures.with_context(|| format!("cannot measure {name}"))?;
        let markdown =
            table([name.as_str(), "Measured", "Target"], figures.iter().map(Figure::row));
        progress.print(&markdown);
        report.save(&name, &markdown, &figures)?;
        ensure!(!figures.iter().any(Figure::breaks_a_promise), "{name} broke a promise");
    }
    drop(progress);
    report.sign_off();
    Ok(())
}

impl Figure {
    fn new(what: impl Into<String>, samples: impl IntoIterator<Item = f64>) -> Self {
        Self { what: what.into(), samples: Samples::from_iter(samples), target: None }
    }

    fn target(self, target: Target) -> Self {
        Self { target: Some(target), ..self }
    }

    fn breaks_a_promise(&self) -> bool {
        matches!(self.target, Some(Target::Zero)) && self.samples.max() > 0.0
    }

    fn row(&self) -> [String; 3] {
        let median = self.samples.median();
        let target = match self.target {
            Some(Target::AtMost(most)) => format!("at most {most}: {}", verdict(median <= most)),
            Some(Target::AtLeast(least)) => {
                format!("at least {least}: {}", verdict(median >= least))
            }
            Some(Target::Zero) => format!("0: {}", verdict(!self.breaks_a_promise())),
            None => String::new(),
        };
        [self.what.clone(), self.samples.to_string(), target]
    }
}

fn parse_length(text: &str) -> Result<Duration> {
    let length = parse_duration(text)?;
    ensure!((1..=12 * 3600).contains(&length.as_secs()), "give 1s to 12h");
    Ok(length)
}
