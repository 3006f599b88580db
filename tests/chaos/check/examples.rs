//! Small histories that each check must reject, and near misses that all must accept.

use super::{CHECKS, Run, violations};
use crate::history::{
    Ask, CallId, Cut, Entry, Event, Layer, Logged, MILLISECOND, Mode, Outage, Record, Step, Stint,
    View, Way,
};

/// Times are in milliseconds. A call asks at 0 unless it says otherwise.
#[derive(Clone, Default)]
struct Story(Vec<Record>);

/// Returns how many bad histories were caught.
pub fn prove_that_checks_can_fail() -> usize {
    for (number, story) in good().into_iter().enumerate() {
        let found = violations(&Run::new(&story.finished().sorted()));
        assert!(found.is_empty(), "good history {number} was rejected: {found:?}");
    }
    let bad = bad();
    for (number, (check, story)) in bad.iter().enumerate() {
        let found = violations(&Run::new(&story.clone().sorted()));
        let is_caught = found.iter().any(|violation| violation.check == *check);
        assert!(is_caught, "bad history {number} got past the check of {check}: {found:?}");
    }
    for (name, _) in CHECKS {
        assert!(bad.iter().any(|(check, _)| *check == name), "no history breaks {name}");
    }
    bad.len()
}

fn good() -> Vec<Story> {
    let on_disconnect = Ask { release_on_disconnect: true, ..lock() };
    vec![
        first(lock()).hold(2, lock(), 20, 1100),
        first(lock()).step(200, 1, Step::Unlocking).hold(2, lock(), 20, 201),
        first(on_disconnect).step(200, 1, Step::Abandoned).hold(2, lock(), 20, 201),
        // A grant that arrives expired was never live.
        first(lock()).ask(0, 2, lock()).told(500, 2, 5, 90),
        first(mode(Mode::Shared)).hold(2, mode(Mode::Shared), 5, 200),
        first(mode(Mode::Semaphore(2))).hold(2, mode(Mode::Semaphore(2)), 20, 200),
        first(family(1)).ask(150, 2, family(1)).told(200, 2, 10, 1200),
        first(min_hold()).step(200, 1, Step::Unlocking).hold(2, lock(), 20, 2100),
        first(lock_delay()).step(200, 1, Step::Unlocking).hold(2, lock(), 20, 201),
        // A frozen sidecar gives notice late.
        first(lock()).hold(2, lock(), 20, 1400).step(5000, 1, lost()),
        first(lock()).hold(2, lock(), 20, 1100).wrote(1200, 2, true).wrote(1300, 1, false),
        first(candidate()).saw(5000, 10, 1).at(6000, observed(View::Vacant)),
        first(served()).logged(90, 1100, record(1, 10, "expired")).step(1200, 1, lost()),
        first(served()).logged(90, 1100, Logged::Summary { tokens: 10..=20 }),
        first(served()).logged(50, 300, gap("killed")),
        first(lock()).restored(None).later(2, lock(), 20, 6100),
        // The limits of a restore: a validity that outlasts it, and a key that came back.
        overlapped().wrote(6200, 2, true).wrote(6300, 1, false).step(6400, 1, lost()),
        retried_after(Some(50)).wrote(6200, 2, false),
        first(lock())
            .hold(2, lock(), 20, 1100)
            .restored_at(3000, Some(200))
            .told(8100, 1, 10, 9100),
        first(lasting()).restored(Some(200)).told(12_000, 1, 10, 19_000),
        unfair_after_a_restore(10),
        two_leaders()
            .restored_at(3000, Some(200))
            .saw(8100, 10, 1)
            .at(8200, observed(View::Vacant)),
        // The released sidecar, or another client.
        first(lock()).later(2, low(), 5, 1100).wrote(1200, 2, false),
        first(low()).restored(None).later(2, low(), 10, 6100),
        worked().stint(4, 0, 20, 200).stint(4, 1, 5, 150).stint(8, 7, 30, 300),
        first(lock()).at(0, settled(&[&[0, 3], &[1], &[2]])),
        done().at(50, ran(5, true)).at(300, Event::Layer(Layer::Done { job: 0, by: 10 })),
        done().restored(None).at(6100, ran(20, true)),
    ]
}

