//! Bad gRPC requests get an error that names the field, and change nothing.

use futures_util::{Stream, stream};
use prost::Message;
use tonic::{Code, Request, Status, client::Grpc};
use tonic_prost::ProstCodec;

use crate::{
    calls::*,
    support::Sidecar,
    wire::{LOCK, RawGrpc, framed},
};

const DAY: u64 = 24 * 3600 * 1000;

/// A `LockRequest` or `Candidate` from a later version, or from a client that sends any bytes.
#[derive(Clone, Message)]
struct Stranger {
    #[prost(bytes = "vec", tag = "1")]
    name: Vec<u8>,
    #[prost(bool, tag = "99")]
    future: bool,
}

/// A `HoldRequest` or `CampaignRequest`.
#[derive(Message)]
struct Wrapped {
    #[prost(message, tag = "1")]
    inner: Option<Stranger>,
}

async fn send<M: Message + 'static>(
    sidecar: &Sidecar,
    method: &str,
    messages: impl Stream<Item = M> + Send + 'static,
) -> Result<(), Status> {
    let mut grpc = Grpc::new(sidecar.channel());
    grpc.ready().await.unwrap();
    let path = format!("/sidelock.v1.{method}").parse().unwrap();
    let codec = ProstCodec::<M, ()>::default();
    grpc.client_streaming(Request::new(messages), path, codec).await.map(drop)
}

async fn assert_nothing_is_locked(sidecar: &Sidecar) {
    let listed = sidecar.inspect().list_locks(ListLocksRequest::default()).await.unwrap();
    assert_eq!(listed.into_inner().locks, []);
}

fn names(count: usize) -> Vec<String> {
    (0..count).map(|index| format!("extra-{index}")).collect()
}

#[tokio::test]
async fn each_bad_field_of_a_lock_request_is_named() {
    let sidecar = Sidecar::dev().await;
    let good = || request("a");
    let negative = Some(prost_types::Duration { seconds: -1, nanos: 0 });
    let endless = Some(prost_types::Duration { seconds: i64::MAX, nanos: i32::MAX });
    let cases = [
        ("name", request("")),
        ("name", request(&"n".repeat(513))),
        ("name", request("two\nlines")),
        ("ttl", LockRequest { ttl: millis(99), ..good() }),
        ("ttl", LockRequest { ttl: millis(0), ..good() }),
        ("ttl", LockRequest { ttl: millis(DAY + 1), ..good() }),
        ("wait", LockRequest { wait: negative, ..good() }),
        ("wait", LockRequest { wait: endless, ..good() }),
        ("request_id", LockRequest { request_id: "r".repeat(15), ..good() }),
        ("request_id", LockRequest { request_id: "r".repeat(129), ..good() }),
        ("release_on_disconnect", LockRequest { release_on_disconnect: true, ..good() }),
        ("note", LockRequest { note: "n".repeat(1025), ..good() }),
        ("partitions", LockRequest { partitions: 16_385, ..good() }),
        ("partitions", LockRequest { partitions: 2, ..semaphore("a", 2) }),
        ("name", LockRequest { partitions: 2, ..request(&"n".repeat(494)) }),
        ("mode", LockRequest { mode: 9, ..good() }),
        ("limit", LockRequest { limit: 2, ..good() }),
        ("limit", LockRequest { limit: 2, mode: Mode::Shared.into(), ..good() }),
        ("limit", semaphore("a", 0)),
        ("limit", semaphore("a", 1001)),
        ("extra_names", LockRequest { extra_names: names(16), ..good() }),
        ("extra_names", LockRequest { extra_names: vec!["a".into()], ..good() }),
        ("extra_names", LockRequest { extra_names: vec!["b".into(), "b".into()], ..good() }),
        ("extra_names", LockRequest { extra_names: vec!["".into()], ..good() }),
        ("reentry_key", LockRequest { reentry_key: "k".repeat(257), ..good() }),
        ("max_hold", LockRequest { max_hold: millis(99), ..good() }),
        ("max_hold", LockRequest { max_hold: millis(30 * DAY + 1), ..good() }),
        ("min_hold", LockRequest { min_hold: millis(30 * DAY + 1), ..good() }),
        ("lock_delay", LockRequest { lock_delay: millis(DAY + 1), ..good() }),
        ("unfair", LockRequest { unfair: true, ..semaphore("a", 2) }),
        ("unfair", LockRequest { unfair: true, mode: Mode::Shared.into(), ..good() }),
        ("unfair", LockRequest { unfair: true, extra_names: names(1), ..good() }),
        ("unfair", LockRequest { unfair: true, reentry_key: "k".into(), ..good() }),
        ("unfair", LockRequest { unfair: true, min_hold: millis(1), ..good() }),
        ("unfair", LockRequest { unfair: true, lock_delay: millis(1), ..good() }),
        ("unfair", LockRequest { unfair: true, guard: true, ..good() }),
    ];

    for (field, request) in cases {
        let result = sidecar.locks().lock(request).await;
        let (message, _) = failure(result, Code::InvalidArgument, &field.to_uppercase());
        assert!(message.starts_with(&format!("`{field}` ")), "{message}");
    }
    assert_nothing_is_locked(&sidecar).await;
}

