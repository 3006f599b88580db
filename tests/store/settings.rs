//! Variables as templates, env files and Secrets deliver them.

use std::process::Output;

use sidelock::internals::proto::Severity;

use crate::{
    locks::*,
    support::{Etcd, Port, Process, SIDELOCK, Sidecar, clean_command, in_time},
};

/// What can become of a value on its way.
const MANGLINGS: [fn(&str) -> String; 6] = [
    |value| format!("  {value} "),
    |value| format!("{value}\n"),
    |value| format!("{value}\r"),
    |value| format!("\"{value}\""),
    |value| format!("'{value}'\r\n"),
    |value| format!("\u{feff}{value}"),
];

async fn sidelock(words: &str, variables: &[(&str, &str)]) -> (i32, String, String) {
    let mut command = tokio::process::Command::from(clean_command(SIDELOCK));
    command.args(words.split(' ')).envs(variables.iter().copied()).kill_on_drop(true);
    let Output { status, stdout, stderr } = in_time("it ends", command.output()).await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (status.code().unwrap(), text(stdout), text(stderr))
}

/// From its help, so that a new flag is covered too.
async fn variables_of(command: &str) -> Vec<String> {
    let (_, help, _) = sidelock(&format!("{command} --help"), &[]).await;
    let words = help.split(|it: char| !it.is_ascii_uppercase() && it != '_');
    let found: Vec<_> = words.filter(|it| it.starts_with("SIDELOCK_")).map(Into::into).collect();
    assert!(found.len() > 2, "{help}");
    found
}

#[tokio::test]
async fn an_empty_variable_is_unset_for_every_flag_but_the_prefix() {
    let etcd = Etcd::start().await;
    for empty in ["", "\r"] {
        let mut builder = Sidecar::builder().env("ETCDCTL_ENDPOINTS", etcd.endpoints());
        for name in variables_of("serve").await.iter().filter(|name| *name != "SIDELOCK_PREFIX") {
            builder = builder.env(name, empty);
        }
        let sidecar = builder.env("ETCDCTL_USER", empty).start().await;
        expect_locks_to_work(&sidecar).await;

        for words in ["run job true", "elect job true", "locks", "inspect job"] {
            let names = variables_of(words.split(' ').next().unwrap()).await;
            let mut variables: Vec<_> = names.iter().map(|name| (&**name, empty)).collect();
            let address = sidecar.address();
            variables.push(("SIDELOCK_ADDR", &address));
            let (code, _, stderr) = sidelock(words, &variables).await;
            assert!(code == 0 && !stderr.contains("SIDELOCK_"), "{words}: {stderr}");
        }
    }
}