fn bad() -> Vec<(&'static str, Story)> {
    let permit = || mode(Mode::Semaphore(2));
    let guarded = |sent, applied| Step::Guarded { sent: sent * MILLISECOND, applied };
    let unwarned = |since| Step::Unwarned { since: since * MILLISECOND };
    let max_hold = Ask { max_hold: Some(1200 * MILLISECOND), ..lock() };
    let unlocked = |ask| first(ask).step(200, 1, Step::Unlocking);
    let succeeded = || first(lock()).hold(2, lock(), 20, 1110);
    let waiter = || Story::default().ask(0, 1, lock());
    vec![
        ("exclusion", first(lock()).hold(2, lock(), 20, 1099)),
        ("exclusion", succeeded().told(900, 1, 10, 1900)),
        ("exclusion", first(lock()).step(200, 1, Step::Abandoned).hold(2, lock(), 20, 300)),
        ("exclusion", first(mode(Mode::Shared)).hold(2, lock(), 20, 200)),
        ("exclusion", first(lock()).hold(2, mode(Mode::Shared), 20, 200)),
        ("exclusion", first(permit()).hold(2, permit(), 20, 200).hold(3, permit(), 30, 300)),
        ("exclusion", first(permit()).hold(2, mode(Mode::Semaphore(3)), 20, 200)),
        ("exclusion", first(family(1)).hold(2, family(1), 20, 200)),
        ("exclusion", first(family(1)).hold(2, family(2), 10, 200)),
        ("exclusion", first(names(&["b", "a"])).hold(2, names(&["c", "a"]), 20, 200)),
        ("exclusion", first(lock()).at(300, Event::StaleRevocations).hold(2, lock(), 20, 400)),
        ("order", unlocked(lock()).hold(2, lock(), 5, 300)),
        ("order", unlocked(mode(Mode::Shared)).hold(2, lock(), 5, 300)),
        ("min_hold", unlocked(min_hold()).hold(2, lock(), 20, 2000)),
        ("lock_delay", first(lock_delay()).hold(2, lock(), 20, 3000)),
        ("tokens", first(lock()).told(200, 1, 11, 1200)),
        ("tokens", first(lock()).hold(2, lock(), 10, 1200)),
        (
            "tokens",
            first(lock()).ask(150, 2, Ask { unfair: true, ..lock() }).told(1200, 2, 5, 2200),
        ),
        ("tokens", first(permit()).ask(150, 2, permit()).told(200, 2, 5, 1200)),
        (
            "tokens",
            waiter()
                .step(10, 1, Step::Queued)
                .ask(20, 2, lock())
                .told(30, 2, 10, 40)
                .told(50, 1, 20, 60),
        ),
        ("fencing", first(lock()).wrote(200, 1, false)),
        ("fencing", succeeded().wrote(1200, 2, true).wrote(1300, 1, true)),
        ("guard", first(lock()).step(300, 1, guarded(200, false))),
        ("guard", succeeded().step(1300, 1, guarded(1200, true))),
        ("rise", first(lock()).restored(None).later(2, lock(), 10, 6100)),
        ("rise", first(lock()).restored(Some(200)).later(2, lock(), 5, 6100)),
        ("rise", first(lock()).ask(0, 2, lock()).restored(Some(50)).told(6100, 2, 5, 7100)),
        ("rise", retried_after(None)),
        ("rise", first(lock()).restored(None).later(2, lock(), 1 << 53, 6100)),
        ("revival", first(lock()).restored(None).told(6100, 1, 10, 7100)),
        ("revival", first(lasting()).restored(None).told(12_000, 1, 10, 19_000)),
        ("revival", unfair_after_a_restore(20)),
        (
            "exclusion",
            first(lasting()).restored(Some(200)).told(12_000, 1, 10, 19_000).later(
                2,
                lock(),
                20,
                12_100,
            ),
        ),
        ("exclusion", overlapped().later(3, lock(), 30, 6200)),
        ("exclusion", first(lock()).later(2, low(), 5, 200)),
        ("fencing", overlapped().wrote(6200, 2, true).wrote(6300, 1, true)),
        ("fencing", overlapped().wrote(6200, 2, false)),
        ("continuity", overlapped().step(6200, 2, lost())),
        ("observers", two_leaders().restored_at(3000, None).saw(8100, 10, 1)),
        ("tokens", first(low()).later(2, low(), 5, 1200)),
        (
            "order",
            waiter().step(10, 1, Step::Queued).later(2, low(), 5, 100).told(1200, 1, 10, 2200),
        ),
        ("validity", first(lock()).told(200, 1, 10, 1300)),
        ("validity", first(max_hold).told(500, 1, 10, 1500)),
        ("notice", succeeded().step(1200, 1, unwarned(1150))),
        ("notice", first(lock()).step(1400, 1, unwarned(1350))),
        ("continuity", first(lock()).step(500, 1, lost())),
        ("continuity", unlocked(lock()).step(300, 1, Step::Unlocked { was_held: false })),
        ("answers", waiter().step(10, 1, Step::Surprised { error: "HANDLE".into() })),
        ("observers", first(candidate()).saw(200, 10, 7)),
        ("observers", first(candidate()).saw(200, 5, 1)),
        ("observers", first(candidate()).ask(0, 2, candidate()).saw(200, 20, 2)),
        ("observers", first(candidate()).ask(0, 2, candidate()).saw(1200, 20, 2).saw(1300, 10, 1)),
        ("vacancy", first(candidate()).saw(200, 10, 1).finished()),
        ("ownership", worked().stint(4, 0, 20, 199)),
        ("ownership", worked().stint(8, 4, 20, 199)),
        ("ownership", worked().stint(4, 0, 5, 200)),
        ("balance", first(lock()).at(0, settled(&[&[0, 1, 2], &[3]]))),
        ("balance", first(lock()).at(0, settled(&[&[0, 1], &[1, 2]]))),
        ("once", done().at(300, ran(20, false))),
        ("once", done().at(50, ran(5, true)).at(300, Event::Layer(Layer::Done { job: 0, by: 5 }))),
        (
            "once",
            first(lock())
                .at(100, ran(10, false))
                .at(200, Event::Layer(Layer::Done { job: 0, by: 10 })),
        ),
        ("completeness", first(served())),
        ("completeness", first(served()).logged(90, 1100, Logged::Summary { tokens: 11..=20 })),
        ("completeness", first(served()).logged(8200, 8300, gap("killed"))),
        ("completeness", first(served()).logged(50, 300, gap("missing"))),
        ("truthfulness", first(served()).logged(90, 1100, record(2, 10, "expired"))),
        (
            "truthfulness",
            first(served()).logged(90, 1100, Logged::Hold { owner: None, token: 10, ended: None }),
        ),
        ("truthfulness", first(served()).logged(90, 1100, record(1, 20, "expired"))),
        ("truthfulness", first(served()).logged(150, 1100, record(1, 10, "expired"))),
        ("truthfulness", first(served()).logged(90, 1000, record(1, 10, "expired"))),
        ("truthfulness", first(served()).logged(90, 1100, record(1, 10, "unlocked"))),
        (
            "truthfulness",
            first(served()).logged(90, 1100, record(1, 10, "max_hold")).step(1200, 1, lost()),
        ),
        ("starvation", waiter().step(10, 1, Step::Queued).at(100_000, Event::Calm)),
        ("progress", first(lock()).at(200, Event::Calm)),
        ("orphans", first(lock()).at(9000, Event::Finished { keys: vec!["a/1-0".into()] })),
        ("completion", first(lock())),
    ]
}

