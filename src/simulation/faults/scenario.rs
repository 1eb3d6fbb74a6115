//! A seed's cluster, and how badly things go in it.

use std::sync::{Arc, LazyLock};

use super::dice::Dice;
use crate::engine::Options;
use crate::model::*;
use crate::simulation::Delays;

/// On the hour.
pub const START: Time = Time::from_timestamp_nanos(1_767_571_200_000_000_000);

/// A scheduled budget holds for the first minutes of every so many.
pub const CYCLE_MINUTES: i64 = 15;
pub const SHUT_MINUTES: i64 = 6;

static CATALOG: LazyLock<Arc<Catalog>> = LazyLock::new(|| {
    let text = "name,cpu,memory,price,spot_price,zones\n\
                small,2,8Gi,0.10,0.03,a b\nmedium,4,16Gi,0.19,0.06,a b\nlarge,8,32Gi,0.42,0.13,a b\n";
    Arc::new(crate::cluster::catalog::parse("catalogue", text).unwrap())
});

/// The chances of each failure, and the longest delays.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weather {
    /// After any one write.
    pub crash: f64,
    pub api_error: f64,
    pub cloud_error: f64,
    /// That a watch breaks at an event, and misses all until it lists again.
    pub watch_break: f64,
    pub watch_lag: Span,
    pub latency: Span,
}

pub struct Scenario {
    pub manifests: Snapshot,
    /// The pod of each workload.
    pub workloads: Vec<Pod>,
    pub options: Options,
    pub delays: Delays,
    pub weather: Weather,
}

impl Scenario {
    pub fn new(dice: &mut Dice) -> Self {
        let mut manifests = Snapshot::default();
        manifests.catalog = CATALOG.clone();
        let pools = &["main", "other"][..dice.one_of(&[1, 1, 2])];
        for name in pools {
            manifests.pools.insert((*name).into(), Arc::new(pool(name, dice)));
        }
        let class = NodeClass { name: "default".into(), images: vec!["image".into()], ..NodeClass::default() };
        manifests.classes.insert(class.name.clone(), Arc::new(class));
        if dice.chance(0.5) {
            let tolerations = vec![Toleration { key: Some(keys::CORDON_TAINT.into()), ..Toleration::default() }];
            let class = Shared::new(PodClass { tolerations, ..sized(100) });
            manifests
                .daemon_sets
                .insert(ObjectKey::new("default", "agent"), DaemonSet { class, ..DaemonSet::default() });
        }
        let workloads: Vec<Pod> = (0..2 + dice.below(3)).map(|index| workload(index, pools, dice)).collect();
        for pod in &workloads {
            let rule = dice.one_of(&[
                None,
                Some(Availability::MaxUnavailable(PodCount::Count(1))),
                Some(Availability::MinAvailable(PodCount::Percent(50))),
            ]);
            let pdb = |rule| Pdb {
                selector: siblings(&pod.labels),
                rule,
                allowed: None,
                required: None,
                always_allows_unhealthy: false,
            };
            manifests.pdbs.extend(rule.map(|rule| (pod.key.clone(), pdb(rule))));
        }
        let mut options = Options { silent: dice.chance(0.7), ..Options::default() };
        options.settings.steering = dice.one_of(&[Steering::Bind, Steering::Bind, Steering::Off]);
        options.settings.gates.node_repair = dice.chance(0.3);
        options.settings.seed = dice.below(1000) as u64;
        if options.settings.seed.is_multiple_of(4) {
            options.pacing.consolidation = Span::minutes(3);
        }
        let delays = Delays {
            boot: Span::seconds(5) + dice.up_to(Span::seconds(80)),
            node_ready: dice.up_to(Span::seconds(20)),
            pod_start: dice.up_to(Span::seconds(20)),
            pod_stop: dice.up_to(Span::seconds(35)),
        };
        let weather = Weather {
            crash: dice.one_of(&[0.0, 0.01, 0.03, 0.1]),
            api_error: dice.one_of(&[0.0, 0.02, 0.15]),
            cloud_error: dice.one_of(&[0.0, 0.1, 0.4]),
            watch_break: dice.one_of(&[0.0, 0.005, 0.03]),
            watch_lag: Span::milliseconds(dice.one_of(&[10, 1000, 15_000])),
            latency: Span::milliseconds(dice.one_of(&[5, 200, 1500])),
        };
        Self { manifests, workloads, options, delays, weather }
    }
}

