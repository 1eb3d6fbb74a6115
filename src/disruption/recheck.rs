//! Whether a move that is under way may still evict anything.

use super::budget::{Restraint, Usage};
use super::candidate::{Candidate, Context};
use super::obstacle::Obstacle;
use super::relocation::restore_launches;
use super::replay::{Arrival, Holes};
use super::{drift, expiry, repair};
use crate::model::{ObjectKey, Pod, Reason, Settings, Snapshot, Symbol, Time};
use crate::provisioning::{Buyer, Need, Placed, Room, needs, prepare, seat};
use crate::scheduling::{Host, Reach, Standing};

/// The first thing that has come in the way of removing the claims since their move was planned.
pub fn recheck(
    snapshot: &Snapshot,
    settings: &Settings,
    now: Time,
    reason: Reason,
    claims: &[Symbol],
) -> Result<(), Obstacle> {
    let context = Context::new(snapshot, settings, now);

    let mut nodes = Vec::new();
    for claim in claims.iter().filter_map(|name| snapshot.claims().get(name)) {
        let Some(node) = snapshot.node_of(claim) else { continue };
        let candidate = Candidate::new(&context, claim, node)?;
        // A disruption budget that other evictions have spent for the moment only paces the drain.
        let is_evicted = |key: &ObjectKey| snapshot.pods().get(key).is_some_and(|pod| pod.is_drainable());
        let passing = |obstacle: &Obstacle| match obstacle {
            Obstacle::Pdb { pod, block } => !block.is_permanent() && is_evicted(pod),
            _ => false,
        };
        let protection = candidate.protections(&context, reason).into_iter().find(|obstacle| !passing(obstacle));
        // The move's own nodes use the budget, so only one that would not let even a lone node go stops it.
        let closed = || Restraint::of(candidate.pool, &Usage { total: 1, ..Usage::default() }, reason, now);
        protection
            .or_else(|| lapsed(&context, &candidate, reason))
            .or_else(|| closed().map(Obstacle::Budget))
            .map_or(Ok(()), Err)?;
        nodes.push(&node.name);
    }
    if reason == Reason::Underutilized { still_fit(&context, &nodes) } else { Ok(()) }
}

fn lapsed(context: &Context<'_>, candidate: &Candidate<'_>, reason: Reason) -> Option<Obstacle> {
    let Context { snapshot, settings, now, .. } = *context;
    let Candidate { claim, pool, pods, .. } = candidate;
    let holds = match reason {
        Reason::Empty => {
            return pods.first().map(|pod| Obstacle::NotEmpty(pod.key.clone())).or_else(|| candidate.policy_bar());
        }
        Reason::Underutilized => return candidate.policy_bar(),
        Reason::Drifted => drift::detect(snapshot, settings, claim, now).is_some(),
        Reason::Expired => {
            expiry::deadline(claim).is_some() || expiry::graceful_at(pool, claim).is_some_and(|due| due <= now)
        }
        Reason::Unhealthy => {
            repair::survey(snapshot, settings, now).get(&claim.name).is_some_and(|ailment| ailment.hindrance.is_none())
        }
    };
    (!holds).then_some(Obstacle::NoLongerDue(reason))
}

/// Whether the nodes' pods have room once the pending ones have taken theirs. Either Tenon's order of filling or the
/// scheduler's will do: the move was planned by both, and one of them failing must not undo it again and again.
fn still_fit(context: &Context<'_>, nodes: &[&Symbol]) -> Result<(), Obstacle> {
    let Context { snapshot, settings, now, .. } = *context;
    let is_own = |pod: &Pod| pod.node.as_ref().is_some_and(|node| nodes.contains(&node));
    let mut pods = needs(snapshot, now);
    pods.retain(|(pod, need)| {
        pod.class.priority >= settings.priority_cutoff && (*need == Need::Pending || is_own(pod))
    });
    let (mut layout, wants) = prepare(snapshot, settings, Reach::Vicinity, pods);
    let mut buyer = Buyer::new(&mut layout, &wants, settings, now);
    let (mut own, mut pending): (Vec<usize>, Vec<usize>) = (0..wants.len()).partition(|want| is_own(wants[*want].pod));
    let usable = |host: &Host<'_>| host.standing != Standing::Closed && !host.is_virtual();
    seat(&mut layout, &wants, &mut pending, usable);
    Room::new(&layout, |host| host.standing == Standing::Open).fill(&mut layout, &wants, &mut pending);
    restore_launches(snapshot, &mut buyer, &mut layout);

    let start = layout.checkpoint();
    let evicted = own.iter().map(|&want| Placed { want, kind: wants[want].plain(), host: 0 }).collect();
    let (_, stranded) = Holes::new(&layout).replay(&mut layout, evicted, Arrival::LargestFirst, settings.seed);
    layout.rewind(start);
    if !stranded.is_empty() {
        seat(&mut layout, &wants, &mut own, usable);
        Room::new(&layout, usable).fill(&mut layout, &wants, &mut own);
    }
    stranded
        .first()
        .and(own.first())
        .map_or(Ok(()), |want| Err(Obstacle::NoRoom { pod: wants[*want].pod.key.clone(), refusal: None }))
}
