//! Two series of faults that overlap at random: one on etcd, one on the sidecars.

use fastrand::Rng;

use crate::{
    deck::Deck,
    history::{Event, Fault, Micros, Recorder, SECOND, millis, sleep},
    support::{Etcd, Proxy, Sidecar},
};

pub struct Faults {
    on_etcd: Deck<EtcdCard>,
    on_sidecars: Deck<SidecarCard>,
}

/// A sidecar, and its own links to the members of etcd.
pub struct Pod {
    pub sidecar: Sidecar,
    links: Vec<Proxy>,
}

#[derive(Clone, Copy)]
enum OnEtcd {
    Kill,
    Freeze,
    Isolate,
    MoveLeader,
    Compact,
    Roll,
}

#[derive(Clone, Copy)]
enum OnSidecar {
    Kill,
    Freeze,
    CutOff,
    LoseReplies,
    LoseOneLink,
    /// What it sent before it was killed reaches etcd after it has restarted.
    LateWrites,
    Roll,
}

/// A fault with its name, and whether it aims at the leader.
type EtcdCard = (&'static str, OnEtcd, bool);
type SidecarCard = (&'static str, OnSidecar);

const ON_ETCD: [EtcdCard; 9] = [
    ("kill leader", OnEtcd::Kill, true),
    ("kill follower", OnEtcd::Kill, false),
    ("freeze leader", OnEtcd::Freeze, true),
    ("freeze follower", OnEtcd::Freeze, false),
    ("isolate leader", OnEtcd::Isolate, true),
    ("isolate follower", OnEtcd::Isolate, false),
    ("move leader", OnEtcd::MoveLeader, false),
    ("compact", OnEtcd::Compact, false),
    ("rolling restart", OnEtcd::Roll, false),
];

const ON_SIDECARS: [SidecarCard; 7] = [
    ("kill", OnSidecar::Kill),
    ("freeze", OnSidecar::Freeze),
    ("cut off", OnSidecar::CutOff),
    ("lose replies", OnSidecar::LoseReplies),
    ("lose one link", OnSidecar::LoseOneLink),
    ("late writes", OnSidecar::LateWrites),
    ("rolling restart", OnSidecar::Roll),
];

impl Pod {
    pub async fn start(etcd: &Etcd, number: usize) -> Self {
        let mut links = Vec::new();
        for member in 0..etcd.size() {
            links.push(Proxy::to(etcd.address(member)).await);
        }
        let endpoints: Vec<String> = links.iter().map(Proxy::address).collect();
        // A thawed sidecar must not take its callers for dead: `release_on_disconnect` would then
        // end holds, rightly, at a moment that the history cannot show.
        let flags =
            ["--drain-timeout=1s", "--app-timeout=60s", "--history", &format!("--id={number}")];
        let sidecar = Sidecar::builder().endpoints(endpoints.join(",")).args(flags).start().await;
        Self { sidecar, links }
    }

    /// Counters end with their process, so this comes before each restart.
    pub async fn note_counters(&self, history: &Recorder) {
        let metrics = self.sidecar.metrics().await;
        let handoffs = metrics.value("sidelock_handoffs_total") as usize;
        let adoptions = metrics.value("sidelock_adoptions_total") as usize;
        history.record(Event::Counted { handoffs, adoptions });
    }

    fn each_link(&self, change: fn(&Proxy)) {
        self.links.iter().for_each(change);
    }
}

impl Faults {
    pub fn new(rng: &mut Rng) -> Self {
        Self { on_etcd: Deck::new(&ON_ETCD, rng), on_sidecars: Deck::new(&ON_SIDECARS, rng) }
    }

    /// Returns once everything runs again.
    pub async fn until(
        &mut self,
        end: Micros,
        etcd: &mut Etcd,
        pods: &mut [Pod],
        history: &Recorder,
    ) {
        tokio::join!(
            harass_etcd(etcd, history, &mut self.on_etcd, end),
            harass_sidecars(pods, history, &mut self.on_sidecars, end),
        );
    }
}

async fn harass_etcd(etcd: &mut Etcd, history: &Recorder, deck: &mut Deck<EtcdCard>, end: Micros) {
    while rest(history, &mut deck.rng, end).await {
        let (kind, action, at_leader) = deck.draw();
        let member = if at_leader { etcd.leader().await } else { etcd.follower().await };
        let target = (!matches!(action, OnEtcd::Compact | OnEtcd::Roll)).then_some(member);
        let fault = Fault { on_etcd: true, kind: kind.into(), target };
        let length = millis(&mut deck.rng, 500..5000);
        during(history, fault, hit_etcd(etcd, history, action, member, length)).await;
    }
}

async fn harass_sidecars(
    pods: &mut [Pod],
    history: &Recorder,
    deck: &mut Deck<SidecarCard>,
    end: Micros,
) {
    while rest(history, &mut deck.rng, end).await {
        let ((kind, action), rng) = (deck.draw(), &mut deck.rng);
        let target = (!matches!(action, OnSidecar::Roll)).then(|| rng.usize(..pods.len()));
        let fault = Fault { on_etcd: false, kind: kind.into(), target };
        let victims = target.map_or(0..pods.len(), |pod| pod..pod + 1);
        during(history, fault, async {
            for pod in &mut pods[victims] {
                hit_sidecar(pod, history, action, rng).await;
            }
        })
        .await;
    }
}

async fn hit_etcd(
    etcd: &mut Etcd,
    history: &Recorder,
    action: OnEtcd,
    member: usize,
    length: Micros,
) {
    match action {
        OnEtcd::Kill => {
            etcd.kill(member);
            sleep(length).await;
            etcd.restart(member);
        }
        OnEtcd::Freeze => freeze_member(etcd, history, member, length).await,
        OnEtcd::Isolate => {
            etcd.isolate(member);
            sleep(length).await;
            etcd.rejoin();
        }
        OnEtcd::MoveLeader => etcd.move_leader(member).await,
        OnEtcd::Compact => etcd.compact().await,
        OnEtcd::Roll => {
            for member in 0..etcd.size() {
                etcd.process(member).terminate();
                // Open streams hold up a graceful stop, so it ends as a pod's grace period does.
                sleep(SECOND / 2).await;
                etcd.restart(member);
                etcd.wait_until_ready().await;
            }
        }
    }
    etcd.wait_until_ready().await;
}

/// A thawed ex-leader may revoke leases that its successor has renewed. The history notes when it
/// tries, which shows that a run has put the promises to that test.
async fn freeze_member(etcd: &Etcd, history: &Recorder, member: usize, length: Micros) {
    let expired_leases =
        async || etcd.metrics(member).await.value("etcd_debugging_server_lease_expired_total");
    let before = expired_leases().await;
    etcd.freeze(member);
    sleep(length).await;
    etcd.thaw(member);
    etcd.wait_until_ready().await;
    sleep(SECOND).await;
    if expired_leases().await > before && etcd.leader().await != member {
        history.record(Event::StaleRevocations);
    }
}

async fn hit_sidecar(pod: &mut Pod, history: &Recorder, action: OnSidecar, rng: &mut Rng) {
    // Half are short enough for most holds to survive.
    let range = if rng.bool() { 50..800 } else { 800..5000 };
    let length = millis(rng, range);
    let restarts = matches!(action, OnSidecar::Kill | OnSidecar::LateWrites | OnSidecar::Roll);
    if restarts {
        pod.note_counters(history).await;
    }
    match action {
        OnSidecar::Kill => pod.sidecar.kill(),
        OnSidecar::Freeze => pod.sidecar.freeze(),
        OnSidecar::CutOff => pod.each_link(Proxy::blackhole),
        OnSidecar::LoseReplies => pod.each_link(Proxy::drop_replies),
        OnSidecar::LoseOneLink => pod.links[rng.usize(..pod.links.len())].blackhole(),
        OnSidecar::LateWrites => pod.each_link(Proxy::hold_requests),
        OnSidecar::Roll => pod.sidecar.terminate(),
    }
    match action {
        OnSidecar::Roll => assert!(pod.sidecar.wait_for_exit().await.success(), "a clean exit"),
        _ => sleep(length).await,
    }
    if restarts {
        pod.sidecar.restart().await;
    }
    pod.sidecar.thaw();
    pod.each_link(Proxy::heal);
}

pub async fn during(history: &Recorder, fault: Fault, action: impl Future<Output = ()>) {
    history.record(Event::FaultBegan { fault: fault.clone() });
    action.await;
    history.record(Event::FaultEnded { fault });
}

/// Waits between two faults, and says whether there is time for another.
async fn rest(history: &Recorder, rng: &mut Rng, end: Micros) -> bool {
    history.sleep_until(end.min(history.now() + millis(rng, 1000..5000))).await;
    history.now() < end - SECOND / 10
}
