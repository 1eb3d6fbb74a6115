//! Everything that can be launched now, and which part of it each kind of pod may use.

mod avoided_domains;
mod device_dimensions;
mod devices;
pub(super) mod quota;
mod spread_domains;
pub(super) mod template;
pub(super) mod viability;

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use self::device_dimensions::DeviceDimensions;
use self::quota::Quotas;
use self::template::{Mentions, NodeTemplate, volume_resource};
use super::explain::refusal::PoolRefusal;
use super::pending::PendingPod;
use super::purchase::unit::keys_to_assign;
use crate::model::{
    MinValuesPolicy, OfferingSet, PodClass, Pool, Price, Resources, Settings, Shared, Snapshot, Symbol, Time, keys,
};
use crate::scheduling::{CountsId, DomainId, HOST_KEY, KeyId, Layout, PodKind, PodKindId};

/// A set of offerings for each template, by its number among all such sets. Equal sets have equal numbers.
pub type Offers = usize;

/// Each domain of one topology key, with the offers in it.
pub type Domains = Rc<[(Option<DomainId>, Offers)]>;

/// A template, the offers that units may use, and the resources that they ask for.
pub type FrontierKey = (usize, Vec<Offers>, Vec<String>);

/// One offering on one template.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Choice {
    pub template: usize,
    pub offering: usize,
}

pub struct Offerings<'a> {
    /// Heaviest pool first.
    pub templates: Vec<NodeTemplate<'a>>,
    pub strict_min_values: bool,
    devices: Rc<DeviceDimensions>,
    sets: Vec<Rc<[OfferingSet]>>,
    /// By offers: the templates that have any.
    offering_templates: Vec<Vec<usize>>,
    numbers: FxHashMap<Rc<[OfferingSet]>, Offers>,
    intersections: FxHashMap<(Offers, Offers), Offers>,
    by_class: FxHashMap<Shared<PodClass>, Offers>,
    by_kind: FxHashMap<PodKindId, Offers>,
    by_demand: FxHashMap<(Offers, Resources), Offers>,
    by_daemon_counts: FxHashMap<CountsId, Offers>,
    /// The answers of [`Offerings::real_zones`].
    real_zones: FxHashMap<PodKindId, Offers>,
    domains: FxHashMap<KeyId, Domains>,
    /// For a kind whose spreads leave out domains that it could be launched in, the offers in the others.
    in_counted_domains: FxHashMap<PodKindId, Offers>,
    /// The offers that open no domain which a spread's pods could not use. `None` if that is all of them.
    harmless: Option<Offers>,
    /// For inputs that are built again and again: the offerings of a template that are ever worth it.
    pub frontiers: RefCell<FxHashMap<FrontierKey, Option<OfferingSet>>>,
    /// The answers of [`Offerings::cheapest`], which never change where there is no quota.
    cheapest: RefCell<FxHashMap<(Offers, Resources), Option<Choice>>>,
    /// How many of the pods in hand use each volume.
    volume_users: BTreeMap<crate::model::ObjectKey, usize>,
}

/// Why a pool can launch nothing for any pod.
pub fn out_of_service(snapshot: &Snapshot, settings: &Settings, pool: &Pool) -> Option<PoolRefusal> {
    let (spec, not_ready) = (&pool.template.spec, |cause: String| Some(PoolRefusal::NotReady(cause)));
    if let Some(fault) = &pool.fault {
        return not_ready(fault.clone());
    }
    match snapshot.ready_class(spec) {
        _ if pool.deleting => not_ready("it is being deleted".into()),
        Err(unready) if snapshot.does_without(&unready, settings) => None,
        Err(unready) => not_ready(format!("its {unready}")),
        Ok(_) => None,
    }
}

