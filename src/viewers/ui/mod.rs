//! `sidelock ui`: a read-only web page, served by this command so that it costs the sidecar little.
//!
//! The command keeps a copy of the cluster's queues (`watch`) and answers the page's questions
//! from it (`answers`). The page, in `page/`, only draws: it never gets more rows than it shows.

mod address;
mod answers;
mod calls;
mod chart;
mod commands;
mod deadlocks;
mod files;
mod locks;
mod paging;
mod reading;
mod site;
mod timeline;
mod watch;

use std::{net::Ipv4Addr, path::PathBuf, process::ExitCode};

use anyhow::Context as _;
use tokio::net::TcpListener;

use self::files::Files;
use crate::cli::{asking, connection::Connection, output};

const EXAMPLES: &str = "\
Serves the page on 127.0.0.1 until it is stopped. The page changes nothing.

Examples:
  sidelock ui
  kubectl port-forward my-pod 7420 & sidelock ui
  sidelock ui logs/*.log
  kubectl logs -l app=web -c sidelock --tail=-1 | sidelock ui -";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Logs of sidecars that run with --history, for the timeline; - is stdin
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    /// The page's port; 0 picks a free one
    // Kubernetes sets SIDELOCK_PORT wherever a service is called sidelock.
    #[arg(long, visible_alias = "port", env = "SIDELOCK_UI_PORT", value_name = "PORT")]
    #[arg(default_value_t = 7423)]
    ui_port: u16,

    #[command(flatten)]
    connection: Connection,
}

pub async fn run(Args { files, ui_port, connection }: Args) -> anyhow::Result<ExitCode> {
    let client = asking::client(&connection)?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, ui_port)).await;
    let listener = listener
        .with_context(|| format!("cannot serve on port {ui_port}; choose another with --port"))?;
    let files = (!files.is_empty()).then(|| Files::read(&files)).transpose()?;
    files.iter().flat_map(|files| &files.inputs).for_each(|(input, _)| output::say(input));
    let first_view = if files.is_some() { "timeline" } else { "" };
    output::line(format_args!("http://{}/{first_view}", listener.local_addr()?))?;
    axum::serve(listener, site::router(answers::router(client, files))).await?;
    Ok(ExitCode::SUCCESS)
}
