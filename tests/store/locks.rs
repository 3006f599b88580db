//! Short ways to use the real binary.

use sidelock::internals::proto::{
    DiagnoseRequest, Finding, KeepAliveRequest, LockRequest, Severity, UnlockRequest,
};

use crate::support::{Sidecar, eventually, in_time, retry};

pub fn request(name: &str) -> LockRequest {
    let ttl = Some(prost_types::Duration { seconds: 25, nanos: 0 });
    LockRequest { name: name.into(), ttl, ..<_>::default() }
}

/// Returns the handle.
pub async fn lock(sidecar: &Sidecar, name: &str) -> String {
    let attempt = || async { sidecar.locks().lock(request(name)).await.ok() };
    retry("the lock is granted", attempt).await.into_inner().grant.unwrap().handle
}

pub async fn unlock(sidecar: &Sidecar, handle: String) {
    let reply = sidecar.locks().unlock(UnlockRequest { handle }).await.unwrap();
    assert!(reply.into_inner().was_held);
}

pub async fn expect_locks_to_work(sidecar: &Sidecar) {
    let handle = lock(sidecar, "works").await;
    sidecar.locks().keep_alive(KeepAliveRequest { handle: handle.clone() }).await.unwrap();
    unlock(sidecar, handle).await;
}

pub async fn expect_a_hand_off(from: &Sidecar, to: &Sidecar) {
    let handle = lock(from, "turns").await;
    let release = async {
        eventually("it waits", async || to.metrics().await.value("sidelock_waiters") == 1.0).await;
        unlock(from, handle).await;
    };
    let (handle, ()) = tokio::join!(lock(to, "turns"), release);
    unlock(to, handle).await;
}

/// Once `doctor` is content with `sidecar`, a lock, a renewal and hand-overs work through it.
pub async fn expect_everything_to_work(sidecar: &Sidecar, other: &Sidecar) {
    eventually("doctor exits with 0", async || doctor(sidecar).await == 0).await;
    expect_locks_to_work(sidecar).await;
    expect_a_hand_off(sidecar, other).await;
    expect_a_hand_off(other, sidecar).await;
}

/// Its exit code.
pub async fn doctor(sidecar: &Sidecar) -> i32 {
    let mut command = tokio::process::Command::from(sidecar.cli());
    let output = in_time("doctor ends", command.arg("doctor").kill_on_drop(true).output()).await;
    output.unwrap().status.code().unwrap()
}

async fn findings(sidecar: &Sidecar) -> Vec<Finding> {
    let reply = in_time("Diagnose ends", sidecar.inspect().diagnose(DiagnoseRequest {})).await;
    reply.unwrap().into_inner().findings
}

/// Waits for the finding, since a loaded machine can time a check out. Any but OK has a fix.
pub async fn expect_finding(sidecar: &Sidecar, subject: &str, severity: Severity) -> Finding {
    expect_fix(sidecar, subject, severity, "").await
}

/// As [`expect_finding`], with `advice` in its fix. A check that timed out has other advice.
pub async fn expect_fix(
    sidecar: &Sidecar,
    subject: &str,
    severity: Severity,
    advice: &str,
) -> Finding {
    let finding = retry(&format!("{subject} is {severity:?}, with {advice:?}"), || async {
        let mut all = findings(sidecar).await.into_iter();
        all.find(|it| it.subject == subject && it.severity() == severity && it.fix.contains(advice))
    })
    .await;
    assert_eq!(finding.fix.is_empty(), severity == Severity::Ok, "{finding:?}");
    finding
}
