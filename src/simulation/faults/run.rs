//! One seed, from an empty cluster through the storm to an hour of quiet.

use std::collections::BTreeMap;
use std::fmt;

use super::aftermath;
use super::controller::{Controller, Fate, Request, fate, is_read, travel_time};
use super::dice::Dice;
use super::log::Described;
use super::mishaps::People;
use super::observer::{Observer, Promise, Verdict, require};
use super::sabotage::Sabotage;
use super::scenario::{START, Scenario, Weather};
use super::watches::Watches;
use crate::engine::{Engine, Fact};
use crate::lifecycle::{Action, DISRUPTABLE, Edit, Outcome};
use crate::model::{Change, LONGEST_SPAN, Span, Time};
use crate::simulation::world::World;

const STORM: Span = Span::minutes(30);
/// The longest wait between two mishaps.
const LULL: Span = Span::minutes(3);
const QUIET: Span = Span::hours(1);
/// Enough for a node that never joins, the longest backoff, and a rollout of one node at a time between closures.
const TIME_TO_SETTLE: Span = Span::hours(5);
/// A new leader waits for the Lease to run out.
const LEASE: Span = Span::seconds(15);
/// Far more steps than any run takes that is not stuck at one instant.
const MOST_STEPS: u32 = 400_000;

#[derive(Debug)]
pub struct Failure {
    pub seed: u64,
    pub at: Span,
    pub promise: Promise,
    pub detail: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, at, promise, detail } = self;
        write!(f, "{promise:?} was broken at {:.3}s: {detail}. ", at.as_seconds_f64())?;
        write!(f, "Replay it with TENON_FAULT_SEEDS={seed} cargo test --lib fault_seeds")
    }
}

/// How often each thing happened: requests by name, moves by reason, and crashes.
pub type Tally = BTreeMap<String, u64>;

struct Run {
    scenario: Scenario,
    sabotage: Option<Sabotage>,
    verbose: bool,
    dice: Dice,
    world: World,
    people: People,
    observer: Observer,
    controller: Option<Controller>,
    life: u32,
    restart: Time,
    /// In the order of arrival.
    requests: BTreeMap<Time, Vec<Request>>,
    last_write: Time,
    steps: u32,
    tally: Tally,
}

pub fn run(seed: u64, sabotage: Option<Sabotage>, verbose: bool) -> Result<Tally, Failure> {
    let mut dice = Dice::new(seed);
    let scenario = Scenario::new(&mut dice);
    let mut world = World::new(&scenario.manifests, START, scenario.delays, &scenario.options.settings);
    let people = People::new(&scenario, &mut world, &mut dice);
    let (observer, controller, requests, tally) = Default::default();
    let (life, restart, last_write, steps) = (0, START, START, 0);
    let mut run = Run {
        scenario,
        sabotage,
        verbose,
        dice,
        world,
        people,
        observer,
        controller,
        life,
        restart,
        requests,
        last_write,
        steps,
        tally,
    };
    run.log(format_args!(
        "{:?}, {:?}, {:?}",
        run.scenario.weather, run.scenario.delays, run.scenario.options.settings.steering
    ));
    match run.play() {
        Ok(()) => Ok(run.tally),
        Err((promise, detail)) => Err(Failure { seed, at: run.world.now() - START, promise, detail }),
    }
}

impl Run {
    fn play(&mut self) -> Verdict {
        while self.world.now() < START + STORM {
            let lull = self.dice.up_to(LULL);
            self.run_until(self.world.now() + lull)?;
            if let Some(deed) = self.people.meddle(&mut self.world, &mut self.dice) {
                self.log(format_args!("people: {deed}"));
            }
        }
        self.log("the storm is over");
        self.scenario.weather = Weather::default();
        self.people.relent(&mut self.world);
        let calm = self.world.now();
        self.last_write = calm;
        while self.world.now() < self.last_write + QUIET {
            if self.last_write >= calm + TIME_TO_SETTLE {
                aftermath::every_machine_is_claimed(&self.world)?;
                return Err((Promise::Settle, "the controller still writes".to_owned()));
            }
            self.run_until(self.last_write + QUIET)?;
        }
        aftermath::inspect(&self.world, &self.people)
    }

    fn log(&self, event: impl fmt::Display) {
        if self.verbose {
            eprintln!("{:9.3} {event}", (self.world.now() - START).as_seconds_f64());
        }
    }

    fn count(&mut self, what: impl fmt::Display) {
        *self.tally.entry(what.to_string()).or_default() += 1;
    }

    fn run_until(&mut self, end: Time) -> Verdict {
        let mut now = self.world.now();
        loop {
            self.steps += 1;
            require(self.steps < MOST_STEPS, Promise::Settle, || "the controller never rests".to_owned())?;
            self.world.advance(now);
            self.people.follow_through(&mut self.world);
            self.publish();
            for request in self.requests.remove(&now).unwrap_or_default() {
                self.serve(request)?;
            }
            self.drive(now);
            if now == end {
                return Ok(());
            }
            let of_controller = self.controller.as_ref().map_or(Some(self.restart), |own| own.next_event(now));
            let times = [
                of_controller,
                self.world.next_event(),
                self.people.next_event(),
                self.requests.keys().next().copied(),
            ];
            now = times.into_iter().flatten().fold(end, Time::min);
        }
    }

