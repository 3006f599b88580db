//! What the gRPC edge adds to the engine's answers, and the standard services.

use std::time::{Duration, SystemTime};

use futures_util::stream;
use tonic::Code;
use tonic_health::pb::{HealthCheckRequest, health_check_response, health_client::HealthClient};

use crate::{
    calls::*,
    support::{Port, Proxy, Sidecar},
};

#[tokio::test]
async fn a_grant_lasts_ten_seconds_by_default_and_says_when_it_expires() {
    let sidecar = Sidecar::dev().await;
    let asked = SystemTime::now();

    let grant = lock(&sidecar, LockRequest { ttl: None, guard: true, ..request("a") }).await;

    let valid_for = Duration::try_from(grant.valid_for.unwrap()).unwrap();
    let sent = SystemTime::try_from(grant.expire_time.unwrap()).unwrap() - valid_for;
    assert!((Duration::from_secs(5)..=Duration::from_secs(10)).contains(&valid_for));
    assert!((asked..=SystemTime::now()).contains(&sent));
    let guard = grant.guard.unwrap();
    assert_eq!(guard.keys, [queue(&sidecar, "a").await.tickets[0].key.clone()]);
    assert_eq!(guard.create_revision, grant.fencing_token / 1000);
}

#[tokio::test]
async fn a_hold_stream_is_queued_granted_renewed_and_ends_well_after_unlock() {
    let sidecar = Sidecar::dev().await;
    let first = lock(&sidecar, request("a")).await;
    let mut stream =
        wait_in_line(&sidecar, LockRequest { ttl: millis(3000), ..request("a") }).await;

    assert!(unlock(&sidecar, &first).await);
    let second = granted(&mut stream).await;
    let Some(hold_response::Event::Renewed(renewed)) = next(&mut stream).await.event else {
        panic!("no renewal")
    };
    assert!(unlock(&sidecar, &second).await);

    ending(&mut stream).await.unwrap();
    assert!(second.fencing_token > first.fencing_token);
    assert_eq!(renewed.fencing_token, second.fencing_token);
    assert!(!unlock(&sidecar, &second).await);
}

#[tokio::test]
async fn a_busy_lock_names_its_holder_in_trailers_that_every_client_accepts() {
    let sidecar = Sidecar::builder().args(["--dev", "--id", "pod-1"]).start().await;
    let (name, note) = ("é".repeat(256), "\u{1b}\u{9b}\n".repeat(256));
    lock(&sidecar, LockRequest { note: note.clone(), ..request(&name) }).await;

    let status = sidecar.locks().lock(try_once(&name)).await.unwrap_err();

    let mut trailers = http::HeaderMap::new();
    status.add_header(&mut trailers).unwrap();
    assert!(trailers.values().map(|value| value.len()).sum::<usize>() < 7500);
    let (message, info) = failure(Err::<(), _>(status), Code::Aborted, "LOCK_BUSY");
    assert!(message.contains("pod-1") && !message.contains(char::is_control), "{message}");
    assert_eq!((&*info.metadata["holder"], &info.metadata["holder_note"]), ("pod-1", &note));
}

#[tokio::test]
async fn a_loss_says_why() {
    let sidecar = Sidecar::dev().await;
    let mut stream = hold(&sidecar, LockRequest { max_hold: millis(100), ..request("a") }).await;

    let (_, info) = failure(ending(&mut stream).await, Code::FailedPrecondition, "LOCK_LOST");

    assert_eq!(info.metadata["cause"], "max_hold");
}

#[tokio::test]
async fn pings_reveal_an_app_that_has_stopped() {
    let sidecar = Sidecar::builder().args(["--dev", "--app-timeout", "3s"]).start().await;
    let proxy = Proxy::to(sidecar.address()).await;
    let url = format!("http://{}", proxy.address());
    let mut app = lock_service_client::LockServiceClient::connect(url).await.unwrap();
    let asked = hold_request(LockRequest { release_on_disconnect: true, ..request("a") });
    let mut stream = app.hold(asked).await.unwrap().into_inner();
    let first = granted(&mut stream).await;

    proxy.blackhole();

    assert!(lock(&sidecar, request("a")).await.fencing_token > first.fencing_token);
}

#[tokio::test]
async fn without_etcd_the_sidecar_is_healthy_and_says_that_the_store_is_unavailable() {
    let nobody = Port::claim();
    let sidecar = Sidecar::on(nobody.address()).await;
    let (mut locks, mut elections) = (sidecar.locks(), sidecar.elections());

    let (locked, leader) = tokio::join!(
        locks.lock(try_once("a")),
        elections.leader(LeaderRequest { name: "a".into() })
    );

    failure(locked, Code::Unavailable, "STORE_UNAVAILABLE");
    failure(leader, Code::Unavailable, "STORE_UNAVAILABLE");
    for service in ["", "sidelock.v1.LockService", "sidelock.v1.ElectionService"] {
        let check = HealthCheckRequest { service: service.into() };
        let health = HealthClient::new(sidecar.channel()).check(check).await.unwrap().into_inner();
        assert_eq!(health.status(), health_check_response::ServingStatus::Serving);
    }
}

#[tokio::test]
async fn both_versions_of_reflection_list_the_services() {
    macro_rules! services {
        ($version:ident, $sidecar:expr) => {{
            use tonic_reflection::pb::$version::{
                ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
                server_reflection_request::MessageRequest,
            };
            let message_request = Some(MessageRequest::ListServices(String::new()));
            let asked =
                stream::iter([ServerReflectionRequest { host: "".into(), message_request }]);
            let mut client = ServerReflectionClient::new($sidecar.channel());
            let mut answers = client.server_reflection_info(asked).await.unwrap().into_inner();
            format!("{:?}", next(&mut answers).await.message_response)
        }};
    }
    let sidecar = Sidecar::dev().await;

    for listed in [services!(v1, sidecar), services!(v1alpha, sidecar)] {
        for service in ["LockService", "ElectionService", "InspectService", "health.v1.Health"] {
            assert!(listed.contains(service), "{listed}");
        }
    }
}