impl Story {
    fn at(mut self, time: i64, event: Event) -> Self {
        self.0.push(Record { at: time * MILLISECOND, event });
        self
    }

    fn step(self, time: i64, call: CallId, step: Step) -> Self {
        self.at(time, Event::Call { call, step })
    }

    fn ask(self, time: i64, call: CallId, ask: Ask) -> Self {
        self.step(time, call, Step::Asked(ask))
    }

    fn told(self, time: i64, call: CallId, token: i64, until: i64) -> Self {
        self.step(time, call, Step::Told { token, until: until * MILLISECOND })
    }

    /// Granted at `time`, for a second.
    fn hold(self, call: CallId, ask: Ask, token: i64, time: i64) -> Self {
        self.ask(0, call, ask).told(time, call, token, time + 1000)
    }

    /// As [`Self::hold`], but it asks only just before.
    fn later(self, call: CallId, ask: Ask, token: i64, time: i64) -> Self {
        self.ask(time - 1, call, ask).told(time, call, token, time + 1000)
    }

    /// etcd is down from 1000 to 6000. A snapshot has the tokens up to 10.
    fn restored(self, snapshot: Option<i64>) -> Self {
        self.restored_at(1000, snapshot)
    }

    fn restored_at(self, time: i64, snapshot: Option<i64>) -> Self {
        let (down, up) = (time * MILLISECOND, (time + 5000) * MILLISECOND);
        let snapshot = snapshot.map(|taken| Cut { time: taken * MILLISECOND, token: 10 });
        self.at(time + 5000, Event::Restored(Outage { snapshot, down, up }))
    }

