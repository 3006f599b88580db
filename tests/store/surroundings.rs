//! etcd as people run it: behind proxies and names, with members that come and go.

use std::{env, fs, process::Command, time::Duration};

use etcd_client::MemberAddOptions;
use futures_util::future::join_all;
use sidelock::{
    client::Client,
    internals::proto::{LockRequest, Severity},
};
use tempfile::TempDir;

use crate::{
    locks::*,
    relay::Relay,
    support::{
        Etcd, Port, Process, SIDELOCK, Sidecar, clean_command, eventually, eventually_some,
        in_time, retry,
    },
};

/// The etcd program in another role than a member that the harness knows.
struct Extra {
    port: Port,
    _peer_port: Port,
    _process: Process,
    _directory: TempDir,
}

impl Extra {
    fn start(port: Port, peer_port: Port, words: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let mut command = clean_command(env::var_os("ETCD").unwrap_or_else(|| "etcd".into()));
        command.args(words.split_whitespace()).current_dir(&directory);
        Self {
            port,
            _peer_port: peer_port,
            _process: Process::spawn(command),
            _directory: directory,
        }
    }

    /// `kind` is `gateway`, which balances TCP connections, or `grpc-proxy`.
    fn in_front_of(etcd: &Etcd, kind: &str) -> Self {
        let port = Port::claim();
        let members: Vec<_> = (0..etcd.size()).map(|member| etcd.address(member)).collect();
        let (members, address) = (members.join(","), port.address());
        let words = format!("{kind} start --endpoints={members} --listen-addr={address}");
        Self::start(port, Port::claim(), &words)
    }

    /// Returns it with its member id.
    async fn learner_of(etcd: &Etcd, port: Port) -> (Self, u64) {
        let peer_port = Port::claim();
        let (url, peer_url) =
            (format!("http://{}", port.address()), format!("http://{}", peer_port.address()));
        let added = retry("etcd takes a member", || async {
            let learner = MemberAddOptions::new().with_is_learner();
            etcd.client().await.member_add([&peer_url], Some(learner)).await.ok()
        })
        .await;
        let id = added.member().unwrap().id();
        let entry = |member: &etcd_client::Member| {
            let name = if member.id() == id { "extra" } else { member.name() };
            format!("{name}={}", member.peer_urls()[0])
        };
        let cluster = added.member_list().iter().map(entry).collect::<Vec<_>>().join(",");
        let words = format!(
            "--name=extra --initial-cluster={cluster} --initial-cluster-state=existing \
             --listen-client-urls={url} --advertise-client-urls={url} \
             --listen-peer-urls={peer_url} --initial-advertise-peer-urls={peer_url}"
        );
        (Self::start(port, peer_port, &words), id)
    }

    fn endpoint(&self) -> String {
        format!("http://{}", self.port.address())
    }
}

/// Does `upheaval` while `sidecar` has a hold, which must outlast it.
async fn expect_a_hold_to_outlast<T>(sidecar: &Sidecar, upheaval: impl Future<Output = T>) -> T {
    let client = Client::new(&sidecar.address()).unwrap();
    let hold = sidelock::client::Lock::new("bystander").ttl(Duration::from_secs(20));
    let hold = client.lock(hold).await.unwrap();
    let result = upheaval.await;
    hold.unlock().await.unwrap();
    result
}

#[tokio::test]
async fn behind_a_tcp_load_balancer_locks_outlast_a_frozen_member() {
    let etcd = Etcd::cluster().await;
    let balancer = Extra::in_front_of(&etcd, "gateway");
    let (first, second) = tokio::join!(Sidecar::on(balancer.endpoint()), Sidecar::start(&etcd));
    expect_everything_to_work(&first, &second).await;

    // Connections go to the members in turn, so each member has one.
    expect_a_hold_to_outlast(&first, async {
        etcd.freeze(etcd.follower().await);
        expect_everything_to_work(&first, &second).await;
    })
    .await;
}

#[tokio::test]
async fn a_grpc_proxy_is_refused_with_the_cure() {
    let etcd = Etcd::start().await;
    let proxy = Extra::in_front_of(&etcd, "grpc-proxy");
    let sidecar = Sidecar::on(proxy.endpoint()).await;

    expect_fix(&sidecar, &proxy.endpoint(), Severity::Error, "etcd's own members").await;

    assert_eq!(doctor(&sidecar).await, 1);
    eventually_some("a lock is refused for the proxy", async || {
        let refusal = sidecar.locks().lock(request("a")).await.unwrap_err();
        refusal.message().contains("grpc-proxy").then_some(())
    })
    .await;
    assert_eq!(etcd.keys("sidelock/").await, [""; 0]);
}

