//! The report: one HTML page that needs no script and no other file.

mod axis;
mod document;
mod markup;
mod plot;

pub use document::{COLOURS, Page};
