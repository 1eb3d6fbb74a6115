//! `tenon simulate`: its flags, the trace CSV, and the results as a table, as JSON and as a page.

mod command;
mod configuration;
mod page;
mod summary;
mod trace;

pub use command::SimulateArgs;
