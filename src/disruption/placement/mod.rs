//! Finds where the pods of some nodes would go: free room on the others, and replacements for the rest.
//!
//! Within [`Relocator::attempt`], a move calls `vacate`, `fill_free_room`, `buy`, `verify` and `commit` in that order.

mod anchors;
mod apart;
mod replay;
mod strategy;
mod together;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

pub use self::replay::{ArrivalOrder, FreeRoom};
pub use self::strategy::{Failures, Split, Strategy};
use super::candidates::{Candidate, Context};
use super::obstacle::Obstacle;
use crate::model::{Intent, Launch, ObjectKey, PdbIndex, PodClass, Price, Resources, Shared, Snapshot, Symbol, Time};
use crate::provisioning::{
    Buyer, Markup, Need, Order, PendingPod, Placed, Purchase, Room, needs, place_nominated, prepare_parted,
};
use crate::scheduling::{Departure, Host, HostId, HostState, Layout, NodeScope, PodKindId};

/// Moves that run together compete for room, so each is replayed with the pods of those before it. This bounds
/// those pods times the hosts; in a large cluster they hardly meet.
const JOINT_REPLAY: usize = 40_000;

/// A layout with some nodes emptied, and their pods placed elsewhere.
pub struct Trial {
    placed: Vec<Placed>,
    pub purchase: Purchase,
}

pub struct Relocator<'a> {
    pub layout: Layout<'a>,
    pub buyer: Buyer<'a>,
    pub pending: Vec<PendingPod<'a>>,
    pub free_room: FreeRoom,
    /// By candidate: its host, and its pods' places among the pending pods.
    pub origins: Vec<(HostId, Vec<usize>)>,
    /// Hosts whose room moves count on, and hosts that no move should fill because they will go themselves.
    pub receiving: BTreeSet<HostId>,
    pub avoided: FixedBitSet,
    /// The terms of the trial in hand: it may put together replicas that wish to be apart, and it drains in turn.
    pub may_join: bool,
    pub in_turn: bool,
    /// The latest pods that moves have taken, where the layout has them.
    in_flight: VecDeque<Placed>,
    /// Every pod that the moves have taken.
    committed: Vec<Placed>,
    /// What nodes cost for sets of pods that have no rules between them. Many nodes of a fleet hold the same.
    quotes: FxHashMap<(Vec<Shared<PodClass>>, bool), Price>,
    pdbs: OnceCell<PdbIndex<'a>>,
    seed: u64,
    now: Time,
}

