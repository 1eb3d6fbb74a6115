//! Can this pod go there, and where would kube-scheduler put it.
//!
//! A [`Layout`] is a scratch copy of the cluster on which planners try pods and nodes out, and take them back.

mod daemons;
mod estimate;
mod filter;
mod host;
mod kind;
mod layout;
mod rulebook;
mod score;
mod topology;
mod vicinity;
mod volumes;

pub use daemons::{Daemon, daemons};
pub use estimate::Estimates;
pub use filter::Misfit;
pub use host::{Host, HostId, Standing};
pub use kind::{Kind, KindId, Rules};
pub use layout::{Layout, Reach};
pub use score::sample_size;
pub use topology::{DomainId, HOST_KEY, KeyId, TallyId};
pub use volumes::VolumeFault;