    /// Lets the cluster react, and puts what has changed on the watches.
    fn publish(&mut self) {
        self.world.advance(self.world.now());
        let changes = self.world.take_changes();
        if !changes.is_empty() {
            self.observer.look(&self.world);
        }
        for change in changes {
            self.log(Described(&change));
            if let Some(controller) = &mut self.controller {
                controller.watches.send(change, self.world.now(), &self.scenario.weather, &mut self.dice);
            }
        }
    }

    fn drive(&mut self, now: Time) {
        let sabotage = self.sabotage;
        let shown = |change: Change| sabotage.into_iter().fold(change, |change, sabotage| sabotage.distort(change));
        if self.controller.is_none() && self.restart <= now {
            self.log("the controller starts");
            let mut engine = Engine::new(self.scenario.options.clone(), |_| true);
            let (watches, listed) = Watches::open(self.world.objects());
            listed.into_iter().for_each(|change| engine.observe(shown(change), now));
            engine.start(now);
            self.controller = Some(Controller { engine, watches, answers: BTreeMap::new() });
        }
        let Some(Controller { engine, watches, answers }) = &mut self.controller else { return };
        watches.receive(now, self.world.objects()).into_iter().for_each(|change| engine.observe(shown(change), now));
        while let Some(due) = answers.first_entry().filter(|due| due.key().0 <= now) {
            match due.remove_entry() {
                ((_, id), Outcome::Written(change)) => engine.complete(id, Outcome::Written(shown(change)), now),
                ((_, id), outcome) => engine.complete(id, outcome, now),
            }
        }
        let output = engine.step(now);
        for command in output.commands {
            let arrival = now + travel_time(&command.action, &self.scenario.weather, &mut self.dice);
            self.requests.entry(arrival).or_default().push(Request { life: self.life, command });
        }
        for fact in output.facts {
            match fact {
                Fact::MoveStarted(started) => {
                    self.log(format_args!("move: {}", started.summary));
                    self.count(started.reason);
                }
                Fact::MoveAbandoned { setback, .. } => {
                    self.log(format_args!("move abandoned: {setback}"));
                    self.count("abandoned");
                }
                _ => {}
            }
        }
    }

    fn serve(&mut self, Request { life, command }: Request) -> Verdict {
        let (now, weather) = (self.world.now(), self.scenario.weather);
        let action = self.sabotage.into_iter().fold(command.action, |action, sabotage| sabotage.subvert(action, now));
        let outcome = match fate(&action, &self.world, &weather, &mut self.dice) {
            Fate::Served => self.apply(&action)?,
            Fate::ServedBut(outcome) => self.apply(&action).and(Ok(outcome))?,
            Fate::Failed(outcome) => outcome,
            Fate::Stillborn => {
                self.world.delays.boot = LONGEST_SPAN;
                let outcome = self.apply(&action)?;
                self.world.delays = self.scenario.delays;
                outcome
            }
        };
        if !is_read(&action) && !self.follows_a_schedule(&action) {
            self.last_write = now;
        }
        let stale = if matches!(outcome, Outcome::Stale(_)) { "stale" } else { "" };
        let error = outcome.error().unwrap_or_default();
        self.log(format_args!("{} {} {stale}{error}", action.name(), action.object().unwrap_or_default()));
        self.publish();
        let Some(controller) = self.controller.as_mut().filter(|_| life == self.life) else { return Ok(()) };
        controller.answers.insert((now + self.dice.up_to(weather.latency), command.id), outcome);
        if !is_read(&action) && self.dice.chance(weather.crash) {
            self.log("the controller crashes");
            self.count("crash");
            (self.controller, self.life, self.restart) = (None, life + 1, now + LEASE + self.dice.up_to(LEASE * 2));
        }
        Ok(())
    }

    /// A claim shows what keeps its node, and that rightly changes as a scheduled budget comes and goes. It may be
    /// another pool's, whose nodes could join a move.
    fn follows_a_schedule(&self, action: &Action) -> bool {
        let Action::UpdateClaimStatus(Edit { old, new }) = action else { return false };
        let mut budgets = self.world.objects().pools.values().flat_map(|pool| &pool.disruption.budgets);
        let [old, new] = [old, new].map(|claim| {
            let mut status = claim.status.clone();
            status.conditions.remove(DISRUPTABLE);
            status
        });
        old == new && budgets.any(|budget| budget.period.is_some())
    }

    fn apply(&mut self, action: &Action) -> Result<Outcome, (Promise, String)> {
        let before = Observer::needs_the_past(action).then(|| self.world.objects().clone());
        let outcome = self.world.answer(action);
        if !matches!(outcome, Outcome::Stale(_) | Outcome::Refused(_)) {
            self.count(action.name());
            self.observer.judge(action, before.as_ref().unwrap_or(self.world.objects()), &self.world, &self.people)?;
        }
        Ok(outcome)
    }
}
