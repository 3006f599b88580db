//! The session stream, with plain stubs. tests/conformance has what clients make of it.

use std::time::{Duration, Instant};

use prost::Message;
use tokio::sync::mpsc;
use tonic::{Code, Streaming};

use crate::{
    calls::{command::Action, event::Event as Kind, release::Target, *},
    support::{Etcd, Sidecar},
    wire::*,
};

const SESSION: &str = "sidelock.v1.SessionService/Session";
const REQUEST_ID: &str = "0123456789abcdef";

struct Session {
    commands: Option<mpsc::UnboundedSender<Command>>,
    events: Streaming<Event>,
    seq: u64,
}

impl Session {
    async fn open(sidecar: &Sidecar) -> Self {
        let (commands, mut outgoing) = mpsc::unbounded_channel();
        let outgoing = futures_util::stream::poll_fn(move |context| outgoing.poll_recv(context));
        let mut client = session_service_client::SessionServiceClient::new(sidecar.channel());
        let events = client.session(outgoing).await.unwrap().into_inner();
        Self { commands: Some(commands), events, seq: 0 }
    }

    fn send(&mut self, id: u64, action: Action) {
        self.seq += 1;
        let command = Command { id, seq: self.seq, action: Some(action), ..Default::default() };
        self.commands.as_ref().unwrap().send(command).unwrap();
    }

    async fn next(&mut self) -> (u64, Kind) {
        let event = next(&mut self.events).await;
        (event.id, event.event.unwrap())
    }

    async fn granted(&mut self, id: u64, action: Action) -> Grant {
        self.send(id, action);
        match self.next().await {
            (of, Kind::Granted(granted)) if of == id => granted.grant.unwrap(),
            other => panic!("no grant: {other:?}"),
        }
    }

    /// Skips what has crossed the release.
    async fn release(&mut self, id: u64, unused: bool, target: Option<Target>) -> bool {
        self.send(id, Action::Release(Release { unused, target }));
        loop {
            if let (of, Kind::Released(released)) = self.next().await {
                assert_eq!((of, released.error), (id, None));
                return released.was_held;
            }
        }
    }
}

fn nightly(name: &str) -> LockRequest {
    LockRequest { min_hold: millis(3_600_000), request_id: REQUEST_ID.into(), ..request(name) }
}

#[tokio::test]
async fn a_call_is_queued_granted_renewed_and_released_and_counts_as_a_hold() {
    let sidecar = Sidecar::dev().await;
    let mut session = Session::open(&sidecar).await;
    let first = session.granted(1, Action::Lock(request("a"))).await;
    session.send(2, Action::Lock(LockRequest { ttl: millis(3000), ..request("a") }));
    assert!(matches!(session.next().await, (2, Kind::Queued(Queued { ahead: 1, .. }))));

    assert!(unlock(&sidecar, &first).await);

    assert!(matches!(session.next().await, (1, Kind::Lost(it)) if it.metadata["cause"] == "ended"));
    assert!(matches!(session.next().await, (2, Kind::Granted(_))));
    assert!(matches!(session.next().await, (2, Kind::Valid(_))));
    assert!(session.release(2, false, None).await);
    assert!(!session.release(2, false, None).await);
    let metrics = sidecar.metrics().await;
    let count =
        |method| metrics.sum("sidelock_requests_total", &[("method", method), ("reason", "OK")]);
    assert_eq!((count("Hold"), count("Unlock")), (2.0, 3.0));
}

#[tokio::test]
async fn a_validity_counts_from_the_latest_command_and_never_outlasts_the_ttl() {
    let sidecar = Sidecar::dev().await;
    let mut session = Session::open(&sidecar).await;
    let ttl = Duration::from_secs(3);
    session
        .granted(1, Action::Lock(LockRequest { ttl: ttl.try_into().ok(), ..request("a") }))
        .await;
    let sent = Instant::now();
    session.send(0, Action::Ping(Ping {}));
    while !matches!(session.next().await, (0, Kind::Pong(_))) {}

    let mut last = Duration::ZERO;
    for _ in 0..2 {
        let (1, Kind::Valid(validity)) = session.next().await else { panic!("no renewal") };
        let valid_for = validity.valid_for.unwrap().try_into().unwrap();
        assert_eq!(validity.seq, session.seq);
        assert!(last < valid_for && valid_for <= sent.elapsed() + ttl);
        last = valid_for;
    }
    assert!(last > ttl);
}

