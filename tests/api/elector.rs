//! `sidelock serve --elect`.

use serde_json::json;

use crate::{
    calls::{HOSTILE, queue, until_queue_has},
    support::{Etcd, Port, Proxy, Sidecar, eventually},
    web::{curl, refusal},
};

struct Pod {
    sidecar: Sidecar,
    port: Port,
}

impl Pod {
    async fn start(endpoints: String, value: &str, ttl: &str) -> Self {
        let (port, builder) = (Port::claim(), Sidecar::builder().endpoints(endpoints));
        let builder = builder.args(["--elect=boss", "--drain-timeout=1h", "--elect-ttl", ttl]);
        let builder = builder.args(["--elect-value", value, "--elect-listen", &port.address()]);
        Self { sidecar: builder.start().await, port }
    }

    async fn names(&self, leader: &str) -> bool {
        curl(&[&format!("http://{}/any/path", self.port.address())]).await
            == (200, json!({ "name": leader }))
    }

    async fn until_it_names(&self, leader: &str) {
        eventually(&format!("it names {leader:?}"), async || self.names(leader).await).await;
    }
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
    let first = Pod::start(proxy.address(), "first", "3s").await;
    first.until_it_names("first").await;
    let second = Pod::start(etcd.endpoints(), "second", "1h").await;

    proxy.blackhole();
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
