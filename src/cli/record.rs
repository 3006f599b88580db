//! `sidelock record`.

use std::process::ExitCode;

use super::{asking::Asking, exit, output};
use crate::proto::{
    ForgetRequest, GetRecordRequest, GetRecordResponse, OnceRecord,
    once_service_client::OnceServiceClient,
};

const EXAMPLES: &str = "\
Exits with 1 if the work has no record.

Examples:
  sidelock record report/2031-03-01
  sidelock record report/2031-03-01 --forget";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The work, as named to `run --once` or a client's `once`
    name: String,

    /// Remove the record, so that the next caller runs the work again; needs a sidecar with
    /// --allow-release
    #[arg(long, env = "SIDELOCK_FORGET")]
    forget: bool,

    #[command(flatten)]
    asking: Asking,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let ask = async |channel| {
        let (mut sidecar, name) = (OnceServiceClient::new(channel), args.name.clone());
        Ok(match args.forget {
            true => sidecar.forget(ForgetRequest { name }).await?.map(|it| it.record),
            false => {
                sidecar.get_record(GetRecordRequest { name, keep: None }).await?.map(|it| it.record)
            }
        })
    };
    let record = args.asking.client()?.sidecar.call(ask).await?;
    let is_done = record.is_some();
    match record {
        record if args.asking.json => {
            output::message("GetRecordResponse", &GetRecordResponse { record })?;
        }
        Some(record) => show(&args.name, record)?,
        None => output::say(format_args!("{:?} has no record", args.name)),
    }
    if is_done && args.forget {
        output::say(format_args!("forgot it; the next caller runs {:?} again", args.name));
    }
    Ok(exit::answer(is_done))
}

/// For a run that finds its work done.
pub fn summary(name: &str, record: &OnceRecord) -> String {
    let (at, until) = (time(record.finish_time), time(record.expire_time));
    format!("{name:?} was done by {:?} at {at}, and stays done until {until}", record.sidecar)
}

fn show(name: &str, record: OnceRecord) -> std::io::Result<()> {
    let result = match record.result_dropped {
        true => "(too large to keep)".to_owned(),
        false => String::from_utf8_lossy(&record.result).into_owned(),
    };
    let row = [
        name.to_owned(),
        record.sidecar,
        output::or_dash(Some(record.owner)),
        record.fencing_token.to_string(),
        time(record.finish_time),
        time(record.expire_time),
        output::or_dash(Some(result)),
    ];
    output::table(["NAME", "SIDECAR", "OWNER", "TOKEN", "DONE", "UNTIL", "RESULT"], [row])
}

fn time(time: Option<prost_types::Timestamp>) -> String {
    output::or_dash(time.map(|time| prost_types::Timestamp { nanos: 0, ..time }.to_string()))
}
