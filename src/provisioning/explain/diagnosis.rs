//! Finds, for each pool, what keeps it from launching a node for a pod, and which pool is nearest to doing so.

use std::cmp::Reverse;

use super::refusal::{DomainCause, PoolRefusal, Refusal, VolumeReach};
use crate::model::{ObjectKey, OfferingSet, Owner, Pool, Requirement, Resources, Symbol, keys};
use crate::provisioning::offerings::template::{DEFAULTS, NodeTemplate};
use crate::provisioning::offerings::{cannot_share, load, out_of_service};
use crate::provisioning::purchase::Buyer;
use crate::provisioning::purchase::domains::Unplaced;
use crate::provisioning::purchase::unit::keys_to_assign;
use crate::scheduling::{DomainId, FilterFailure, HOST_KEY, KeyId, Layout, PodKind, PodKindId};

/// How many of the values on offer a refusal lists.
const VALUES_LISTED: usize = 6;

/// Narrows the set, or fails with the reason if nothing would be left.
fn narrow(
    set: &mut OfferingSet,
    to: &OfferingSet,
    reason: impl FnOnce(&OfferingSet) -> PoolRefusal,
) -> Result<(), PoolRefusal> {
    if set.is_disjoint(to) {
        return Err(reason(set));
    }
    set.intersect_with(to);
    Ok(())
}

impl<'a> Buyer<'a> {
    pub fn diagnose(&self, layout: &Layout<'_>, kind: PodKindId, reason: &Unplaced) -> Refusal {
        if let Some(fault) = layout.filter(kind).volume_fault() {
            return Refusal::Volume(fault);
        } else if let Some(fault) = layout.kind(kind).device_fault() {
            return Refusal::Devices(fault.clone());
        }
        let of_pool = |pool: &Pool| {
            let own = layout.kind(kind);
            let judge = |template| {
                let refusal = self.refusal(layout, template, kind, reason);
                let is_tainted = matches!(refusal, PoolRefusal::Taint(_));
                let stage = if is_tainted { stage_but_for_taints(layout, template, own) } else { None };
                (stage.unwrap_or(refusal.stage().0), refusal)
            };
            let (stage, refusal) = match out_of_service(layout.snapshot, self.settings, pool) {
                Some(refusal) => (refusal.stage().0, refusal),
                None => {
                    let nearest = self.templates_of(pool).map(judge).min_by_key(|(stage, _)| Reverse(*stage));
                    nearest.unwrap_or((0, PoolRefusal::Static))
                }
            };
            let is_idle =
                matches!(refusal, PoolRefusal::Static | PoolRefusal::NotReady(_) | PoolRefusal::NoOffering(_));
            let stage = if is_idle && is_asked_for(pool, own) { PoolRefusal::ONE_FIX_AWAY } else { stage };
            (stage, (pool.name.clone(), refusal))
        };
        let mut pools: Vec<_> = layout.snapshot.pools.values().map(|pool| of_pool(pool)).collect();
        pools.sort_by_key(|(stage, _)| Reverse(*stage));
        if pools.is_empty() { Refusal::NoPool } else { Refusal::Pools(pools.into_iter().map(|(_, own)| own).collect()) }
    }

    /// Each pool, with what keeps it from launching a node for the pod alone.
    pub(in crate::provisioning) fn verdicts(
        &self,
        layout: &Layout<'_>,
        kind: PodKindId,
    ) -> Vec<(Symbol, Option<PoolRefusal>)> {
        let (id, kind) = (kind, layout.kind(kind));
        let of_pool = |pool: &Pool| {
            let outcomes = self.templates_of(pool).map(|template| {
                let allowed = by_domains(layout, template, id, self.suitable(layout, template, kind)?)?;
                self.by_supply(layout, template, kind, allowed)
            });
            let nearest =
                outcomes.map(Result::err).min_by_key(|refusal| refusal.as_ref().map(|own| Reverse(own.stage())));
            out_of_service(layout.snapshot, self.settings, pool).or(nearest.unwrap_or(Some(PoolRefusal::Static)))
        };
        layout.snapshot.pools.values().map(|pool| (pool.name.clone(), of_pool(pool))).collect()
    }