#[tokio::test]
async fn a_request_with_every_field_at_its_limit_is_granted() {
    let sidecar = Sidecar::dev().await;
    let largest = LockRequest {
        ttl: millis(DAY),
        wait: millis(315_576_000_000_000),
        request_id: "é".repeat(128),
        note: "n".repeat(1024),
        extra_names: names(15).iter().map(|name| format!("{name:x<512}")).collect(),
        reentry_key: "k".repeat(256),
        max_hold: millis(30 * DAY),
        min_hold: millis(30 * DAY),
        lock_delay: millis(DAY),
        guard: true,
        ..semaphore(&"n".repeat(512), 1000)
    };

    let grant = lock(&sidecar, largest).await;

    assert!(unlock(&sidecar, &grant).await);
}

#[tokio::test]
async fn a_bad_handle_is_refused_and_leaves_the_hold_alone() {
    let sidecar = Sidecar::dev().await;
    let grant = lock(&sidecar, request("a")).await;

    for handle in ["", "nonsense", &grant.handle[..grant.handle.len() - 2]] {
        let mut locks = sidecar.locks();
        let resume = HoldRequest { target: Some(hold_request::Target::Handle(handle.into())) };
        let extension = ExtendRequest { handle: handle.into(), ttl: millis(500), min_hold: None };
        let results = [
            locks.extend(extension).await.map(drop),
            locks.unlock(UnlockRequest { handle: handle.into() }).await.map(drop),
            locks.keep_alive(KeepAliveRequest { handle: handle.into() }).await.map(drop),
            locks.hold(resume).await.map(drop),
        ];
        for result in results {
            failure(result, Code::InvalidArgument, "HANDLE");
        }
    }
    assert!(unlock(&sidecar, &grant).await);
}

#[tokio::test]
async fn an_extension_has_the_limits_of_a_lock_request_and_no_unknown_field() {
    let sidecar = Sidecar::dev().await;
    let handle = lock(&sidecar, request("a")).await.handle;

    for (reason, ttl, min_hold) in [
        ("TTL", millis(99), None),
        ("TTL", millis(DAY + 1), None),
        ("MIN_HOLD", None, millis(30 * DAY + 1)),
    ] {
        let extension = ExtendRequest { handle: handle.clone(), ttl, min_hold };
        failure(sidecar.locks().extend(extension).await, Code::InvalidArgument, reason);
    }
    let later_version = stream::iter([Stranger { name: handle.into(), future: true }]);
    let refusal = send(&sidecar, "LockService/Extend", later_version).await;
    failure(refusal, Code::InvalidArgument, "UNKNOWN_FIELD");
}

