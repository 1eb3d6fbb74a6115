//! A local, real control plane whose machines are simulated.

mod control_plane;
mod credentials;
mod directory;
mod kubectl;
mod kubelet;
mod processes;
mod programs;
mod roles;
mod scheduler;
mod session;
mod usage;

pub use directory::Directory;
pub use kubectl::Kubectl;
pub use programs::{Program, Programs};
pub use session::{Options, Sandbox};
