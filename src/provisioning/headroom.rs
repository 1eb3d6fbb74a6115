//! Room for the pods of CapacityBuffers, found once every real pod has had its turn.

use std::collections::BTreeMap;

use super::buyer::{Buyer, Order, PlannedNode};
use super::demand::Want;
use super::packing::Effort;
use super::pinning::Snag;
use super::refusal::Refusal;
use super::room::{Room, seat};
use crate::model::{Intent, ObjectKey, Owner, Pod, Snapshot, Symbol};
use crate::scheduling::{Host, Layout, Standing};

/// Where one buffer's chunks stand.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BufferRoom {
    /// The chunks that have room on a running node, each with that node's name.
    pub on_nodes: BTreeMap<ObjectKey, Symbol>,
    /// The chunks that no node can be bought for, and why the first cannot.
    pub refused: Vec<ObjectKey>,
    pub refusal: Option<Refusal>,
}

/// Places the `open` chunks, adding to `nodes` what must be bought for them. The result is by buffer.
pub fn keep<'a>(
    buyer: &mut Buyer<'a>,
    layout: &mut Layout<'a>,
    wants: &[Want<'_>],
    mut open: Vec<usize>,
    nodes: &mut Vec<PlannedNode>,
) -> BTreeMap<ObjectKey, BufferRoom> {
    let mut rooms = BTreeMap::<ObjectKey, BufferRoom>::new();
    if open.is_empty() {
        return rooms;
    }
    // A virtual node has room for anything, and would make every buffer do nothing.
    let usable = |host: &Host<'_>| host.standing != Standing::Closed && !host.is_virtual();
    let mut placed = seat(layout, wants, &mut open, usable);
    let mut room = Room::new(layout, usable);
    let mut failed: Vec<(usize, Snag)> = Vec::new();
    if awaits_replacements(layout.snapshot) {
        placed.extend(room.fill(layout, wants, &mut open));
    } else {
        let purchase = buyer.buy(layout, wants, open, &mut room, &Order::new(Effort::Full));
        placed.extend(purchase.placed);
        nodes.extend(purchase.nodes);
        failed = purchase.failed;
    }
    for placed in placed {
        let (pod, host) = (wants[placed.want].pod, &layout.hosts()[placed.host]);
        if matches!(host.standing, Standing::Open | Standing::Held) {
            rooms.entry(buffer_of(pod)).or_default().on_nodes.insert(pod.key.clone(), host.name.clone());
        } else if let Some(node) = nodes.iter_mut().find(|node| node.host == placed.host) {
            node.members.push((placed.want, placed.kind));
        }
    }
    for (want, snag) in failed {
        let room = rooms.entry(buffer_of(wants[want].pod)).or_default();
        room.refused.push(wants[want].pod.key.clone());
        room.refusal.get_or_insert_with(|| buyer.diagnose(layout, wants[want].plain(), &snag));
    }
    rooms
}

fn buffer_of(pod: &Pod) -> ObjectKey {
    let name = if let Owner::Buffer(name) = &pod.owner { name } else { &pod.key.name };
    ObjectKey::new(pod.key.namespace.clone(), name.clone())
}

/// Whether a move has closed its nodes and not yet created their replacements, which may hold chunks. To buy for
/// those chunks now would buy twice.
fn awaits_replacements(snapshot: &Snapshot) -> bool {
    let chosen = snapshot.claims().values().filter(|claim| claim.is_leaving() && claim.deleted.is_none());
    let mut replacements =
        chosen.filter_map(|claim| claim.annotations.read::<Intent>()).flat_map(|intent| intent.replacements);
    replacements.any(|name| !snapshot.claims().contains_key(&name))
}