#[tokio::test]
async fn a_release_frees_a_grant_that_crosses_it_and_gives_up_its_min_hold() {
    let sidecar = Sidecar::dev().await;
    let mut session = Session::open(&sidecar).await;

    session.send(1, Action::Lock(nightly("early")));
    session.release(1, true, None).await;
    session.granted(2, Action::Lock(nightly("late"))).await;
    session.release(2, true, None).await;
    let used = session.granted(3, Action::Lock(nightly("used"))).await;
    session.release(3, false, Some(Target::Handle(used.handle))).await;

    until_queue_has(&sidecar, "early", 0).await;
    until_queue_has(&sidecar, "late", 0).await;
    assert_eq!(queue(&sidecar, "used").await.length, 1);
}

#[tokio::test]
async fn a_later_session_resumes_extends_and_releases_what_an_earlier_one_got() {
    let etcd = Etcd::start().await;
    let mut sidecar = Sidecar::start(&etcd).await;
    let mut earlier = Session::open(&sidecar).await;
    let kept = earlier.granted(1, Action::Lock(request("kept"))).await;
    earlier.granted(2, Action::Lock(nightly("unheard"))).await;
    sidecar.kill();
    sidecar.restart().await;
    until_queue_has(&sidecar, "kept", 1).await;
    let mut session = Session::open(&sidecar).await;

    session.release(2, true, Some(Target::Lock(nightly("unheard")))).await;
    let resumed = session.granted(1, Action::Resume(kept.handle.clone())).await;
    let longer =
        ExtendRequest { handle: kept.handle.clone(), ttl: millis(900_000), min_hold: None };
    session.send(3, Action::Extend(longer));

    let (3, Kind::Valid(validity)) = session.next().await else { panic!("no answer to extend") };
    assert!(validity.valid_for.unwrap().seconds > 600);
    assert_eq!(resumed.fencing_token, kept.fencing_token);
    assert!(session.release(1, false, Some(Target::Handle(kept.handle))).await);
    assert!(etcd.tickets().await.is_empty());
}

#[tokio::test]
async fn an_abandoned_hold_runs_out_while_the_session_goes_on() {
    let sidecar = Sidecar::dev().await;
    let mut session = Session::open(&sidecar).await;
    session.granted(1, Action::Lock(request("long"))).await;
    session.granted(2, Action::Lock(LockRequest { ttl: millis(1500), ..request("short") })).await;

    session.send(1, Action::Abandon(Abandon {}));
    session.send(2, Action::Abandon(Abandon {}));

    until_queue_has(&sidecar, "short", 0).await;
    assert_eq!(queue(&sidecar, "long").await.length, 1);
}

#[tokio::test]
async fn the_end_of_a_session_cancels_its_waiters_and_frees_only_what_asked_for_that() {
    let sidecar = Sidecar::dev().await;
    let mut session = Session::open(&sidecar).await;
    session.granted(1, Action::Lock(request("kept"))).await;
    let freed = LockRequest { release_on_disconnect: true, ..request("freed") };
    session.granted(2, Action::Lock(freed)).await;
    session.send(3, Action::Lock(request("kept")));
    until_queue_has(&sidecar, "kept", 2).await;

    session.commands = None;

    ending(&mut session.events).await.unwrap();
    until_queue_has(&sidecar, "freed", 0).await;
    until_queue_has(&sidecar, "kept", 1).await;
}