    /// Those that it launches for pods.
    fn templates_of<'s>(&'s self, pool: &'s Pool) -> impl Iterator<Item = &'s NodeTemplate<'a>> {
        self.available.templates.iter().filter(|template| template.pool.name == pool.name && pool.replicas.is_none())
    }

    fn refusal(
        &self,
        layout: &Layout<'_>,
        template: &NodeTemplate<'_>,
        id: PodKindId,
        reason: &Unplaced,
    ) -> PoolRefusal {
        let kind = layout.kind(id);
        let allowed = self.suitable(layout, template, kind).and_then(|set| by_domains(layout, template, id, set));
        match (allowed.and_then(|set| self.by_supply(layout, template, kind, set)), reason) {
            (Err(refusal), _) => refusal,
            // A node could hold the pod alone, so the trouble lies with the pods that it must be near.
            (Ok(()), Unplaced::Topology(failure)) if has_partners(layout, kind, failure) => {
                PoolRefusal::Crowded(failure.clone())
            }
            (Ok(()), Unplaced::Topology(failure)) => PoolRefusal::Topology(failure.clone()),
            (Ok(()), Unplaced::NoNode) => self.limit_on(template, &template.in_stock),
        }
    }

    /// The offerings on which the pod could run, were it alone and they in stock.
    fn suitable(
        &self,
        layout: &Layout<'_>,
        template: &NodeTemplate<'_>,
        kind: &PodKind<'_>,
    ) -> Result<OfferingSet, PoolRefusal> {
        let permitted = self.by_pool_rules(template, template.catalog.everything())?;
        if let Some(taint) = kind.class.barring_taint(&template.pool.template.spec.taints) {
            return Err(PoolRefusal::Taint(taint.clone()));
        }
        let large_enough = holding(template, &permitted, kind);
        let mut set = by_pod_rules(layout, template, kind, permitted)?;
        narrow(&mut set, &large_enough, |set| {
            let barred_by = if large_enough.is_clear() {
                let on_sale = holding(template, &template.catalog.everything(), kind);
                Some(on_sale).filter(|own| !own.is_clear()).and_then(|own| self.by_pool_rules(template, own).err())
            } else {
                by_pod_rules(layout, template, kind, large_enough.clone()).err()
            };
            match barred_by {
                Some(PoolRefusal::VolumePlace { claims, .. }) => {
                    PoolRefusal::VolumePlace { claims, cause: VolumeReach::TooSmall }
                }
                barred_by => nearest_miss(template, set, &load([kind]), barred_by),
            }
        })?;
        Ok(set)
    }

    fn by_pool_rules(&self, template: &NodeTemplate<'_>, mut set: OfferingSet) -> Result<OfferingSet, PoolRefusal> {
        narrow(&mut set, &template.catalog.everything(), |_| PoolRefusal::NoOffering(None))?;
        for rule in template.pool_rules(self.settings) {
            narrow(&mut set, &template.meeting([&rule]), |set| {
                template.unknown_label(&rule, set).unwrap_or_else(|| PoolRefusal::NoOffering(Some(rule.clone())))
            })?;
        }
        Ok(set)
    }

    fn limit_on(&self, template: &NodeTemplate<'_>, set: &OfferingSet) -> PoolRefusal {
        set.ones()
            .find_map(|offering| self.quotas.passed_by(template, offering))
            .map_or(PoolRefusal::OutOfStock, |(quota, needed)| PoolRefusal::Limit(quota.clone(), needed))
    }

    fn by_supply(
        &self,
        layout: &Layout<'_>,
        template: &NodeTemplate<'_>,
        kind: &PodKind<'_>,
        mut set: OfferingSet,
    ) -> Result<(), PoolRefusal> {
        narrow(&mut set, &template.tolerated_by(&kind.class), |set| {
            let taints = set.ones().next().map(|offering| template.unexpected_taints(offering)).unwrap_or_default();
            kind.class
                .barring_taint(&taints)
                .cloned()
                .map_or(PoolRefusal::NoOffering(None), PoolRefusal::UnexpectedTaint)
        })?;
        let (learned, pool) = (layout.learned, &template.pool.name);
        let of_pool = learned.launch_pause(pool, self.now);
        let of_pod = kind.failed_workload.and_then(|workload| learned.workload_pause(pool, workload, self.now));
        if let Some((until, failed)) = of_pod.filter(|(until, _)| of_pool.is_none_or(|pause| pause.until < *until)) {
            let (cause, by_scheduler) = (failed.cause.clone(), failed.refused.is_some());
            return Err(PoolRefusal::LaunchesFailed { until, cause, by_scheduler });
        }
        if let Some(pause) = of_pool {
            return Err(PoolRefusal::BackingOff { until: pause.until, cause: pause.cause.clone() });
        }
        narrow(&mut set, &template.in_stock, |_| PoolRefusal::OutOfStock)?;
        let affordable = set.ones().filter(|offering| self.quotas.passed_by(template, *offering).is_none()).collect();
        narrow(&mut set, &affordable, |set| self.limit_on(template, set))?;
        match template.lacking_values(&set).filter(|_| self.available.strict_min_values) {
            Some((rule, found)) => {
                Err(PoolRefusal::MinValues { key: rule.key.clone(), wanted: rule.min_values.unwrap_or(0), found })
            }
            None => Ok(()),
        }
    }
}

