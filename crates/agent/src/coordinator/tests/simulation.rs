//! Random commits on a model of a cluster, with bundles that arrive late, fail, and finish in any order.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};
use tokio::time::Instant;

use super::super::{Action, Claims, Commit, Coordinator, Failure, Id, Mode, Objects, Outcome, Phase, Spec, State};
use super::{Scene, deploying, object, release, removing};
use crate::Error;

const BUNDLES: [&str; 5] = ["a", "b", "c", "d", "e"];
const OBJECTS: [&str; 8] = ["1", "2", "3", "4", "5", "6", "7", "8"];

#[derive(Clone, Default, PartialEq)]
struct Bundle {
    objects: BTreeSet<&'static str>,
    needs: Vec<&'static str>,
}

type Repository = BTreeMap<&'static str, Bundle>;

fn random_repository(random: &mut StdRng) -> Repository {
    let mut repository = Repository::new();
    for name in BUNDLES {
        if repository.is_empty() || random.random_bool(0.7) {
            let needs = repository.keys().copied().filter(|_| random.random_bool(0.25)).collect();
            repository.insert(name, Bundle { needs, ..Bundle::default() });
        }
    }
    for object in OBJECTS {
        let owner = repository.values_mut().choose(random).filter(|_| random.random_bool(0.8));
        owner.into_iter().for_each(|owner| _ = owner.objects.insert(object));
    }
    repository
}

struct Simulation {
    scene: Scene,
    random: StdRng,
    git: Repository,
    /// What each bundle has been told; `None` to remove it.
    told: BTreeMap<&'static str, (Spec, Option<Bundle>)>,
    /// Each object's owner.
    cluster: BTreeMap<&'static str, &'static str>,
    /// The objects that every commit since the cluster last settled has had.
    lasting: BTreeSet<&'static str>,
    /// Objects that were left to a bundle which has not taken them yet. If it never does, they stay behind.
    promised: BTreeSet<&'static str>,
    running: BTreeMap<&'static str, (Action, Claims)>,
    /// The bundles that were told to wait and have not been woken, with their timers and what they knew of their objects.
    asleep: BTreeMap<String, (Option<Instant>, bool)>,
    /// The chance that an action fails.
    faults: f64,
}

impl Simulation {
    fn new(seed: u64, mode: Mode) -> Self {
        let (git, told, cluster, lasting, promised, running) = Default::default();
        Self {
            scene: Scene::new(mode, &[]),
            random: StdRng::seed_from_u64(seed),
            git,
            told,
            cluster,
            lasting,
            promised,
            running,
            asleep: BTreeMap::new(),
            faults: 0.0,
        }
    }

    fn commit(&mut self) {
        let is_settled = self.cluster == self.wanted() && self.running.is_empty() && self.undelivered().is_empty();
        self.git = random_repository(&mut self.random);
        let wanted = self
            .wanted()
            .into_keys()
            .filter(|it| self.lasting.contains(it) || (is_settled && self.cluster.contains_key(it)));
        self.lasting = wanted.collect();
    }