#[tokio::test]
async fn a_bad_command_fails_alone_with_the_reason_of_the_same_call() {
    let sidecar = Sidecar::dev().await;
    let grpc = RawGrpc::connect(&sidecar).await;
    let (response, mut commands) = grpc.open(SESSION, &[]).await;
    let command = |id, action| Command { id, action, ..Default::default() }.encode_to_vec();
    let lock = |id, request| command(id, Some(Action::Lock(request)));
    let release =
        |id, target| command(id, Some(Action::Release(Release { unused: false, target })));
    let mut send = |message: Vec<u8>| {
        let frame = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
        commands.send_data(frame.into(), false).unwrap();
    };
    send(lock(1, request("a")));
    until_queue_has(&sidecar, "a", 1).await;
    let cases = [
        (lock(2, LockRequest { ttl: millis(1), ..request("b") }), 2, "TTL"),
        (lock(3, LockRequest { note: "x".repeat(70_000), ..request("b") }), 3, "MESSAGE_SIZE"),
        ([lock(4, request("b")), vec![0xf8, 0x07, 1]].concat(), 4, "UNKNOWN_FIELD"),
        ([lock(5, request("b")), vec![0x4a, 1, 0xff]].concat(), 5, "OWNER"),
        (command(6, Some(Action::Resume("nonsense".into()))), 6, "HANDLE"),
        (release(7, Some(Target::Handle("nonsense".into()))), 7, "HANDLE"),
        (command(8, None), 8, "ACTION"),
        (vec![0xff; 3], 0, "MALFORMED_REQUEST"),
        (lock(0, request("b")), 0, "ID"),
        (lock(1, request("b")), 0, "ID"),
        (lock(1, request("")), 0, "NAME"),
    ];

    cases.iter().for_each(|(message, ..)| send(message.clone()));
    send(release(1, None));
    commands.send_data(Vec::new().into(), true).unwrap();

    let frames = outcome(response).await.unwrap();
    let (mut rest, mut failures, mut was_held) = (&frames[..], Vec::new(), false);
    while let Some((&[_, length @ ..], after)) = rest.split_first_chunk::<5>() {
        let message;
        (message, rest) = after.split_at(u32::from_be_bytes(length) as usize);
        let Event { id, event } = Event::decode(message).unwrap();
        match event.unwrap() {
            Kind::Error(it) | Kind::Released(Released { error: Some(it), .. }) => {
                failures.push((id, it.reason));
            }
            Kind::Released(released) => was_held = released.was_held,
            _ => {}
        }
    }
    assert_eq!(failures, cases.map(|(_, id, reason)| (id, reason.to_owned())));
    assert!(was_held);
}

#[tokio::test]
async fn a_full_sidecar_refuses_locks_and_still_takes_a_release() {
    let sidecar = Sidecar::builder().args(["--dev", "--max-tickets", "2"]).start().await;
    let mut session = Session::open(&sidecar).await;
    session.granted(1, Action::Lock(request("a"))).await;

    (2..=1000).for_each(|id| session.send(id, Action::Lock(request("a"))));

    let mut refused = 0;
    while refused < 998 {
        if let (_, Kind::Error(failure)) = session.next().await {
            assert_eq!(failure.reason, "MAX_TICKETS");
            refused += 1;
        }
    }
    assert!(session.release(1, false, None).await);
}

#[tokio::test]
async fn a_client_that_never_reads_is_still_heard_until_its_backlog_is_full() {
    let sidecar = Sidecar::builder().args(["--dev", "--max-tickets", "10"]).start().await;
    let grpc = RawGrpc::connect(&sidecar).await;
    let (response, mut commands) = grpc.open(SESSION, &[]).await;
    let command = |id, action| plain(Command { id, action, ..Default::default() });
    let mut send = |bytes: Vec<u8>| commands.send_data(bytes.into(), false).unwrap();
    let witness = LockRequest { release_on_disconnect: true, ..request("witness") };
    send(command(3, Some(Action::Lock(witness))).into());
    send(command(1, Some(Action::Lock(request("a")))).into());
    until_queue_has(&sidecar, "a", 1).await;

    // Their refusals fill the stream's window many times over.
    send(command(2, None).repeat(20_000));
    send(command(1, Some(Action::Release(Release::default()))).into());
    until_queue_has(&sidecar, "a", 0).await;
    assert_eq!(queue(&sidecar, "witness").await.length, 1);
    send(command(2, None).repeat(60_000));

    until_queue_has(&sidecar, "witness", 0).await;
    failure(outcome(response).await, Code::ResourceExhausted, "SESSION_BACKLOG");
}

#[tokio::test]
async fn a_shutdown_ends_an_idle_session_as_unavailable() {
    let sidecar = Sidecar::dev().await;
    let mut session = Session::open(&sidecar).await;

    sidecar.terminate();

    failure(ending(&mut session.events).await, Code::Unavailable, "SHUTTING_DOWN");
}
