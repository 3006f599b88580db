//! The gRPC and HTTP edges: parse, call, map errors.
