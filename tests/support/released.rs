//! The binary of the last release.

use std::{
    process::{Command, Stdio},
    sync::LazyLock,
};

/// The first call may have to build it, and blocks until then.
pub fn released_sidelock() -> &'static str {
    static PATH: LazyLock<String> = LazyLock::new(|| {
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/released"));
        let output = script.arg("path").stderr(Stdio::inherit()).output().unwrap();
        assert!(output.status.success(), "scripts/released found no binary");
        String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
    });
    &PATH
}
