//! The parsers of what sidelock stores, and the promise that later releases read it.

mod history;
mod labels;
mod offsets;
mod parsers;
#[path = "../support/mod.rs"]
mod support;
mod unfair;
mod version_1;
