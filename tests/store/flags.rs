//! The etcd flags, and what a sidecar logs about its connection.

use std::time::Duration;

use sidelock::internals::proto::{LockRequest, Severity};

use crate::{
    locks::*,
    support::{Etcd, Port, Proxy, SIDELOCK, Sidecar, clean_command, eventually},
};

#[tokio::test]
async fn endpoints_work_as_people_type_them() {
    let (etcd, dead) = (Etcd::start().await, Port::claim());
    let (address, dead) = (etcd.address(0), dead.address());

    for typed in [
        address.clone(),
        format!("http://{address}/"),
        format!("{0}, {0},", address.replace("127.0.0.1", "localhost")),
    ] {
        expect_locks_to_work(&Sidecar::on(typed).await).await;
    }
    let both = Sidecar::builder().env("SIDELOCK_ENDPOINTS", address).env("ETCDCTL_ENDPOINTS", dead);
    expect_locks_to_work(&both.start().await).await;
}

#[tokio::test]
async fn a_bad_flag_stops_the_start_and_is_named() {
    let (unused, empty) = (Port::claim(), tempfile::NamedTempFile::new().unwrap());
    let empty = empty.path().to_str().unwrap();
    for (flags, cause) in [
        (&["--endpoints=127.0.0.1:port"][..], "--endpoints"),
        (&["--cacert=/no/such/file"], "cannot read --cacert"),
        (&["--cacert", empty], "holds no certificate"),
        (&["--cert", empty], "--cert needs --key"),
        (&["--user=me"], "--user needs"),
        (&["--password=hunter2"], "needs --user"),
        (&["--user=me:hunter2", "--password=hunter2"], "only one of"),
        (&["--user=me", "--password-file", empty], "is empty"),
        (&["--command-timeout=0s"], "--command-timeout"),
    ] {
        let said = Sidecar::builder().endpoints(unused.address()).args(flags).refusal().await;
        assert!(said.contains(cause) && !said.contains("hunter2"), "{flags:?}: {said}");
    }
}

#[test]
fn help_shows_no_password() {
    let secrets = [("SIDELOCK_USER", "me:hunter2"), ("SIDELOCK_PASSWORD", "hunter2")];

    let output = clean_command(SIDELOCK).args(["serve", "--help"]).envs(secrets).output().unwrap();

    let help = String::from_utf8(output.stdout).unwrap();
    assert!(help.contains("SIDELOCK_PASSWORD") && !help.contains("hunter2"), "{help}");
}

#[tokio::test]
async fn an_outage_and_a_version_with_known_bugs_are_each_logged_once() {
    let mut etcd = Etcd::start().await;
    let version = etcd.client().await.status().await.unwrap().version().to_owned();
    let numbers: Vec<u32> = version.split('.').map(|part| part.parse().unwrap()).collect();
    let has_bugs = matches!(numbers[..], [3, 4, ..42] | [3, 5, ..28] | [3, 6, ..9]);
    let sidecar = Sidecar::builder().endpoints(etcd.endpoints()).arg("--command-timeout=9s");
    let sidecar = sidecar.start().await;
    expect_locks_to_work(&sidecar).await;

    etcd.kill(0);
    let wait = Some(prost_types::Duration::default());
    let brief = LockRequest { wait, ..request("a") };
    sidecar.locks().lock(brief).await.unwrap_err();
    etcd.restart_all().await;
    expect_locks_to_work(&sidecar).await;

    let count = |text| sidecar.logs().matches(text).count();
    eventually("the log has caught up", async || count("connected to etcd") >= 2).await;
    assert_eq!(count("leaving an etcd member"), 1, "{}", sidecar.logs());
    assert_eq!(count("cannot use an etcd member"), 1);
    assert_eq!(count("connected to etcd"), 2);
    assert_eq!(count("has known bugs"), usize::from(has_bugs));
    expect_finding(&sidecar, "version", if has_bugs { Severity::Warning } else { Severity::Ok })
        .await;
}

#[tokio::test]
async fn an_idle_sidecar_is_not_thrown_out_for_too_many_pings() {
    // etcd then counts every ping after the first against the connection.
    let etcd = Etcd::builder().flags(["--grpc-keepalive-min-time=1h"]).start().await;
    let proxy = Proxy::to(etcd.address(0)).await;
    let sidecar = Sidecar::builder().endpoints(proxy.address()).args(crate::calls::PATIENT);
    let sidecar = sidecar.start().await;
    expect_locks_to_work(&sidecar).await;
    expect_a_hand_off(&sidecar, &sidecar).await;
    let connections = proxy.connections();

    tokio::time::sleep(Duration::from_secs(8)).await;

    expect_locks_to_work(&sidecar).await;
    assert_eq!(proxy.connections(), connections);
    assert!(!etcd.process(0).logs().contains("too_many_pings"));
}
