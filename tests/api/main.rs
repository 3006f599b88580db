//! The edges of `sidelock serve`, through the real binary.

#[path = "../support/mod.rs"]
mod support;

mod bad_input;
mod calls;
mod elections;
mod elector;
mod grpc;
mod inspection;
mod json;
mod limits;
mod listeners;
mod openapi;
mod shutdown;
mod telemetry;
mod web;
