//! One observed sandbox that several scenarios share.

use super::scene::Scene;
use crate::harness::{CATALOG, Sandbox, SandboxBuilder, quick};
use crate::observer::Observer;

/// What the controller learns of a type, such as a shortage, holds for every pool, so `scarce` and `overstated` each
/// serve one scenario.
const MORE_TYPES: &str = "\
tiny,1,4Gi,0,zone-a,0.04,,4
rival,4,16Gi,0,zone-a,0.188,,8
thrifty,4,16Gi,0,zone-a,0.19,0.03,8
five,5,20Gi,0,zone-a,0.22,,8
bargain,8,32Gi,0,zone-a,0.20,,16
scarce,2,8Gi,0,zone-a,0.10,,4
overstated,4,16Gi,0,zone-a,0.15,,8
Standard_D2s_v3,2,8Gi,0,zone-a,0.10,,4
Standard_D4s_v3,4,16Gi,0,zone-a,0.20,,8
";

/// A function's name, and the function.
pub type Scenario = (&'static str, fn(&Scene));

macro_rules! scenarios {
    ($($scenario:ident),+ $(,)?) => {
        &[$((stringify!($scenario), $scenario)),+]
    };
}

pub struct Stage {
    /// It is dropped first, and gives its verdict while the sandbox still runs.
    pub observer: Observer,
    pub sandbox: Sandbox,
}

impl Stage {
    /// With a controller that has these flags.
    pub fn start(flags: &[&str]) -> Self {
        Self::on(Sandbox::builder().controller_flags(&quick(flags)))
    }

    pub fn on(builder: SandboxBuilder) -> Self {
        let sandbox = builder.catalog(&format!("{CATALOG}{MORE_TYPES}")).start();
        Self { observer: Observer::start(&sandbox), sandbox }
    }

    /// Runs the scenarios side by side, each to its end whatever becomes of the others.
    pub fn play(&self, scenarios: &[Scenario]) {
        let failed: Vec<&str> = std::thread::scope(|scope| {
            let start = |&(name, scenario): &Scenario| {
                let thread = std::thread::Builder::new().name(name.to_owned());
                (name, thread.spawn_scoped(scope, move || Scene::new(self, name).play(scenario)).unwrap())
            };
            let threads: Vec<_> = scenarios.iter().map(start).collect();
            threads.into_iter().filter_map(|(name, thread)| thread.join().is_err().then_some(name)).collect()
        });
        assert!(failed.is_empty(), "these scenarios failed: {failed:#?}");
    }
}
