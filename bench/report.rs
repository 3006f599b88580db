//! Where results go: Markdown to the terminal, and Markdown, JSON and plots to files.

use std::{
    env,
    fmt::Display,
    fs,
    path::PathBuf,
    process::Command,
    thread,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use comfy_table::{Row, Table, presets::ASCII_MARKDOWN};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use plotters::style::RGBColor;
use serde::Serialize;
use serde_json::json;

use crate::{support::Access, usage};

pub const ACCENT: RGBColor = RGBColor(0, 110, 200);
pub const FONT: &str = "sans-serif";

pub struct Report {
    directory: PathBuf,
    setting: Setting,
}

/// Notes on stderr, above a bar if that is a terminal.
pub struct Progress(ProgressBar);

/// What a reader needs to repeat a measurement.
#[derive(Serialize)]
struct Setting {
    command: String,
    started: String,
    build: &'static str,
    etcd: String,
    /// Whether etcd requires TLS and a login.
    secure: bool,
    cores: usize,
    processor: String,
}

impl Report {
    pub fn new(directory: PathBuf) -> Result<Self> {
        fs::create_dir_all(&directory)
            .with_context(|| format!("cannot create {}", directory.display()))?;
        let secure = Access::default() != Access::Open;
        let mut args: Vec<String> = env::args().skip(1).filter(|arg| arg != "--bench").collect();
        args.extend(secure.then(|| "--secure".into()));
        let setting = Setting {
            command: format!("scripts/bench {}", args.join(" ")),
            started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            build: if cfg!(debug_assertions) { "debug" } else { "optimised" },
            etcd: etcd_version()?,
            secure,
            cores: thread::available_parallelism()?.get(),
            // Arm processors have none.
            processor: usage::field("/proc/cpuinfo", "model name")
                .unwrap_or_else(|_| env::consts::ARCH.to_owned()),
        };
        Ok(Self { directory, setting })
    }

    /// Writes `name.md` and `name.json`.
    pub fn save(&self, name: &str, markdown: &str, results: impl Serialize) -> Result<()> {
        let json = json!({ "setting": self.setting, "results": results });
        fs::write(self.path(name, "json"), format!("{json:#}\n"))?;
        Ok(fs::write(self.path(name, "md"), format!("{markdown}\n{}\n", self.footnote()))?)
    }

    pub fn path(&self, name: &str, extension: &str) -> PathBuf {
        self.directory.join(format!("{name}.{extension}"))
    }

    pub fn sign_off(&self) {
        println!("{}\nThe files are in {}.", self.footnote(), self.directory.display());
    }

    fn footnote(&self) -> String {
        let Setting { command, build, etcd, cores, processor, .. } = &self.setting;
        format!("`{command}`: {build} build, etcd {etcd}, all on {cores} cores of {processor}.")
    }
}

impl Progress {
    pub fn new(steps: usize) -> Self {
        let style = ProgressStyle::with_template("{bar:20} {pos}/{len} {elapsed} {wide_msg}");
        let bar = ProgressBar::new(steps as u64).with_style(style.expect("a valid template"));
        Self(bar.with_finish(ProgressFinish::AndClear))
    }

    pub fn begin(&self, step: String) {
        self.0.inc(1);
        self.0.set_message(step);
        self.0.enable_steady_tick(Duration::from_secs(1));
    }

    /// Says how the step goes, in a line that stays.
    pub fn note(&self, note: impl Display) {
        let (step, steps) = (self.0.position(), self.0.length().unwrap_or_default());
        // Not inside `suspend`, which holds the bar's lock.
        let message = self.0.message();
        self.0.suspend(|| eprintln!("[{step}/{steps}] {message}: {note}"));
    }

    pub fn print(&self, results: &str) {
        self.0.suspend(|| println!("\n{results}"));
    }
}

pub fn table(header: impl Into<Row>, rows: impl IntoIterator<Item = impl Into<Row>>) -> String {
    let mut table = Table::new();
    table.load_style(ASCII_MARKDOWN).set_header(header).add_rows(rows);
    format!("{table}\n")
}

pub fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

fn etcd_version() -> Result<String> {
    let program = env::var_os("ETCD").context("ETCD is not set; run this with scripts/bench")?;
    let text = String::from_utf8(Command::new(program).arg("--version").output()?.stdout)?;
    let version = text.lines().find_map(|line| line.strip_prefix("etcd Version: "));
    Ok(version.context("ETCD does not name an etcd server")?.to_owned())
}
