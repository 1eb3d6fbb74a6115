//! `tenon explain`: why a pod or a node is as it is, and what would change that.

mod command;
mod node;
mod pod;

pub use command::ExplainArgs;