impl<'a> Relocator<'a> {
    /// Ready to move the pods of the candidates that `movable` accepts, with every pod that is already pending or on
    /// the move in its place.
    pub fn new(context: &Context<'a>, candidates: &[Candidate<'a>], movable: impl Fn(usize) -> bool) -> Self {
        let Context { snapshot, learned, settings, now, .. } = *context;
        let trials = candidates
            .iter()
            .enumerate()
            .filter(|(index, _)| movable(*index))
            .flat_map(|(_, candidate)| &candidate.pods);
        let arriving = snapshot.arriving_pods(now).map(|pod| (pod, Need::Moving));
        let pods =
            needs(snapshot, now).into_iter().chain(arriving).chain(trials.map(|pod| (*pod, Need::Trial))).collect();
        let (partings, anchors) = (apart::partings(snapshot, settings), anchors::anchors(snapshot));
        let (mut layout, pending) =
            prepare_parted(snapshot, learned, settings, NodeScope::Cluster, pods, partings, &anchors);
        layout.expect_departures(now);
        let mut buyer = Buyer::new(&mut layout, &pending, settings, now);
        restore_launches(snapshot, &mut buyer, &mut layout);
        let free_room = FreeRoom::new(&layout);

        let mut by_host = FxHashMap::<HostId, Vec<usize>>::default();
        let mut open = Vec::new();
        for (index, own) in pending.iter().enumerate() {
            match own.pod.node.as_ref().and_then(|node| layout.host_named(node)).filter(|_| own.need == Need::Trial) {
                Some(host) => by_host.entry(host).or_default().push(index),
                None => open.push(index),
            }
        }
        let origin = |candidate: &Candidate<'_>| {
            layout.host_named(&candidate.node.name).map(|host| (host, by_host.remove(&host).unwrap_or_default()))
        };
        let origins = candidates.iter().map(origin).map(Option::unwrap_or_default).collect();

        let usable = |host: &Host<'_>| host.state != HostState::Closed && !host.is_virtual();
        let mut placed = place_nominated(&mut layout, &pending, &mut open, usable);
        placed.extend(Room::new(&layout, usable).fill(&mut layout, &pending, &mut open));
        let (receiving, avoided, in_flight, quotes) = Default::default();
        let mut relocator = Self {
            layout,
            buyer,
            pending,
            free_room,
            origins,
            receiving,
            avoided,
            may_join: false,
            in_turn: false,
            in_flight,
            committed: Vec::new(),
            quotes,
            pdbs: OnceCell::new(),
            seed: settings.seed,
            now,
        };
        placed.retain(|placed| relocator.pending[placed.pod_id].need != Need::Pending);
        relocator.add_in_flight(placed);
        // Pods that some order strands as things stand would count against every move for as long as they wait.
        if relocator.verify(&Trial { placed: Vec::new(), purchase: Purchase::default() }).is_err() {
            relocator.in_flight.clear();
        }
        relocator
    }

    fn add_in_flight(&mut self, placed: Vec<Placed>) {
        self.receiving.extend(placed.iter().map(|placed| placed.host));
        self.in_flight.extend(placed);
        let surplus = self.in_flight.len().saturating_sub(JOINT_REPLAY / self.layout.hosts().len().max(1));
        for pod in self.in_flight.drain(..surplus) {
            self.free_room.take(pod.host, &self.layout.kind(pod.kind).class.requests);
        }
    }

    /// Runs a trial, and takes it back unless it succeeds and `keep` is set.
    pub fn attempt<T>(
        &mut self,
        keep: bool,
        trial: impl FnOnce(&mut Self) -> Result<T, Obstacle>,
    ) -> Result<T, Obstacle> {
        let (start, quotas) = (self.layout.checkpoint(), self.buyer.quotas.clone());
        let result = trial(self);
        if result.is_err() || !keep {
            self.layout.rewind(start);
            self.buyer.quotas = quotas;
        }
        result
    }

    pub fn pdbs(&self) -> &PdbIndex<'a> {
        self.pdbs.get_or_init(|| PdbIndex::new(self.layout.snapshot))
    }

    /// Whether some of the group's pods have hard spreads, and nothing would hold up its drains if their successors
    /// waited for the Nodes to go.
    pub fn may_wait_for_departure(&self, group: &[usize]) -> bool {
        let mut pod_ids = group.iter().flat_map(|candidate| &self.origins[*candidate].1);
        pod_ids.any(|pod_id| self.pending[*pod_id].pod.class.spreads.iter().any(|spread| spread.hard)) && {
            let hosts: Vec<HostId> = group.iter().map(|candidate| self.origins[*candidate].0).collect();
            self.layout.drains_without_successors(&hosts, self.pdbs(), self.now)
        }
    }

    /// Closes the group's nodes and lifts their pods, whose successors wait for the Nodes to go if they must and may.
    pub fn vacate(&mut self, group: &[usize]) -> Vec<Placed> {
        let waits = !self.in_turn && self.may_wait_for_departure(group);
        self.vacate_as(group, if waits { Departure::Imminent } else { Departure::Tainted })
    }

    /// Each pod keeps the strictest of its kinds that its node meets today, so that a move never gives up a preference
    /// that a launch would then pay for.
    pub fn vacate_as(&mut self, group: &[usize], departure: Departure) -> Vec<Placed> {
        let mut pods = Vec::new();
        for (host, pod_ids) in group.iter().map(|candidate| &self.origins[*candidate]) {
            for &pod_id in pod_ids {
                let own = &self.pending[pod_id];
                let met = |kind: &&PodKindId| {
                    own.kinds.len() == 1 || {
                        let start = self.layout.checkpoint();
                        self.layout.lift(own.pod);
                        let fits = self.layout.filter(**kind).fits(*host);
                        self.layout.rewind(start);
                        fits
                    }
                };
                pods.push(Placed {
                    pod_id,
                    kind: own.kinds.iter().filter(|_| !self.may_join).find(met).copied().unwrap_or(own.plain()),
                    host: *host,
                });
            }
        }
        for pod in &pods {
            self.layout.lift(self.pending[pod.pod_id].pod);
        }
        for host in group.iter().map(|candidate| self.origins[*candidate].0) {
            self.layout.set_state(host, HostState::Closed);
            self.layout.depart(host, departure);
        }
        let is_spread = |pod: &Placed| self.layout.host_spreads(pod.kind).next().is_some();
        if let (&[candidate], Departure::Tainted, true) = (group, departure, pods.iter().any(is_spread)) {
            let pdbs = self.pdbs.get_or_init(|| PdbIndex::new(self.layout.snapshot));
            self.layout.expect_gradual_drain(self.origins[candidate].0, pdbs, self.now);
        }
        pods.sort_by_key(|pod| pod.pod_id);
        pods
    }

    /// Puts some of the vacated pods in the room that there is. Returns those, and the rest.
    pub fn fill_free_room(&mut self, mut pods: Vec<Placed>, split: Split) -> (Vec<Placed>, Vec<Placed>) {
        let mut parted = together::sets(&self.layout, &pods);
        if parted.is_empty() {
            return self.fill_one_by_one(pods, split);
        }
        let has = |pods: &[Placed], pod: &Placed| pods.iter().any(|own| own.pod_id == pod.pod_id);
        let start = self.layout.checkpoint();
        let (placed, left) = self.fill_one_by_one(pods.clone(), split);
        parted.retain(|set| set.iter().any(|pod| has(&placed, pod)) && set.iter().any(|pod| has(&left, pod)));
        if parted.is_empty() {
            return (placed, left);
        }
        self.layout.rewind(start);
        let (mut placed, mut left) = (Vec::new(), Vec::new());
        for set in parted {
            pods.retain(|pod| !has(&set, pod));
            match if split == Split::FillAll { self.place_together(&set) } else { None } {
                Some(together) => placed.extend(together),
                None => left.extend(set),
            }
        }
        let (more_placed, more_left) = self.fill_free_room(pods, split);
        placed.extend(more_placed);
        left.extend(more_left);
        left.sort_by_key(|pod| pod.pod_id);
        (placed, left)
    }

    fn fill_one_by_one(&mut self, mut pods: Vec<Placed>, split: Split) -> (Vec<Placed>, Vec<Placed>) {
        match split {
            Split::BuyAll => (Vec::new(), pods),
            Split::AsScheduler => {
                let start = self.layout.checkpoint();
                let planned =
                    (0..self.layout.hosts().len()).filter(|host| self.layout.hosts()[*host].state != HostState::Open);
                let barred: Vec<HostId> = planned.chain(self.avoided.ones()).collect();
                for host in barred {
                    self.layout.set_state(host, HostState::Closed);
                }
                let (placed, left) =
                    self.free_room.replay(&mut self.layout, pods, ArrivalOrder::SmallestFirst, self.seed);
                self.layout.rewind(start);
                for placed in &placed {
                    self.layout.place(placed.kind, placed.host);
                }
                (placed, left)
            }
            Split::FillAll => {
                let mut placed = Vec::new();
                loop {
                    let before = pods.len();
                    pods.retain(|pod| {
                        let host = self.free_room.first(&self.layout, pod.kind, |host| !self.avoided.contains(host));
                        let Some(host) = host else { return true };
                        self.layout.place(pod.kind, host);
                        placed.push(Placed { host, ..*pod });
                        false
                    });
                    if pods.len() == before
                        || pods.iter().all(|pod| self.layout.kind(pod.kind).hard_counts().next().is_none())
                    {
                        return (placed, pods);
                    }
                }
            }
        }
    }

    /// Buys nodes for the pods that are left.
    pub fn buy(&mut self, placed: Vec<Placed>, left: &[Placed], order: &Order) -> Result<Trial, Obstacle> {
        self.buy_beside(Trial { placed, purchase: Purchase::default() }, Vec::new(), left, order)
    }

    /// The same, after a trial whose own nodes may take a pod once a spread has sent others elsewhere.
    pub fn buy_beside(
        &mut self,
        mut trial: Trial,
        placed: Vec<Placed>,
        left: &[Placed],
        order: &Order,
    ) -> Result<Trial, Obstacle> {
        trial.placed.extend(placed);
        if left.is_empty() {
            return Ok(trial);
        }
        let mut ladders = Vec::new();
        for pod in left {
            let kinds = &mut self.pending[pod.pod_id].kinds;
            ladders.extend((kinds.len() > 1).then(|| (pod.pod_id, std::mem::replace(kinds, [pod.kind].into()))));
        }
        let open = left.iter().map(|pod| pod.pod_id).collect();
        let mut room = Room::default();
        for node in &trial.purchase.nodes {
            room.add(node.host);
        }
        let purchase = self.buyer.buy(&mut self.layout, &self.pending, open, &mut room, order);
        for (pod_id, kinds) in ladders {
            self.pending[pod_id].kinds = kinds;
        }
        if let Some((pod_id, reason)) = purchase.failed.first() {
            let own = &self.pending[*pod_id];
            return Err(Obstacle::NoRoom {
                pod: own.pod.key.clone(),
                refusal: Some(self.buyer.diagnose(&self.layout, own.plain(), reason)),
            });
        }
        for node in &mut trial.purchase.nodes {
            let taken = purchase.placed.iter().filter(|pod| pod.host == node.host);
            node.members.extend(taken.map(|pod| (pod.pod_id, pod.kind)));
        }
        trial.placed.extend(&purchase.placed);
        for node in &purchase.nodes {
            trial.placed.extend(node.members.iter().map(|&(pod_id, kind)| Placed { pod_id, kind, host: node.host }));
        }
        trial.purchase.nodes.extend(purchase.nodes);
        trial.purchase.price += purchase.price;
        Ok(trial)
    }

    /// A replacement is one more host for a spread, and perhaps one more zone. Those are empty, so free room may no
    /// longer take what it was given.
    pub fn even_out_spreads(&mut self, mut trial: Trial, order: &Order) -> Result<Trial, Obstacle> {
        let layout = &mut self.layout;
        let crowded = trial.placed.extract_if(.., |pod| {
            let is_crowded = layout.hosts()[pod.host].node.is_some()
                && (!layout.is_within_host_skew(pod.kind, pod.host)
                    || layout.is_capped_by_empty_domain(pod.kind, pod.host));
            if is_crowded {
                layout.remove(pod.kind, pod.host);
            }
            is_crowded
        });
        let crowded: Vec<Placed> = crowded.collect();
        self.buy_beside(trial, Vec::new(), &crowded, order)
    }

    /// What nodes for the pods would cost, with nothing bought.
    pub fn quote(&mut self, left: &[Placed], order: &Order) -> Result<Price, Obstacle> {
        let kinds = || left.iter().map(|pod| self.layout.kind(pod.kind));
        let is_plain = kinds().all(|kind| {
            kind.failed_workload.is_none()
                && kind.hard_counts().next().is_none()
                && kind.devices.is_none()
                && kind.volumes.attached.is_empty()
                && kind.volumes.places.is_empty()
        });
        let key = is_plain.then(|| (kinds().map(|kind| kind.class.clone()).collect(), order.allow_spot));
        if let Some(price) = key.as_ref().and_then(|key| self.quotes.get(key)) {
            return Ok(*price);
        }
        let order = Order { is_quote: true, ..order.clone() };
        let price = self.attempt(false, |this| this.buy(Vec::new(), left, &order))?.purchase.price;
        if let Some(key) = key {
            self.quotes.insert(key, price);
        }
        Ok(price)
    }

    /// One node of the candidate's own pool, as large as its pods need if there is such a type, with those of the
    /// vacated pods that it holds. Also returns the rest.
    pub fn buy_in_kind(&mut self, candidate: &Candidate<'a>, mut pods: Vec<Placed>) -> Option<(Trial, Vec<Placed>)> {
        let load = self.buyer.load(&self.layout, &pods.iter().map(|pod| pod.kind).collect::<Vec<_>>());
        let mut node = [load, Resources::default()]
            .iter()
            .find_map(|load| self.buyer.buy_one(&mut self.layout, candidate.pool, load))?;
        let mut placed = Vec::new();
        pods.retain(|pod| {
            let fits = self.layout.filter(pod.kind).fits(node.host);
            if fits {
                self.layout.place(pod.kind, node.host);
                node.members.push((pod.pod_id, pod.kind));
                placed.push(Placed { host: node.host, ..*pod });
            }
            !fits
        });
        Some((Trial { placed, purchase: Purchase { nodes: vec![node], ..Purchase::default() } }, pods))
    }

    /// Replays the trial's pods, with those of the moves before it, in every order of arrival.
    pub fn verify(&mut self, trial: &Trial) -> Result<(), Obstacle> {
        self.check_claims_are_freed(&trial.placed)?;
        self.check_sharers_cannot_part(&trial.placed)?;
        self.check_partners_can_leave(&trial.placed)?;
        let pods: Vec<Placed> = self.in_flight.iter().chain(&trial.placed).copied().collect();
        for arrival in ArrivalOrder::ALL {
            self.attempt(false, |this| {
                for pod in &pods {
                    this.layout.remove(pod.kind, pod.host);
                }
                this.replay(&pods, arrival)?;
                this.check_still_apart(&trial.placed)
            })?;
        }
        if self.in_turn { self.attempt(false, |this| this.replay_in_turn(&trial.placed)) } else { Ok(()) }
    }

    fn replay(&mut self, pods: &[Placed], arrival: ArrivalOrder) -> Result<(), Obstacle> {
        let pods = pods.iter().map(|pod| self.as_scheduled(pod)).collect();
        let (_, stranded) = self.free_room.replay(&mut self.layout, pods, arrival, self.seed);
        let Some(pod) = stranded.first() else { return Ok(()) };
        let stranded = || Obstacle::SchedulerWouldStrand(self.pending[pod.pod_id].pod.key.clone());
        Err(self.shared_claim(pod).unwrap_or_else(stranded))
    }

    /// One node after another, while the pods of the later ones still count where they are.
    fn replay_in_turn(&mut self, pods: &[Placed]) -> Result<(), Obstacle> {
        let mut by_home = BTreeMap::<HostId, Vec<Placed>>::new();
        for pod in pods {
            self.layout.remove(pod.kind, pod.host);
            if let Some(home) = self.home(pod) {
                self.layout.place(pod.kind, home);
                by_home.entry(home).or_default().push(*pod);
            }
        }
        let mut turns: Vec<(HostId, Vec<Placed>)> = by_home.into_iter().collect();
        turns.sort_by_key(|(home, _)| self.origins.iter().position(|(host, _)| host == home));
        for (home, pods) in turns {
            for pod in &pods {
                self.layout.remove(pod.kind, home);
            }
            self.replay(&pods, ArrivalOrder::LargestFirst)?;
        }
        self.check_still_apart(pods)
    }

    fn home(&self, pod: &Placed) -> Option<HostId> {
        self.layout.host_named(self.pending[pod.pod_id].pod.node.as_ref()?)
    }

    /// What even a node that must go needs of its replay. A pod that is merely stranded gets a node of its own, but one
    /// that is parted from a claim that it shares never starts.
    pub fn verify_essentials(&mut self, trial: &Trial, group: &[usize]) -> Result<(), Obstacle> {
        let shares = trial.placed.iter().any(|pod| self.shared_claim(pod).is_some());
        // A replacement in a zone that had no node caps the spreads of the moves before it. This one can wait for them.
        let is_capped = |pod: &Placed| self.layout.is_capped_by_empty_domain(pod.kind, pod.host);
        let caps_others = !trial.purchase.nodes.is_empty() && self.in_flight.iter().any(is_capped);
        // Pods that are on their way to a node must have other room before it is closed to them.
        let receives = group.iter().any(|candidate| self.is_receiving(*candidate));
        let failure = if shares || caps_others || receives { self.verify(trial).err() } else { None };
        if let Some(obstacle @ Obstacle::Shared { .. }) = failure {
            return Err(obstacle);
        }
        self.check_partners_can_leave(&trial.placed)?;
        match failure {
            Some(obstacle) if caps_others => Err(obstacle),
            Some(_) if receives => Err(Obstacle::Receiving),
            _ => Ok(()),
        }
    }

    /// The trial's replacements as launches.
    pub fn launches(&mut self, trial: &Trial, order: &Order, markup: Markup) -> Vec<Launch> {
        trial
            .purchase
            .nodes
            .iter()
            .map(|node| self.buyer.launch(&mut self.layout, &self.pending, node, order, markup))
            .collect()
    }

    /// Whether pods that are on the move count on the candidate's room.
    pub fn is_receiving(&self, candidate: usize) -> bool {
        self.receiving.contains(&self.origins[candidate].0)
    }

    /// Makes the trial's pods part of what later moves must reckon with.
    pub fn commit(&mut self, trial: Trial) {
        self.committed.extend(&trial.placed);
        self.add_in_flight(trial.placed);
    }

    /// The pods that the moves have found room for on a node that stays, with that node.
    pub fn destinations(&self) -> BTreeMap<ObjectKey, Symbol> {
        let destination = |pod: &Placed| {
            let host = Some(&self.layout.hosts()[pod.host]).filter(|host| host.state != HostState::Closed)?;
            Some((self.pending[pod.pod_id].pod.key.clone(), host.node?.name.clone()))
        };
        self.committed.iter().filter_map(destination).collect()
    }
}

/// Adds the replacements of moves that have been recorded and have not launched them yet.
fn restore_launches<'a>(snapshot: &Snapshot, buyer: &mut Buyer<'a>, layout: &mut Layout<'a>) {
    let waiting = snapshot.unsettled_claims().filter(|claim| claim.deleted.is_none() && claim.is_leaving());
    for intent in waiting.filter_map(|claim| claim.annotations.read::<Intent>()) {
        let uncreated =
            intent.replacements.iter().zip(&intent.launches).filter(|(name, _)| !snapshot.claims().contains_key(*name));
        for (_, launch) in uncreated {
            buyer.restore(layout, launch);
        }
    }
}
