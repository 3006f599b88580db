//! One line on stderr for each event. Log users' text with `?`, which quotes and escapes it.

use std::io::{self, IsTerminal};

use tracing::{Level, level_filters::LevelFilter};
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

#[derive(clap::Args)]
#[command(next_help_heading = "Logs")]
pub struct LogFlags {
    /// How to write the log on stderr
    #[arg(
        long,
        env = "SIDELOCK_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    log_format: Format,

    /// The least severe events to log: error, warn, info, debug or trace
    #[arg(long, env = "SIDELOCK_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: Level,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl LogFlags {
    pub fn install(&self) {
        // Below warnings, libraries log frames and headers, which hold handles and passwords.
        let filter = Targets::new()
            .with_default(LevelFilter::WARN.min(self.log_level.into()))
            .with_target("sidelock", self.log_level);
        let lines =
            fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
        let lines = match self.log_format {
            Format::Text => lines.with_ansi(io::stderr().is_terminal()).boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(lines).with(filter).init();
    }
}