fn pool(name: &str, dice: &mut Dice) -> Pool {
    let mut pool = Pool { name: name.into(), generation: 1, ..Pool::default() };
    let lifetime = Wait::For(Span::minutes(10) + dice.up_to(Span::minutes(20)));
    let spec = &mut pool.template.spec;
    if dice.chance(0.3) {
        spec.requirements.push(Requirement::new(keys::CAPACITY_TYPE, Operator::In, ["spot", "on-demand"]));
    }
    if dice.chance(0.5) {
        spec.requirements.push(Requirement::new(keys::INSTANCE_TYPE, Operator::NotIn, ["large"]));
    }
    spec.startup_taints.extend(dice.chance(0.2).then(|| Taint::new("network", Effect::NoSchedule)));
    spec.termination_grace_period = dice.chance(0.2).then_some(Span::minutes(4));
    spec.expire_after = dice.chance(0.1).then_some(lifetime);
    pool.disruption = DisruptionPolicy {
        consolidation: dice.one_of(
            &[Consolidation::WhenEmptyOrUnderutilized; 3]
                .into_iter()
                .chain([Consolidation::WhenEmpty])
                .collect::<Vec<_>>(),
        ),
        consolidate_after: Wait::For(Span::seconds(dice.one_of(&[0, 0, 45]))),
        expire_after: dice.chance(0.15).then_some(lifetime),
        budgets: budgets(dice),
        ..DisruptionPolicy::default()
    };
    pool.limits.extend(dice.chance(0.2).then(|| (CPU.into(), 24_000)));
    pool
}

pub fn budgets(dice: &mut Dice) -> Vec<Budget> {
    use NodeLimit::{Count, Percent};
    let budget = |nodes, reasons: &[Reason], period| Budget { nodes, reasons: reasons.to_vec(), period, fault: None };
    let mut budgets = vec![budget(dice.one_of(&[Count(1), Count(2), Percent(10), Percent(40)]), &[], None)];
    if dice.chance(0.2) {
        let period = Period::new(&format!("*/{CYCLE_MINUTES} * * * *"), Span::minutes(SHUT_MINUTES), None);
        budgets.push(budget(Count(0), &[], period.ok()));
    }
    if dice.chance(0.2) {
        budgets.push(budget(Count(dice.below(2) as u32), &[dice.one_of(&Reason::ALL[..3])], None));
    }
    budgets
}

fn sized(cpu: i64) -> PodClass {
    let requests: Resources = [(CPU, cpu), (MEMORY, cpu << 20), (PODS, 1)].into_iter().collect();
    PodClass { scored_requests: requests.clone(), requests, ..PodClass::default() }
}

fn siblings(labels: &Labels) -> Selector {
    Selector::All(labels.get("app").map(|app| Requirement::equals("app", app.clone())).into_iter().collect())
}

fn workload(index: usize, pools: &[&str], dice: &mut Dice) -> Pod {
    let name = Symbol::from(format!("app{index}"));
    let labels: Labels = [("app", name.clone()), (keys::POD_TEMPLATE_HASH, name.clone())].into_iter().collect();
    let (mut class, selector) = (sized(dice.one_of(&[300, 700, 1200, 1800, 3000])), siblings(&labels));
    match dice.below(8) {
        0 => {
            let (namespaces, topology_key) = (vec!["default".into()], keys::HOSTNAME.into());
            class.anti_affinity.push(PodTerm { selector, namespaces, topology_key, ..PodTerm::default() });
        }
        1 => class.spreads.push(Spread {
            selector,
            topology_key: keys::ZONE.into(),
            max_skew: 1,
            min_domains: 1,
            hard: true,
            honors_node_affinity: true,
            honors_taints: false,
        }),
        2 => class.node_selector.push(Requirement::equals(keys::NODE_POOL, dice.one_of(pools))),
        _ => {}
    }
    let stateful = dice.chance(0.15);
    Pod {
        key: ObjectKey::new("default", name.clone()),
        labels,
        class: Shared::new(class),
        workload: format!("default/ReplicaSet/{name}").into(),
        owner: if stateful { Owner::StatefulSet(name) } else { Owner::ReplicaSet(name) },
        grace_period: Span::seconds(30),
        surge: dice.chance(0.15),
        protection: dice.one_of(
            &[Protection::Always, Protection::Until(Time::default() + Span::minutes(5))]
                .into_iter()
                .chain([Protection::None; 10])
                .collect::<Vec<_>>(),
        ),
        ..Pod::default()
    }
}
