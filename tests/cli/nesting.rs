//! One `sidelock run` inside another.

use crate::{harness::*, support::Sidecar};

const TOKEN: &str = "printenv SIDELOCK_FENCING_TOKEN";

#[tokio::test]
async fn an_inner_run_re_enters_whatever_its_own_ttl_and_the_outer_hold_stays() {
    let sidecar = Sidecar::dev().await;
    let script = format!(
        "set -e; {TOKEN}
        sidelock run a -- {TOKEN}
        sidelock run --ttl 5s --shared b -- {TOKEN}
        sidelock run other -- sidelock run b --also a -- {TOKEN}
        sidelock check a $SIDELOCK_FENCING_TOKEN >&2"
    );

    let outer = "run --ttl 30s --max-hold 1h a --also b";
    let output = finish(wrapping(&sidecar, outer, &script)).await.success();

    let tokens = numbers(&output, "");
    assert_eq!(tokens, [tokens[0]; 4]);
    assert_eq!(queue(&sidecar, "a").await, []);
}

#[tokio::test]
async fn a_run_outside_the_nest_does_not_re_enter() {
    let sidecar = Sidecar::dev().await;
    let _outer = start(wrapping(&sidecar, "run job", WORKER)).await;

    finish(cli(&sidecar, "run --wait 0 job true")).await.failure(75, "is held by");
}

#[tokio::test]
async fn an_inner_run_that_would_wait_for_the_outer_one_is_refused() {
    let sidecar = Sidecar::dev().await;

    let upgrade = cli(&sidecar, "run --shared a -- sidelock run a true");
    let refusal = finish(upgrade).await;
    assert!(!refusal.stderr.contains("SIDELOCK_ADDR"), "{refusal:#?}");
    refusal.failure(2, "in another mode");
    let wider = cli(&sidecar, "run a -- sidelock run b --also a true");
    finish(wider).await.failure(2, "without the other names");
}

#[tokio::test]
async fn the_outer_runs_flag_variables_stop_at_its_command_but_its_address_does_not() {
    let sidecar = Sidecar::dev().await;
    let words = format!("run --addr {} outer -- sidelock run inner -- env", sidecar.address());
    let mut outer = cli(&sidecar, &words);
    outer.env("SIDELOCK_ADDR", "not an address");
    outer.envs([("SIDELOCK_MIN_HOLD", "1h"), ("SIDELOCK_GUARD", "true"), ("SIDELOCK_ALSO", "x")]);

    let environment = finish(outer).await.success();

    let names =
        environment.lines().filter_map(|it| it.strip_prefix("SIDELOCK_")?.split('=').next());
    let mut names: Vec<_> = names.collect();
    names.sort();
    assert_eq!(names, ["ADDR", "FENCING_TOKEN", "NAME", "REENTRY"]);
    assert_eq!(queue(&sidecar, "inner").await, []);
    assert_eq!(queue(&sidecar, "outer").await.len(), 1);
}
