//! The custom resources that Tenon serves, and the Kubernetes value formats that they share with core objects.

pub mod duration;
pub mod install;
pub mod quantity;
pub mod requirement;
pub mod taint;
pub mod time;
