//! The rewriter of `:authority`, on written and on random connections.

#[path = "../../fuzz/authority_check.rs"]
mod authority_check;

use authority_check::{OPENING, check, frame, requests, rewrite};
use fastrand::Rng;
use sidelock::internals::AnyAuthority;

const DATA: u8 = 0x0;
const HEADERS: u8 = 0x1;
const CONTINUATION: u8 = 0x9;
const END_HEADERS: u8 = 0x4;
const PADDED: u8 = 0x8;
const PRIORITY: u8 = 0x20;

/// `authority` is a string literal of six bytes, with its length.
fn written(authority: &[u8]) -> Vec<u8> {
    let lookalike = b"\x41\x06/tmp/s";
    let long_value = [&b"\x0f\x10\x7f\x01"[..], &[0x41; 128]].concat();
    let by_name = [b"\x3f\xe1\x1f\x40\x0a:authority", authority, b"\x00\x0a:authoritx\x01/"];
    [
        OPENING.to_vec(),
        frame(HEADERS, 0, 1, &[&long_value[..], b"\x83\x41", authority].concat()),
        frame(DATA, 0, 1, lookalike),
        frame(HEADERS, 0, 1, &by_name.concat()),
        frame(HEADERS, PADDED | PRIORITY, 1, &[b"\x02AAAAA\x01", &authority[..3], b"AA"].concat()),
        frame(CONTINUATION, 0, 1, &[&authority[3..], b"\x44\x02/a"].concat()),
    ]
    .concat()
}

/// Valid requests, each coded and framed in a way of its own, with authorities out of `letters`.
fn random(seed: u64, letters: &[u8]) -> Vec<u8> {
    let (mut random, mut sent) = (Rng::with_seed(seed), OPENING.to_vec());
    for stream in [1, 3, 5] {
        let names: [&[u8]; 5] =
            [b"\x41", b"\x01", b"\x11", b"\x40\x0a:authority", b"\x00\x0a:authority"];
        let mut block = [b"\x83\x86\x84", random.choice(names).unwrap()].concat();
        block.extend(string(&mut random, letters));
        for _ in 0..random.usize(..4) {
            let names: [&[u8]; 4] = [b"\x7a", b"\x0f\x10", b"\x40\x0aaauthority", b"\x10\x01a"];
            block.extend(random.choice(names).unwrap());
            // These letters are also the codes that start an authority.
            block.extend(string(&mut random, b"A@:/"));
        }
        let (first, rest) = block.split_at(random.usize(..block.len()));
        let (flags, padding) = (random.u8(..) & (PADDED | PRIORITY), random.u8(..4));
        let only_if = |flag, bytes: Vec<u8>| if flags & flag == 0 { Vec::new() } else { bytes };
        let payload = [
            only_if(PADDED, vec![padding]),
            only_if(PRIORITY, b"\0\0\0AA".to_vec()),
            first.to_vec(),
            only_if(PADDED, vec![0; padding.into()]),
        ];
        sent.extend(frame(HEADERS, flags, stream, &payload.concat()));
        sent.extend(frame(CONTINUATION, END_HEADERS, stream, rest));
        sent.extend(frame(DATA, 0, stream, b"\x41\x01a"));
    }
    sent
}

/// Some are long enough for a length of two bytes.
fn string(random: &mut Rng, letters: &[u8]) -> Vec<u8> {
    let length = random.u8(1..160);
    let mut string = if length < 0x7f { vec![length] } else { vec![0x7f, length - 0x7f] };
    string.extend((0..length).map(|_| letters[usize::from(random.u8(..)) % letters.len()]));
    string
}

#[test]
fn only_the_authority_changes_however_it_is_coded_and_split() {
    for sent in [written(b"\x06/tmp/s"), written(b"\x86\x61\x34\xd6\xc2\x1d\x7f")] {
        for split in 0..sent.len() {
            assert_eq!(rewrite(&sent, split), written(b"\x06xxxxxx"));
        }
    }
}

#[test]
fn http1_is_left_alone() {
    let mut sent = written(b"\x06/tmp/s");
    sent[..4].copy_from_slice(b"POST");
    assert_eq!(rewrite(&sent, 0), sent);
}

#[test]
fn h2_reads_a_rewritten_path_as_a_host_and_damage_changes_nothing_else() {
    for seed in 0..200 {
        println!("seed {seed}");
        let (with_path, mut with_host) = (random(seed, b"/%a"), random(seed, b"abc"));
        let mut random = Rng::with_seed(seed);

        let expected = requests(&with_host).expect("the requests are valid");
        assert_eq!(expected.len(), 3);
        let split = random.usize(..with_path.len());
        assert_eq!(requests(&rewrite(&with_path, split)), Some(expected));

        for _ in 0..4 {
            let at = random.usize(OPENING.len()..with_host.len());
            with_host[at] ^= 1 << random.u8(..8);
            check(&with_host, split);
        }
    }
}
