//! The flags that change what planners decide. Where Karpenter has one, the name and the variable are its.

use std::collections::BTreeMap;

use clap::{Args, ValueEnum};

use crate::api::admission::nearest;
use crate::api::{duration, quantity};
use crate::model::{Gates, MinValuesPolicy, PreferencePolicy, Settings, Span, Steering, Symbol};

#[derive(Args)]
#[command(next_help_heading = "Planning")]
pub struct SettingsArgs {
    /// What pods' preferred affinities and soft spreads may cost
    #[arg(long, env = "PREFERENCE_POLICY", value_name = "POLICY", default_value = "Apart", ignore_case = true)]
    preference_policy: Preferences,
    /// The share of the fleet's price that parting replicas may cost, under --preference-policy Apart
    #[arg(long, env = "APART_PREMIUM", value_name = "PERCENT", default_value = "5%", value_parser = percent)]
    apart_premium: f64,
    /// What happens when a pool's minValues cannot be met
    #[arg(long, env = "MIN_VALUES_POLICY", value_name = "POLICY", default_value = "Strict", ignore_case = true)]
    min_values_policy: MinValues,
    /// Whether pods are bound to the new nodes that were planned for them
    #[arg(long, env = "STEERING", value_name = "MODE", default_value = "bind", ignore_case = true)]
    steering: SteeringMode,
    /// Name=true or Name=false, separated by commas. On: CapacityBuffer, Drift, NodeOverlay, ReservedCapacity,
    /// StaticCapacity. Off: NodeRepair, SpotToSpotConsolidation. A misspelt name is an error, and others are ignored
    #[arg(long, env = "FEATURE_GATES", value_name = "GATES", value_parser = gates)]
    feature_gates: Option<Gates>,
    /// Pods of a lower priority launch nothing and keep no node
    #[arg(long, env = "PRIORITY_CUTOFF", value_name = "PRIORITY", allow_negative_numbers = true)]
    #[arg(default_value_t = Settings::default().priority_cutoff)]
    priority_cutoff: i32,
    /// Limits on all pools together, such as cpu=1000,memory=4Ti,nodes=200
    #[arg(long, env = "CLUSTER_LIMITS", value_name = "LIMITS", value_parser = limits)]
    cluster_limits: Option<BTreeMap<Symbol, i64>>,
    /// A consolidation must earn back its evictions and its overlap within this time, or less in a pool that grows
    #[arg(long, env = "CONSOLIDATION_PAYBACK", value_name = "TIME", value_parser = duration::parse)]
    #[arg(default_value = default_span(Settings::default().payback))]
    consolidation_payback: Span,
    /// How long a replacement is taken to run beside the nodes that it replaces
    #[arg(long, env = "CONSOLIDATION_OVERLAP", value_name = "TIME", value_parser = duration::parse)]
    #[arg(default_value = default_span(Settings::default().overlap))]
    consolidation_overlap: Span,
    /// What evicting one pod is taken to cost, in the catalogue's currency
    #[arg(long, env = "EVICTION_COST", value_name = "AMOUNT", value_parser = amount)]
    #[arg(default_value_t = Settings::default().eviction_cost)]
    eviction_cost: f64,
    /// How many cheaper types a lone spot node's replacement must be able to choose from
    #[arg(long, env = "SPOT_DIVERSITY", value_name = "TYPES", default_value_t = Settings::default().spot_diversity)]
    spot_diversity: u32,
    /// Seeds the search. The same input and seed give the same plan
    #[arg(long, env = "TENON_SEED", default_value_t = Settings::default().seed)]
    seed: u64,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "PascalCase")]
enum Preferences {
    /// Pay up to --apart-premium to part replicas that wish to be apart, and honour the rest where that is free
    Apart,
    /// Honour them where they cost nothing
    WhenFree,
    /// Buy nodes for them
    Respect,
    /// Plan as if there were none
    Ignore,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "PascalCase")]
enum MinValues {
    /// The pool launches nothing for that pod
    Strict,
    /// The pool launches with fewer choices
    BestEffort,
}

#[derive(Clone, Copy, ValueEnum)]
enum SteeringMode {
    /// Hold each new node until its planned pods are bound to it
    Bind,
    /// Write nothing to pods
    Off,
}

impl SettingsArgs {
    pub fn settings(&self) -> Settings {
        Settings {
            preferences: match self.preference_policy {
                Preferences::Apart => PreferencePolicy::Apart,
                Preferences::WhenFree => PreferencePolicy::WhenFree,
                Preferences::Respect => PreferencePolicy::Respect,
                Preferences::Ignore => PreferencePolicy::Ignore,
            },
            apart_premium: self.apart_premium,
            min_values: match self.min_values_policy {
                MinValues::Strict => MinValuesPolicy::Strict,
                MinValues::BestEffort => MinValuesPolicy::BestEffort,
            },
            steering: match self.steering {
                SteeringMode::Bind => Steering::Bind,
                SteeringMode::Off => Steering::Off,
            },
            priority_cutoff: self.priority_cutoff,
            cluster_limits: self.cluster_limits.clone().unwrap_or_default(),
            gates: self.feature_gates.unwrap_or_default(),
            payback: self.consolidation_payback,
            eviction_cost: self.eviction_cost,
            overlap: self.consolidation_overlap,
            spot_diversity: self.spot_diversity,
            seed: self.seed,
            ..Settings::default()
        }
    }
}

/// clap keeps a default for as long as the program runs.
pub fn default_span(span: Span) -> &'static str {
    duration::format(span).leak()
}

