//! The numbers that tell one lease's keys apart in one queue.

use std::collections::BTreeSet;

use crate::store::LeaseId;

/// Slots are reused, lowest first, because etcd walks every deleted key under a prefix until its
/// next compaction.
#[derive(Default)]
pub struct Slots(Vec<LeaseSlots>);

/// What a key is named after.
#[derive(Clone, Copy)]
pub struct Slot {
    pub lease: LeaseId,
    pub number: u32,
}

struct LeaseSlots {
    lease: LeaseId,
    next: u32,
    free: BTreeSet<u32>,
}

impl Slots {
    pub fn take(&mut self, lease: LeaseId) -> Slot {
        let Some(slots) = self.0.iter_mut().find(|slots| slots.lease == lease) else {
            self.0.reserve_exact(1);
            self.0.push(LeaseSlots { lease, next: 1, free: BTreeSet::new() });
            return Slot { lease, number: 0 };
        };
        let number = slots.free.pop_first().unwrap_or_else(|| {
            slots.next += 1;
            slots.next - 1
        });
        Slot { lease, number }
    }

    pub fn free(&mut self, slot: Slot) {
        self.0.retain_mut(|slots| {
            if slots.lease == slot.lease {
                slots.free.insert(slot.number);
            }
            slots.free.len() < slots.next as usize
        });
    }
}