    fn undelivered(&self) -> Vec<&'static str> {
        let differs = |name: &&str| self.told.get(name).and_then(|(_, bundle)| bundle.as_ref()) != self.git.get(name);
        BUNDLES.into_iter().filter(differs).collect()
    }

    /// Plays the hub: gives one bundle its part of the commit or, once all have theirs, says so to one.
    fn deliver(&mut self) -> bool {
        let Some(&name) = self.undelivered().choose(&mut self.random) else {
            let delivered = Commit::Delivered(self.scene.coordinator.digest_of(&removing(&[]).source));
            let arriving = self.told.iter_mut().filter(|(_, (spec, _))| spec.commit != delivered);
            let Some((name, (spec, _))) = arriving.choose(&mut self.random) else { return false };
            spec.commit = delivered;
            self.scene.declare(name, spec.clone());
            return true;
        };
        let bundle = self.git.get(name).cloned();
        let spec = bundle.as_ref().map_or_else(|| removing(&[]), |bundle| deploying(name, &bundle.needs));
        let goal = self.random.random::<u64>().to_string();
        let spec = Spec { revision: goal.clone(), goal, commit: Commit::Arriving, ..spec };
        self.scene.declare(name, spec.clone());
        self.told.insert(name, (spec, bundle));
        self.running.remove(name);
        true
    }

    /// Moves one bundle on, and says whether it had anything to do.
    fn step(&mut self, name: &'static str) -> bool {
        let Some((action, claims)) = self.running.remove(name) else {
            let mut wanted = self.told[name].1.iter().flat_map(|bundle| &bundle.objects);
            let are_taken = wanted.any(|object| self.cluster.get(object).is_some_and(|owner| *owner != name));
            let goal = self.scene.goal(name);
            self.scene.coordinator.observe(&Id::new(name), &goal, Objects { are_taken, ..Objects::default() });
            self.scene.coordinator.take_woken().iter().for_each(|id| _ = self.asleep.remove(&id.name));
            let state = self.scene.advance(name);
            let slept = self.asleep.remove(name).filter(|(until, _)| until.is_none_or(|it| self.scene.now < it));
            match state.action() {
                Action::Wait(until) => _ = self.asleep.insert(name.into(), (until, are_taken)),
                _ => assert!(
                    slept.is_none_or(|(_, were_taken)| were_taken != are_taken),
                    "nothing woke {name}: {state:?}"
                ),
            }
            if let (State::Rendered(_), Some(bundle)) = (&state, &self.told[name].1) {
                let is_ready = |need: &&str| self.scene.coordinator.entries[&Id::new(need)].health.is_some();
                assert!(bundle.needs.iter().all(is_ready), "{name} goes before what it needs");
            }
            return match state.action() {
                Action::Wait(until) => until.is_some(),
                Action::Finish => false,
                action => self.running.insert(name, (action, self.scene.coordinator.claims())).is_none(),
            };
        };
        let wanted = self.told[name].1.clone().unwrap_or_default().objects;
        let outcome = match action {
            _ if self.random.random_bool(self.faults) => super::missing_values(),
            Action::Render => {
                let claims = vec![(release(name), wanted.iter().map(|it| object(it)).collect())];
                Outcome::Rendered { claims: Some(claims), is_deployed: false }
            }
            Action::Apply(apply) => self.apply(name, &wanted, &claims, apply.prune),
            _ => {
                self.apply(name, &wanted, &claims, true);
                Outcome::Removed
            }
        };
        let is_applied = matches!(outcome, Outcome::Applied { .. });
        self.scene.record(name, outcome);
        self.seed_retry(name);
        if is_applied {
            self.scene.report(name, api::State::Ready);
        }
        true
    }

    /// A back-off's own jitter would keep a seed from giving the same run twice.
    fn seed_retry(&mut self, name: &str) {
        let phase = self.scene.coordinator.entries.get_mut(&Id::new(name)).map(|entry| &mut entry.phase);
        if let Some(Phase::Failed { retry_at, .. } | Phase::Blocked { retry_at: Some(retry_at) }) = phase {
            *retry_at = self.scene.now + Duration::from_millis(100 << self.random.random_range(0..10));
        }
    }

    fn apply(&mut self, name: &'static str, wanted: &BTreeSet<&'static str>, claims: &Claims, prune: bool) -> Outcome {
        let is_claimed = |it: &str| claims.values().any(|claims| claims.contains(&object(it)));
        let is_kept = |it: &&&str| {
            self.cluster.get(**it).is_some_and(|&owner| {
                owner != name && claims.get(&release(owner)).is_none_or(|own| own.contains(&object(it)))
            })
        };
        if wanted.iter().any(|it| is_kept(&it)) {
            return Outcome::Failed(Failure::of(&Error::ReleaseShared {
                release: release(name),
                bundle: String::new(),
            }));
        }
        self.cluster.extend(wanted.iter().map(|&object| (object, name)));
        self.promised.retain(|object| !wanted.contains(object));
        let left = self.cluster.iter().filter(|(it, owner)| **owner == name && !wanted.contains(*it));
        self.promised.extend(left.map(|(it, _)| *it).filter(|it| is_claimed(it)));
        let is_dropped = |(it, owner): &(&&str, &&str)| **owner == name && !is_claimed(it);
        let dropped: Vec<_> = self.cluster.iter().filter(is_dropped).map(|(object, _)| *object).collect();
        for object in dropped.iter().filter(|_| prune) {
            assert!(!self.lasting.contains(object), "{name} deletes {object}");
            self.cluster.remove(object);
        }
        Outcome::Applied { has_dropped: !prune && !dropped.is_empty() }
    }

    /// Runs until no bundle has anything to do.
    fn settle(&mut self) {
        for _ in 0..500 {
            let mut is_busy = self.deliver();
            for name in self.told.keys().copied().collect::<Vec<_>>() {
                // Twice, since giving one bundle up may end another's wait.
                is_busy |= self.step(name) || self.step(name);
            }
            self.scene.now += Duration::from_secs(10);
            if !is_busy && !self.told.keys().copied().collect::<Vec<_>>().into_iter().any(|name| self.step(name)) {
                return;
            }
        }
        panic!("it never settles");
    }

    fn wanted(&self) -> BTreeMap<&'static str, &'static str> {
        self.git.iter().flat_map(|(name, bundle)| bundle.objects.iter().map(move |object| (*object, *name))).collect()
    }
}

