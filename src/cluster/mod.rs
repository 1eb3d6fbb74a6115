//! Kubernetes objects and catalogues, from a watch or a file, turned into [`model`](crate::model) values.

pub mod catalog;
mod problem;
pub mod table;
mod text;

pub use problem::{Origin, Problem};
