//! The cordon that keeps the scheduler off a new node until the pods that it was bought for are bound to it.

use super::turn::Turn;
use crate::model::{Claim, Hold, Replaces, Seats, Steering, Taint};

impl Turn<'_> {
    /// A move's replacement is not held: its pods do not exist until the old ones are evicted.
    pub fn begin_hold(&mut self) {
        let records = &self.claim.annotations;
        let wanted = self.orders.steering == Steering::Bind && records.has::<Seats>() && !records.has::<Replaces>();
        // A cordon that is there already is someone else's, and marking it would get it lifted.
        if let Some(node) = self.node.as_mut().filter(|node| wanted && !node.cordoned) {
            node.cordoned = true;
            node.annotations.write(&Hold { until: self.now + self.policy.hold });
        }
    }

    pub fn tend_hold(&mut self) {
        let Some(stored) = self.stored_node.filter(|node| node.annotations.has::<Hold>()) else { return };
        let until = stored.annotations.read::<Hold>().map_or(self.now, |hold| hold.until);
        let registered = self.claim.status.conditions.true_since(Claim::REGISTERED).unwrap_or(self.now);
        let may_last = self.now < registered + self.policy.longest_hold;
        // The scheduler would hand out the room that pods on their way to the node are counting on.
        let binding = self.orders.bindings_unconfirmed && may_last;
        let over = self.reached(until) || self.progress.steered;
        if (over && !binding) || !stored.cordoned || self.orders.steering == Steering::Off {
            return self.end_hold();
        }
        if (binding || (may_last && !self.stored.is_initialized()))
            && self.reached(until - self.policy.hold / 2)
            && let Some(node) = &mut self.node
        {
            node.annotations.write(&Hold { until: self.now + self.policy.hold });
        }
    }

    pub fn end_hold(&mut self) {
        let Some(node) = self.node.as_mut().filter(|node| node.annotations.has::<Hold>()) else { return };
        node.annotations.erase::<Hold>();
        node.cordoned = false;
        // Kubernetes would take off the cordon's taint a moment later, and a plan made then would see no room.
        self.set_taint(Taint::cordon(), false);
    }
}
