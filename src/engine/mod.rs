//! Tickets, queues, leases and deadlines. Events and the time go in, and effects come out.

mod call;
pub mod format;
mod scan;

pub use call::*;
pub use scan::Scan;

#[derive(Clone, Debug)]
pub struct Config {
    /// This sidecar's `--id`.
    pub id: String,
    pub layout: format::Layout,
    pub max_tickets: usize,
    pub max_waiters: usize,
    /// Keys in one page of a queue: [`PAGE_SIZE`], except in the simulation.
    pub page_size: usize,
}

pub const PAGE_SIZE: usize = 1024;
