//! etcd's users, roles and tokens.

use std::{fs, time::Duration};

use etcd_client::{Client, ConnectOptions, Permission};
use sidelock::internals::{
    proto::Severity,
    store::{Request, Store},
};
use tempfile::NamedTempFile;

use crate::{
    calls::*,
    locks::*,
    pki::Pki,
    support::{Etcd, Sidecar, SidecarBuilder, eventually},
};

pub const PASSWORD: &str = "pass:word xyzzy";

/// The user and the role of docs/configuration.md, with the same right on these tests' prefix.
pub async fn add_user(etcd: &Etcd) {
    let mut client = etcd.client().await;
    client.role_add("sidelock").await.unwrap();
    for prefix in ["sidelock/", "locks/"] {
        let permission = Permission::read_write(prefix).with_prefix();
        client.role_grant_permission("sidelock", permission).await.unwrap();
    }
    client.user_add("sidelock", PASSWORD, None).await.unwrap();
    client.user_grant_role("sidelock", "sidelock").await.unwrap();
}

async fn guarded_etcd(flags: &[&str]) -> Etcd {
    let mut etcd = Etcd::builder().flags([&["--bcrypt-cost=4"], flags].concat()).start().await;
    add_user(&etcd).await;
    etcd.enable_auth().await;
    etcd
}

fn logged_in(etcd: &Etcd) -> SidecarBuilder {
    Sidecar::builder().endpoints(etcd.endpoints()).arg(format!("--user=sidelock:{PASSWORD}"))
}

fn file_of(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    file
}

#[tokio::test]
async fn read_and_write_on_the_prefix_is_all_that_a_sidecar_needs() {
    let etcd = guarded_etcd(&[]).await;
    let (first, second) = tokio::join!(logged_in(&etcd).start(), logged_in(&etcd).start());

    expect_everything_to_work(&first, &second).await;

    expect_finding(&first, "permissions", Severity::Ok).await;
    assert!(!second.logs().contains("denied"), "{}", second.logs());
}

#[tokio::test]
async fn reading_alone_or_writing_alone_is_not_enough() {
    let etcd = guarded_etcd(&[]).await;
    for (prefix, right) in [("r/", Permission::read("r/")), ("w/", Permission::write("w/"))] {
        etcd.client().await.role_grant_permission("sidelock", right.with_prefix()).await.unwrap();
        let sidecar = logged_in(&etcd).args(["--prefix", prefix]).start().await;

        let advice = format!("readwrite {prefix:?}");
        expect_fix(&sidecar, "permissions", Severity::Error, &advice).await;
    }
}

#[tokio::test]
async fn a_password_is_taken_in_every_form_and_never_logged() {
    let etcd = guarded_etcd(&[]).await;
    let files = ["", "\n", "\r\n"].map(|ending| file_of(&format!("{PASSWORD}{ending}")));
    let mangled = file_of(&format!("\u{feff}{PASSWORD}\r\n"));
    let base = || Sidecar::builder().endpoints(etcd.endpoints()).arg("--log-level=debug");
    let named = || base().arg("--user=sidelock");
    let from_file = |file: &NamedTempFile| named().arg("--password-file").arg(file.path());

    for builder in files.iter().map(from_file).chain([
        from_file(&mangled),
        base()
            .env("SIDELOCK_USER", "sidelock\r")
            .env("SIDELOCK_PASSWORD", format!("'{PASSWORD}'\r")),
        base().env("SIDELOCK_USER", format!("\"sidelock:{PASSWORD}\"\n")),
        named().args(["--password", PASSWORD]).env("ETCDCTL_PASSWORD", "overridden"),
        named().env("SIDELOCK_PASSWORD", PASSWORD),
        named().env("ETCDCTL_PASSWORD", PASSWORD),
        base().env("ETCDCTL_USER", format!("sidelock:{PASSWORD}")),
    ]) {
        let sidecar = builder.start().await;
        expect_locks_to_work(&sidecar).await;
        assert!(!sidecar.logs().contains("xyzzy"), "{}", sidecar.logs());
    }
}

#[tokio::test]
async fn quotes_and_padding_may_be_part_of_a_password_in_a_file() {
    let etcd = guarded_etcd(&[]).await;
    let password = "\"quoted\" ";
    etcd.client().await.user_change_password("sidelock", password).await.unwrap();

    let builder = Sidecar::builder().endpoints(etcd.endpoints()).arg("--user=sidelock");
    let file = file_of(password);

    expect_locks_to_work(&builder.arg("--password-file").arg(file.path()).start().await).await;
}

