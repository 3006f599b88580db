//! A worker of a group, as `docs/clients/session.md` describes it. Dropping a task's sender stops it.

use std::{
    collections::HashMap,
    convert::Infallible,
    fmt,
    future::poll_fn,
    ops::Deref,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, Ordering},
    },
    task::Poll,
    time::Duration,
};

use tokio::{sync::watch, time::sleep};
use tonic::Status;

use super::{Client, Error, Guard, Lock, Queued, owner, sidecar::RETRY_PAUSE, validity::Validity};
use crate::proto::{
    WatchShareRequest, WatchShareResponse, partition_service_client::PartitionServiceClient,
};

/// Before work, a lock or a join that has ended is tried again.
const PAUSE: Duration = Duration::from_secs(1);

/// Which group to work for, and how.
#[derive(Clone)]
#[must_use]
pub struct Group {
    membership: Lock,
    on_error: Arc<dyn Fn(Error) + Send + Sync>,
}

/// A partition that this worker owns. It is a [`Guard`], with its token and its checks.
///
/// The partition moves on, or its work starts again, only when all clones are dropped. So to finish a
/// step first, give one to a task or thread of your own, which ends after [`stopped`](Self::stopped).
#[derive(Clone, Debug)]
pub struct Partition {
    number: u32,
    name: String,
    guard: Arc<Guard>,
    stop: watch::Receiver<()>,
    /// Its sender lasts as long as the future that this was made for.
    attempt: Arc<watch::Receiver<()>>,
}

struct Worker<W> {
    client: Client,
    group: Group,
    work: W,
    /// The latest of each number. It lives while a clone of its [`Partition`] does.
    attempts: Mutex<HashMap<u32, Weak<watch::Receiver<()>>>>,
}

impl Client {
    /// Joins a group of workers who share `count` partitions, and runs `work` as a task for each that
    /// this one owns. That future is dropped when its partition has to move or is lost. If it ends
    /// or panics, it is started again after a second.
    ///
    /// This fails only if it cannot join at first. To leave, drop it.
    pub async fn partitions<W, F>(
        &self,
        group: impl Into<Group>,
        count: u32,
        work: W,
    ) -> Result<Infallible, Error>
    where
        W: Fn(Partition) -> F + Send + Sync + 'static,
        F: Future<Output = ()> + Send + 'static,
    {
        if count == 0 {
            return Err(Error::Invalid("`partitions` is 0, and a group needs at least 1".into()));
        }
        let mut group = group.into();
        group.membership.request.partitions = count;
        // A spare has joined too, and must outlast an outage as the others do.
        let is_spare = Arc::new(AtomicBool::new(false));
        let (flag, notify) = (is_spare.clone(), group.membership.waiting.on_queued.take());
        let group = group.on_queued(move |queued| {
            flag.store(true, Ordering::Relaxed);
            if let Some(notify) = &notify {
                notify(queued);
            }
        });
        let attempts = Mutex::default();
        let worker = Arc::new(Worker { client: self.clone(), group, work, attempts });
        let join = || self.lock(worker.group.membership.clone());
        let mut membership = match join().await {
            Err(error) if !is_spare.load(Ordering::Relaxed) => return Err(error),
            membership => membership,
        };
        loop {
            let Err(error) = async { worker.serve(membership?).await }.await;
            (worker.group.on_error)(error);
            sleep(PAUSE).await;
            membership = join().await;
        }
    }
}

impl Group {
    /// With a `ttl` of 10 s, and errors as warnings of `tracing`.
    pub fn new(name: impl Into<String>) -> Self {
        let warn = |error| tracing::warn!(%error, "a worker of partitions is trying again");
        Self { membership: Lock::new(name), on_error: Arc::new(warn) }
    }

    /// As [`Lock::ttl`], for the membership and each partition.
    pub fn ttl(self, ttl: Duration) -> Self {
        Self { membership: self.membership.ttl(ttl), ..self }
    }

    /// Calls `notify` if a join has to wait: the group has a worker for each partition, or has
    /// workers with another count.
    pub fn on_queued(self, notify: impl Fn(Queued) + Send + Sync + 'static) -> Self {
        Self { membership: self.membership.on_queued(notify), ..self }
    }

    /// Calls `notify` with each loss or failure, after which the worker tries again by itself.
    pub fn on_error(self, notify: impl Fn(Error) + Send + Sync + 'static) -> Self {
        Self { on_error: Arc::new(notify), ..self }
    }
}

impl Partition {
    /// From 0.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// That of its lock.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Resolves when the work has to stop: the partition moves or is lost, the worker leaves, or
    /// the future that this was given to has ended.
    pub async fn stopped(&self) {
        let (mut stop, mut attempt) = (self.stop.clone(), (*self.attempt).clone());
        tokio::select! {
            biased;
            _ = self.guard.lost() => {}
            _ = stop.changed() => {}
            _ = attempt.changed() => {}
        }
    }
}

