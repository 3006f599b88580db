//! Help, completions, bad input and closed pipes.

use std::{io, process::Stdio};

use crate::{harness::*, support::Sidecar};

const COMMANDS: [&str; 15] = [
    "partitions",
    "record",
    "run",
    "elect",
    "leader",
    "locks",
    "inspect",
    "top",
    "deadlocks",
    "history",
    "ui",
    "check",
    "release",
    "doctor",
    "completions",
];

#[tokio::test]
async fn every_command_has_examples_and_every_flag_a_variable_and_a_place_in_the_manual() {
    let sidecar = Sidecar::dev().await;
    let manual = concat!(include_str!("../../docs/cli.md"), include_str!("../../docs/guide.md"));

    for command in COMMANDS {
        let help = finish(cli(&sidecar, &format!("{command} --help"))).await.success();
        let (flags, examples) = help.split_once("Examples:").unwrap();
        assert!(examples.contains(&format!("sidelock {command}")), "{help}");
        let flags =
            flags.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
        for flag in flags.filter_map(|line| line.split(' ').find_map(|it| it.strip_prefix("--"))) {
            let variable = format!("SIDELOCK_{}=", flag.to_uppercase().replace('-', "_"));
            let documented = help.contains(&variable) && manual.contains(&format!("--{flag}"));
            assert!(documented || flag == "help", "{command} --{flag}");
        }
    }
}

#[tokio::test]
async fn bash_completes_a_flag() {
    let sidecar = Sidecar::dev().await;
    let mut bash = aimed("bash", &sidecar);
    bash.arg("-c").arg(
        "source <(sidelock completions bash); COMP_WORDS=(sidelock run --sem); COMP_CWORD=2
        _sidelock sidelock --sem run; echo ${COMPREPLY[@]}",
    );

    assert_eq!(finish(bash).await.success(), "--semaphore\n");
}

#[tokio::test]
async fn bad_input_exits_2_and_names_the_cause() {
    let sidecar = Sidecar::dev().await;

    for (words, cause) in [
        ("run job", "<COMMAND>"),
        ("run --ttl 30 job true", "--ttl"),
        ("run --ttl 1ms job true", "`ttl`"),
        ("run --ttl 500000000000y job true", "`ttl`"),
        ("run --grace 5s job true", "at least 15s"),
        ("run --shared --semaphore 2 job true", "--semaphore"),
        ("run --free-on-failure job true", "--min-hold"),
        ("run --once 1ms job true", "`keep`"),
        ("run --once 1h --shared job true", "--shared"),
        ("partitions job true", "--count"),
        ("partitions --count 0 job true", "`partitions`"),
        ("partitions --count 16385 job true", "16384"),
        ("top --interval 0", "100ms"),
        ("run --semaphore 0 job true", "`limit`"),
        ("run --also job job true", "`extra_names`"),
        ("run a\x07b true", "`name`"),
        ("inspect a\x07b --watch", "`name`"),
        ("leader a\x07b --watch", "`name`"),
        ("locks --addr nowhere", "HOST:PORT"),
        ("release job --token 1 --graceful --force", "cannot be used with"),
        ("check job soon", "<TOKEN>"),
    ] {
        finish(cli(&sidecar, words)).await.failure(2, cause);
    }
    assert_eq!(queue(&sidecar, "job").await, []);
}

#[tokio::test]
async fn the_variable_of_a_kubernetes_service_is_not_taken_for_a_port() {
    let sidecar = Sidecar::dev().await;
    // It stops at the file or, if another program has that, at its default port.
    let mut ui = cli(&sidecar, "ui /no/such/log");
    ui.env("SIDELOCK_UI_PORT", "tcp://10.0.0.9:7423");

    let Finished { code, stderr, .. } = finish(ui).await;

    assert!(code == 1 && !stderr.contains("tcp://"), "{stderr}");
}

#[tokio::test]
async fn a_closed_stdout_ends_a_command_quietly() {
    let sidecar = Sidecar::dev().await;
    let _held = client(&sidecar).lock("job").await.unwrap();

    for words in [
        "locks",
        "locks --json",
        "inspect job -w",
        "top --interval 100ms",
        "leader x -w",
        "elect x",
        "completions zsh",
    ] {
        let mut command = tokio::process::Command::from(cli(&sidecar, words));
        let child = command.stdout(closed_pipe()).stderr(Stdio::piped()).spawn().unwrap();
        let output = child.wait_with_output().await.unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(141) && !stderr.contains("panic"),
            "{words}: {stderr}"
        );
    }
}

#[tokio::test]
async fn a_closed_stderr_does_not_change_the_exit_code() {
    let sidecar = Sidecar::dev().await;
    let _held = client(&sidecar).lock("job").await.unwrap();
    let mut command = tokio::process::Command::from(cli(&sidecar, "run --wait 200ms job true"));

    assert_eq!(command.stderr(closed_pipe()).status().await.unwrap().code(), Some(75));
}

fn closed_pipe() -> io::PipeWriter {
    let (reader, mut writer) = io::pipe().unwrap();
    drop(reader);
    // A child that another test is starting keeps a copy of the reader until its `exec`.
    io::copy(&mut io::repeat(0), &mut writer).unwrap_err();
    writer
}
