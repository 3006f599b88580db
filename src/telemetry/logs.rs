//! One line on stderr for each event. Log users' text with `?`, which quotes and escapes it.

use std::{
    io::{self, IsTerminal},
    sync::Arc,
};

use prometheus_client::registry::Registry;
use tracing::{Level, level_filters::LevelFilter};
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use super::{
    history,
    log_queue::{LogFlush, LogQueue},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Logs")]
pub struct LogFlags {
    /// How to write the log on stderr [default: json with --history, else text]
    #[arg(long, env = "SIDELOCK_LOG_FORMAT", value_name = "FORMAT", ignore_case = true)]
    log_format: Option<LogFormat>,

    /// The least severe events to log: error, warn, info, debug or trace
    #[arg(long, env = "SIDELOCK_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: Level,

    /// Log each hold, whatever the level. `sidelock history` reads them from a JSON log
    #[arg(long, env = "SIDELOCK_HISTORY")]
    pub history: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl LogFlags {
    /// Keep the result until the last line is logged.
    pub fn install(&self, registry: &mut Registry) -> io::Result<LogFlush> {
        let (queue, flush) = LogQueue::start(registry)?;
        // Below warnings, libraries log frames and headers, which hold handles and passwords.
        let filter = Targets::new()
            .with_default(LevelFilter::WARN.min(self.log_level.into()))
            .with_target("sidelock", self.log_level)
            .with_target(history::TARGET, Level::INFO);
        let lines =
            fmt::layer().with_writer(Arc::new(queue)).with_target(false).log_internal_errors(false);
        let usual = if self.history { LogFormat::Json } else { LogFormat::Text };
        let lines = match self.log_format.unwrap_or(usual) {
            LogFormat::Text => lines.with_ansi(io::stderr().is_terminal()).boxed(),
            LogFormat::Json => lines.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(lines).with(filter).init();
        Ok(flush)
    }
}
