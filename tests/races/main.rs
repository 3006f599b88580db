//! Races as scripts that a person can read. README.md, beside this file, lists the commands.

mod callers;
mod commands;
mod etcd;
mod expectations;
mod line;
mod network;
mod sidecar;
mod transcript;
mod world;

use std::{
    env, fs,
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
};

use anyhow::{Context, Result, anyhow, ensure};

use world::World;

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/races/scripts");
/// Sets a command's effects apart from the commands.
const INDENT: &str = "    ";

#[test]
fn every_script_plays_as_written() {
    let wanted = env::var("RACE").unwrap_or_default();
    let mut paths: Vec<_> = fs::read_dir(SCRIPTS).unwrap().map(|it| it.unwrap().path()).collect();
    paths.retain(|path| path.file_name().unwrap().to_string_lossy().contains(&wanted));
    paths.sort();
    assert!(!paths.is_empty(), "no script has {wanted:?} in its name");

    let mut failed = Vec::new();
    for path in &paths {
        if let Err(error) = check(path) {
            let name = path.file_name().unwrap().to_string_lossy();
            println!("--- {name}\n{error:#}\n");
            failed.push(name);
        }
    }
    assert!(failed.is_empty(), "scripts failed: {}", failed.join(" "));
}

#[test]
fn a_script_that_shows_nothing_or_something_false_fails() {
    let cases = [
        ("expect a waiting", "a is not waiting"),
        ("expect a busy", "a was last told"),
        ("expect keys none", "the keys are: a"),
        ("expect output hands off", "did not print"),
        ("deliver s1 writes", "nothing of that kind"),
        ("lock b s1 x tll=2s", "tll=2s"),
        ("lock b s2 x", "no sidecar"),
    ];
    for (command, complaint) in cases {
        let error = play(&format!("start s1\nlock a s1 x\n{command}")).unwrap_err();
        assert!(error.root_cause().to_string().contains(complaint), "{command}: {error:#}");
    }
}

fn check(path: &Path) -> Result<()> {
    let written = fs::read_to_string(path)?;
    ensure!(written.starts_with("# "), "open with a comment that says what it shows");
    ensure!(written.contains("\nexpect "), "say what must hold, with `expect`");
    let played = play(&written)?;
    if env::var_os("REWRITE").is_some() {
        return Ok(fs::write(path, played)?);
    }
    let same = written.lines().zip(played.lines()).take_while(|(was, is)| was == is).count();
    let excerpt = |text: &str| text.lines().skip(same).take(6).collect::<Vec<_>>().join("\n");
    ensure!(
        written == played,
        "its expectations hold, but the effects differ from line {}. The file has:\n{}\n\n\
         The engine did:\n{}\n\nIf that is right, run: REWRITE=1 cargo test --test races",
        same + 1,
        excerpt(&written),
        excerpt(&played),
    );
    Ok(())
}

/// The script, with the effects that its commands have now.
fn play(script: &str) -> Result<String> {
    let (mut world, mut played) = (World::new(), String::new());
    for (index, line) in script.lines().enumerate().filter(|(_, line)| !line.starts_with(INDENT)) {
        played += &format!("{line}\n");
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| world.run(line)));
        played.extend(world.transcript.take().iter().map(|effect| format!("{INDENT}{effect}\n")));
        outcome
            .unwrap_or_else(|_| Err(anyhow!("it panicked")))
            .with_context(|| format!("{played}\nline {}", index + 1))?;
    }
    Ok(played)
}
