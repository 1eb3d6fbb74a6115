//! Tests that drive the `tenon` binary with files, and need no cluster.

mod buffers;
mod check;
mod files;
mod harness;
mod overlays;
mod plan;
mod snapshot;
mod usage;
