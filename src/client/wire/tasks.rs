//! The tasks behind one runtime's connection, which any other thread can run too.
//!
//! They live on the app's runtime, so that a call costs no thread hop. But a check must read
//! renewals while it blocks that very runtime, and a guard may be unlocked while its runtime is
//! idle. So whoever has to wait for them can [`help`](Tasks::help).

use std::{
    cell::Cell,
    pin::{Pin, pin},
    sync::{Arc, Mutex, PoisonError, Weak},
    task::{Context, Poll, Waker},
};

use tokio::{runtime::Handle, task::coop::unconstrained};

/// Enough to take a command from its table to the socket, and an event back.
const ROUNDS: usize = 3;

type Work = Pin<Box<dyn Future<Output = ()> + Send>>;
/// Unfinished work, and what wakes it on its own runtime.
type Slot = Mutex<Option<(Work, Waker)>>;

thread_local! {
    static IS_HELPING: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone, Debug)]
pub struct Tasks {
    runtime: Handle,
    slots: Arc<Mutex<Vec<Weak<Slot>>>>,
}

/// What the runtime runs.
struct Task(Arc<Slot>);

impl Tasks {
    pub fn new(runtime: Handle) -> Self {
        Self { runtime, slots: Arc::default() }
    }

    pub fn are_on(&self, runtime: &Handle) -> bool {
        self.runtime.id() == runtime.id()
    }

    pub fn spawn(&self, work: Work) {
        let slot = Arc::new(Mutex::new(Some((work, Waker::noop().clone()))));
        let mut slots = self.slots.lock().expect("nothing panics under this lock");
        if slots.len() == slots.capacity() {
            slots.retain(|slot| slot.strong_count() > 0);
        }
        slots.push(Arc::downgrade(&slot));
        drop(slots);
        self.runtime.spawn(Task(slot));
    }

    /// Takes them as far as they go without waiting, on this thread.
    pub fn help(&self) {
        if Handle::try_current().is_err_and(|error| error.is_thread_local_destroyed()) {
            return;
        }
        let _context = self.runtime.enter();
        IS_HELPING.set(true);
        for _ in 0..ROUNDS {
            let slots = self.slots.lock().expect("nothing panics under this lock").clone();
            slots.iter().filter_map(Weak::upgrade).for_each(|slot| step(&slot));
        }
        IS_HELPING.set(false);
    }
}

/// If so, the runtime may not be there to say that a socket is ready.
pub fn is_helping() -> bool {
    IS_HELPING.get()
}

impl hyper::rt::Executor<Work> for Tasks {
    fn execute(&self, work: Work) {
        self.spawn(work);
    }
}

impl Future for Task {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let Ok(mut slot) = self.0.lock() else { return Poll::Ready(()) };
        let Some((work, waker)) = &mut *slot else { return Poll::Ready(()) };
        waker.clone_from(context.waker());
        work.as_mut().poll(context).map(|()| *slot = None)
    }
}

impl Drop for Task {
    /// No helper may touch the timers and sockets of a runtime that has shut down.
    fn drop(&mut self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}

fn step(slot: &Slot) {
    // Whoever has it is running it.
    let Ok(mut slot) = slot.try_lock() else { return };
    let Some((work, waker)) = &mut *slot else { return };
    // The helper's own task may have used up its budget.
    if pin!(unconstrained(work)).poll(&mut Context::from_waker(waker)).is_ready() {
        waker.wake_by_ref();
        *slot = None;
    }
}
