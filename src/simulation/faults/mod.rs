//! Seeded runs of the engine in which its process, its watches, the API server and the cloud all fail, while people
//! edit the cluster. An observer that shares no code with the planners holds the engine to its promises.
//!
//! `TENON_FAULT_SEEDS=0..10000 cargo test --release --lib fault_seeds` runs more seeds than CI does. With a single
//! seed, it prints every event of that run.

mod aftermath;
mod controller;
mod dice;
mod log;
mod mishaps;
mod observer;
mod run;
mod sabotage;
mod scenario;
mod tests;
mod watches;
