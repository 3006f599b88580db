//! Numbers that name things, and where new ones come from.

use super::format::{Digest, Hasher};
use crate::store::LeaseId;

pub type RequestId = u64;
/// Rises with each new ticket.
pub type TicketId = u64;

/// Serial numbers and secrets. The same seed gives the same ones, so a simulation replays.
pub struct Ids {
    seed: u128,
    serial: u64,
}

/// The ids of one process's leases. They share their upper half, so that it knows them for good.
#[derive(Clone, Copy)]
pub struct LeaseIds {
    last: LeaseId,
}

impl LeaseIds {
    pub fn new(ids: &mut Ids) -> Self {
        // Positive, never zero, and with room to count in the lower half.
        Self { last: ((ids.next_secret().to_u64() >> 1 | 1 << 62) & !(1 << 31)) as LeaseId }
    }

    pub fn next(&mut self) -> LeaseId {
        self.last += 1;
        self.last
    }

    pub fn contains(self, id: LeaseId) -> bool {
        id >> 32 == self.last >> 32
    }
}

impl Ids {
    pub fn new(seed: u128) -> Self {
        Self { seed, serial: 0 }
    }

    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn next_secret(&mut self) -> Digest {
        let serial = self.next_serial();
        Hasher::new("random").field(self.seed.to_be_bytes()).field(serial.to_be_bytes()).finish()
    }
}
