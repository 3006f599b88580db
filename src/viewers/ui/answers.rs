//! The JSON behind each view. It is for the page alone, and may change in any release.

use std::{
    pin::pin,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use axum::{
    Router,
    extract::{Query, State},
    routing::get,
};
use futures_util::StreamExt as _;
use http::StatusCode;
use serde_json::{Value, json};

use super::{
    locks::{self, Listing, Lookup, ticket_json},
    reading::{OnDemand, Reading},
    timeline::{Parameters, Question, Source},
    watch::Watch,
};
use crate::{
    cli::{deadlocks, doctor, ticket},
    client::{Client, Error},
    proto::{Finding, Ticket, Wait},
    viewers::{history::Archive, live},
};

const DEADLOCK_PERIOD: Duration = Duration::from_secs(1);
/// Its checks write to etcd.
const DOCTOR_PERIOD: Duration = Duration::from_secs(15);

struct Sources {
    address: String,
    watch: SharedWatch,
    archive: Option<Archive>,
    deadlocks: OnDemand,
    doctor: OnDemand,
}

#[derive(Clone)]
struct SharedWatch(Arc<Mutex<Watch>>);

type Shared = State<Arc<Sources>>;

/// Also starts to follow the sidecar, so that the timeline has a past when a page is opened.
pub fn router(client: Client, archive: Option<Archive>) -> Router {
    let watch = SharedWatch(Arc::new(Mutex::new(Watch::new())));
    tokio::spawn(watch.clone().follow(client.clone()));
    let (searcher, patient, watched) = (client.clone(), client.clone(), watch.clone());
    let sources = Sources {
        address: client.sidecar.address().to_owned(),
        watch,
        archive,
        deadlocks: OnDemand::new(DEADLOCK_PERIOD, move || {
            cycles(searcher.clone(), watched.clone())
        }),
        doctor: OnDemand::new(DOCTOR_PERIOD, move || findings(patient.clone())),
    };
    Router::new()
        .route("/status", get(status))
        .route("/locks", get(all_locks))
        .route("/lock", get(one_lock))
        .route("/timeline", get(timeline))
        .route("/deadlocks", get(async |State(it): Shared| it.deadlocks().await))
        .route("/doctor", get(async |State(it): Shared| it.doctor.get().await))
        .with_state(Arc::new(sources))
}

/// What every view shows. Only what is current, since the view's own age is the one on display.
async fn status(State(sources): Shared) -> Reading {
    let (deadlocks, findings) = tokio::join!(sources.deadlocks(), sources.doctor.get());
    let [deadlocks, findings] = [deadlocks, findings]
        .map(|reading| (reading.error.is_none() && !reading.is_overdue()).then_some(reading.value));
    let value = json!({"sidecar": sources.address, "deadlocks": deadlocks, "findings": findings});
    Reading::fresh(value)
}

async fn all_locks(State(sources): Shared, Query(listing): Query<Listing>) -> Reading {
    sources.watch.lock().read(|watch| locks::list(&watch.board, &listing))
}

async fn one_lock(State(sources): Shared, Query(lookup): Query<Lookup>) -> Reading {
    sources.watch.lock().read(|watch| locks::one(watch, &lookup))
}

async fn timeline(
    State(sources): Shared,
    Query(parameters): Query<Parameters>,
) -> Result<Reading, (StatusCode, String)> {
    let archive = sources.archive.as_ref().filter(|_| parameters.source != Some(Source::Live));
    let source = if archive.is_some() { Source::Files } else { Source::Live };
    let question = Question::new(parameters, source).map_err(|it| (StatusCode::BAD_REQUEST, it))?;
    let labelled = |mut timeline: Value| {
        timeline["source"] = json!(source);
        timeline["hasFiles"] = json!(sources.archive.is_some());
        timeline
    };
    Ok(match archive {
        Some(archive) => Reading::lasting(labelled(question.ask_files(archive))),
        None => sources.watch.lock().read(|watch| labelled(question.ask_live(watch))),
    })
}

async fn cycles(client: Client, watch: SharedWatch) -> Result<Value, Error> {
    let found = deadlocks::find(&client).await?.deadlocks;
    let now = watch.lock().board.now();
    let party = |ticket: &Ticket| {
        let waited = ticket::time(ticket.request_time).and_then(|it| now.duration_since(it).ok());
        ticket_json(ticket, None, waited)
    };
    let step = |Wait { name, waiter, blocker }: &Wait| {
        let [waiter, blocker] = [waiter, blocker].map(|ticket| ticket.as_ref().map(party));
        json!({"name": name, "waiter": waiter, "blocker": blocker})
    };
    Ok(found.iter().map(|deadlock| Value::from_iter(deadlock.waits.iter().map(step))).collect())
}

async fn findings(client: Client) -> Result<Value, Error> {
    let finding = |it: &Finding| {
        let severity = doctor::result(it).to_lowercase();
        json!({"severity": severity, "subject": it.subject, "detail": it.detail, "fix": it.fix})
    };
    Ok(doctor::examine(&client).await.0.iter().map(finding).collect())
}

impl Sources {
    /// A search has the sidecar read every ticket, and mostly the copy shows that none is needed.
    async fn deadlocks(&self) -> Reading {
        if self.watch.lock().may_be_deadlocked() {
            return self.deadlocks.get().await;
        }
        self.watch.lock().read(|_| json!([]))
    }
}

impl SharedWatch {
    async fn follow(self, client: Client) {
        let mut feed = pin!(live::feed(client, String::new()));
        while let Some(item) = feed.next().await {
            self.lock().apply(item);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Watch> {
        self.0.lock().expect("nothing panics while it has the watch")
    }
}