#[tokio::test]
async fn a_wrong_password_is_tried_once_however_it_is_quoted() {
    let etcd = guarded_etcd(&[]).await;
    let method = [("grpc_method", "Authenticate")];
    let logins = async || etcd.metrics(0).await.sum("grpc_server_started_total", &method);
    let store = etcd_store(&etcd.endpoints(), &[PATIENT, &["--user='sidelock' :'wrong'"]].concat());
    let before = logins().await;

    store.call(grant(7)).await.unwrap_err();

    drop(store);
    assert_eq!(logins().await, before + 1.0);
}

#[tokio::test]
async fn a_wrong_password_is_reported_and_a_corrected_file_needs_no_restart() {
    let etcd = guarded_etcd(&[]).await;
    let file = file_of("wrong");
    let builder = Sidecar::builder().endpoints(etcd.endpoints()).arg("--user=sidelock");
    let sidecar = builder.arg("--password-file").arg(file.path()).start().await;

    sidecar.wait_for_log("authentication failed").await;
    let refusal = sidecar.locks().lock(request("a")).await.unwrap_err();
    assert!(refusal.message().contains("authentication failed"), "{refusal}");
    expect_fix(&sidecar, &etcd.endpoint(0), Severity::Error, "password").await;

    fs::write(&file, PASSWORD).unwrap();
    expect_locks_to_work(&sidecar).await;
}

#[tokio::test]
async fn credentials_can_be_given_before_etcd_asks_for_them() {
    let mut etcd = Etcd::builder().flags(["--bcrypt-cost=4"]).start().await;
    add_user(&etcd).await;
    let sidecar = logged_in(&etcd).start().await;
    expect_locks_to_work(&sidecar).await;

    etcd.enable_auth().await;

    expect_locks_to_work(&sidecar).await;
}

/// Tokens that expire after two seconds, however much they are used.
async fn etcd_with_brief_tokens() -> Etcd {
    let key = file_of("signs the tokens of this test");
    let path = key.path().display();
    guarded_etcd(&[&format!("--auth-token=jwt,priv-key={path},sign-method=HS256,ttl=2s")]).await
}

/// Returns once a token issued now, and so every earlier one, has expired.
async fn outlast_tokens(etcd: &Etcd) {
    let options = ConnectOptions::new().with_user("root", "root");
    let mut witness = Client::connect([etcd.endpoint(0)], Some(options)).await.unwrap();
    eventually("tokens expire", async || {
        tokio::time::sleep(Duration::from_millis(200)).await;
        witness.get("any", None).await.is_err()
    })
    .await;
}

#[tokio::test]
async fn calls_renewals_and_new_watches_each_get_past_an_expired_token() {
    let etcd = etcd_with_brief_tokens().await;
    let user = format!("--user=sidelock:{PASSWORD}");
    let store = etcd_store(&etcd.endpoints(), &[PATIENT, &[&user]].concat());
    let mut watcher = store.watcher();
    start(&mut watcher, deletes("old")).await;
    store.call(grant(7)).await.unwrap();
    store.call(Request::RenewLease { id: 7 }).await.unwrap();

    outlast_tokens(&etcd).await;
    write(&store, [put("a", 7)]).await;
    outlast_tokens(&etcd).await;
    store.call(Request::RenewLease { id: 7 }).await.unwrap();
    start(&mut watcher, deletes("new")).await;

    expect_a_delete_to_be_seen(&store, &mut watcher, "new").await;
    expect_a_delete_to_be_seen(&store, &mut watcher, "old").await;
}

#[tokio::test]
async fn signed_tokens_are_replaced_when_a_change_of_roles_outdates_them() {
    let pki = Pki::new();
    pki.openssl("ec -in key -pubout -out public");
    let (private, public) = (pki.path("key"), pki.path("public"));
    let flag = format!("--auth-token=jwt,priv-key={private},pub-key={public},sign-method=ES256");
    let etcd = guarded_etcd(&[&flag]).await;
    let (first, second) = tokio::join!(logged_in(&etcd).start(), logged_in(&etcd).start());
    let held = lock(&first, "held").await;
    expect_a_hand_off(&first, &second).await;

    etcd.client().await.role_add("another").await.unwrap();

    expect_everything_to_work(&first, &second).await;
    unlock(&first, held).await;
}

#[tokio::test]
async fn a_sidecar_whose_token_expired_while_idle_works_unaided() {
    let etcd = etcd_with_brief_tokens().await;
    let (first, second) = tokio::join!(logged_in(&etcd).start(), logged_in(&etcd).start());
    expect_a_hand_off(&first, &second).await;
    let held = lock(&first, "held").await;

    outlast_tokens(&etcd).await;

    expect_a_hand_off(&first, &second).await;
    unlock(&first, held).await;
    let refused = [("kind", "refused")];
    assert_eq!(first.metrics().await.sum("sidelock_etcd_errors_total", &refused), 0.0);
}
