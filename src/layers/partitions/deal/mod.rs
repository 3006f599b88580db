//! Works out a worker's share. It has no I/O, so a simulation runs it.
//!
//! Each worker has a quota, and the oldest get the odd partitions. So a join raises no quota and a
//! departure lowers none, which is why nothing moves but what has to.

/// A worker holds a partition's lock, or waits for it.
#[derive(Clone, Copy)]
pub struct Claim {
    pub partition: u32,
    /// How many workers joined before it.
    pub rank: usize,
}

/// The partitions of the worker with `rank`, which was last told `before`. Earlier claims go first.
pub fn share(
    count: u32,
    workers: usize,
    claims: &[Claim],
    rank: usize,
    before: &[u32],
) -> Vec<u32> {
    let count = count as usize;
    let quota = |rank: usize| count / workers + usize::from(rank < count % workers);
    let mut room: Vec<usize> = (0..workers).map(quota).collect();
    let mut keepers = vec![None; count];
    for claim in claims {
        let keeper = &mut keepers[claim.partition as usize];
        if keeper.is_none() && room[claim.rank] > 0 {
            *keeper = Some(claim.rank);
            room[claim.rank] -= 1;
        }
    }
    let keeper = |partition: &u32| keepers[*partition as usize];
    let all = || 0..count as u32;
    let kept = all().filter(|partition| keeper(partition) == Some(rank));
    // The rest are dealt in runs, which stay the same while each worker takes its own.
    let rest = all().filter(|partition| keeper(partition).is_none());
    let dealt = rest.skip(room[..rank].iter().sum()).take(room[rank]);

    // Keys show what a worker was told only later. To follow them alone could swap two partitions
    // back and forth for ever, so it stays with what it was told until somebody else keeps that.
    let told_and = |wanted| before.iter().copied().filter(move |it| keeper(it) == wanted);
    let mut is_chosen = vec![false; count];
    let choices = told_and(Some(rank)).chain(told_and(None)).chain(kept).chain(dealt);
    let is_new = |partition: &u32| !std::mem::replace(&mut is_chosen[*partition as usize], true);
    let mut share: Vec<u32> = choices.filter(is_new).take(quota(rank)).collect();
    share.sort_unstable();
    share
}

#[cfg(test)]
mod simulation;
