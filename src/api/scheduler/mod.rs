//! kube-scheduler's configuration, as a file or inside AKS's SchedulerConfiguration, read into profiles.

mod arguments;
mod config;
mod object;
mod plugins;
#[cfg(test)]
mod tests;

pub use object::{DEFINITION, LAST_GOOD, NAME, config_of, read, read_file};
