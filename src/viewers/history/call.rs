//! One call for a lock, in one shape whether it was read from history or seen live.

use serde::{Deserialize, Serialize};

use super::Moment;

/// The `latest_end` of a hold that may never have ended.
pub const OPEN: u64 = u64::MAX;

/// Times are Unix milliseconds, by the clock of the sidecar that told them.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Call<'a> {
    pub name: &'a str,
    pub sidecar: &'a str,
    pub owner: &'a str,
    pub note: &'a str,
    pub mode: &'a str,
    pub limit: Option<u64>,
    pub token: i64,
    /// Higher than `token` for a summary or an unfair ticket.
    pub last_token: i64,
    /// More than one only for a summary, whose `waited` and `held` are sums.
    pub count: u64,
    pub asked: u64,
    pub granted: Option<u64>,
    /// When it was unlocked or lost, or else was last known to last.
    pub end: u64,
    /// Until when its work may have gone on. A lost holder may rely on its validity to the last.
    pub latest_end: u64,
    /// Later than `end` if `min_hold` or `lock_delay` kept the name taken.
    pub freed: u64,
    pub waited: Option<u64>,
    /// `None` if it never held, or since an unknown time.
    pub held: Option<u64>,
    #[serde(borrow)]
    pub outcome: Outcome<'a>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Outcome<'a> {
    /// A record gives this cause.
    Ended(&'a str),
    #[default]
    NoEnd,
    /// Short holds of a hot lock, which were all unlocked.
    Summed,
    /// Seen live: it is still in this state.
    Lasts(&'a str),
    /// Seen live: it is over, and this is all that etcd showed.
    Seen(&'a str),
}

/// What a call had to do with its lock at some moment, the most telling first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Held,
    MayHaveHeld,
    Lingered,
    Waited,
}

impl<'a> Call<'a> {
    pub fn role(&self, moment: Moment) -> Option<Role> {
        let held_until = |end| self.granted.is_some_and(|start| moment.meets(start, end));
        if held_until(self.end) && self.outcome != Outcome::Summed {
            Some(Role::Held)
        } else if held_until(self.latest_end) {
            Some(Role::MayHaveHeld)
        } else if held_until(self.freed) {
            Some(Role::Lingered)
        } else {
            moment.meets(self.asked, self.granted.unwrap_or(self.end)).then_some(Role::Waited)
        }
    }

    /// An abandoned grant never reached its caller, who so lost nothing.
    pub fn is_lost(&self) -> bool {
        matches!(self.outcome, Outcome::Ended(cause) if !matches!(cause, "unlocked" | "abandoned"))
    }

    /// Whether it excludes every other hold.
    pub fn is_alone(&self) -> bool {
        matches!(self.mode, "exclusive" | "unfair" | "election")
    }

    pub fn mode_text(&self) -> String {
        self.limit.map_or_else(|| self.mode.to_owned(), |limit| format!("{}({limit})", self.mode))
    }

    pub fn pack(&self, bytes: Vec<u8>) -> Vec<u8> {
        postcard::to_extend(self, bytes).expect("a call is text and numbers")
    }

    /// Also returns the bytes after it.
    pub fn unpack(bytes: &'a [u8]) -> (Self, &'a [u8]) {
        postcard::take_from_bytes(bytes).expect("`pack` wrote these")
    }
}

impl<'a> Outcome<'a> {
    pub fn text(self) -> &'a str {
        match self {
            Self::Ended(text) | Self::Lasts(text) | Self::Seen(text) => text,
            Self::NoEnd => "no end recorded",
            Self::Summed => "unlocked",
        }
    }
}

impl Role {
    pub fn text(self) -> &'static str {
        match self {
            Self::Held => "held",
            Self::MayHaveHeld => "may have held",
            Self::Lingered => "lingered",
            Self::Waited => "waited",
        }
    }
}
