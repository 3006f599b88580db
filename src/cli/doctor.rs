//! `sidelock doctor`.

use std::{io, process::ExitCode, time::Duration};

use super::{
    asking::{Asking, inspector},
    exit, output,
};
use crate::{
    client::Client,
    proto::{DiagnoseRequest, DiagnoseResponse, Finding, Severity},
};

/// The sidecar's checks may each wait for a dead member.
const ANSWER_LIMIT: Duration = Duration::from_secs(30);

const NO_SIDECAR_FIX: &str = "Start `sidelock serve`, or point --addr or SIDELOCK_ADDR at its \
    --listen address. If it runs, see whether it is paused or starved of CPU.";

const EXAMPLES: &str = "\
Has the sidecar try a lease, a write, a watch, a renewal and a delete. Exits with 0 if locks \
work, even with warnings, with 1 if a check fails, and with 69 if the sidecar cannot be reached.

Examples:
  sidelock doctor
  kubectl exec my-pod -c sidelock -- sidelock doctor";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    asking: Asking,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (findings, code) = examine(&args.asking.client()?).await;
    if args.asking.json {
        output::message("DiagnoseResponse", &DiagnoseResponse { findings })?;
    } else {
        show(&findings)?;
    }
    Ok(code)
}

/// The findings, and the exit code that sums them up.
pub async fn examine(client: &Client) -> (Vec<Finding>, ExitCode) {
    let sidecar = &client.sidecar;
    let diagnose = |channel| async { inspector(channel).diagnose(DiagnoseRequest {}).await };
    match sidecar.call_within(ANSWER_LIMIT, diagnose).await {
        Ok(DiagnoseResponse { mut findings }) => {
            let detail = format!("the sidecar answers at {}", sidecar.address());
            findings.insert(0, connection(Severity::Ok, detail, ""));
            let healthy = findings.iter().all(|finding| finding.severity() != Severity::Error);
            (findings, exit::answer(healthy))
        }
        Err(error) => (vec![no_sidecar(error.to_string())], exit::UNAVAILABLE.into()),
    }
}

pub fn no_sidecar(detail: String) -> Finding {
    connection(Severity::Error, detail, NO_SIDECAR_FIX)
}

fn connection(severity: Severity, detail: String, fix: &str) -> Finding {
    Finding { subject: "connection".into(), severity: severity.into(), detail, fix: fix.into() }
}

fn show(findings: &[Finding]) -> io::Result<()> {
    output::table(["RESULT", "CHECK", "DETAIL"], findings.iter().map(row))?;
    for Finding { subject, fix, .. } in findings.iter().filter(|it| !it.fix.is_empty()) {
        output::line("")?;
        output::line(format_args!("To fix {subject}: {fix}"))?;
    }
    Ok(())
}

fn row(finding: &Finding) -> [String; 3] {
    [result(finding).to_owned(), finding.subject.clone(), finding.detail.clone()]
}

pub fn result(finding: &Finding) -> &'static str {
    match finding.severity() {
        Severity::Ok => "ok",
        Severity::Warning => "warning",
        Severity::Error => "ERROR",
        Severity::Unspecified => "unknown",
    }
}