/// How near a pool is that suits the pod in all but its taints. A taint is there to keep out the pods that ask for
/// nothing of the pool's own, so for those it comes after any pool that is merely too small.
fn stage_but_for_taints(layout: &Layout<'_>, template: &NodeTemplate<'_>, kind: &PodKind<'_>) -> Option<u8> {
    by_pod_rules(layout, template, kind, holding(template, &template.permitted, kind)).ok()?;
    let is_wanted =
        kind.class.requests.extended().next().is_some() || kind.devices.is_some() || is_asked_for(template.pool, kind);
    Some(if is_wanted { PoolRefusal::ONE_FIX_AWAY } else { PoolRefusal::PAST_POD_RULES })
}

/// Whether the pod's own rules name a label of the pool's, and agree with all such.
fn is_asked_for(pool: &Pool, kind: &PodKind<'_>) -> bool {
    let labels = pool.template.labels.with(keys::NODE_POOL, pool.name.clone());
    let names_pool = |term: &[Requirement]| {
        let rules = kind.class.node_selector.iter().chain(term);
        let mut verdicts = rules.filter_map(|rule| Some(rule.allows(Some(labels.get(&rule.key)?)))).peekable();
        verdicts.peek().is_some() && verdicts.all(|allows| allows)
    };
    names_pool(&[]) || kind.class.node_affinity.iter().any(|term| names_pool(&term.labels))
}

fn holding(template: &NodeTemplate<'_>, set: &OfferingSet, kind: &PodKind<'_>) -> OfferingSet {
    let (demand, mut holding) = (load([kind]), OfferingSet::with_capacity(set.len()));
    holding.extend(set.ones().filter(|offering| demand.fits_in(template.room(*offering))));
    holding
}

/// The pod's node selector and affinity, its volumes, its devices, and the DaemonSets that it cannot be beside.
fn by_pod_rules(
    layout: &Layout<'_>,
    template: &NodeTemplate<'_>,
    kind: &PodKind<'_>,
    mut set: OfferingSet,
) -> Result<OfferingSet, PoolRefusal> {
    let unmet = |set: &OfferingSet, rule: &Requirement| {
        let offered = template
            .domains(&rule.key)
            .into_iter()
            .filter(|(_, with)| !with.is_disjoint(set))
            .filter_map(|(value, _)| value);
        let offered = offered.take(VALUES_LISTED).collect();
        template.unknown_label(rule, set).unwrap_or(PoolRefusal::NodeRule { rule: Some(rule.clone()), offered })
    };
    for rule in &kind.class.node_selector {
        narrow(&mut set, &template.meeting([rule]), |set| unmet(set, rule))?;
    }
    narrow(&mut set, &template.selected_by(&kind.class, false), |set| {
        let (mut set, mut rules) = (set.clone(), kind.class.node_affinity.iter().take(1).flat_map(|term| &term.labels));
        let first = rules.try_for_each(|rule| narrow(&mut set, &template.meeting([rule]), |set| unmet(set, rule)));
        first.err().unwrap_or(PoolRefusal::NodeRule { rule: None, offered: Vec::new() })
    })?;
    narrow(&mut set, &template.selected_by(&kind.class, true), |set| {
        let absent =
            |(key, value): &(&str, &str)| template.meeting([&Requirement::equals(*key, *value)]).is_disjoint(set);
        let (key, value) = DEFAULTS.into_iter().find(absent).unwrap_or(DEFAULTS[0]);
        PoolRefusal::Default { key, value }
    })?;
    for terms in &kind.volumes.places {
        narrow(&mut set, &template.meeting_any(terms), |_| out_of_reach(template, kind))?;
    }
    if kind.devices.is_some() {
        narrow(&mut set, &template.with_devices_for(kind), |set| template.lack_of_devices(kind, set))?;
    }
    for (daemon, with) in template.daemons.iter().map(|(daemon, with)| (layout.kind(*daemon), with)) {
        if let (true, Owner::DaemonSet(name)) = (cannot_share(layout, kind, daemon), &daemon.owner) {
            narrow(&mut set, &(&template.permitted ^ &(with & &template.permitted)), |_| {
                PoolRefusal::Daemon(ObjectKey::new(daemon.namespace.clone(), name.clone()))
            })?;
        }
    }
    Ok(set)
}

