//! The JSON behind each view. It is for the page alone, and may change in any release.

use std::{
    mem,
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
use serde_json::{Value, json};
use tokio::{sync::watch, task::spawn_blocking, time::timeout};

use super::{
    address::Address,
    commands::Commands,
    deadlocks,
    files::Files,
    locks,
    reading::{Contact, LEEWAY, OnDemand, Reading},
    timeline::{DEFAULT_SPAN, Question},
    watch::Watch,
};
use crate::{
    cli::{self, doctor},
    client::{Client, Error},
    proto::{FindDeadlocksResponse, Finding},
    viewers::live,
};

const DEADLOCK_PERIOD: Duration = Duration::from_secs(1);
/// Its checks write to etcd.
const DOCTOR_PERIOD: Duration = Duration::from_secs(15);

struct Sources {
    watch: SharedWatch,
    /// One question at a time, since each may take seconds and memory.
    files: Option<Arc<tokio::sync::Mutex<Files>>>,
    search: OnDemand<FindDeadlocksResponse>,
    doctor: OnDemand<Value>,
}

#[derive(Clone)]
struct SharedWatch(Arc<Mutex<Watch>>);

type Shared = State<Arc<Sources>>;

/// Also starts to follow the sidecar, so that the timeline has a past when a page is opened.
pub fn router(client: Client, files: Option<Files>) -> Router {
    let watch = SharedWatch(Arc::new(Mutex::new(Watch::new())));
    let (reporter, contact) = watch::channel(Contact::Behind);
    tokio::spawn(watch.clone().follow(client.clone(), reporter));
    let searcher = client.clone();
    let sources = Sources {
        watch,
        files: files.map(|files| Arc::new(files.into())),
        search: OnDemand::new(DEADLOCK_PERIOD, contact.clone(), move || {
            let client = searcher.clone();
            async move { cli::deadlocks::find(&client).await }
        }),
        doctor: OnDemand::new(DOCTOR_PERIOD, contact.clone(), move || {
            findings(client.clone(), contact.clone())
        }),
    };
    Router::new()
        .route("/locks", get(all_locks))
        .route("/lock", get(one_lock))
        .route("/timeline", get(timeline))
        .route("/deadlocks", get(all_deadlocks))
        .route("/doctor", get(async |State(it): Shared| it.doctor.get().await))
        .with_state(Arc::new(sources))
}

async fn all_locks(State(sources): Shared, Query(address): Query<Address>) -> Reading {
    sources.watch.lock().read(|watch| locks::list(watch, &address))
}

async fn one_lock(State(sources): Shared, Query(address): Query<Address>) -> Reading {
    sources.watch.lock().read(|watch| locks::one(watch, &address))
}

async fn timeline(State(sources): Shared, Query(address): Query<Address>) -> Reading {
    let labelled = |mut timeline: Value, source: &str| {
        timeline["source"] = source.into();
        timeline["hasFiles"] = sources.files.is_some().into();
        timeline
    };
    let Some(files) = sources.files.clone().filter(|_| address.get("source") != Some("live"))
    else {
        let question = Question::new(&address, Some(DEFAULT_SPAN));
        return sources.watch.lock().read(|watch| labelled(question.ask_live(watch), "live"));
    };
    let files = files.lock_owned().await;
    let answer = spawn_blocking(move || Question::new(&address, None).ask_files(&files));
    Reading::lasting(labelled(answer.await.expect("an answer does not panic"), "files"))
}

/// A search has the sidecar read every ticket, and mostly the copy shows that none is needed.
async fn all_deadlocks(State(sources): Shared) -> Reading {
    let (is_possible, is_current) = {
        let board = &sources.watch.lock().board;
        (deadlocks::are_possible(board), board.staleness().is_none())
    };
    let search = if is_possible && is_current {
        sources.search.get().await
    } else {
        sources.search.latest()
    };
    let is_searched = !is_possible || !search.is_overdue() && is_current;
    let mut reading = sources.watch.lock().read(|watch| {
        let cycles = search.value.deadlocks.iter().filter_map(|it| deadlocks::standing(it, watch));
        json!({"cycles": Value::from_iter(cycles), "isSearched": is_searched})
    });
    reading.error = reading.error.or(search.error.filter(|_| is_possible));
    reading
}

async fn findings(client: Client, mut contact: watch::Receiver<Contact>) -> Result<Value, Error> {
    let loss = async {
        match contact.wait_for(|it| matches!(it, Contact::Lost(_))).await.as_deref() {
            Ok(Contact::Lost(cause)) => Some(cause.clone()),
            _ => None,
        }
    };
    let findings = tokio::select! {
        biased;
        Some(cause) = loss => vec![doctor::no_sidecar(cause)],
        (findings, _) = doctor::examine(&client) => findings,
    };
    let finding = |it: &Finding| {
        let severity = doctor::result(it).to_lowercase();
        json!({"severity": severity, "subject": it.subject, "detail": it.detail, "fix": it.fix})
    };
    let findings = Value::from_iter(findings.iter().map(finding));
    Ok(json!({"sidecar": client.sidecar.address(), "findings": findings}))
}

impl SharedWatch {
    async fn follow(self, client: Client, reporter: watch::Sender<Contact>) {
        let address = client.sidecar.address();
        let silence = || Error::Unavailable(format!("the sidecar at {address} does not answer"));
        let mut feed = pin!(live::feed(client.clone(), String::new()));
        while let Some(item) =
            timeout(LEEWAY, feed.next()).await.unwrap_or_else(|_| Some(Err(silence())))
        {
            if item.as_ref().is_ok_and(|message| message.restart) {
                let commands = Commands::of(&client).await;
                self.lock().commands = commands;
            }
            let contact = match &item {
                Ok(message) if message.current => Contact::Current,
                Err(error @ Error::Unavailable(_)) => Contact::Lost(error.to_string()),
                _ => Contact::Behind,
            };
            reporter.send_if_modified(|it| mem::replace(it, contact) != *it);
            self.lock().apply(item);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Watch> {
        self.0.lock().expect("nothing panics while it has the watch")
    }
}
