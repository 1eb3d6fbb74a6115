//! Which nodes a static pool gives up when it has more than its replicas.

use crate::model::{Claim, Intent, Replaces, Settings, Snapshot, Symbol, Time, keys};

/// The claims to delete: the unlaunched first, then those with fewest pods, and the protected last.
pub fn surplus_claims(snapshot: &Snapshot, settings: &Settings, now: Time) -> Vec<Symbol> {
    let mut surplus = Vec::new();
    for pool in snapshot.pools.values().filter(|pool| settings.gates.static_capacity && pool.fault.is_none()) {
        let Some(replicas) = pool.replicas else { continue };
        let mut claims: Vec<&Claim> = snapshot
            .claims()
            .values()
            .map(|claim| &**claim)
            .filter(|claim| {
                claim.pool() == Some(&pool.name) && !claim.is_leaving() && !has_lost_its_move(snapshot, claim)
            })
            .collect();
        let extra = claims.len().saturating_sub(replicas as usize);
        claims.sort_by_cached_key(|claim| {
            let node = snapshot.node_of(claim);
            let pods = node.map_or(&[][..], |node| snapshot.pods_on(&node.name));
            let protected = node.is_some_and(|node| node.annotations.protects(keys::DO_NOT_DISRUPT))
                || pods.iter().any(|pod| pod.is_protected(now));
            let awaited = !claim.is_initialized() && claim.annotations.has::<Replaces>();
            (
                protected,
                awaited,
                claim.is_launched(),
                claim.is_initialized(),
                pods.iter().filter(|pod| pod.is_movable()).count(),
            )
        });
        surplus.extend(claims.into_iter().take(extra).map(|claim| claim.name.clone()));
    }
    surplus
}

/// A replacement that has not come up is withdrawn once its move is over. To count it until it has gone would cost the
/// pool a node that was to stay.
fn has_lost_its_move(snapshot: &Snapshot, claim: &Claim) -> bool {
    let Some(replaces) = claim.annotations.read::<Replaces>().filter(|_| !claim.is_initialized()) else { return false };
    let is_moved = |old: &Claim| {
        old.is_leaving() && old.annotations.read::<Intent>().is_some_and(|own| own.id == replaces.move_id)
    };
    !replaces.claims.iter().filter_map(|name| snapshot.claims().get(name)).any(|old| is_moved(old))
}
