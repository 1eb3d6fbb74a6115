//! Tests that drive the `tenon` binary with files, and need no cluster.

mod harness;
mod usage;