#[tokio::test]
async fn a_mangled_value_means_what_the_clean_one_does() {
    let etcd = Etcd::start().await;
    for mangle in MANGLINGS {
        let mut builder = Sidecar::builder();
        for (name, value) in [
            ("SIDELOCK_ENDPOINTS", &*etcd.endpoints()),
            ("SIDELOCK_DEV", "false"),
            ("SIDELOCK_ALLOW_RELEASE", "True"),
            ("SIDELOCK_LOG_FORMAT", "json"),
            ("SIDELOCK_MAX_WAITERS", "10"),
            ("SIDELOCK_SOCKET_MODE", "600"),
            ("SIDELOCK_CACERT", ""),
            ("SIDELOCK_USER", ""),
            ("ETCDCTL_COMMAND_TIMEOUT", "30s"),
        ] {
            builder = builder.env(name, mangle(value));
        }
        let sidecar = builder.start().await;
        sidecar.wait_for_log(r#""message":"connected to etcd""#).await;

        let [address, yes, no, limit] = [&*sidecar.address(), "1", "no", "2"].map(mangle);
        let variables = [
            ("SIDELOCK_ADDR", &*address),
            ("SIDELOCK_JSON", &*yes),
            ("SIDELOCK_SHARED", &*no),
            ("SIDELOCK_SEMAPHORE", &*limit),
        ];
        let (code, queue, stderr) =
            sidelock(&format!("run job {SIDELOCK} inspect job"), &variables).await;
        assert!(code == 0 && queue.contains(r#""limit":2"#), "{queue} {stderr}");
    }
}

#[tokio::test]
async fn a_flag_wins_over_its_variable_and_a_childs_words_are_its_own() {
    let sidecar = Sidecar::dev().await;
    let variables = [("SIDELOCK_ADDR", &*sidecar.address()), ("SIDELOCK_TTL", "nonsense ")];

    let (code, seen, _) = sidelock("run --ttl 5s job echo --wait 1s", &variables).await;
    assert_eq!((code, &*seen), (0, "--wait 1s\n"));

    let (code, _, said) = sidelock("run job echo --ttl 5s", &variables).await;
    assert!(code == 2 && said.contains("SIDELOCK_TTL"), "{said}");
}

#[tokio::test]
async fn an_error_names_the_variable_and_no_password() {
    let (sidecar, unused) = (Sidecar::dev().await, Port::claim());
    let (address, endpoint) = (sidecar.address(), unused.address());
    for (words, name, value, cause) in [
        ("serve", "SIDELOCK_MAX_WAITERS", "1e+06", "invalid digit"),
        ("serve", "SIDELOCK_ALLOW_RELEASE", "maybe", "true or false"),
        ("serve", "SIDELOCK_ELECT_TTL", "5s", "--elect"),
        ("serve", "SIDELOCK_CACERT", "/no/such/file", "cannot read"),
        ("serve", "ETCDCTL_CACERT", "/no/such/file", "cannot read"),
        ("serve", "SIDELOCK_PASSWORD", "hunter2", "needs --user"),
        ("serve", "SIDELOCK_ENDPOINTS", "127.0.0.1:port", "invalid"),
        ("run job true", "SIDELOCK_TTL", "30", "unit"),
        ("run job true", "SIDELOCK_SEMAPHORE", "0", "`limit`"),
        ("run --shared job true", "SIDELOCK_SEMAPHORE", "2", "cannot be used with"),
        ("locks", "SIDELOCK_ADDR", "nowhere", "HOST:PORT"),
    ] {
        let variables = [
            ("SIDELOCK_ADDR", &*address),
            ("SIDELOCK_ENDPOINTS", &*endpoint),
            ("SIDELOCK_LISTEN", "127.0.0.1:0"),
            (name, value),
        ];
        let (code, _, said) = sidelock(words, &variables).await;

        let is_clear = said.contains(name) && said.contains(cause);
        assert!(code != 0 && is_clear && !said.contains("hunter2"), "{name}: {said}");
    }
}

/// A refusal that comes before anything is bound.
async fn refusal_of(variables: &[(&str, &str)]) -> String {
    let builder = Sidecar::builder().arg("--dev");
    let said = variables.iter().fold(builder, |it, (name, value)| it.env(name, value));
    let said = said.refusal().await;
    assert!(!said.contains("listening"), "{said}");
    said
}

#[tokio::test]
async fn an_odd_prefix_stops_the_sidecar_which_says_what_to_write() {
    for (prefix, meant) in [
        ("", "sidelock/"),
        ("\"shop/\"", "shop/"),
        ("shop/ ", "shop/"),
        ("\u{feff}shop/", "shop/"),
        ("shop", "shop/"),
        ("'shop'", "shop/"),
        ("shop//", "sidelock/"),
        ("/", "sidelock/"),
        ("$(TEAM)/", "sidelock/"),
        ("{{ .Values.team }}/", "sidelock/"),
        ("__TEAM__/", "sidelock/"),
        ("locks-/", "sidelock/"),
        ("locks/undefined/", "sidelock/"),
    ] {
        let said = refusal_of(&[("SIDELOCK_PREFIX", prefix)]).await;

        let advice = [&format!("SIDELOCK_PREFIX={meant}"), "SIDELOCK_CONFIRM_PREFIX=odd:"];
        assert!(advice.iter().all(|it| said.contains(it)), "{prefix:?}: {said}");
    }
    let said = Sidecar::builder().args(["--dev", "--prefix="]).refusal().await;
    assert!(said.contains("is empty"), "{said}");
}

#[tokio::test]
async fn an_odd_prefix_keeps_its_meaning_once_it_is_confirmed_as_the_refusal_says() {
    let etcd = Etcd::start().await;
    for prefix in ["", "\"a/\"", "b/ ", "\u{feff}c/", "d", "$(TEAM)/", "e//"] {
        let said = refusal_of(&[("SIDELOCK_PREFIX", prefix)]).await;
        let mut words = said.split_whitespace();
        let confirmation = words.find_map(|it| it.strip_prefix("SIDELOCK_CONFIRM_PREFIX="));
        let builder = Sidecar::builder().endpoints(etcd.endpoints()).env("SIDELOCK_PREFIX", prefix);
        let sidecar = builder.env("SIDELOCK_CONFIRM_PREFIX", confirmation.unwrap()).start().await;

        lock(&sidecar, "job").await;

        assert_eq!(etcd.keys(&format!("{prefix}job/")).await.len(), 1, "{prefix:?}");
        expect_fix(&sidecar, "prefix", Severity::Warning, "SIDELOCK_PREFIX").await;
    }

    // No release has taken a line end for part of a prefix.
    let builder = Sidecar::builder().endpoints(etcd.endpoints());
    let sidecar = builder.env("SIDELOCK_PREFIX", "/team-1/locks/\r\n").start().await;
    lock(&sidecar, "job").await;
    assert_eq!(etcd.keys("/team-1/locks/job/").await.len(), 1);
    expect_finding(&sidecar, "prefix", Severity::Ok).await;
}

#[tokio::test]
async fn a_confirmation_is_for_one_prefix_and_no_other() {
    let confirmation = ("SIDELOCK_CONFIRM_PREFIX", "odd:shop");
    for prefix in ["", "shop ", "shop/"] {
        let said = refusal_of(&[("SIDELOCK_PREFIX", prefix), confirmation]).await;
        assert!(said.contains("is for another prefix"), "{prefix:?}: {said}");
    }
    // As when a template drops a variable that is empty.
    assert!(refusal_of(&[confirmation]).await.contains("is for another prefix"));
    refusal_of(&[("SIDELOCK_PREFIX", "shop"), ("SIDELOCK_CONFIRM_PREFIX", "shop")]).await;
}

#[tokio::test]
async fn an_unfilled_template_is_no_id() {
    for id in ["shop/$(POD_NAME)", "${HOSTNAME}", "$HOSTNAME", "{{ pod }}"] {
        assert!(refusal_of(&[("SIDELOCK_ID", id)]).await.contains("unfilled template"));
    }
}

#[tokio::test]
async fn a_variable_with_a_quoted_name_is_refused_and_one_with_a_quoted_note_is_kept() {
    let sidecar = Sidecar::dev().await;
    let address = ("SIDELOCK_ADDR", &*sidecar.address());
    let also = [address, ("SIDELOCK_ALSO", "'other'")];

    let (code, _, said) = sidelock("run job true", &also).await;
    assert!(code == 2 && said.contains("SIDELOCK_ALSO=other"), "{said}");
    assert!(refusal_of(&[("SIDELOCK_ELECT", "boss ")]).await.contains("SIDELOCK_ELECT=boss"));

    let words = format!("run --also 'other' job {SIDELOCK} locks");
    let (code, locks, said) =
        sidelock(&words, &[also[0], also[1], ("SIDELOCK_NOTE", "'hi'")]).await;
    assert!(code == 0 && locks.contains("'other'") && locks.contains("'hi'"), "{locks} {said}");
    assert!(said.contains("warning: SIDELOCK_NOTE"), "{said}");
}

#[tokio::test]
async fn a_misspelt_variable_stops_a_command_that_takes_locks() {
    for slip in [
        "SIDELOCK_PERFIX",
        "SIDELOCK_PREFX",
        "SIDELOCK_PREFIXES",
        "SIDELOCK_PREFIX ",
        "\u{feff}SIDELOCK_PREFIX",
        "sidelock_prefix",
        "SIDLOCK_PREFIX",
        "SIDE_LOCK_PREFIX",
        "sidelock.prefx",
    ] {
        let said = refusal_of(&[(slip, "shop/")]).await;
        assert!(said.contains("write SIDELOCK_PREFIX"), "{slip:?}: {said}");
    }

    let sidecar = Sidecar::dev().await;
    let variables =
        [("SIDELOCK_ADDR", &*sidecar.address()), ("SIDELOCK_ALOS", "b"), ("SIDELOCK_JSNO", "1")];
    let (code, _, said) = sidelock("run a true", &variables).await;
    assert!(code == 2 && said.contains("write SIDELOCK_ALSO"), "{said}");
    let (code, _, said) = sidelock("locks", &variables).await;
    assert!(code == 0 && said.contains("write SIDELOCK_JSON"), "{said}");
}

#[tokio::test]
async fn variables_of_kubernetes_of_a_run_and_of_other_programs_are_no_slips() {
    let of_services = ["", "_ETCD", "_ADMIN", "_CA", "_UI"].into_iter().flat_map(|service| {
        ["PORT", "PORT_2379_TCP", "PORT_2379_TCP_ADDR", "SERVICE_HOST", "SERVICE_PORT_API"]
            .map(|end| format!("SIDELOCK{service}_{end}"))
    });
    let others = ["SIDELOCK", "SIDELOCK_TTL", "SHEDLOCK_PREFIX", "SIDEKICK_LOG_LEVEL"];
    let names: Vec<_> = of_services.chain(others.map(Into::into)).collect();
    let (sidecar, port) = (Sidecar::dev().await, Port::claim());
    let address = sidecar.address();
    let mut variables: Vec<_> = names.iter().map(|name| (&**name, "10s")).collect();
    variables.push(("SIDELOCK_ADDR", &address));

    let mut command = clean_command(SIDELOCK);
    command.args(["run", "--guard", "a", SIDELOCK, "run", "b", SIDELOCK, "serve", "--dev"]);
    command.args(["--listen", &port.address()]).envs(variables);
    let mut nested = Process::spawn(command);

    nested.wait_for_log("listening").await;
    assert!(!nested.logs().contains("SIDELOCK_"), "{}", nested.logs());
    nested.terminate();
    nested.wait_for_exit().await;
}
