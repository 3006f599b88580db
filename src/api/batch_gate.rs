//! Keeps the queue of the sidecar's one thread short.
//!
//! Tasks run in turn. If thousands are ready at once, each step of a lease renewal waits behind all
//! of them, until the lease is lost. Work that can come in floods therefore passes a gate, a batch
//! in each turn. The rest of it sleeps, and delays nobody.
//!
//! A thread for the driver and the store would shield renewals too, but every call would then cross
//! threads twice. That costs an unfair lock about half as much CPU again, and a pod has little.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard},
};

use tokio::{sync::oneshot, task::yield_now};

#[derive(Clone)]
pub struct BatchGate {
    batch: usize,
    state: Arc<Mutex<GateState>>,
}

struct GateState {
    /// Zero while anyone sleeps.
    places: usize,
    sleepers: VecDeque<oneshot::Sender<()>>,
}

impl BatchGate {
    pub fn new(batch: usize) -> Self {
        let state = GateState { places: batch, sleepers: VecDeque::new() };
        Self { batch, state: Arc::new(Mutex::new(state)) }
    }

    /// First come, first served.
    pub async fn pass(&self) {
        if let Some(turn) = self.line_up() {
            let _ = turn.await;
        }
    }

    fn line_up(&self) -> Option<oneshot::Receiver<()>> {
        let mut state = self.state();
        if state.places > 0 {
            state.places -= 1;
            return None;
        }
        if state.sleepers.is_empty() {
            tokio::spawn(self.clone().wake_sleepers());
        }
        let (sleeper, turn) = oneshot::channel();
        state.sleepers.push_back(sleeper);
        Some(turn)
    }

    async fn wake_sleepers(self) {
        loop {
            yield_now().await;
            let mut state = self.state();
            state.places = self.batch;
            while state.places > 0
                && let Some(sleeper) = state.sleepers.pop_front()
            {
                // One that has hung up takes no place.
                state.places -= usize::from(sleeper.send(()).is_ok());
            }
            if state.sleepers.is_empty() {
                return;
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, GateState> {
        self.state.lock().expect("nothing panics while it holds the gate")
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_flood_passes_in_order_and_delays_another_task_by_one_batch() {
        let (batch, flood) = (10, 200);
        let (gate, passed) = (BatchGate::new(batch), Arc::new(Mutex::new(Vec::new())));
        for index in 0..flood {
            let (gate, passed) = (gate.clone(), Arc::clone(&passed));
            tokio::spawn(async move {
                gate.pass().await;
                passed.lock().unwrap().push(index);
            });
        }

        let mut seen = 0;
        while seen < flood {
            // Goes to the back of the thread's queue, as each step of a renewal does.
            tokio::spawn(async {}).await.unwrap();
            let now = passed.lock().unwrap().len();
            assert!(now - seen <= batch, "{seen}, then {now}");
            seen = now;
        }
        assert!(passed.lock().unwrap().is_sorted());
    }

    #[tokio::test]
    async fn those_who_hang_up_or_never_wake_block_nobody() {
        let gate = BatchGate::new(1);
        gate.pass().await;
        let mut stuck = Box::pin(gate.pass());
        assert_eq!(((&mut stuck).now_or_never(), gate.pass().now_or_never()), (None, None));

        let passed = tokio::time::timeout(std::time::Duration::from_secs(60), gate.pass());

        assert_eq!(passed.await, Ok(()));
    }
}
