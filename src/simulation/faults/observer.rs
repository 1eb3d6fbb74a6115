//! The promises that must hold at every write, judged on the API server's own objects with plain loops.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::mishaps::People;
use super::scenario::{CYCLE_MINUTES, SHUT_MINUTES, START};
use crate::lifecycle::{Action, Cause};
use crate::model::*;
use crate::simulation::world::World;

/// No controller can know what happened a moment ago. This covers a watch that lags and then breaks, and the half
/// minute that a move may take to be marked.
const BLIND_SPOT: Span = Span::seconds(100);
/// A move's last check reads the node afresh, and holds for five seconds. The rest is the requests' travel time.
const CHECKED_WITHIN: Span = Span::seconds(12);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    Budget,
    PodDisruptionBudget,
    DoNotDisrupt,
    DrainFirst,
    BuyOnce,
    NoLeak,
    NoStrayMark,
    PodsRun,
    Settle,
}

pub type Verdict = Result<(), (Promise, String)>;

pub fn require(holds: bool, promise: Promise, detail: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err((promise, detail())) }
}

/// The cluster at one moment, as far as budgets and purchases go.
#[derive(PartialEq)]
struct Moment {
    pools: BTreeMap<Symbol, Arc<Pool>>,
    /// Each initialized claim's pool, and whether it is out of service.
    claims: BTreeMap<Symbol, (Symbol, bool)>,
    /// The workload and the UID of each pod that has no node, or one that is going.
    homeless: Vec<(Symbol, Symbol)>,
    /// The same of each pod that is stopping, with its node.
    stopping: Vec<(Symbol, Symbol, Symbol)>,
}

#[derive(Default)]
pub struct Observer {
    /// Each from when it began, as far back as the blind spot.
    history: VecDeque<(Time, Moment)>,
    /// Since when each node has been protected, by its own annotation or by a pod's.
    protected: BTreeMap<(Symbol, Option<Symbol>), Time>,
}

/// The claim and its node's label say so in two writes.
fn is_initialized(claim: &Claim, objects: &Snapshot) -> bool {
    claim.is_initialized()
        || objects.nodes().get(&claim.name).is_some_and(|node| node.labels.is_true(keys::INITIALIZED))
}

fn is_going(node: &Symbol, objects: &Snapshot) -> bool {
    objects.claims().get(node).is_none_or(|claim| claim.deleted.is_some())
}

fn disruption_of(claim: &Claim) -> Option<&Symbol> {
    let condition = claim.status.conditions.get(Claim::DISRUPTION_REASON)?;
    (condition.status == Status::True).then_some(&condition.reason)
}

fn is_protected(pod: &Pod, now: Time) -> bool {
    pod.deleted.is_none()
        && (pod.protection == Protection::Always || matches!(pod.protection, Protection::Until(end) if now < end))
}

/// When the claim's drain may override everything, by its grace period or as the repair of a broken node.
fn deadline(claim: &Claim) -> Option<Time> {
    let repair = disruption_of(claim).filter(|reason| *reason == "Unhealthy").map(|_| Span::minutes(10));
    Some(claim.deleted? + claim.spec.termination_grace_period.into_iter().chain(repair).min()?)
}

impl Observer {
    /// To be called whenever anything has changed.
    pub fn look(&mut self, world: &World) {
        let (now, objects) = (world.now(), world.objects());
        let mut moment = Moment {
            pools: objects.pools.clone(),
            claims: BTreeMap::new(),
            homeless: Vec::new(),
            stopping: Vec::new(),
        };
        for claim in objects.claims().values().filter(|claim| is_initialized(claim, objects)) {
            let serves = objects.nodes().get(&claim.name).is_some_and(|node| node.is_ready() && node.deleted.is_none());
            let is_out = !serves || claim.deleted.is_some() || disruption_of(claim).is_some();
            moment.claims.insert(claim.name.clone(), (claim.labels.get(keys::NODE_POOL).unwrap().clone(), is_out));
        }
        let mut protected = Vec::new();
        for pod in objects.pods().values() {
            let is_homeless = pod.node.as_ref().is_none_or(|node| is_going(node, objects));
            moment.homeless.extend(is_homeless.then(|| (pod.workload.clone(), pod.uid.clone())));
            let stops_on = pod.node.clone().filter(|_| pod.deleted.is_some());
            moment.stopping.extend(stops_on.map(|node| (pod.workload.clone(), pod.uid.clone(), node)));
            protected
                .extend(pod.node.clone().filter(|_| is_protected(pod, now)).map(|node| (node, Some(pod.uid.clone()))));
        }
        let annotated = objects.nodes().values().filter(|node| node.annotations.get(keys::DO_NOT_DISRUPT).is_some());
        protected.extend(annotated.map(|node| (node.name.clone(), None)));
        self.protected =
            protected.into_iter().map(|key| (key.clone(), *self.protected.get(&key).unwrap_or(&now))).collect();
        if self.history.back().is_none_or(|(_, last)| *last != moment) {
            self.history.push_back((now, moment));
        }
    }

