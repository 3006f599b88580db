//! The edges of `sidelock serve`, through the real binary.

#[path = "../support/mod.rs"]
mod support;

mod authority;
mod bad_input;
mod calls;
mod crowds;
mod elections;
mod elector;
mod grpc;
mod inspection;
mod json;
mod limits;
mod listeners;
mod logs;
mod openapi;
mod sessions;
mod shutdown;
mod specs;
mod streams;
mod telemetry;
mod traces;
mod web;
mod wire;
