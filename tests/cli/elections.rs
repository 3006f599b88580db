//! `sidelock elect` and `sidelock leader`.

use serde_json::{Value, json};

use crate::{
    harness::*,
    support::{Process, Sidecar, eventually},
};

#[tokio::test]
async fn a_watcher_names_each_leader_then_nobody_then_its_doubt() {
    let sidecar = Sidecar::dev().await;
    let watcher = Process::spawn(cli(&sidecar, "leader boss --watch"));
    let shows = async |last: &str| {
        eventually(last, async || watcher.logs().lines().last() == Some(last)).await;
    };
    shows("(no leader)").await;
    let mut one = start(wrapping(&sidecar, "elect boss --value one", WORKER)).await;
    shows("one").await;
    let mut two = Process::spawn(cli(&sidecar, "elect boss --value two"));
    two.wait_for_log("waiting for \"boss\"").await;

    one.terminate();
    assert_eq!(exit_code(&mut one).await, 143);
    shows("two").await;
    two.wait_for_log("got \"boss\"").await;
    two.terminate();
    assert_eq!(exit_code(&mut two).await, 0);
    shows("(no leader)").await;

    sidecar.freeze();
    shows("(unsure)").await;
    sidecar.thaw();
    shows("(no leader)").await;
}

#[tokio::test]
async fn leader_gives_the_value_and_the_token_or_exits_1() {
    let sidecar = Sidecar::builder().args(["--dev", "--id", "pod"]).start().await;
    let script = "echo $SIDELOCK_FENCING_TOKEN; sidelock leader boss --json";

    let output = finish(wrapping(&sidecar, "elect boss --value one", script)).await.success();

    let (token, leader) = output.split_once('\n').unwrap();
    let expected = json!({"state": "led", "value": "one", "fencingToken": token, "sidecar": "pod"});
    assert_eq!(serde_json::from_str::<Value>(leader).unwrap(), expected);
    let vacant = finish(cli(&sidecar, "leader boss")).await;
    assert_eq!(vacant.stdout, "");
    vacant.failure(1, "no leader");
}

#[tokio::test]
async fn a_candidate_exits_75_if_it_may_not_wait_and_76_if_it_loses_the_lead() {
    let sidecar = Sidecar::builder().args(["--dev", "--allow-release"]).start().await;
    let mut leader = Process::spawn(cli(&sidecar, "elect -q boss"));
    leader.wait_for_log("\n").await;

    finish(cli(&sidecar, "elect boss --wait 0")).await.failure(75, "is held by");
    finish(cli(&sidecar, &format!("release boss --force --token {}", leader.logs())))
        .await
        .success();

    assert_eq!(exit_code(&mut leader).await, 76);
}