    pub fn needs_the_past(action: &Action) -> bool {
        matches!(action, Action::EvictPod(_) | Action::DeletePod { .. } | Action::CreateClaim { .. })
    }

    /// Judges a request that has taken effect. `before` is the cluster as the request found it, where it needs that.
    pub fn judge(&mut self, action: &Action, before: &Snapshot, world: &World, people: &People) -> Verdict {
        let now = world.now();
        while self.history.get(1).is_some_and(|(since, _)| *since < now - BLIND_SPOT) {
            self.history.pop_front();
        }
        match action {
            Action::UpdateClaimStatus(edit) if disruption_of(&edit.old).is_none() => {
                self.within_budget(&edit.new, world)
            }
            Action::DeleteClaim(claim) if !people.condemned.contains(&claim.name) => self.may_go(claim, now),
            Action::EvictPod(pod) | Action::DeletePod { pod, .. } => may_stop(&pod.key, before, people, now),
            Action::CreateClaim { claim, .. } if !before.claims().contains_key(&claim.name) => {
                self.is_needed(claim, before, people)
            }
            Action::Launch(request) => {
                // A resumed move makes a lost replacement anew, under its name. The earlier one's machine is a leak.
                let since = world.objects().claims().get(&request.claim).map(|claim| claim.created);
                let is_its = |machine: &&Machine| machine.id.claim == request.claim && Some(machine.created) >= since;
                let machines = world.machines().filter(is_its).count();
                require(machines <= 1, Promise::BuyOnce, || format!("claim {} has {machines} machines", request.claim))
            }
            Action::DeleteMachine(machine) => is_drained(&machine.claim, before, people, now),
            _ => Ok(()),
        }
    }

    fn within_budget(&self, claim: &Claim, world: &World) -> Verdict {
        let (Some(reason), Some(pool)) = (disruption_of(claim), claim.pool()) else { return Ok(()) };
        let moments = || self.history.iter().map(|(_, moment)| moment);
        let total =
            moments().map(|moment| moment.claims.values().filter(|(own, _)| own == pool).count()).max().unwrap();
        let is_shut = |time: Time| (time - START).num_minutes() % CYCLE_MINUTES < SHUT_MINUTES;
        let is_shut = is_shut(world.now()) && is_shut(world.now() - BLIND_SPOT);
        let cap_of = |moment: &Moment| {
            let budgets = moment.pools[pool].disruption.budgets.iter().filter(|budget| {
                let covers = budget.reasons.is_empty() || budget.reasons.iter().any(|own| *reason == *own.to_string());
                covers && (budget.period.is_none() || is_shut)
            });
            let caps = budgets.map(|budget| match budget.nodes {
                NodeLimit::Count(count) => count as usize,
                NodeLimit::Percent(percent) => (total * percent as usize).div_ceil(100),
            });
            caps.min().unwrap_or(usize::MAX)
        };
        let cap = moments().map(cap_of).max().unwrap();
        // Nodes that broke use no budget for repair, which is what they wait for.
        let was_long_out = |name: &Symbol| {
            *reason != "Unhealthy" && moments().all(|moment| moment.claims.get(name).is_some_and(|(_, out)| *out))
        };
        let own =
            world.objects().claims().values().filter(|other| other.pool() == Some(pool) && other.is_initialized());
        let out: Vec<&Symbol> = own
            .filter(|other| disruption_of(other) == Some(reason) || was_long_out(&other.name))
            .map(|other| &other.name)
            .collect();
        require(out.len() <= cap, Promise::Budget, || format!("{out:?} are out, and {pool} allows {cap} for {reason}"))
    }

    /// A working node goes only through a move that a budget has counted, or at its template's deadline.
    fn may_go(&self, claim: &Claim, now: Time) -> Verdict {
        let is_due = claim.spec.expire_after.and_then(|age| age.after(claim.created)).is_some_and(|end| end <= now);
        if is_due || !claim.is_initialized() || Cause::of(claim) == Some(Cause::Vanished) {
            return Ok(());
        }
        let Some(reason) = disruption_of(claim) else {
            return Err((Promise::Budget, format!("claim {} was deleted outside any move", claim.name)));
        };
        let is_bounded =
            claim.spec.termination_grace_period.is_some() && !["Empty", "Underutilized"].contains(&&**reason);
        let holds = |((node, pod), since): &(&(Symbol, Option<Symbol>), &Time)| {
            *node == claim.name
                && **since + CHECKED_WITHIN < now
                && if pod.is_some() { !is_bounded } else { *reason != "Unhealthy" }
        };
        let holder = self.protected.iter().find(holds);
        require(holder.is_none(), Promise::DoNotDisrupt, || {
            format!("claim {} was deleted despite {holder:?}", claim.name)
        })
    }