    fn wrote(self, time: i64, call: CallId, accepted: bool) -> Self {
        self.step(time, call, Step::Wrote { name: "a".into(), accepted })
    }

    fn saw(self, time: i64, token: i64, call: CallId) -> Self {
        self.at(time, observed(View::Led { token, call: Some(call) }))
    }

    fn logged(self, start: i64, end: i64, logged: Logged) -> Self {
        let (start, end) = (start * MILLISECOND, end * MILLISECOND);
        self.at(9000, Event::Logged(Entry { name: "a".into(), sidecar: 0, start, end, logged }))
    }

    /// For 100 ms.
    fn stint(self, count: u32, number: u32, token: i64, time: i64) -> Self {
        let (from, to) = (time * MILLISECOND, (time + 100) * MILLISECOND);
        self.at(time + 100, Event::Layer(Layer::Worked(Stint { count, number, token, from, to })))
    }

    fn finished(self) -> Self {
        self.at(0, Event::Calm).at(9000, Event::Finished { keys: Vec::new() })
    }

    fn sorted(mut self) -> Vec<Record> {
        self.0.sort_by_key(|record| record.at);
        self.0
    }
}

/// Call 1 has token 10, and is valid from 100 to 1100.
fn first(ask: Ask) -> Story {
    Story::default().hold(1, ask, 10, 100)
}

/// Call 1 is valid until 7100, and after a wipe call 2 is granted at 6100.
fn overlapped() -> Story {
    first(lasting()).told(100, 1, 10, 7100).restored(None).later(2, lock(), 20, 6100)
}

/// Call 2 is granted after a restore, with a lower token than call 1 had.
fn retried_after(snapshot: Option<i64>) -> Story {
    let restored = first(lock()).ask(0, 2, lock()).restored(snapshot);
    restored.step(6050, 2, Step::Retried).told(6100, 2, 5, 7100)
}

/// Call 1 asks after the snapshot, and is renewed long after the restore.
fn unfair_after_a_restore(token: i64) -> Story {
    let granted = Story::default().hold(1, Ask { unfair: true, ..lasting() }, token, 100);
    granted.restored(Some(0)).told(12_000, 1, token, 19_000)
}

/// Partition 0 of 4 was worked on from 100 to 200, with token 10.
fn worked() -> Story {
    first(lock()).stint(4, 0, 10, 100)
}

fn settled(shares: &[&[u32]]) -> Event {
    let shares = shares.iter().map(|share| share.iter().copied().collect()).collect();
    Event::Layer(Layer::Settled { count: 4, shares })
}

/// Job 0 is done, by token 10.
fn done() -> Story {
    first(lock()).at(100, ran(10, true)).at(200, Event::Layer(Layer::Done { job: 0, by: 10 }))
}

fn ran(token: i64, succeeds: bool) -> Event {
    Event::Layer(Layer::Ran { job: 0, token, succeeds })
}

fn two_leaders() -> Story {
    first(candidate()).later(2, candidate(), 20, 1100).saw(1200, 20, 2)
}

fn lasting() -> Ask {
    Ask { ttl: 7000 * MILLISECOND, ..lock() }
}

fn low() -> Ask {
    Ask { has_low_token: true, ..lock() }
}

fn lock() -> Ask {
    names(&["a"])
}

/// Through a sidecar, whose log has to show it.
fn served() -> Ask {
    Ask { sidecar: Some(0), ..lock() }
}

fn record(owner: CallId, token: i64, ended: &str) -> Logged {
    Logged::Hold { owner: Some(owner), token, ended: Some(ended.into()) }
}

fn gap(reason: &str) -> Logged {
    Logged::Gap { reason: reason.into() }
}

fn names(names: &[&str]) -> Ask {
    let names = names.iter().map(ToString::to_string).collect();
    Ask { names, ttl: 1000 * MILLISECOND, ..Ask::default() }
}

fn mode(mode: Mode) -> Ask {
    Ask { mode, ..lock() }
}

fn family(family: u32) -> Ask {
    Ask { family: Some(family), ..lock() }
}

fn min_hold() -> Ask {
    Ask { min_hold: Some(2000 * MILLISECOND), ..lock() }
}

fn lock_delay() -> Ask {
    Ask { lock_delay: Some(2000 * MILLISECOND), ..lock() }
}

fn candidate() -> Ask {
    Ask { way: Way::Campaign, ..lock() }
}

fn lost() -> Step {
    Step::Lost { cause: "expired".into() }
}

fn observed(view: View) -> Event {
    Event::Observed { observer: 0, view }
}
