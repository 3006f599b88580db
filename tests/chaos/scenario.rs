//! The course of a run: start everything, inject faults, let it settle, and look at what is left.

use std::{collections::HashMap, fs, io::IsTerminal, path::Path, sync::Arc, time::Duration};

use fastrand::Rng;
use indicatif::{ProgressBar, ProgressStyle};
use tokio::{task::JoinSet, time::timeout};

use crate::{
    callers::{self, World},
    check::STARVATION,
    faults::{Faults, Pod},
    history::{Event, Micros, Record, Recorder, SECOND, Step, View, duration, sleep},
    logged,
    restores::Restores,
    support::{Etcd, OUTAGE, Sidecar, released_sidelock},
};

const MEMBERS: usize = 3;
const SIDECARS: usize = 3;
/// Several times what the longest lease of a dead sidecar lasts.
const CLEAN_UP: Micros = 30 * SECOND;

/// Leaves the history and the logs in `out`.
pub async fn run(seed: u64, length: Duration, out: &Path) -> anyhow::Result<()> {
    let mut rng = Rng::with_seed(seed);
    let mut etcd = Etcd::builder().members(MEMBERS).peer_proxies().start().await;
    let mut pods = Vec::new();
    for number in 0..SIDECARS {
        pods.push(Pod::start(&etcd, number).await);
    }
    let mut released =
        Sidecar::builder().program(released_sidelock()).endpoints(etcd.endpoints()).start().await;
    let world = World::new(Recorder::create(&out.join(crate::HISTORY))?, &etcd).await;
    let history = &world.history;
    let end = history.now().saturating_add(length.as_micros().try_into()?);

    let mut background = JoinSet::new();
    background.spawn(show_progress(world.clone(), end));
    for (index, pod) in pods.iter().enumerate() {
        background.spawn(callers::observe(world.clone(), pod.sidecar.elections(), index));
    }
    let callers = callers::start(&world, &pods, &released, end, &mut rng);
    let (mut faults, mut restores) = (Faults::new(&mut rng), Restores::new(&mut rng));
    loop {
        faults.until(end.min(restores.due), &mut etcd, &mut pods, history).await;
        // A restore at the very end would only prolong the run.
        if duration(end - history.now()) < OUTAGE {
            break;
        }
        restores.strike(&mut etcd, &mut pods, &mut released, history).await;
    }
    faults.until(end, &mut etcd, &mut pods, history).await;
    history.record(Event::Calm);
    world.calm.cancel();

    // The checks name whoever is not done by then.
    let _ = timeout(duration(STARVATION + SECOND), callers.join_all()).await;
    let deadline = history.now() + CLEAN_UP;
    let keys = loop {
        let tickets = etcd.tickets().await;
        let keys = Vec::from_iter(tickets.iter().map(|it| it.key_str().unwrap().to_owned()));
        if keys.is_empty() && history.read(all_see_vacancy) || history.now() > deadline {
            break keys;
        }
        sleep(SECOND / 4).await;
    };
    background.abort_all();
    while let Some(outcome) = background.join_next().await {
        assert!(!outcome.is_err_and(|error| error.is_panic()), "an observer failed");
    }
    history.record(Event::Finished { keys });

    for member in 0..MEMBERS {
        fs::write(out.join(format!("etcd-{member}.log")), etcd.process(member).logs())?;
    }
    let logs = Vec::from_iter((0..SIDECARS).map(|index| out.join(format!("sidecar-{index}.log"))));
    for (index, pod) in pods.iter_mut().enumerate() {
        pod.note_counters(history).await;
        pod.sidecar.terminate();
        pod.sidecar.wait_for_exit().await;
        fs::write(&logs[index], pod.sidecar.logs())?;
        anyhow::ensure!(!pod.sidecar.logs().contains("panicked"), "sidecar {index} panicked");
    }
    logged::record(history, &logs)
}

fn all_see_vacancy(records: &[Record]) -> bool {
    let mut views = HashMap::new();
    for record in records {
        if let Event::Observed { observer, view } = record.event {
            views.insert(observer, view);
        }
    }
    views.values().all(|view| *view == View::Vacant)
}

/// A bar on a terminal, and otherwise a line every ten seconds.
async fn show_progress(world: Arc<World>, end: Micros) {
    let style = ProgressStyle::with_template("{bar:30} {wide_msg}").unwrap();
    let bar = ProgressBar::new(end as u64).with_style(style);
    let (mut seen, mut calls, mut faults, mut latest) = (0, 0, 0, String::new());
    for second in 1.. {
        world.history.sleep_until(second * SECOND).await;
        world.history.read(|records| {
            for record in &records[std::mem::replace(&mut seen, records.len())..] {
                match &record.event {
                    Event::Call { step: Step::Asked(_), .. } => calls += 1,
                    Event::FaultBegan { fault } => {
                        (faults, latest) = (faults + 1, fault.to_string())
                    }
                    Event::Calm => latest = "settling".into(),
                    _ => {}
                }
            }
        });
        let line = format!(
            "{second} s ({} s of faults): {calls} calls, {faults} faults; {latest}",
            end / SECOND
        );
        if !std::io::stderr().is_terminal() && second % 10 == 0 {
            eprintln!("{line}");
        }
        bar.set_position((second * SECOND) as u64);
        bar.set_message(line);
    }
}
