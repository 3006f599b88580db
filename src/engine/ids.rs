//! Numbers that name things, and where new ones come from.

use super::format::{Digest, Hasher};

pub type RequestId = u64;
/// Rises with each new ticket.
pub type TicketId = u64;

/// Serial numbers and secrets. The same seed gives the same ones, so a simulation replays.
pub struct Ids {
    seed: u128,
    serial: u64,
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

    /// An independent source, for a part that keeps its own.
    pub fn fork(&mut self) -> Self {
        Self::new(u128::from_be_bytes(self.next_secret().0))
    }
}
