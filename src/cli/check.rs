//! `sidelock check`.

use std::process::ExitCode;

use super::{
    asking::{Asking, ask},
    exit, output,
};
use crate::proto::CheckTokenRequest;

const EXAMPLES: &str = "\
Exits with 0 if the token holds the lock, and with 1 if not. The hold can end right after the \
answer, so this narrows the window for a stale write and cannot close it. Only a resource that \
compares tokens as it writes can.

Examples:
  sidelock check migrate 42000
  sidelock check \"$SIDELOCK_NAME\" \"$SIDELOCK_FENCING_TOKEN\" && ./publish.sh";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The lock
    name: String,

    /// The fencing token
    token: i64,

    #[command(flatten)]
    asking: Asking,
}

pub async fn run(Args { name, token, asking }: Args) -> anyhow::Result<ExitCode> {
    let request = CheckTokenRequest { name: name.clone(), fencing_token: token };
    let client = asking.client()?;
    let reply = ask(&client, async |mut it| it.check_token(request.clone()).await).await?;
    if asking.json {
        output::message("CheckTokenResponse", &reply)?;
    } else {
        let verdict = if reply.held { "holds" } else { "does not hold" };
        output::line(format_args!("token {token} {verdict} {name:?}"))?;
    }
    Ok(exit::answer(reply.held))
}
