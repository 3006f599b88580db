//! Property tests. `PROPTEST_RNG_SEED` and `PROPTEST_CASES` vary them.

use std::time::Duration;

use proptest::{
    collection::{btree_set, vec},
    option,
    prelude::*,
    sample::Index,
    test_runner::{Config, RngSeed},
};
use sidelock::internals::{
    engine::format::{Digest, Handle, Label, Layout, Mode, Tag, Terms},
    store::{Key, Record},
};

fn config() -> Config {
    let mut config = Config { failure_persistence: None, ..Config::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(7420);
    }
    println!("seed: {:?}", config.rng_seed);
    config
}

fn digest() -> impl Strategy<Value = Digest> {
    any::<[u8; 16]>().prop_map(Digest)
}

fn millis(least: u64) -> impl Strategy<Value = Duration> {
    (least..=2_592_000_000).prop_map(Duration::from_millis)
}

prop_compose! {
    fn handle()(
        names in btree_set("\\PC{1,12}", 1..=16),
        (created, granted_at, release_on_disconnect) in any::<(i64, u64, bool)>(),
        (secret, reentry_key, was_handed_off) in (digest(), option::of(digest()), any::<bool>()),
        (reentry, token, claim) in (option::of(digest()), any::<Option<i64>>(), digest()),
    ) -> Handle {
        let inner_token = token.filter(|_| reentry.is_none());
        Handle {
            keys: names.iter().map(|name| format!("p/{name}/1f-0").into()).collect(),
            claim: if reentry.is_some() || inner_token.is_some() { claim } else { secret },
            created, secret, reentry, inner_token, granted_at, release_on_disconnect,
            reentry_key, was_handed_off,
        }
    }
}

prop_compose! {
    fn label()(
        (sidecar, note) in any::<(String, String)>(),
        (place, other_names, proof) in (0..1000_u16, 0..16_u8, digest()),
        (asked_at, [guard, reentrant, ended, candidate]) in any::<(u64, [bool; 4])>(),
        mode in prop_oneof![
            Just(Mode::Exclusive),
            Just(Mode::Shared),
            (1..=1000_u32).prop_map(|limit| Mode::Semaphore { limit }),
        ],
        (ttl, min_hold, lock_delay) in (millis(100), millis(0), millis(0)),
        max_hold in option::of(millis(100)),
        (owner, granted_at, until) in any::<(String, Option<u64>, Option<u64>)>(),
        ([recallable, recalled, unfair, stopped], stop_by) in any::<([bool; 4], Option<u64>)>(),
        (machine, offset) in (any::<Option<u32>>(), option::of(0..i64::MAX)),
        handles in option::of(vec(digest().prop_map(|it| Tag::of(it, None)), 0..4)),
    ) -> Label {
        let terms = Terms { ttl, mode, max_hold, min_hold, lock_delay, guard, unfair };
        let owner = if unfair { String::new() } else { owner };
        Label {
            sidecar: sidecar.into(),
            place, proof, asked_at, terms, note, other_names, reentrant, ended, candidate,
            owner, granted_at, until, recallable, recalled, machine, offset, handles, stop_by,
            stopped,
        }
    }
}

fn record(key: impl Into<Key>, value: impl Into<Key>) -> Record {
    Record { key: key.into(), value: value.into(), created: 1, modified: 1, lease: 1 }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_handle_is_url_safe_and_reads_back(handle in handle()) {
        let text = handle.to_text();
        prop_assert!(text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)));
        prop_assert_eq!(text.parse(), Ok(handle));
    }

    #[test]
    fn a_handle_that_is_cut_or_altered_is_refused(
        handle in handle(), at: Index, with in "[A-Za-z0-9_-]",
    ) {
        let mut text = handle.to_text();
        let at = at.index(text.len());
        prop_assert!(text[..at].parse::<Handle>().is_err());
        prop_assume!(text[at..=at] != with);
        text.replace_range(at..=at, &with);
        prop_assert!(text.parse::<Handle>().is_err());
    }

    #[test]
    fn other_text_is_no_handle(text in prop_oneof![any::<String>(), "[hu]1_[A-Za-z0-9_-]{0,200}"]) {
        prop_assert!(text.parse::<Handle>().is_err());
    }

    #[test]
    fn a_proof_fits_one_secret_one_reentry_key_and_one_list_of_names(
        handle in handle(), other in digest(),
    ) {
        let fewer = handle.keys[1..].to_vec();
        let more = [&handle.keys[..], &[Key::from("p/\n/1f-0")]].concat();
        for forged in [
            Handle { secret: other, ..handle.clone() },
            Handle { reentry: Some(other), ..handle.clone() },
            Handle { keys: fewer, ..handle.clone() },
            Handle { keys: more, ..handle.clone() },
        ] {
            prop_assert_ne!(forged.proof(), handle.proof());
        }
    }

    #[test]
    fn a_label_reads_back_from_a_value_or_a_candidates_key(label in label(), proposal: Vec<u8>) {
        let key = Layout::key(b"p/a.b-c/", 0x1f, 3, label.candidate.then_some(&label));
        let value = if label.candidate { proposal.into() } else { label.to_value() };
        prop_assert_eq!(Label::of(&record(key, value)), Some(label));
    }

    #[test]
    fn another_clients_key_has_no_label_whatever_its_value(label in label(), lease: u64) {
        prop_assert_eq!(Label::of(&record(format!("p/a-b/{lease:x}"), label.to_value())), None);
    }

    #[test]
    fn other_bytes_are_no_label(suffix in vec(any::<u8>(), 0..40), value: Vec<u8>) {
        prop_assert_eq!(Label::of(&record([&b"p/a/1f-0"[..], &suffix].concat(), value)), None);
    }
}
