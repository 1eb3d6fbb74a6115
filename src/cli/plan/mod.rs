//! `tenon plan`: what the controller would start now.

mod command;
mod edit;
mod report;
mod text;

pub use command::PlanArgs;
pub use report::{FORMAT_VERSION, LaunchRow, MoveRow, Report};
