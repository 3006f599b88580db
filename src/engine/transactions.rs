//! Offers each transaction to the tickets that are queued for one, and tells them its outcome.

use super::{
    checks::Sighting,
    commits::{Batch, BatchOutcome, Blame, Failure, Job},
    context::Context,
    format::offset::Block,
    ticket::Contribution,
    tickets::Tickets,
};
use crate::store::{Reply, Request, Revision, StoreError, Written};

pub fn next_request(tickets: &mut Tickets, cx: &mut Context) -> Option<(Request, Batch)> {
    while let Some(mut draft) = cx.commits.draft(cx.now) {
        let mut left_out = Vec::new();
        while let Some((id, lane)) = cx.commits.take_next(&draft) {
            match tickets.change_quietly(id, |ticket| ticket.contribute(lane, &mut draft, cx)) {
                Some(Contribution::Made) | None => {}
                Some(Contribution::Withdrawn) => tickets.touch(id),
                Some(Contribution::Deferred) => left_out.push((id, lane)),
                Some(Contribution::NoRoom) => {
                    left_out.push((id, lane));
                    draft.close();
                }
            }
        }
        left_out.into_iter().rev().for_each(|(id, lane)| cx.commits.put_back(id, lane));
        if let Some(request) = cx.commits.begin(draft, cx.now) {
            return Some(request);
        }
    }
    None
}

/// Returns what its reads show of our own keys.
pub fn finish(
    batch: Batch,
    result: Result<Reply, StoreError>,
    tickets: &mut Tickets,
    cx: &mut Context,
) -> Vec<Sighting> {
    match cx.commits.finish(batch, result, cx.now) {
        BatchOutcome::Committed { revision, mut jobs, peeks, gate } => {
            if let Some(failure) = gate.and_then(|(block, gate)| number(block, gate, revision, cx))
            {
                let enqueues = jobs.extract_if(.., |(job, _)| job.is_enqueue).map(|(job, _)| job);
                fail(enqueues.collect(), &failure, tickets, cx);
            }
            for (job, results) in jobs {
                tickets
                    .change(job.ticket, |ticket| ticket.finish_write(job, results, revision, cx));
            }
            let sightings = |(queue, page)| cx.queues.finish_peek(queue, page, revision, cx.now);
            peeks.into_iter().flat_map(sightings).collect()
        }
        BatchOutcome::Failed { jobs, failure, bulky } => {
            bulky.iter().for_each(|queue| cx.queues.avoid_peeks(queue, cx.now));
            fail(jobs, &failure, tickets, cx);
            Vec::new()
        }
    }
}

/// Returns why the enqueues have to be made again, if they have no tokens.
fn number(block: Block, gate: Written, revision: Revision, cx: &mut Context) -> Option<Failure> {
    let may_land = match gate {
        Written::Applied if cx.tokens.confirm(block, revision, cx.now) => return None,
        // Its keys are found and deleted like those of a write that timed out.
        Written::Applied => true,
        Written::Skipped(record) => {
            cx.tokens.observe(record.as_ref(), revision);
            false
        }
    };
    Some(Failure { may_land, blame: Blame::Nobody })
}

fn fail(jobs: Vec<Job>, failure: &Failure, tickets: &mut Tickets, cx: &mut Context) {
    // Backwards, because each goes to the front of its lane.
    for job in jobs.iter().rev() {
        let doubtful = tickets.change(job.ticket, |ticket| ticket.fail_write(failure, cx));
        doubtful.flatten().into_iter().for_each(|ticket| tickets.insert(ticket));
    }
}
