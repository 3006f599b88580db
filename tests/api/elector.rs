//! `sidelock serve --elect`.

use std::time::{Duration, Instant};

use serde_json::json;
use sidelock::{client::Client, internals::proto::RecallRequest};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{
    calls::{HOSTILE, queue, until_queue_has},
    support::{Etcd, Port, Proxy, Sidecar, eventually, in_time},
    web::{curl, refusal},
};

/// Twice the interval that [`Pod::start`] gives.
const PAUSE: Duration = Duration::from_millis(600);

struct Pod {
    sidecar: Sidecar,
    port: Port,
    value: String,
}

impl Pod {
    async fn start(endpoints: String, value: &str, ttl: &str) -> Self {
        let (port, builder) = (Port::claim(), Sidecar::builder().endpoints(endpoints));
        let builder = builder.args(["--elect=boss", "--drain-timeout=1h", "--elect-ttl", ttl]);
        let builder = builder.args(["--elect-value", value, "--elect-listen", &port.address()]);
        let sidecar = builder.env("SIDELOCK_ELECT_POLL", "300ms").start().await;
        Self { sidecar, port, value: value.to_owned() }
    }

    /// A sidecar that is gone names nobody.
    async fn names(&self, leader: &str) -> bool {
        let mut answer = String::new();
        if let Ok(mut stream) = TcpStream::connect(self.port.address()).await {
            let _ = stream.write_all(b"GET /any/path HTTP/1.0\r\nHost: localhost\r\n\r\n").await;
            let _ = stream.read_to_string(&mut answer).await;
        }
        answer.starts_with("HTTP/1.0 200")
            && answer.trim_end().ends_with(&json!({ "name": leader }).to_string())
    }

    async fn until_it_names(&self, leader: &str) {
        eventually(&format!("it names {leader:?}"), async || self.names(leader).await).await;
    }

    /// Has `end` end its lead. Its app has then had a pause in which to poll before `successor`
    /// starts. A slow machine can only make that pause look longer.
    async fn expect_pause(&mut self, end: impl FnOnce(&mut Sidecar), successor: impl Future) {
        let mut last_led = Instant::now();
        self.until_it_names(&self.value).await;
        end(&mut self.sidecar);
        let stepped_down = eventually("it stops naming itself", async || {
            let asked = Instant::now();
            let leads = self.names(&self.value).await;
            last_led = if leads { asked } else { last_led };
            !leads
        });
        let succeeded = async {
            in_time("the successor starts", successor).await;
            Instant::now()
        };
        let ((), started) = tokio::join!(stepped_down, succeeded);
        let pause = started.saturating_duration_since(last_led);
        assert!(pause >= PAUSE, "its app had only {pause:?} in which to poll");
    }
}

/// A successor that makes no pause of its own.
async fn take_the_name(sidecar: &Sidecar) {
    let client = Client::new(&sidecar.address()).unwrap();
    client.lock("boss").await.unwrap().unlock().await.unwrap();
}

#[tokio::test]
async fn the_next_pod_pauses_even_if_the_leaders_key_is_removed() {
    let etcd = Etcd::start().await;
    let first = Pod::start(etcd.endpoints(), "first", "1h").await;
    first.until_it_names("first").await;
    let second = Pod::start(etcd.endpoints(), "second", "1h").await;
    until_queue_has(&second.sidecar, "boss", 2).await;
    let records = etcd.records("sidelock/boss/").await;
    let key = records.iter().find(|it| it.value() == b"first").unwrap().key();

    let removed = Instant::now();
    etcd.client().await.delete(key, None).await.unwrap();
    second.until_it_names("second").await;

    assert!(removed.elapsed() >= PAUSE, "{:?}", removed.elapsed());
    first.until_it_names("second").await;
}

#[tokio::test]
async fn a_leader_that_is_stopped_or_killed_leaves_its_app_time_to_poll() {
    let etcd = Etcd::start().await;
    let other = Sidecar::start(&etcd).await;

    let mut pod = Pod::start(etcd.endpoints(), "stopped", "1h").await;
    pod.expect_pause(|it| it.terminate(), take_the_name(&other)).await;

    let mut pod = Pod::start(etcd.endpoints(), "killed", "2s").await;
    pod.expect_pause(|it| it.kill(), take_the_name(&other)).await;
}

#[tokio::test]
async fn a_recalled_pod_steps_down_and_leaves_its_app_time_to_poll() {
    let etcd = Etcd::start().await;
    let operator = Sidecar::builder().endpoints(etcd.endpoints()).arg("--allow-release");
    let (operator, mut pod) =
        tokio::join!(operator.start(), Pod::start(etcd.endpoints(), "a", "1h"));
    pod.until_it_names("a").await;
    let fencing_token = queue(&operator, "boss").await.tickets[0].fencing_token;

    let recall_and_succeed = async {
        tokio::join!(take_the_name(&operator), async {
            until_queue_has(&operator, "boss", 2).await;
            let request = RecallRequest { name: "boss".into(), fencing_token };
            operator.inspect().recall(request).await.unwrap();
        })
    };
    pod.expect_pause(|_| (), recall_and_succeed).await;
}

#[tokio::test]
async fn every_pod_names_the_leader_which_resigns_on_sigterm() {
    let etcd = Etcd::start().await;
    let mut first = Pod::start(etcd.endpoints(), HOSTILE, "1h").await;
    first.until_it_names(HOSTILE).await;
    let second = Pod::start(etcd.endpoints(), "second", "1h").await;
    second.until_it_names(HOSTILE).await;
    let mut third = Pod::start(etcd.endpoints(), "third", "1h").await;
    until_queue_has(&second.sidecar, "boss", 3).await;

    for pod in [&mut third, &mut first] {
        pod.sidecar.terminate();
        assert!(pod.sidecar.wait_for_exit().await.success());
    }

    second.until_it_names("second").await;
    assert_eq!(queue(&second.sidecar, "boss").await.length, 1);
    let page = ["-H", "Host: rebound.example", &format!("http://{}", second.port.address())];
    refusal(curl(&page).await, 403, "BROWSER_REQUEST");
}

#[tokio::test]
async fn a_cut_off_leader_names_nobody_before_its_successor_leads_and_then_stands_again() {
    let etcd = Etcd::start().await;
    let proxy = Proxy::to(etcd.address(0)).await;
    let mut first = Pod::start(proxy.address(), "first", "3s").await;
    first.until_it_names("first").await;
    let second = Pod::start(etcd.endpoints(), "second", "1h").await;
    until_queue_has(&second.sidecar, "boss", 2).await;

    first.expect_pause(|_| proxy.blackhole(), until_queue_has(&second.sidecar, "boss", 1)).await;
    second.until_it_names("second").await;
    assert!(first.names("").await);

    proxy.heal();
    first.until_it_names("second").await;
    second.sidecar.terminate();
    first.until_it_names("first").await;
}

#[tokio::test]
async fn a_pod_never_names_itself_for_a_key_that_it_does_not_hold() {
    let etcd = Etcd::start().await;
    etcd.client().await.put("sidelock/boss/1", "other", None).await.unwrap();
    let pod = Pod::start(etcd.endpoints(), "me", "1h").await;
    pod.until_it_names("other").await;

    // As the key of this pod's previous process would look.
    etcd.client().await.put("sidelock/boss/1", "me", None).await.unwrap();
    pod.until_it_names("").await;

    etcd.client().await.delete("sidelock/boss/1", None).await.unwrap();
    pod.until_it_names("me").await;
}