/// A limit on something that no node has would limit nothing.
const PLAIN_RESOURCES: [&str; 5] = ["cpu", "memory", "nodes", "pods", "ephemeral-storage"];

/// What is wrong with a flag's value.
#[derive(Debug, thiserror::Error)]
enum BadValue {
    #[error("{0:?} has no value; write name=value")]
    NotAPair(String),
    #[error("{gate} must be true or false, not {value:?}")]
    NotABoolean { gate: String, value: String },
    #[error("there is no gate {gate}; did you mean {meant}?")]
    MisspeltGate { gate: String, meant: &'static str },
    #[error("{0} is no resource; use {plain}, or a name such as nvidia.com/gpu", plain = PLAIN_RESOURCES.join(", "))]
    NotAResource(String),
    #[error("{resource}: {cause}")]
    Quantity { resource: String, cause: quantity::QuantityError },
    #[error("write a number from 0 to 1000000")]
    NotAnAmount,
    #[error("write a percentage, such as 5%")]
    NotAPercentage,
}

fn pairs(text: &str) -> impl Iterator<Item = Result<(&str, &str), BadValue>> {
    text.split(',').map(str::trim).filter(|pair| !pair.is_empty()).map(|pair| match pair.split_once('=') {
        Some((name, value)) => Ok((name.trim(), value.trim())),
        None => Err(BadValue::NotAPair(pair.to_owned())),
    })
}

/// Unknown names are ignored, as Karpenter ignores them, so that its Deployment's variables carry over. A near miss
/// is refused: `Drfit=false` would leave drift on.
fn gates(text: &str) -> Result<Gates, BadValue> {
    let mut gates = Gates::default();
    for pair in pairs(text) {
        let (name, value) = pair?;
        let is_on = match value.to_lowercase().as_str() {
            "true" | "t" | "1" => true,
            "false" | "f" | "0" => false,
            _ => return Err(BadValue::NotABoolean { gate: name.to_owned(), value: value.to_owned() }),
        };
        let switches = [
            ("CapacityBuffer", &mut gates.capacity_buffer),
            ("Drift", &mut gates.drift),
            ("NodeOverlay", &mut gates.node_overlay),
            ("NodeRepair", &mut gates.node_repair),
            ("ReservedCapacity", &mut gates.reserved_capacity),
            ("SpotToSpotConsolidation", &mut gates.spot_to_spot),
            ("StaticCapacity", &mut gates.static_capacity),
        ];
        let meant = nearest(name, switches.iter().map(|(known, _)| *known));
        match switches.into_iter().find(|(known, _)| Some(*known) == meant) {
            Some((known, switch)) if known.eq_ignore_ascii_case(name) => *switch = is_on,
            Some((meant, _)) => return Err(BadValue::MisspeltGate { gate: name.to_owned(), meant }),
            None => {}
        }
    }
    Ok(gates)
}

fn limits(text: &str) -> Result<BTreeMap<Symbol, i64>, BadValue> {
    let mut limits = BTreeMap::new();
    for pair in pairs(text) {
        let (name, amount) = pair?;
        if !PLAIN_RESOURCES.contains(&name) && !name.contains('/') && !name.starts_with("hugepages-") {
            return Err(BadValue::NotAResource(name.to_owned()));
        }
        let amount =
            quantity::parse(name, amount).map_err(|cause| BadValue::Quantity { resource: name.to_owned(), cause })?;
        limits.insert(name.into(), amount);
    }
    Ok(limits)
}

fn amount(text: &str) -> Result<f64, BadValue> {
    text.parse().ok().filter(|amount| (0.0..=1e6).contains(amount)).ok_or(BadValue::NotAnAmount)
}

fn percent(text: &str) -> Result<f64, BadValue> {
    Ok(amount(text.strip_suffix('%').ok_or(BadValue::NotAPercentage)?)? / 100.0)
}

#[cfg(test)]
mod tests {
    use clap::{Command, FromArgMatches};

    use super::*;

    fn parse(flags: &str) -> Result<Settings, clap::Error> {
        let command =
            SettingsArgs::augment_args(Command::new("t").no_binary_name(true)).mut_args(|flag| flag.env(None));
        Ok(SettingsArgs::from_arg_matches(&command.try_get_matches_from(flags.split_whitespace())?)?.settings())
    }

    #[test]
    fn no_flags_give_the_planners_own_defaults() {
        assert_eq!(parse("").unwrap(), Settings::default());
    }

    #[test]
    fn takes_karpenters_values() {
        let flags = "--preference-policy Respect --feature-gates Drift=false,NodeRepair=true,Later=true \
                     --cluster-limits cpu=2,nodes=3 --priority-cutoff -5";
        let settings = parse(flags).unwrap();
        assert_eq!(settings.gates, Gates { drift: false, node_repair: true, ..Gates::default() });
        assert_eq!((settings.preferences, settings.priority_cutoff), (PreferencePolicy::Respect, -5));
        assert_eq!(settings.cluster_limits, [("cpu".into(), 2000), ("nodes".into(), 3)].into());
    }

    #[test]
    fn a_misspelt_gate_is_refused_and_letter_case_is_free() {
        assert!(parse("--feature-gates Drfit=false").unwrap_err().to_string().contains("did you mean Drift?"));
        assert!(!parse("--feature-gates drift=false").unwrap().gates.drift);
    }

    #[test]
    fn a_bad_value_is_a_usage_error() {
        for flags in
            ["--feature-gates Drift", "--feature-gates Drift=maybe", "--cluster-limits cpu=x", "--eviction-cost NaN"]
        {
            assert_eq!(parse(flags).unwrap_err().exit_code(), 2, "{flags}");
        }
    }
}