impl<'a> Offerings<'a> {
    /// Also tells the layout which domains each hard spread rule could get a node in.
    pub fn new(layout: &mut Layout<'a>, pending: &[PendingPod<'_>], settings: &Settings, now: Time) -> Self {
        let kinds: BTreeSet<PodKindId> = pending.iter().flat_map(|own| own.kinds.iter().copied()).collect();
        let mut volume_users = BTreeMap::new();
        let mut drivers = BTreeSet::new();
        for volume in pending.iter().flat_map(|own| &layout.kind(own.plain()).volumes.attached) {
            *volume_users.entry(volume.id.clone()).or_default() += 1;
            drivers.insert(volume.driver.clone());
        }
        let mentions = mentions(layout, &kinds);
        let mut pools: Vec<&Pool> = layout.snapshot.pools.values().map(|pool| &**pool).collect();
        pools.retain(|pool| out_of_service(layout.snapshot, settings, pool).is_none());
        pools.sort_by_key(|pool| Reverse(pool.weight));
        let of_pool = |pool| NodeTemplate::all_of(pool, layout, &mentions, &drivers, settings, now);
        let mut templates: Vec<_> = pools.into_iter().flat_map(of_pool).collect();
        let mut available = Self {
            devices: devices::equip(&mut templates, layout, &kinds),
            templates,
            strict_min_values: settings.min_values == MinValuesPolicy::Strict,
            sets: Vec::new(),
            offering_templates: Vec::new(),
            numbers: FxHashMap::default(),
            intersections: FxHashMap::default(),
            by_class: FxHashMap::default(),
            by_kind: FxHashMap::default(),
            by_demand: FxHashMap::default(),
            by_daemon_counts: FxHashMap::default(),
            real_zones: FxHashMap::default(),
            domains: FxHashMap::default(),
            in_counted_domains: FxHashMap::default(),
            harmless: None,
            frontiers: RefCell::default(),
            cheapest: RefCell::default(),
            volume_users,
        };
        let dynamic = available.templates_where(|template| template.pool.replicas.is_none());
        for &kind in &kinds {
            if let Some(offers) = available.real_zones(layout, kind) {
                available.real_zones.insert(kind, offers);
            }
            available.widen_spreads(layout, kind, dynamic);
        }
        if let Some(safe) = available.avoid_unusable_domains(layout, &kinds, pending) {
            let safe = available.both(safe, dynamic);
            for &kind in &kinds {
                available.narrow_spreads(layout, kind, safe);
            }
        }
        available
    }

    /// For a pod that a rule over zones concerns, the offerings that are in a real zone. A node in no zone has a zone
    /// label too, and buying one would give the rule a domain that fails with one of the others. `None` if the pod
    /// needs no such care, or if kube-scheduler counts that domain already.
    fn real_zones(&mut self, layout: &mut Layout<'a>, id: PodKindId) -> Option<Offers> {
        let (no_zone, _) = self.templates.iter().find_map(|template| template.catalog.regional_offerings())?;
        let is_zone = |key: &KeyId| layout.topology().key_name(*key) == keys::ZONE;
        let (key, counted_in) = keys_to_assign(layout, layout.kind(id)).into_iter().find(|(key, _)| is_zone(key))?;
        let domain = layout.domain(key, no_zone);
        let mut domain_counts = layout.kind(id).hard_counts().chain(counted_in);
        if domain_counts.any(|counts| layout.topology().has_domain(counts, key, domain)) {
            return None;
        }
        Some(self.offers(|template| {
            let mut set = template.catalog.everything();
            if let Some((_, regional)) = template.catalog.regional_offerings() {
                set.difference_with(regional);
            }
            set
        }))
    }

    /// The offers cut down to the pod's real zones, unless its pools, its selectors or its disks leave it none.
    fn in_real_zones(&mut self, id: PodKindId, offers: Offers) -> Offers {
        match self.real_zones.get(&id) {
            Some(&zonal) if self.overlap(offers, zonal) => self.both(offers, zonal),
            _ => offers,
        }
    }

    pub fn offers(&mut self, set_of: impl Fn(&NodeTemplate<'a>) -> OfferingSet) -> Offers {
        self.number(self.templates.iter().map(set_of).collect())
    }

    /// The same, with nothing of any other template.
    pub fn offers_of(&mut self, template: usize, set: OfferingSet) -> Offers {
        let mut sets = vec![OfferingSet::new(); self.templates.len()];
        sets[template] = set;
        self.number(sets)
    }

    /// An empty set is kept without its bits. Where there are many pools, most are empty.
    fn number(&mut self, mut sets: Vec<OfferingSet>) -> Offers {
        for set in sets.iter_mut().filter(|set| !set.is_empty() && set.is_clear()) {
            *set = OfferingSet::new();
        }
        *self.numbers.entry(sets.into()).or_insert_with_key(|sets| {
            self.sets.push(sets.clone());
            self.offering_templates.push((0..sets.len()).filter(|template| !sets[*template].is_empty()).collect());
            self.sets.len() - 1
        })
    }

    pub fn sets(&self, offers: Offers) -> &[OfferingSet] {
        &self.sets[offers]
    }

    pub fn templates_in(&self, offers: Offers) -> &[usize] {
        &self.offering_templates[offers]
    }

    /// Offers made from those of each template that has any.
    fn map(&mut self, offers: Offers, set_of: impl Fn(&Self, usize) -> OfferingSet) -> Offers {
        let mut sets = vec![OfferingSet::new(); self.templates.len()];
        for &template in self.templates_in(offers) {
            sets[template] = set_of(self, template);
        }
        self.number(sets)
    }

    pub fn templates_where(&mut self, wanted: impl Fn(&NodeTemplate<'a>) -> bool) -> Offers {
        self.offers(|template| if wanted(template) { template.catalog.everything() } else { nothing(template) })
    }

    pub fn both(&mut self, one: Offers, other: Offers) -> Offers {
        if one == other {
            return one;
        }
        if let Some(known) = self.intersections.get(&(one, other)) {
            return *known;
        }
        let both = self.map(one, |this, template| &this.sets[one][template] & &this.sets[other][template]);
        self.intersections.insert((one, other), both);
        both
    }

    /// Those of the offers that have room for the demand.
    pub fn that_hold(&mut self, offers: Offers, demand: &Resources) -> Offers {
        let key = (offers, demand.clone());
        if let Some(known) = self.by_demand.get(&key) {
            return *known;
        }
        let holding = self.map(offers, |this, template| {
            let mut set = nothing(&this.templates[template]);
            set.extend(this.holding(offers, template, demand));
            set
        });
        self.by_demand.insert(key, holding);
        holding
    }

    pub fn either(&mut self, one: Offers, other: Offers) -> Offers {
        self.number(self.sets[one].iter().zip(self.sets[other].iter()).map(|(one, other)| one | other).collect())
    }

    pub fn overlap(&self, one: Offers, other: Offers) -> bool {
        self.templates_in(one)
            .iter()
            .any(|template| !self.sets[one][*template].is_disjoint(&self.sets[other][*template]))
    }

    /// What the pools permit and the pod's taints and node rules accept, in stock or not.
    fn selected_by(&mut self, class: &Shared<PodClass>) -> Offers {
        let PodClass { node_selector, node_affinity, tolerations, .. } = &**class;
        let rules = PodClass {
            node_selector: node_selector.clone(),
            node_affinity: node_affinity.clone(),
            tolerations: tolerations.clone(),
            ..PodClass::default()
        };
        let rules = Shared::new(rules);
        if let Some(known) = self.by_class.get(&rules) {
            return *known;
        }
        let offers = self.offers(|template| match class.barring_taint(&template.pool.template.spec.taints) {
            Some(_) => OfferingSet::new(),
            None if class.node_selector.iter().any(|rule| template.contradicts(rule)) => OfferingSet::new(),
            None => &(&template.selected_by(class, true) & &template.permitted) & &template.tolerated_by(class),
        });
        self.by_class.insert(rules, offers);
        offers
    }

    /// Where a pod of the kind could run on a node of its own, its size and its place among other pods aside.
    pub fn for_kind(&mut self, layout: &Layout<'_>, id: PodKindId) -> Offers {
        if let Some(known) = self.by_kind.get(&id) {
            return *known;
        }
        let kind = layout.kind(id);
        let mut offers = self.selected_by(&kind.class);
        for terms in &kind.volumes.places {
            let reachable = self.offers(|template| template.meeting_any(terms));
            offers = self.both(offers, reachable);
        }
        if kind.devices.is_some() {
            let equipped = self.offers(|template| template.with_devices_for(kind));
            offers = self.both(offers, equipped);
        }
        let load = self.load(layout, &[id]);
        if load != self.demand(kind) {
            let attaching = self.offers(|template| {
                let mut set = nothing(template);
                set.extend(template.permitted.ones().filter(|offering| load.fits_in(template.room(*offering))));
                set
            });
            offers = self.both(offers, attaching);
        }
        for &daemon in layout.daemons().iter().filter(|daemon| cannot_share(layout, kind, layout.kind(**daemon))) {
            let without = self.offers(|template| {
                let mut set = template.catalog.everything();
                for (_, with) in template.daemons.iter().filter(|(own, _)| *own == daemon) {
                    set.difference_with(with);
                }
                set
            });
            offers = self.both(offers, without);
        }
        offers = self.in_real_zones(id, offers);
        self.by_kind.insert(id, offers);
        offers
    }

    /// The offerings that come with a DaemonSet pod that these counts include.
    pub fn with_daemon(&mut self, layout: &Layout<'_>, counts: CountsId) -> Offers {
        if let Some(known) = self.by_daemon_counts.get(&counts) {
            return *known;
        }
        let offers = self.offers(|template| {
            let counted =
                template.daemons.iter().filter(|(daemon, _)| layout.kind(*daemon).counted_in.contains(&counts));
            counted.fold(nothing(template), |set, (_, with)| &set | with)
        });
        self.by_daemon_counts.insert(counts, offers);
        offers
    }

    /// Each domain of a topology key that a launch could be in, `None` for those without the label.
    pub fn domains(&mut self, layout: &mut Layout<'_>, key: KeyId) -> Domains {
        if let Some(known) = self.domains.get(&key) {
            return known.clone();
        }
        let mut by_value = BTreeMap::<Option<Symbol>, Vec<OfferingSet>>::new();
        for (index, template) in self.templates.iter().enumerate() {
            for (value, offerings) in template
                .domains(layout.topology().key_name(key))
                .into_iter()
                .filter(|(_, offerings)| !offerings.is_clear())
            {
                by_value.entry(value).or_insert_with(|| self.templates.iter().map(nothing).collect())[index]
                    .union_with(&offerings);
            }
        }
        let numbered = by_value
            .into_iter()
            .map(|(value, sets)| (value.map(|value| layout.domain(key, &value)), self.number(sets)));
        let domains: Rc<[_]> = numbered.collect();
        self.domains.insert(key, domains.clone());
        domains
    }

    /// A pod's requests with its devices and its own volumes. A volume that several pods share is attached once, so it is left to
    /// the final check of each node.
    pub fn demand(&self, kind: &PodKind<'_>) -> Resources {
        let mut demand = load([kind]);
        demand += &self.device_demand(kind);
        for volume in kind.volumes.attached.iter().filter(|volume| self.volume_users.get(&volume.id) != Some(&1)) {
            let name = volume_resource(&volume.driver);
            demand.set(&name, demand.get(&name) - 1);
        }
        demand
    }

    /// The offerings of one template that hold the demand, cheapest first.
    pub fn holding<'m>(
        &'m self,
        offers: Offers,
        template: usize,
        demand: &'m Resources,
    ) -> impl Iterator<Item = usize> + 'm {
        self.sets[offers][template]
            .ones()
            .filter(move |offering| demand.fits_in(self.templates[template].room(*offering)))
    }

    /// The cheapest node for the demand in the heaviest pool that has one.
    pub fn cheapest(&self, offers: Offers, demand: &Resources, quotas: &Quotas) -> Option<Choice> {
        let of_template = |(index, template): (usize, &NodeTemplate<'_>)| {
            let mut affordable = self
                .holding(offers, index, demand)
                .filter(|offering| quotas.passed_by(template, *offering).is_none())
                .peekable();
            let offering = *affordable.peek()?;
            let too_few = self.strict_min_values
                && template.has_min_values()
                && template.lacking_values(&affordable.collect()).is_some();
            (!too_few).then_some(Choice { template: index, offering })
        };
        let templates = self.templates_in(offers).iter().map(|index| (*index, &self.templates[*index]));
        let find = || templates.filter_map(of_template).min_by_key(|choice| self.rank(*choice));
        if quotas.0.is_empty() {
            *self.cheapest.borrow_mut().entry((offers, demand.clone())).or_insert_with(find)
        } else {
            find()
        }
    }

    pub fn price(&self, choice: Choice) -> Price {
        self.templates[choice.template].offering(choice.offering).price
    }

    /// Lower is better.
    pub fn rank(&self, choice: Choice) -> (Reverse<i32>, Price) {
        (Reverse(self.templates[choice.template].pool.weight), self.price(choice))
    }
}