#[tokio::test]
async fn bad_streams_elections_and_inspections_name_their_field() {
    let sidecar = Sidecar::dev().await;
    let (mut elections, mut inspect) = (sidecar.elections(), sidecar.inspect());
    let candidate = Candidate { name: "a".into(), value: vec![0; 4097], ..Default::default() };
    let campaign = CampaignRequest { target: Some(campaign_request::Target::Candidate(candidate)) };
    let listing = ListLocksRequest { page_token: "nonsense".into(), ..Default::default() };
    let check = CheckTokenRequest { name: "a".into(), fencing_token: 0 };

    let cases = [
        ("TARGET", sidecar.locks().hold(HoldRequest::default()).await.map(drop)),
        ("TARGET", elections.campaign(CampaignRequest::default()).await.map(drop)),
        ("VALUE", elections.campaign(campaign).await.map(drop)),
        ("NAME", elections.observe(ObserveRequest::default()).await.map(drop)),
        ("PAGE_TOKEN", inspect.list_locks(listing).await.map(drop)),
        ("FENCING_TOKEN", inspect.check_token(check).await.map(drop)),
    ];

    for (reason, result) in cases {
        failure(result, Code::InvalidArgument, reason);
    }
}

#[tokio::test]
async fn an_unknown_field_is_refused_where_ignoring_it_would_grant_less() {
    let sidecar = Sidecar::dev().await;
    let later = Stranger { name: "a".into(), future: true };
    let wrapped = || stream::iter([Wrapped { inner: Some(later.clone()) }]);

    for result in [
        send(&sidecar, "LockService/Lock", stream::iter([later.clone()])).await,
        send(&sidecar, "LockService/Hold", wrapped()).await,
        send(&sidecar, "ElectionService/Campaign", wrapped()).await,
    ] {
        let (message, _) = failure(result, Code::InvalidArgument, "UNKNOWN_FIELD");
        assert!(message.contains("99"), "{message}");
    }
    send(&sidecar, "InspectService/GetQueue", stream::iter([later.clone()])).await.unwrap();
    assert_nothing_is_locked(&sidecar).await;
}

#[tokio::test]
async fn a_field_may_be_repeated_but_not_mistyped_or_cut_short() {
    let sidecar = Sidecar::dev().await;
    let grpc = RawGrpc::connect(&sidecar).await;
    let lock = async |message: &[u8]| grpc.call(LOCK, &[], framed(0, message)).await;
    let whole = request("a").encode_to_vec();
    let name_as_a_number = [1 << 3, 7];

    failure(lock(&name_as_a_number).await, Code::InvalidArgument, "NAME");
    failure(lock(&whole[..2]).await, Code::InvalidArgument, "MALFORMED_REQUEST");
    lock(&whole.repeat(2)).await.unwrap();
}

#[tokio::test]
async fn a_name_that_is_not_utf8_and_a_second_message_are_refused() {
    let sidecar = Sidecar::dev().await;
    let binary = stream::iter([Stranger { name: vec![0xff], future: false }]);
    let two = stream::iter([request("a"), request("b")]);

    failure(send(&sidecar, "LockService/Lock", binary).await, Code::InvalidArgument, "NAME");
    let result = send(&sidecar, "LockService/Lock", two).await;
    failure(result, Code::InvalidArgument, "MALFORMED_REQUEST");
    assert_nothing_is_locked(&sidecar).await;
}

#[tokio::test]
async fn a_message_over_64_kib_is_refused_and_the_connection_lives_on() {
    let sidecar = Sidecar::dev().await;
    let mut locks = sidecar.locks();
    let mut stream = locks.hold(hold_request(request("a"))).await.unwrap().into_inner();
    let grant = granted(&mut stream).await;
    let of_size = |bytes: usize| LockRequest { name: "n".repeat(bytes - 4), ..Default::default() };
    assert_eq!(of_size(65_536).encoded_len(), 65_536);

    failure(locks.lock(of_size(65_536)).await, Code::InvalidArgument, "NAME");
    for bytes in [65_537, 8 << 20] {
        failure(locks.lock(of_size(bytes)).await, Code::ResourceExhausted, "MESSAGE_SIZE");
    }

    assert!(unlock(&sidecar, &grant).await);
    ending(&mut stream).await.unwrap();
}

#[tokio::test]
async fn a_request_that_never_arrives_is_refused() {
    let sidecar = Sidecar::builder().args(["--dev", "--app-timeout", "3s"]).start().await;

    let result = send(&sidecar, "LockService/Lock", stream::pending::<LockRequest>()).await;

    failure(result, Code::DeadlineExceeded, "STALLED_REQUEST");
}
