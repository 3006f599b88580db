//! Offers each transaction to the tickets that are queued for one, and tells them its outcome.

use std::time::Instant;

use super::{
    checks::KeyRead,
    commits::{Batch, BatchOutcome, Blame, Failure, Job},
    context::{Context, EtcdState},
    format::offset::Block,
    ticket::{Contribution, Ticket},
    tickets::Tickets,
    tokens::Tokens,
};
use crate::store::{Reply, Request, Revision, StoreError, Written};

pub fn next_request(
    tickets: &mut Tickets,
    etcd: &mut EtcdState,
    now: Instant,
) -> Option<(Request, Batch)> {
    while let Some(mut draft) = etcd.commits.draft(now) {
        let mut left_out = Vec::new();
        while let Some((id, lane)) = etcd.commits.take_next(&draft) {
            let contribution = tickets.change_quietly(id, |ticket| {
                let goal = ticket.goal(&etcd.leases, now);
                ticket.keys_mut().contribute(goal, lane, &mut draft, etcd, now)
            });
            match contribution {
                Some(Contribution::Done) | None => {}
                Some(Contribution::Withdrawn) => tickets.touch(id),
                Some(Contribution::Deferred) => left_out.push((id, lane)),
                Some(Contribution::NoRoom) => {
                    left_out.push((id, lane));
                    draft.close();
                }
            }
        }
        left_out.into_iter().rev().for_each(|(id, lane)| etcd.commits.put_back(id, lane, None));
        if let Some(request) = etcd.commits.begin(draft, now) {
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
) -> Vec<KeyRead> {
    let now = cx.sidecar.now;
    match cx.etcd.commits.finish(batch, result, now) {
        BatchOutcome::Committed { revision, mut jobs, peeks, gate } => {
            let tokens = &mut cx.etcd.tokens;
            if let Some(failure) = gate.and_then(|gate| check_tokens(gate, revision, tokens, now)) {
                let enqueues = jobs.extract_if(.., |(job, _)| job.is_enqueue).map(|(job, _)| job);
                fail(enqueues.collect(), &failure, tickets, cx);
            }
            for (job, results) in jobs {
                tickets.change(job.ticket, |ticket| {
                    let keys = ticket.keys_mut();
                    let losses = keys.finish_write(job, results, revision, &mut cx.etcd, now);
                    ticket.on_key_loss(losses, cx);
                });
            }
            let reads = |(queue, page)| cx.etcd.queues.finish_peek(queue, page, revision, now);
            peeks.into_iter().flat_map(reads).collect()
        }
        BatchOutcome::Failed { jobs, failure, bulky } => {
            bulky.iter().for_each(|queue| cx.etcd.queues.avoid_peeks(queue, now));
            fail(jobs, &failure, tickets, cx);
            Vec::new()
        }
    }
}

/// Returns why the enqueues have to be made again, if they have no tokens.
fn check_tokens(
    (block, gate): (Block, Written),
    revision: Revision,
    tokens: &mut Tokens,
    now: Instant,
) -> Option<Failure> {
    let may_land = match gate {
        Written::Applied if tokens.confirm(block, revision, now) => return None,
        // Its keys are found and deleted like those of a write that timed out.
        Written::Applied => true,
        Written::Skipped(record) => {
            tokens.observe(record.as_ref(), revision);
            false
        }
    };
    Some(Failure { may_land, blame: Blame::Nobody })
}

fn fail(jobs: Vec<Job>, failure: &Failure, tickets: &mut Tickets, cx: &mut Context) {
    // Backwards, because each goes to the front of its lane.
    for job in jobs.iter().rev() {
        let doubtful = tickets.change(job.ticket, |ticket| {
            let Context { sidecar, etcd } = cx;
            let doubtful =
                ticket.keys_mut().fail_write(failure, &mut sidecar.ids, etcd, sidecar.now);
            if let Blame::Refused(error) = &failure.blame {
                ticket.refuse(error, cx);
            }
            doubtful
        });
        doubtful.flatten().into_iter().for_each(|keys| tickets.insert(Ticket::for_cleanup(keys)));
    }
}