/// What the pods ask of one node, with each of their volumes attached once.
pub fn load<'k>(kinds: impl IntoIterator<Item = &'k PodKind<'k>>) -> Resources {
    let (mut load, mut seen) = (Resources::default(), BTreeSet::new());
    for kind in kinds {
        load += &kind.class.requests;
        for volume in kind.volumes.attached.iter().filter(|volume| seen.insert(&volume.id)) {
            let name = volume_resource(&volume.driver);
            load.set(&name, load.get(&name) + 1);
        }
    }
    load
}

pub fn nothing(template: &NodeTemplate<'_>) -> OfferingSet {
    OfferingSet::with_capacity(template.catalog.offerings().len())
}

/// Whether a pod can never share a node with a DaemonSet's.
pub fn cannot_share(layout: &Layout<'_>, kind: &PodKind<'_>, daemon: &PodKind<'_>) -> bool {
    let mut apart = kind.rules.anti_affinity.iter().chain(&kind.rules.repelled_by);
    kind.clashes_with(daemon)
        || apart.any(|counts| {
            layout.topology().domain_counts[*counts].key == HOST_KEY && daemon.counted_in.contains(counts)
        })
}

fn mentions(layout: &Layout<'_>, kinds: &BTreeSet<PodKindId>) -> Mentions {
    let mut mentions = Mentions::new();
    for kind in kinds.iter().map(|kind| layout.kind(*kind)) {
        let preferred = kind.class.preferred_nodes.iter().map(|preference| &preference.term);
        let terms =
            kind.class.node_affinity.iter().chain(preferred).chain(kind.volumes.places.iter().copied().flatten());
        for rule in kind.class.node_selector.iter().chain(terms.flat_map(|term| &term.labels)) {
            mentions.entry(rule.key.clone()).or_default().extend(rule.values.iter().cloned());
        }
        for counts in kind.hard_counts() {
            mentions
                .entry(layout.topology().key_name(layout.topology().domain_counts[counts].key).clone())
                .or_default();
        }
    }
    mentions
}
