//! Which nodes a seeded cluster has, and which pods run on each.

use clap::ValueEnum;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::Value;

use crate::objects::{self, App, Size};

const PODS_PER_NODE: u32 = 30;
/// Each has a namespace.
pub const TEAMS: usize = 100;
const DAEMONS: [&str; 3] = ["kube-proxy", "cni", "log-agent"];
const DAEMON_MILLICORES: u32 = 50;
/// Requests come in steps of this many millicores.
const STEP: u32 = 25;
/// How many services of one size are handed out at a time, so that each is spread over many nodes.
const INTERLEAVED: usize = 8;
/// From the built-in catalogue.
const SIZES: [Size; 3] = [
    Size { name: "Standard_D8as_v5", cores: 8, reserved_millicores: 180 },
    Size { name: "Standard_D16as_v5", cores: 16, reserved_millicores: 260 },
    Size { name: "Standard_D32as_v5", cores: 32, reserved_millicores: 420 },
];

/// Where the objects go. One text serves many objects, with their `@WORDS@` filled in.
pub trait Sink {
    fn render(&self, object: &Value) -> anyhow::Result<String>;

    fn put(&mut self, text: &str) -> anyhow::Result<()>;

    fn fill(&mut self, text: &str, words: &[(&str, &str)]) -> anyhow::Result<()> {
        let parts = text.split('@').map(|part| words.iter().find(|(word, _)| *word == part).map_or(part, |own| own.1));
        self.put(&parts.collect::<String>())
    }

    fn write(&mut self, object: &Value) -> anyhow::Result<()> {
        self.fill(&self.render(object)?, &[])
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Fleet {
    /// Every node has about half of its CPU requested
    HalfEmpty,
    /// Every node has nearly all of it requested
    Full,
    /// From a tenth to all
    Mixed,
}

struct Service {
    app: App,
    wanted: u32,
    by_zone: [u32; 3],
    last_node: Option<usize>,
    pod: String,
}

impl Service {
    fn new(number: usize, millicores: u32, random: &mut Pcg64, writer: &impl Sink) -> anyhow::Result<Self> {
        let app = App {
            name: format!("service-{number}"),
            namespace: format!("team-{}", number % TEAMS),
            millicores,
            mebibytes: millicores * random.random_range(15..=36) / 10,
            spreads_over_zones: random.random_ratio(1, 4),
            avoids_itself: random.random_ratio(1, 10),
        };
        let pod = writer.render(&app.pod("ReplicaSet"))?;
        Ok(Self { app, wanted: random.random_range(3..=60), by_zone: [0; 3], last_node: None, pod })
    }

    fn replicas(&self) -> u32 {
        self.by_zone.iter().sum()
    }

    fn admits(&self, node: usize, zone: usize) -> bool {
        let is_emptiest = self.by_zone.iter().all(|count| self.by_zone[zone] <= *count);
        (is_emptiest || !self.app.spreads_over_zones) && (self.last_node != Some(node) || !self.app.avoids_itself)
    }
}

impl Fleet {
    pub fn write<S: Sink>(self, nodes: usize, seed: u64, writer: &mut S) -> anyhow::Result<()> {
        let random = &mut Pcg64::seed_from_u64(seed);
        writer.write(&objects::node_pool())?;
        let mut daemons = Vec::new();
        for name in DAEMONS {
            let (namespace, millicores) = ("kube-system".into(), DAEMON_MILLICORES);
            let app = App { name: name.into(), namespace, millicores, mebibytes: 64, ..App::default() };
            writer.write(&app.workload("DaemonSet", nodes as u32))?;
            daemons.push(writer.render(&app.pod("DaemonSet"))?);
        }
        let machines = SIZES.iter().map(|size| Ok([writer.render(&size.claim())?, writer.render(&size.node())?]));
        let machines = machines.collect::<anyhow::Result<Vec<_>>>()?;
        let (mut services, mut open) = (Vec::<Service>::new(), std::collections::BTreeMap::<u32, Vec<usize>>::new());
        for node in 0..nodes {
            let (size, zone, name) = (random.random_range(0..SIZES.len()), node % 3, format!("aks-default-{node:05}"));
            let write = |writer: &mut S, text: &str, id: u64| {
                let (uid, id, zone) =
                    (format!("{id:016x}-4000-8000-{node:08x}"), format!("{id:x}"), (zone + 1).to_string());
                writer.fill(text, &[("NODE", &name), ("ZONE", &zone), ("UID", &uid), ("ID", &id[..id.len().min(10)])])
            };
            machines[size].iter().chain(&daemons).try_for_each(|text| write(writer, text, random.random()))?;
            let percent = match self {
                Self::HalfEmpty => random.random_range(40..=55),
                Self::Full => 100,
                Self::Mixed => random.random_range(10..=100),
            };
            let mut left = (SIZES[size].allocatable_millicores() - DAEMON_MILLICORES * 3) * percent / 100;
            for to_come in (1..=PODS_PER_NODE - DAEMONS.len() as u32).rev() {
                let share = left / to_come * if to_come == 1 { 100 } else { random.random_range(50..=150) } / 100;
                let millicores = (share.min(left - STEP * (to_come - 1)) / STEP).max(1) * STEP;
                left -= millicores;
                let open = open.entry(millicores).or_default();
                open.retain(|service| services[*service].replicas() < services[*service].wanted);
                let mut willing: Vec<usize> =
                    open.iter().copied().filter(|own| services[*own].admits(node, zone)).collect();
                if willing.is_empty() || open.len() < INTERLEAVED {
                    open.push(services.len());
                    willing = vec![services.len()];
                    services.push(Service::new(services.len(), millicores, random, writer)?);
                }
                let service = &mut services[willing[random.random_range(0..willing.len())]];
                service.by_zone[zone] += 1;
                service.last_node = Some(node);
                write(writer, &service.pod, random.random())?;
            }
        }
        for service in &services {
            writer.write(&service.app.workload("Deployment", service.replicas()))?;
            if random.random_ratio(1, 3) {
                writer.write(&service.app.budget(service.replicas()))?;
            }
        }
        Ok(())
    }
}