fn out_of_reach(template: &NodeTemplate<'_>, kind: &PodKind<'_>) -> PoolRefusal {
    let volumes = &kind.volumes;
    let reaching: Vec<OfferingSet> = volumes.places.iter().map(|terms| template.meeting_any(terms)).collect();
    let lie_apart = reaching.iter().all(|set| !set.is_clear())
        && reaching.iter().fold(template.catalog.everything(), |all, set| &all & set).is_clear();
    let first_rules = volumes.places.iter().map(|terms| terms.first().and_then(|term| term.labels.first()).cloned());
    PoolRefusal::VolumePlace {
        claims: volumes.place_claims.iter().cloned().zip(first_rules).collect(),
        cause: if lie_apart { VolumeReach::Nowhere } else { VolumeReach::OutsidePool },
    }
}

/// Those of the offerings that lie in a zone, or other domain, that the pod's rules about other pods allow now.
fn by_domains(
    layout: &Layout<'_>,
    template: &NodeTemplate<'_>,
    id: PodKindId,
    mut set: OfferingSet,
) -> Result<OfferingSet, PoolRefusal> {
    let (filter, topology) = (layout.filter(id), layout.topology());
    for key in keys_to_assign(layout, layout.kind(id)).into_keys() {
        let (mut allowed, mut failure) = (OfferingSet::with_capacity(set.len()), None);
        for (value, there) in template.domains(topology.key_name(key)).iter().filter(|(_, own)| !own.is_disjoint(&set))
        {
            let domain = value.as_ref().map(|value| topology.find_domain(key, value).unwrap_or(DomainId::MAX));
            match filter.domain_failure(key, domain) {
                Some(own) => failure = Some(own),
                None => allowed.union_with(there),
            }
        }
        let Some(failure) = failure else { continue };
        narrow(&mut set, &allowed, |set| PoolRefusal::Domain {
            failure,
            cause: domain_cause(layout, template, id, key, set),
        })?;
    }
    Ok(set)
}

fn domain_cause(
    layout: &Layout<'_>,
    template: &NodeTemplate<'_>,
    id: PodKindId,
    key: KeyId,
    set: &OfferingSet,
) -> DomainCause {
    let (filter, topology) = (layout.filter(id), layout.topology());
    let name = topology.key_name(key);
    if template.domains(name).iter().all(|(value, there)| value.is_none() || there.is_disjoint(set)) {
        return DomainCause::NoLabel(name.clone());
    }
    let open: Vec<_> = topology.domains(key).filter(|(_, domain)| filter.counts_and_allows(key, *domain)).collect();
    let spread = layout.kind(id).rules.spreads.iter().find(|rule| topology.domain_counts[rule.counts].key == key);
    if let Some((wanted, found)) = spread.map(|rule| (rule.min_domains, layout.count_spread_domains(rule)))
        && open.is_empty()
        && found < wanted as usize
    {
        return DomainCause::MinDomains { wanted, found };
    }
    let counted = spread.is_some_and(|rule| open.iter().all(|(_, domain)| !rule.launchable.contains(domain)));
    let mut allowed: Vec<Symbol> = open.into_iter().map(|(value, _)| value.clone()).collect();
    allowed.sort();
    allowed.truncate(VALUES_LISTED);
    DomainCause::Elsewhere { allowed, counted }
}

/// Whether the failure is of a tie to a host, and there are pods at its other end.
fn has_partners(layout: &Layout<'_>, kind: &PodKind<'_>, failure: &FilterFailure) -> bool {
    let mut partners = kind.rules.affinity.iter().map(|counts| &layout.topology().domain_counts[*counts]);
    match failure {
        FilterFailure::Shared(_) => true,
        FilterFailure::Affinity(key) => {
            *key == keys::HOSTNAME && partners.any(|own| own.key == HOST_KEY && !own.is_empty())
        }
        _ => false,
    }
}

/// The offering that falls least short, and the resource in which it does.
fn nearest_miss(
    template: &NodeTemplate<'_>,
    set: &OfferingSet,
    demand: &Resources,
    barred_by: Option<PoolRefusal>,
) -> PoolRefusal {
    let worst = |offering: usize| {
        let shares = demand
            .iter()
            .map(|(name, asked)| (template.room(offering).get(name) as f64 / asked as f64, name, offering));
        shares.min_by(|a, b| a.0.total_cmp(&b.0))
    };
    let nearest = set.ones().filter_map(worst).min_by(|a, b| b.0.total_cmp(&a.0));
    nearest.map_or(PoolRefusal::NoOffering(None), |(_, name, offering)| PoolRefusal::TooLarge {
        resource: name.into(),
        asked: demand.get(name),
        nearest: template.offering(offering).key.instance_type.clone(),
        offers: template.room(offering).get(name).max(0),
        has_overhead: template.overhead(offering).get(name) > 0,
        barred_by: barred_by.map(Box::new),
    })
}