#[tokio::test]
async fn lower_limits_on_a_request_make_batches_smaller_and_fail_no_call() {
    let limits = ["--max-txn-ops=64", "--max-txn-ops=3", "--max-request-bytes=16384"];
    join_all(limits.map(async |limit| {
        let etcd = Etcd::builder().flags([limit]).start().await;
        let (first, second) = tokio::join!(Sidecar::start(&etcd), Sidecar::start(&etcd));
        let mut locks = Vec::new();
        for index in 0..100 {
            let asked = LockRequest { note: "n".repeat(500), ..request(&index.to_string()) };
            let mut client = first.locks();
            locks.push(async move { client.lock(asked).await.unwrap().into_inner().grant });
        }
        let grants = in_time("all are granted", join_all(locks)).await;
        let watches = async || first.metrics().await.value("sidelock_watches");
        eventually("their keys are watched", async || watches().await == 100.0).await;

        expect_a_hand_off(&second, &first).await;

        join_all(grants.into_iter().map(|grant| unlock(&first, grant.unwrap().handle))).await;
        expect_everything_to_work(&first, &second).await;
    }))
    .await;
}

#[tokio::test]
async fn a_name_is_followed_to_its_new_address() {
    let (etcd, port, directory) =
        (Etcd::start().await, Port::claim(), tempfile::tempdir().unwrap());
    let (hosts, program) = (directory.path().join("hosts"), directory.path().join("sidelock"));
    let serve_at = async |ip: &str| {
        let relay = Relay::at(&format!("{ip}:{}", port.number()), vec![etcd.address(0)]).await;
        // Never empty, or the name would be looked up elsewhere.
        let mut file = fs::OpenOptions::new().write(true).create(true).truncate(false).open(&hosts);
        std::io::Write::write_all(file.as_mut().unwrap(), format!("{ip} etcd.test\n").as_bytes())
            .unwrap();
        relay
    };
    let old = serve_at("127.0.0.2").await;
    // A mount namespace gives the sidecar a hosts file of its own.
    let script = format!(
        "#!/bin/sh\nexec unshare --map-root-user --mount \
         sh -c 'mount --bind {} /etc/hosts && exec \"$0\" \"$@\"' {SIDELOCK} \"$@\"\n",
        hosts.display()
    );
    // A file that this process had open for writing while another test forked could not be run.
    fs::write(directory.path().join("draft"), script).unwrap();
    let mut install = Command::new("install");
    assert!(
        install.args(["draft", "sidelock"]).current_dir(&directory).status().unwrap().success()
    );
    let endpoint = format!("etcd.test:{}", port.number());
    let by_name = Sidecar::builder().program(program).endpoints(endpoint).start().await;
    let other = Sidecar::start(&etcd).await;

    let _new = expect_a_hold_to_outlast(&by_name, async {
        let new = serve_at("127.0.0.3").await;
        drop(old);
        expect_everything_to_work(&by_name, &other).await;
        new
    })
    .await;
}

#[tokio::test]
async fn a_member_is_replaced_by_way_of_a_learner_under_a_running_sidecar() {
    let mut etcd = Etcd::start().await;
    let old_id = etcd.client().await.status().await.unwrap().leader();
    let (new, id) = Extra::learner_of(&etcd, Port::claim()).await;
    let both = Sidecar::on(format!("{},{}", new.endpoint(), etcd.endpoint(0))).await;
    let only_new = Sidecar::on(new.endpoint()).await;

    let finding = expect_fix(&both, &new.endpoint(), Severity::Warning, "member promote").await;
    assert!(finding.detail.contains("learner"), "{finding:?}");
    expect_everything_to_work(&both, &Sidecar::start(&etcd).await).await;
    expect_fix(&only_new, &new.endpoint(), Severity::Error, "member promote").await;

    expect_a_hold_to_outlast(&both, async {
        let mut old = etcd.client().await;
        eventually_some("it is promoted", async || old.member_promote(id).await.ok()).await;
        eventually_some("it leads", async || old.move_leader(id).await.ok()).await;
        let mut client = etcd_client::Client::connect([new.endpoint()], None).await.unwrap();
        eventually_some("the old one is removed", async || {
            let _ = client.member_remove(old_id).await;
            client.member_list().await.ok().filter(|list| list.members().len() == 1)
        })
        .await;
        etcd.kill(0);
        expect_everything_to_work(&only_new, &both).await;
    })
    .await;
}

#[tokio::test]
async fn defragmenting_the_leader_under_load_costs_no_hold_and_no_call() {
    let etcd = Etcd::cluster().await;
    let leader = etcd.leader().await;
    let mut client = etcd.client_of(leader).await;
    for n in 0..20 {
        client.put(format!("filler/{n}"), vec![n; 1 << 20], None).await.unwrap();
    }
    let (first, second) = tokio::join!(Sidecar::on(etcd.endpoint(leader)), Sidecar::start(&etcd));
    let caller = async |sidecar: &Sidecar, name: &str| {
        let client = Client::new(&sidecar.address()).unwrap();
        loop {
            client.lock(name).await.unwrap().unlock().await.unwrap();
        }
    };
    let names = ["load/a", "load/b"];
    let load =
        join_all(names.iter().flat_map(|name| [caller(&first, name), caller(&second, name)]));

    expect_a_hold_to_outlast(&first, async {
        let defragment = async {
            for _ in 0..3 {
                let busy_from = etcd.revision().await + 20;
                eventually_some("locks flow", async || {
                    (etcd.revision().await > busy_from).then_some(())
                })
                .await;
                client.defragment().await.unwrap();
            }
        };
        tokio::select! {
            () = defragment => {}
            _ = load => {}
        }
    })
    .await;

    expect_everything_to_work(&first, &second).await;
}
