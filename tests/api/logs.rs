//! What the log says, and that it never makes the sidecar wait.

use std::io::{self, PipeReader};

use futures_util::{StreamExt, stream};
use serde_json::Value;
use tonic::Code;

use crate::{
    calls::*,
    support::{Sidecar, eventually},
};

const DROPPED: &str = "sidelock_log_lines_dropped_total";

async fn with_unread_log() -> (Sidecar, PipeReader) {
    let (reader, writer) = io::pipe().unwrap();
    let flags = ["--dev", "--log-format=json", "--app-timeout=1h"];
    (Sidecar::builder().args(flags).stderr(writer).start().await, reader)
}

/// Each loss is a line of over 2 KB, because every character of its name is escaped twice.
async fn lose_locks(sidecar: &Sidecar, count: usize) {
    let locks = sidecar.locks();
    let calls = stream::iter(0..count).for_each_concurrent(100, async |index| {
        let name = format!("{index:\"<512}");
        let brief = LockRequest { max_hold: millis(100), ..request(&name) };
        // On a slow machine it can be lost before its grant is sent.
        let _ = locks.clone().lock(brief).await;
    });
    calls.await;
    let lost = async || sidecar.metrics().await.value("sidelock_losses_total") == count as f64;
    eventually("all are lost", lost).await;
}

#[tokio::test]
async fn a_log_that_nobody_reads_lets_the_sidecar_exit() {
    let (mut sidecar, _unread) = with_unread_log().await;
    lose_locks(&sidecar, 200).await;

    sidecar.terminate();

    assert!(sidecar.wait_for_exit().await.success());
}

#[tokio::test]
async fn lines_that_wait_for_a_slow_reader_are_all_written_before_the_exit() {
    let (mut sidecar, reader) = with_unread_log().await;
    lose_locks(&sidecar, 200).await;
    assert_eq!(sidecar.metrics().await.value(DROPPED), 0.0);

    sidecar.terminate();
    let address = sidecar.admin_address();
    eventually("it has stopped serving", async || std::net::TcpStream::connect(&address).is_err())
        .await;
    let log = tokio::task::spawn_blocking(|| io::read_to_string(reader));

    assert!(sidecar.wait_for_exit().await.success());
    // Its command keeps the pipe open.
    drop(sidecar);
    let log = log.await.unwrap().unwrap();
    assert_eq!(log.matches("lock lost").count(), 200);
    assert!(log.lines().last().unwrap().contains("stopped"));
}

#[tokio::test]
async fn a_loss_is_one_line_in_which_text_stays_text_and_no_secret_is_logged() {
    let name = "a\" token=1 \u{202e}\u{2028}\\";
    for format in ["text", "json"] {
        let flags = ["--dev", "--log-level=trace", "--log-format", format];
        let sidecar = Sidecar::builder().args(flags).start().await;
        let asked = LockRequest {
            note: HOSTILE.into(),
            request_id: "private-request-id".into(),
            reentry_key: "private-key".into(),
            max_hold: millis(500),
            ..request(name)
        };
        let mut stream = hold(&sidecar, asked).await;
        let grant = granted(&mut stream).await;

        failure(ending(&mut stream).await, Code::FailedPrecondition, "LOCK_LOST");
        unlock(&sidecar, &grant).await;

        sidecar.wait_for_log("max_hold").await;
        let logs = sidecar.logs();
        let losses: Vec<&str> = logs.lines().filter(|line| line.contains("max_hold")).collect();
        assert_eq!(losses.len(), 1, "{logs}");
        if format == "json" {
            assert!(logs.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{logs}");
            assert_eq!(serde_json::from_str::<Value>(losses[0]).unwrap()["cause"], "max_hold");
        } else {
            assert!(losses[0].contains(&format!("name={name:?}")), "{logs}");
        }
        assert!(logs.chars().all(|c| c == '\n' || c.is_ascii() && !c.is_control()), "{logs}");
        assert!(!logs.contains(&grant.handle) && !logs.contains("private"), "{logs}");
    }
}
