//! Tests that drive the `tenon` binary with files, and need no cluster.

mod check;
mod files;
mod harness;
mod plan;
mod snapshot;
mod usage;
