//! Now and then, between the other faults, etcd goes back to a snapshot or loses everything.

use std::path::PathBuf;

use fastrand::Rng;
use sidelock::internals::engine::format::offset::{Block, token};

use crate::{
    deck::Deck,
    faults::{Pod, during},
    history::{Cut, Event, Fault, Micros, Outage, Recorder, millis, sleep},
    support::{BUMP, Etcd, OUTAGE, Sidecar},
};

pub struct Restores {
    kinds: Deck<(&'static str, Kind)>,
    restarts: Deck<bool>,
    last: Option<Snapshot>,
    pub due: Micros,
}

#[derive(Clone, Copy)]
enum Kind {
    Plain,
    Bumped,
    /// The last snapshot, with the same flags.
    Again,
    Wipe,
}

#[derive(Clone)]
struct Snapshot {
    path: PathBuf,
    cut: Cut,
    flags: &'static [&'static str],
}

const KINDS: [(&str, Kind); 4] = [
    ("restore", Kind::Plain),
    ("restore with a bump", Kind::Bumped),
    ("restore again", Kind::Again),
    ("wipe", Kind::Wipe),
];

impl Restores {
    /// About half of the shortest runs have one.
    pub fn new(rng: &mut Rng) -> Self {
        let (kinds, restarts) = (Deck::new(&KINDS, rng), Deck::new(&[false, true], rng));
        Self { kinds, restarts, last: None, due: millis(rng, 3000..15_000) }
    }

    pub async fn strike(
        &mut self,
        etcd: &mut Etcd,
        pods: &mut [Pod],
        released: &mut Sidecar,
        history: &Recorder,
    ) {
        let (kind, snapshot) = self.choose(etcd, history).await;
        let restarts = self.restarts.draw();
        let kind = format!("{kind}, sidecars {}", if restarts { "restarted" } else { "running" });
        during(history, Fault { on_etcd: true, kind, target: None }, async {
            etcd.kill_all();
            let (down, outage) = (history.now(), tokio::time::sleep(OUTAGE));
            // The release may keep a key that came back for ever.
            released.restart().await;
            for pod in pods.iter_mut().filter(|_| restarts) {
                pod.note_counters(history).await;
                pod.sidecar.restart().await;
            }
            if let Some(Snapshot { path, flags, .. }) = &snapshot {
                etcd.load(path, flags).await;
            }
            outage.await;
            let cut = snapshot.as_ref().map(|snapshot| snapshot.cut);
            history.record(Event::Restored(Outage { snapshot: cut, down, up: history.now() }));
            if snapshot.is_some() { etcd.restart_all().await } else { etcd.wipe().await }
        })
        .await;
        self.due = history.now() + millis(&mut self.kinds.rng, 12_000..35_000);
    }

    async fn choose(
        &mut self,
        etcd: &Etcd,
        history: &Recorder,
    ) -> (&'static str, Option<Snapshot>) {
        let (name, flags) = loop {
            match self.kinds.draw() {
                (name, Kind::Wipe) => return (name, None),
                (name, Kind::Again) if self.last.is_some() => return (name, self.last.clone()),
                (_, Kind::Again) => {}
                (name, Kind::Plain) => break (name, &[][..]),
                (name, Kind::Bumped) => break (name, BUMP),
            }
        };
        let path = etcd.snapshot().await;
        let cut = Cut { time: history.now(), token: highest_token(etcd).await };
        self.last = Some(Snapshot { path, cut, flags });
        // Short, so that many keys come back while their calls go on.
        sleep(millis(&mut self.kinds.rng, 0..2000)).await;
        (name, self.last.clone())
    }
}

async fn highest_token(etcd: &Etcd) -> i64 {
    let read = etcd.client().await.get("sidelock/offset", None).await.unwrap();
    let offset = read.kvs().first().map_or(0, |it| Block::parse(it.value()).unwrap().offset);
    token(read.header().unwrap().revision() + 1, offset, 0) - 1
}