#[test]
fn a_controller_deletes_nothing_that_moved_and_always_reaches_git() {
    for seed in 0..300 {
        let mut it = Simulation::new(seed, Mode::Forever);
        for round in 1..=6 {
            it.commit();
            it.faults = 0.2;
            for _ in 0..it.random.random_range(0..400) {
                match it.told.keys().copied().choose(&mut it.random) {
                    Some(name) if it.random.random_bool(0.95) => _ = it.step(name),
                    _ => _ = it.deliver(),
                }
                it.scene.now += Duration::from_millis(500);
            }
            // Otherwise the next commit comes while this one is under way.
            if round % 3 == 0 {
                it.faults = 0.0;
                it.settle();
                let wanted = it.wanted();
                it.cluster.retain(|object, _| wanted.contains_key(object) || !it.promised.contains(object));
                assert_eq!(it.cluster, wanted, "seed {seed}");
            }
        }
    }
}

#[test]
fn a_single_run_always_ends_and_with_no_fault_reaches_git() {
    for seed in 0..300 {
        let mut it = Simulation::new(seed, Mode::Once);
        for faults in [0.0, 0.3, 0.0, 0.0] {
            // Each run starts from the cluster alone, and is given the whole commit at once.
            it.commit();
            (it.faults, it.scene.coordinator) = (faults, Coordinator::new(Mode::Once));
            it.told
                .values_mut()
                .for_each(|(_, bundle)| *bundle = Some(Bundle { needs: vec!["stale"], ..Bundle::default() }));
            for name in BUNDLES {
                let owned = it.cluster.iter().filter(|(_, owner)| **owner == name && it.git.contains_key(name));
                it.scene.coordinator.add_claims(release(name), owned.map(|(it, _)| object(it)).collect());
            }
            while it.deliver() {}
            it.settle();
            for name in it.told.keys() {
                let state = it.scene.advance(name);
                assert!(
                    matches!(state, State::Applied { .. } | State::Removed { .. } | State::Abandoned(_)),
                    "seed {seed}: {state:?}"
                );
            }
            assert!(faults > 0.0 || it.cluster == it.wanted(), "seed {seed}");
        }
    }
}
