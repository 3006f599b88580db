//! A call that asks for a lock, and what tells it from other calls.

use std::time::{Duration, Instant};

use crate::engine::{
    call::{CallId, LockRequest},
    context::Sidecar,
    directory::{Alias, Directory},
    format::{Digest, Hasher, Mode},
    ids::TicketId,
};

/// The call behind a waiter or a claim.
#[derive(Clone, Copy)]
pub struct Caller {
    pub call: CallId,
    /// Identifies the request across retries, and becomes the id of its claim.
    pub claim: Digest,
    pub streaming: bool,
    pub release_on_disconnect: bool,
}

/// A `Lock` or `Hold` call as it came in.
#[derive(Clone, Copy)]
pub struct LockCall {
    pub caller: Caller,
    /// The same for every call that may re-enter the same hold.
    pub reentry: Option<Digest>,
    /// The hash of its `reentry_key` alone.
    pub reentry_key: Option<Digest>,
    pub asked: Instant,
    pub wait: Option<Duration>,
}

impl Caller {
    /// What its retries and its hang-up are found by.
    pub fn aliases(self) -> [Alias; 2] {
        [Alias::Claim(self.claim), Alias::Call(self.call)]
    }

    pub fn lead_to(self, ticket: TicketId, directory: &mut Directory) {
        self.aliases().into_iter().for_each(|alias| directory.add(alias, ticket));
    }
}

impl LockCall {
    pub fn new(
        call: CallId,
        request: &LockRequest,
        streaming: bool,
        sidecar: &mut Sidecar,
    ) -> Self {
        let reentry = reentry_id(request);
        let claim = claim_id(request, reentry).unwrap_or_else(|| sidecar.ids.next_secret());
        let release_on_disconnect = request.release_on_disconnect;
        let caller = Caller { call, claim, streaming, release_on_disconnect };
        let reentry_key =
            request.reentry_key.as_ref().map(|key| Hasher::new("reentry key").field(key).finish());
        Self { caller, reentry, reentry_key, asked: sidecar.now, wait: request.wait }
    }

    /// When its `wait` ends.
    pub fn deadline(&self) -> Option<Instant> {
        self.asked.checked_add(self.wait?)
    }
}

fn reentry_id(request: &LockRequest) -> Option<Digest> {
    let key = request.reentry_key.as_ref()?;
    let mut names: Vec<&str> = request.names.iter().map(|name| name.as_str()).collect();
    names.sort_unstable();
    Some(hash_ttl_and_mode(Hasher::new("reentry").field(key), request).fields(names).finish())
}

/// The same for every retry of a call, on this process or a later one.
fn claim_id(request: &LockRequest, reentry: Option<Digest>) -> Option<Digest> {
    let terms = request.terms;
    let hasher =
        hash_ttl_and_mode(Hasher::new("request").field(request.request_id.as_ref()?), request)
            .duration(terms.max_hold.unwrap_or_default())
            .duration(terms.min_hold)
            .duration(terms.lock_delay)
            .field([u8::from(terms.guard), u8::from(request.value.is_some())])
            .field(request.value.as_deref().unwrap_or_default())
            .field(reentry.as_ref().map_or(&[][..], |reentry| &reentry.0));
    // No name has a control character, so this is no name.
    let hasher = if terms.unfair { hasher.field("\0unfair") } else { hasher };
    Some(hasher.fields(request.names.iter().map(|name| name.as_str())).finish())
}

fn hash_ttl_and_mode(hasher: Hasher, request: &LockRequest) -> Hasher {
    let hasher = hasher.duration(request.terms.ttl);
    match request.terms.mode {
        Mode::Exclusive => hasher.field("exclusive"),
        Mode::Shared => hasher.field("shared"),
        Mode::Semaphore { limit } => hasher.field(limit.to_be_bytes()),
    }
}
