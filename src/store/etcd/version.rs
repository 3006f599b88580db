//! Which etcd releases have known lease or watch bugs.

/// For each series: the first patch without the bug, and the bug. The worst come first.
const BUGS: [([u32; 3], &str); 4] = [
    ([31, 13, 0], "a stalled leader can revoke leases that were renewed"),
    ([36, 18, 0], "a watch can miss a delete at a compaction"),
    ([38, 23, 5], "a revoked lease can be renewed"),
    ([42, 28, 9], "a read can be stale after etcd was paused"),
];
const FIRST_MINOR: u32 = 4;

pub const UPGRADE: &str = "upgrade etcd to at least 3.4.42, 3.5.28 or 3.6.9";

/// What is wrong with this version, if anything.
pub fn known_bugs(version: &str) -> Option<String> {
    let mut numbers = version.split(['.', '-', '+']).map(|part| part.parse::<u32>().ok());
    let (3, minor, patch) = (numbers.next()??, numbers.next()??, numbers.next()??) else {
        return None;
    };
    let Some(series) = minor.checked_sub(FIRST_MINOR) else {
        return Some(format!("etcd {version} is too old to be supported"));
    };
    let unfixed = |fixed_in: &[u32; 3]| fixed_in.get(series as usize).is_some_and(|at| patch < *at);
    let bugs: Vec<&str> = BUGS.iter().filter(|(at, _)| unfixed(at)).map(|(_, bug)| *bug).collect();
    (!bugs.is_empty()).then(|| format!("etcd {version} has known bugs: {}", bugs.join("; ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_versions_before_the_fixes_have_known_bugs() {
        for version in ["3.3.27", "3.4.23", "3.4.41", "3.5.27", "3.6.0-rc.1", "3.6.8"] {
            assert!(known_bugs(version).is_some_and(|bugs| bugs.contains(version)), "{version}");
        }
        for version in ["3.4.42", "3.5.28", "3.6.9", "3.7.0", "3.10.0", "4.0.0", "", "custom"] {
            assert_eq!(known_bugs(version), None);
        }
    }
}
