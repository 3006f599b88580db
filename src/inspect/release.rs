//! Ends a ticket on an operator's word: by force, or by asking its sidecar.

use bytes::Bytes;

use super::{Error, Inspector, Subject, Ticket};
use crate::{
    engine::format::Label,
    queueing::State,
    store::{Outcome, Record, Request, Write, Written},
};

impl Inspector {
    /// Removes exactly the subject's ticket, and returns it if it was there.
    pub async fn release(&self, subject: Subject) -> Result<Option<Ticket>, Error> {
        // A task of its own, so that a caller who hangs up cannot leave a release unlogged.
        let inspector = self.clone();
        let release = tokio::spawn(async move { inspector.remove_and_log(&subject).await });
        release.await.expect("a release does not panic")
    }

    /// Marks the subject's ticket for its own sidecar to end, and returns it if it is there.
    pub async fn recall(&self, subject: Subject) -> Result<Option<Ticket>, Error> {
        let inspector = self.clone();
        let recall = tokio::spawn(async move { inspector.mark_and_log(&subject).await });
        recall.await.expect("a recall does not panic")
    }

    async fn remove_and_log(&self, subject: &Subject) -> Result<Option<Ticket>, Error> {
        let Some(ticket) = self.find(subject).await? else { return Ok(None) };
        let (name, token) = (subject.name.as_str(), subject.token);
        let sidecar = ticket.sidecar().unwrap_or_default();
        let delete = |record: &Record| {
            Ok(Write::Delete { key: record.key.clone(), if_modified: record.modified })
        };
        self.change(&ticket, delete).await.inspect_err(|error| {
            tracing::warn!(?name, token, %error, "a forced release may or may not have happened");
        })?;
        self.forced_releases.inc();
        tracing::warn!(?name, token, ?sidecar, state = ?ticket.state, "released by force");
        Ok(Some(ticket))
    }

    async fn mark_and_log(&self, subject: &Subject) -> Result<Option<Ticket>, Error> {
        let Some(mut ticket) = self.find(subject).await? else { return Ok(None) };
        if ticket.label.as_ref().is_some_and(|label| label.recalled) {
            return Ok(Some(ticket));
        }
        let (name, token) = (subject.name.as_str(), subject.token);
        let sidecar = ticket.sidecar().unwrap_or_default();
        self.change(&ticket, mark).await.inspect_err(|error| {
            if let Error::Store(error) = error {
                tracing::warn!(?name, token, %error, "a recall may or may not have happened");
            }
        })?;
        tracing::warn!(?name, token, ?sidecar, state = ?ticket.state, "recalled");
        ticket.label.iter_mut().for_each(|label| label.recalled = true);
        if ticket.state == State::Holding {
            ticket.state = State::Stopping;
        }
        Ok(Some(ticket))
    }

    async fn find(&self, subject: &Subject) -> Result<Option<Ticket>, Error> {
        Ok(subject.ticket_in(&self.up_to(&subject.name, subject.token).await?)?.cloned())
    }

    /// Returns once the write is applied or the ticket is gone. Its key may by then be a later
    /// ticket's, which stays as it is.
    async fn change(
        &self,
        ticket: &Ticket,
        write: impl Fn(&Record) -> Result<Write, Error>,
    ) -> Result<(), Error> {
        let mut record = ticket.record.clone();
        loop {
            let writes = vec![write(&record)?];
            let reply = self.call(Request::Commit { writes, reads: Vec::new() }).await?;
            let Outcome::Committed { mut writes, .. } = reply.outcome else {
                unreachable!("a commit gets its writes")
            };
            match writes.pop() {
                // It moved to another lease, or has a new value.
                Some(Written::Skipped(Some(now))) if now.created == record.created => record = now,
                _ => return Ok(()),
            }
        }
    }
}

/// Edits the label as JSON, so that the fields of a later release stay.
fn mark(record: &Record) -> Result<Write, Error> {
    let json = match Label::of(record) {
        None => Err("belongs to another etcd client"),
        Some(label) if !label.recallable => Err("was written by a sidecar that cannot recall it"),
        Some(label) if label.candidate => Ok(label.to_value()),
        Some(_) => Ok(record.value.clone()),
    }
    .map_err(Error::NotRecallable)?;
    let mut label: serde_json::Map<String, serde_json::Value> =
        serde_json::from_slice(&json).map_err(|_| Error::NotRecallable("has an odd label"))?;
    label.insert("recalled".into(), true.into());
    Ok(Write::Replace {
        key: record.key.clone(),
        if_modified: record.modified,
        value: Bytes::from(serde_json::Value::from(label).to_string()),
        lease: record.lease,
    })
}
