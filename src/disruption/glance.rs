//! Lets a pass that defers its search go by most nodes of a large fleet, with a look at little more than their claims.

use super::candidate::Context;
use super::expiry;
use crate::model::{Claim, Time};

pub enum Glance {
    /// Only a search could take the node, until it expires.
    InUse { expires: Option<Time> },
    /// It may be going, empty or due.
    Doubtful,
}

pub fn glance(context: &Context<'_>, claim: &Claim) -> Glance {
    let Context { snapshot, settings, now, .. } = *context;
    let expires = snapshot.pool_of(claim).and_then(|pool| expiry::graceful_at(pool, claim));
    let may_be_due = settings.gates.node_repair
        // Each claim's own turn marks its drift, and the mark brings another pass.
        || claim.status.conditions.is_true(Claim::DRIFTED)
        || expires.is_some_and(|time| time <= now)
        // A node with a deadline may have to go early, for the sake of the others.
        || expiry::deadline(claim).is_some();
    let has_pods = |node: &_| context.pods_to_move(node).next().is_some();
    let is_in_use = !may_be_due && !claim.is_leaving() && claim.status.node_name.as_deref().is_some_and(has_pods);
    if is_in_use { Glance::InUse { expires } } else { Glance::Doubtful }
}
