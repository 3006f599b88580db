//! Removes a ticket on an operator's word.

use super::{Error, Inspector, Ticket};
use crate::{
    engine::format::LockName,
    store::{Outcome, Request, Write, Written},
};

impl Inspector {
    /// Removes exactly the ticket with `token`, and returns it if it was there.
    pub async fn release(&self, name: LockName, token: i64) -> Result<Option<Ticket>, Error> {
        // A task of its own, so that a caller who hangs up cannot leave a release unlogged.
        let inspector = self.clone();
        let release = tokio::spawn(async move { inspector.remove_and_log(&name, token).await });
        release.await.expect("a release does not panic")
    }

    async fn remove_and_log(&self, name: &LockName, token: i64) -> Result<Option<Ticket>, Error> {
        let Some(ticket) = self.queue(name).await?.find(token).cloned() else { return Ok(None) };
        let (name, sidecar) = (name.as_str(), ticket.sidecar().unwrap_or_default());
        self.remove(&ticket).await.inspect_err(|error| {
            tracing::warn!(?name, token, %error, "a forced release may or may not have happened");
        })?;
        self.forced_releases.inc();
        tracing::warn!(?name, token, ?sidecar, state = ?ticket.state, "released by force");
        Ok(Some(ticket))
    }

    /// Returns once the ticket is gone. Its key may by then be a later ticket's, which stays.
    async fn remove(&self, ticket: &Ticket) -> Result<(), Error> {
        let mut if_modified = ticket.record.modified;
        loop {
            let writes = vec![Write::Delete { key: ticket.record.key.clone(), if_modified }];
            let reply = self.call(Request::Commit { writes, reads: Vec::new() }).await?;
            let Outcome::Committed { writes, .. } = reply.outcome else {
                unreachable!("a commit gets its writes")
            };
            match writes.first() {
                // It moved to another lease, or proclaimed a new value.
                Some(Written::Skipped(Some(now))) if now.created == ticket.record.created => {
                    if_modified = now.modified;
                }
                _ => return Ok(()),
            }
        }
    }
}
