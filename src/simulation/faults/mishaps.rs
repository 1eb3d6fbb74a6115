//! What people and hardware do to the cluster during a run.

use std::collections::BTreeSet;

use super::dice::Dice;
use super::scenario::{self, Scenario};
use crate::model::*;
use crate::simulation::world::{ReplicaId, World};

/// With fewer, a budget of half the pods would never allow an eviction.
const FEWEST_REPLICAS: usize = 2;

pub struct People {
    workloads: Vec<(Pod, Vec<ReplicaId>)>,
    /// Nodes that they have cordoned, and claims that they or the cloud have ordered away.
    pub cordoned: BTreeSet<Symbol>,
    pub condemned: BTreeSet<Symbol>,
    /// Nodes whose machines have died.
    pub lost: BTreeSet<Symbol>,
    /// When each machine stops that has been given notice, or is heard from again after a silence.
    reclaims: Vec<(Time, MachineRef)>,
    recoveries: Vec<(Time, Symbol)>,
    serial: u32,
}

impl People {
    pub fn new(scenario: &Scenario, world: &mut World, dice: &mut Dice) -> Self {
        let workloads = scenario.workloads.iter().map(|pod| (pod.clone(), Vec::new())).collect();
        let (cordoned, condemned, lost, reclaims, recoveries) = Default::default();
        let mut people = Self { workloads, cordoned, condemned, lost, reclaims, recoveries, serial: 0 };
        (0..scenario.workloads.len()).for_each(|workload| people.scale(workload, world, dice));
        people
    }

    fn scale(&mut self, workload: usize, world: &mut World, dice: &mut Dice) {
        let ((template, replicas), wanted) = (&mut self.workloads[workload], FEWEST_REPLICAS + dice.below(5));
        while replicas.len() > wanted {
            world.remove_replica(replicas.swap_remove(dice.below(replicas.len())));
        }
        while replicas.len() < wanted {
            let mut pod = template.clone();
            if matches!(pod.owner, Owner::StatefulSet(_)) {
                self.serial += 1;
                pod.key.name = format!("{}-{}", pod.key.name, self.serial).into();
                pod.workload = format!("default/Pod/{}", pod.key.name).into();
            }
            replicas.push(world.add_replica(&pod));
        }
    }

    /// Does one thing, and says what.
    pub fn meddle(&mut self, world: &mut World, dice: &mut Dice) -> Option<String> {
        let objects = world.objects();
        let mut pool = Pool::clone(dice.any(objects.pools.values())?);
        pool.generation += 1;
        let (what, name) = match dice.below(20) {
            0..=6 => {
                let workload = dice.below(self.workloads.len());
                self.scale(workload, world, dice);
                ("scale", self.workloads[workload].0.key.name.clone())
            }
            7 | 8 => {
                let name = pool.name.clone();
                retemplate(&mut pool);
                world.put_pool(pool);
                ("edit the template of", name)
            }
            9 => {
                let name = pool.name.clone();
                pool.disruption.budgets = scenario::budgets(dice);
                world.put_pool(pool);
                ("edit the budgets of", name)
            }
            // The pod of a node that is about to go is the one that tests the engine.
            10..=12 => {
                let pods = || objects.pods().values().filter(|pod| pod.is_active() && !pod.belongs_to_node());
                let is_fenced =
                    |name: &Symbol| objects.nodes().get(name).is_some_and(|own| own.has_taint(keys::DISRUPTED_TAINT));
                let mut pod = Pod::clone(
                    dice.any(pods().filter(|pod| pod.node.as_ref().is_some_and(is_fenced))).or(dice.any(pods()))?,
                );
                pod.protection = if pod.protection == Protection::None { Protection::Always } else { Protection::None };
                let name = pod.key.name.clone();
                world.put_pod(pod);
                ("switch do-not-disrupt on pod", name)
            }
            _ => {
                let node = Node::clone(dice.any(objects.nodes().values())?);
                let name = node.name.clone();
                (self.meddle_with_node(node, world, dice)?, name)
            }
        };
        Some(format!("{what} {name}"))
    }

    fn meddle_with_node(&mut self, mut node: Node, world: &mut World, dice: &mut Dice) -> Option<&'static str> {
        let (now, name, machine) = (world.now(), node.name.clone(), world.machine_of(&node.name)?.id.clone());
        let choice = dice.below(7);
        self.condemned.extend((choice <= 2).then(|| name.clone()));
        let (what, _) = match choice {
            0 => ("delete node", Some(world.delete_node(&name))),
            1 => ("delete claim", Some(world.delete_claim(&name))),
            2 => {
                node.conditions.set("PreemptionScheduled", Status::True, "SpotEvictionIncoming", "", now);
                self.reclaims.push((now + Span::seconds(30), machine));
                ("give notice on", Some(world.put_node(node)))
            }
            3 => {
                world.delete_machine(&machine);
                self.lost.insert(name);
                ("lose the machine of", None)
            }
            4 if node.is_ready() => {
                let id = machine.provider_id?;
                world.set_node_ready(&id, false);
                self.recoveries.push((now + dice.up_to(Span::minutes(16)), id));
                ("silence", None)
            }
            5 if !node.cordoned => {
                self.cordoned.insert(name);
                ("cordon", Some(world.put_node(Node { cordoned: true, ..node })))
            }
            _ => {
                node.annotations.set(keys::DO_NOT_DISRUPT, "true");
                ("protect node", Some(world.put_node(node)))
            }
        };
        Some(what)
    }

    pub fn next_event(&self) -> Option<Time> {
        self.reclaims.iter().map(|(time, _)| *time).chain(self.recoveries.iter().map(|(time, _)| *time)).min()
    }

    pub fn follow_through(&mut self, world: &mut World) {
        let now = world.now();
        for (_, machine) in self.reclaims.extract_if(.., |(time, _)| *time <= now) {
            world.delete_machine(&machine);
        }
        self.recoveries.extract_if(.., |(time, _)| *time <= now).for_each(|(_, id)| world.set_node_ready(&id, true));
    }

    /// Takes away all that could rightly keep the cluster from settling: protections, limits, lifetimes and budgets
    /// that never allow anything.
    pub fn relent(&mut self, world: &mut World) {
        let objects = world.objects().clone();
        for pool in objects.pools.values() {
            let mut pool = Pool { generation: pool.generation + 1, limits: Default::default(), ..Pool::clone(pool) };
            pool.disruption.expire_after = None;
            pool.disruption.budgets.retain(|budget| budget.reasons.is_empty());
            if pool.template.spec.expire_after.take().is_some() {
                retemplate(&mut pool);
            }
            world.put_pool(pool);
        }
        for pod in objects.pods().values().filter(|pod| pod.protection != Protection::None) {
            world.put_pod(Pod { protection: Protection::None, ..Pod::clone(pod) });
        }
        for node in objects.nodes().values().filter(|node| node.annotations.is_true(keys::DO_NOT_DISRUPT)) {
            let mut node = Node::clone(node);
            node.annotations.remove(keys::DO_NOT_DISRUPT);
            world.put_node(node);
        }
    }
}

fn retemplate(pool: &mut Pool) {
    let revision = pool.generation.to_string();
    pool.template.labels = pool.template.labels.with("revision", &revision);
    pool.fingerprint.0.insert("metadata.labels.revision".into(), revision.into());
}