impl<W, F> Worker<W>
where
    W: Fn(Partition) -> F + Send + Sync + 'static,
    F: Future<Output = ()> + Send + 'static,
{
    /// Its tasks are told to stop before the membership is freed, also if this is dropped.
    async fn serve(self: &Arc<Self>, membership: Guard) -> Result<Infallible, Error> {
        let mut tasks = HashMap::new();
        loop {
            let Err(status) = membership.protect(self.follow(&membership, &mut tasks)).await?;
            match self.client.sidecar.error(&status) {
                Error::Unavailable(_) => membership.protect(sleep(RETRY_PAUSE)).await?,
                error => return Err(error),
            }
        }
    }

    async fn follow(
        self: &Arc<Self>,
        membership: &Guard,
        tasks: &mut HashMap<u32, watch::Sender<()>>,
    ) -> Result<Infallible, Status> {
        let mut sidecar = PartitionServiceClient::new(self.client.sidecar.channel());
        let request = WatchShareRequest { handle: membership.handle.clone() };
        let mut shares = sidecar.watch_share(request).await?.into_inner();
        while let Some(share) = shares.message().await? {
            tasks.retain(|number, _| share.partitions.binary_search(number).is_ok());
            for &number in &share.partitions {
                tasks.entry(number).or_insert_with(|| {
                    let (sender, stop) = watch::channel(());
                    let (lock, validity) = (self.lock(&share, number), membership.validity.clone());
                    tokio::spawn(self.clone().own(number, lock, validity, stop));
                    sender
                });
            }
        }
        Err(Status::unavailable("it ended the stream"))
    }

    fn lock(&self, share: &WatchShareResponse, number: u32) -> Lock {
        let mut lock = Lock::new(format!("{}{number}", share.name_prefix)).note(&share.note);
        lock.request.ttl = self.group.membership.request.ttl;
        lock
    }

    async fn own(
        self: Arc<Self>,
        number: u32,
        lock: Lock,
        membership: Validity,
        mut stop: watch::Receiver<()>,
    ) {
        let (name, signal) = (&lock.request.name, stop.clone());
        let hold = async |turn: u64| -> Result<Infallible, Error> {
            // A clone may still keep this task's last hold, which must not look like a deadlock.
            let owner = format!("{}/{turn}", owner::given_or_current(None));
            let guard = Arc::new(self.client.lock(lock.clone().owner(owner)).await?);
            loop {
                // Without the membership, workers with another count may have started.
                if membership.is_live() && signal.has_changed().is_ok() {
                    match self.begin_attempt(number) {
                        Ok((_running, attempt)) => {
                            let (name, stop) = (name.clone(), signal.clone());
                            let partition =
                                Partition { number, name, guard: guard.clone(), stop, attempt };
                            guard.protect(unless_it_panics(|| (self.work)(partition))).await?;
                        }
                        Err(error) => (self.group.on_error)(error),
                    }
                }
                guard.protect(sleep(PAUSE)).await?;
            }
        };
        let holds = async {
            for turn in 1.. {
                let Err(error) = hold(turn).await;
                (self.group.on_error)(error);
                sleep(PAUSE).await;
            }
        };
        tokio::select! {
            biased;
            _ = stop.changed() => {}
            () = holds => {}
        }
    }

    /// No lock keeps out this worker's own earlier work, if that is slow to stop.
    fn begin_attempt(
        &self,
        number: u32,
    ) -> Result<(watch::Sender<()>, Arc<watch::Receiver<()>>), Error> {
        let mut attempts = self.attempts.lock().expect("nothing panics under this lock");
        let latest = attempts.entry(number).or_default();
        if latest.strong_count() > 0 {
            let problem = format!("the earlier work of partition {number} has not stopped yet");
            return Err(Error::Refused(problem));
        }
        let (running, attempt) = watch::channel(());
        let attempt = Arc::new(attempt);
        *latest = Arc::downgrade(&attempt);
        Ok((running, attempt))
    }
}

/// The panic hook has reported it.
async fn unless_it_panics<F: Future<Output = ()>>(start: impl FnOnce() -> F) {
    let mut work = pin!(async { start().await });
    poll_fn(|context| {
        catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(context))).unwrap_or(Poll::Ready(()))
    })
    .await;
}

impl Deref for Partition {
    type Target = Guard;

    fn deref(&self) -> &Guard {
        &self.guard
    }
}

impl From<&str> for Group {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl From<String> for Group {
    fn from(name: String) -> Self {
        Self::new(name)
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.membership.request.name;
        formatter.debug_struct("Group").field("name", name).finish_non_exhaustive()
    }
}
