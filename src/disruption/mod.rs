//! Budgets, expiry, drift, repair and consolidation: which nodes may go, and what keeps the others.

pub mod budget;
pub mod drift;
pub mod expiry;
#[cfg(test)]
mod fleet;
pub mod protection;
pub mod repair;
