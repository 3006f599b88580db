//! A fault run on real parts: three etcd members, three sidecars and many callers.
//!
//! [`callers`] take locks while [`faults`] and [`restores`] break things, and all write a
//! [`history`], which [`check`] then holds against the promises. The seed fixes what each of them
//! sets out to do, but not the timing, so the history is what reproduces a violation.

mod callers;
mod check;
mod deck;
mod faults;
mod history;
mod logged;
mod restores;
mod scenario;
mod summary;
#[path = "../support/mod.rs"]
mod support;
mod timeline;

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, ensure};
use clap::Parser;

const TEST_NAME: &str = "every_promise_holds_under_faults";
const HISTORY: &str = "history.jsonl";
const SHOWN_OF_EACH_CHECK: usize = 8;

/// Breaks real etcd members and sidecars under many callers, and checks every promise.
#[derive(Parser)]
#[command(bin_name = "scripts/chaos")]
struct Options {
    /// How long to inject faults, such as 90s or 20m
    #[arg(long, default_value = "15s", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Chooses the faults and the calls [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// Where the history, the timeline and the logs go [default: target/tmp/chaos]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Run nothing: check and draw the history that is in --out
    #[arg(long, conflicts_with_all = ["duration", "seed"])]
    recheck: bool,
    #[command(flatten)]
    libtest: Libtest,
}

/// What `cargo test` passes on to every test binary.
#[derive(clap::Args)]
struct Libtest {
    #[arg(hide = true)]
    filters: Vec<String>,
    #[arg(long, hide = true)]
    skip: Vec<String>,
    #[arg(long, hide = true)]
    exact: bool,
    #[arg(long, hide = true)]
    list: bool,
    #[arg(long, hide = true)]
    ignored: bool,
    #[arg(long, short, hide = true, action = clap::ArgAction::Count)]
    #[arg(aliases = ["nocapture", "no-capture", "show-output", "include-ignored", "test"])]
    quiet: u8,
    #[arg(long, short = 'Z', hide = true, aliases = ["format", "color", "logfile"])]
    test_threads: Vec<String>,
}

fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    if !options.libtest.selects(TEST_NAME) {
        eprintln!("{TEST_NAME} is filtered out");
        return Ok(());
    } else if options.libtest.list {
        println!("{TEST_NAME}: test");
        return Ok(());
    }
    let caught = check::prove_that_checks_can_fail();
    println!("The {} checks caught all {caught} bad histories.", check::CHECKS.len());

    // Cargo runs a test in the package's root, wherever the user stands.
    let here = PathBuf::from(std::env::var_os("CHAOS_CALLED_FROM").unwrap_or_default());
    let out =
        here.join(options.out.unwrap_or(concat!(env!("CARGO_TARGET_TMPDIR"), "/chaos").into()));
    if !options.recheck {
        fs::create_dir_all(&out).with_context(|| format!("cannot create {}", out.display()))?;
        let seed = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
        println!("Seed {seed}, faults for {}.", humantime::format_duration(options.duration));
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        runtime.block_on(scenario::run(seed, options.duration, &out))?;
    }
    judge(&out)
}

fn judge(out: &Path) -> anyhow::Result<()> {
    let (path, picture) = (out.join(HISTORY), out.join("timeline.svg"));
    let records =
        history::load(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let run = check::Run::new(&records);
    let violations = check::violations(&run);
    let verdict = format!("{}: {} violations", summary::headline(&run), violations.len());
    fs::write(&picture, timeline::draw(&run, &violations, &verdict))?;

    summary::print(&run);
    println!("History:  {}\nTimeline: {}\n", path.display(), picture.display());
    for (check, _) in check::CHECKS {
        for violation in violations.iter().filter(|it| it.check == check).take(SHOWN_OF_EACH_CHECK)
        {
            println!("{:>9.3} s  {check}: {}", history::seconds(violation.at), violation.what);
        }
    }
    ensure!(violations.is_empty(), verdict);
    println!("{verdict}");
    Ok(())
}

impl Libtest {
    fn selects(&self, name: &str) -> bool {
        let matches = |text: &String| if self.exact { name == text } else { name.contains(text) };
        let is_wanted = self.filters.is_empty() || self.filters.iter().any(matches);
        is_wanted && !self.ignored && !self.skip.iter().any(matches)
    }
}
