//! The promises, as pure functions of a history.

mod aftermath;
mod election;
mod examples;
mod fencing;
mod holder;
mod layers;
mod log;
mod queue;
mod restore;
mod run;

pub use self::{
    aftermath::STARVATION,
    examples::prove_that_checks_can_fail,
    run::{Hold, Run},
};
use crate::history::Micros;

type Check = fn(&Run) -> Vec<Finding>;
/// When something went wrong, and what.
type Finding = (Micros, String);

pub const CHECKS: [(&str, Check); 24] = [
    ("exclusion", queue::exclusion),
    ("order", queue::order),
    ("min_hold", queue::min_hold),
    ("lock_delay", queue::lock_delay),
    ("tokens", fencing::tokens),
    ("fencing", fencing::store),
    ("guard", fencing::guard),
    ("rise", restore::rise),
    ("revival", restore::revival),
    ("validity", holder::validity),
    ("notice", holder::notice),
    ("continuity", holder::continuity),
    ("answers", holder::answers),
    ("observers", election::observers),
    ("vacancy", election::vacancy),
    ("ownership", layers::ownership),
    ("balance", layers::balance),
    ("once", layers::once),
    ("completeness", log::completeness),
    ("truthfulness", log::truthfulness),
    ("starvation", aftermath::starvation),
    ("progress", aftermath::progress),
    ("orphans", aftermath::orphans),
    ("completion", aftermath::completion),
];

#[derive(Debug)]
pub struct Violation {
    pub check: &'static str,
    pub at: Micros,
    pub what: String,
}

/// Earliest first.
pub fn violations(run: &Run) -> Vec<Violation> {
    let mut violations = Vec::new();
    for (check, find) in CHECKS {
        violations.extend(find(run).into_iter().map(|(at, what)| Violation { check, at, what }));
    }
    violations.sort_by_key(|violation| violation.at);
    violations
}