    /// Outside a move, a node is bought only for pods that need one and that no booting node was bought for.
    fn is_needed(&self, claim: &Claim, before: &Snapshot, people: &People) -> Verdict {
        let seats = |claim: &Claim| claim.annotations.read::<Seats>().filter(|_| !claim.annotations.has::<Replaces>());
        // One that has had a spot notice, has failed or is under repair will seat nobody although it is not deleted yet.
        let is_usable = |own: &Claim| {
            let is_doomed = own.deleted.is_some()
                || Cause::of(own).is_some()
                || disruption_of(own).is_some()
                || people.condemned.contains(&own.name);
            !is_doomed && !people.cordoned.contains(&own.name)
        };
        let booting = || before.claims().values().filter(|own| !own.is_initialized() && is_usable(own));
        // When other pods come and go, a zone spread may rule out the seat that a pod had.
        let is_spread = |workload: &Symbol| {
            before.pods().values().any(|pod| pod.workload == *workload && !pod.class.spreads.is_empty())
        };
        let wanted = seats(claim).unwrap_or_default().0;
        let is_wanted = |workload: &Symbol| {
            let left = |own: &Arc<Claim>| Some(seats_left(*seats(own)?.0.get(workload)?, workload, &own.name, before));
            let seated: u32 = booting().filter_map(left).sum();
            // Each watch lags by itself, so the engine may see as homeless together pods that were so in turn.
            // It may also have seen a node begin to go, and not yet that a pod had left it.
            let moments = || self.history.iter().map(|(_, moment)| moment);
            let homeless = moments().flat_map(|moment| &moment.homeless).map(|(own, uid)| (own, uid));
            let left = moments().flat_map(|moment| &moment.stopping).filter(|(_, _, node)| is_going(node, before));
            let pods = homeless.chain(left.map(|(own, uid, _)| (own, uid)));
            pods.filter(|(own, _)| *own == workload).collect::<BTreeSet<_>>().len() > seated as usize
        };
        let holds = wanted.is_empty() || wanted.keys().any(|workload| is_wanted(workload) || is_spread(workload));
        require(holds, Promise::BuyOnce, || format!("claim {} is for {wanted:?}, which have seats already", claim.name))
    }
}

/// The scheduler may fill a node before its claim is initialized, and not with the pods that it was bought for.
fn seats_left(bought: u32, workload: &Symbol, node: &Symbol, before: &Snapshot) -> u32 {
    let (pods, model) = (before.pods_on(node), before.pods().values().find(|pod| pod.workload == *workload));
    let Some((node, model)) = before.nodes().get(node).zip(model) else { return bought };
    if !model.class.anti_affinity.is_empty() && pods.iter().any(|pod| pod.labels.get("app") == model.labels.get("app"))
    {
        return 0;
    }
    let free = node.allocatable.cpu - pods.iter().map(|pod| pod.class.requests.cpu).sum::<i64>();
    let taken = pods.iter().filter(|pod| pod.workload == *workload).count();
    bought.saturating_sub(taken as u32).min((free / model.class.requests.cpu).max(0) as u32)
}

fn may_stop(key: &ObjectKey, before: &Snapshot, people: &People, now: Time) -> Verdict {
    let pod = &before.pods()[key];
    let Some(node) = pod.node.as_ref().filter(|_| pod.deleted.is_none()) else { return Ok(()) };
    let claim = before.claims().get(node);
    let is_noticed = before.nodes().get(node).is_some_and(|node| node.conditions.is_true("PreemptionScheduled"));
    if is_noticed || claim.and_then(|claim| deadline(claim)).is_some_and(|end| end - pod.grace_period <= now) {
        return Ok(());
    }
    let may_leave = !is_protected(pod, now) || people.condemned.contains(node);
    require(may_leave, Promise::DoNotDisrupt, || format!("pod {key} was stopped while protected"))?;
    let app = pod.labels.get("app").filter(|_| pod.ready);
    let Some(pdb) = app.and_then(|app| before.pdbs.get(&ObjectKey::new("default", app.clone()))) else { return Ok(()) };
    let siblings = || before.pods().values().filter(|other| other.labels.get("app") == app && other.deleted.is_none());
    let replicas = siblings().filter(|other| other.owner != Owner::None).count();
    let left = siblings().filter(|other| other.ready).count() - 1;
    let holds = match pdb.rule {
        Availability::MaxUnavailable(_) => left + 1 >= replicas,
        Availability::MinAvailable(_) => left * 2 >= replicas,
    };
    require(holds, Promise::PodDisruptionBudget, || format!("stopping pod {key} left {left} of {replicas} Ready"))
}

fn is_drained(node: &Symbol, before: &Snapshot, people: &People, now: Time) -> Verdict {
    let is_overdue = before.claims().get(node).and_then(|claim| deadline(claim)).is_some_and(|end| end <= now);
    let is_noticed = before.nodes().get(node).is_some_and(|node| node.conditions.is_true("PreemptionScheduled"));
    let running =
        before.pods_on(node).iter().find(|pod| pod.deleted.is_none() && !matches!(pod.owner, Owner::DaemonSet(_)));
    let holds = running.is_none() || is_overdue || is_noticed || people.lost.contains(node);
    require(holds, Promise::DrainFirst, || {
        format!("the machine of {node} was deleted under pod {}", running.unwrap().key)
    })
}
