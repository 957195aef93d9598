//! The clock stands still here until a test moves it.

mod simulation;

use std::time::Duration;

use api::Dependency;

use super::*;
use crate::Error;

struct Scene {
    coordinator: Coordinator,
    now: Instant,
}

fn release(name: &str) -> ReleaseId {
    ReleaseId { namespace: "default".into(), name: name.into() }
}

fn object(name: &str) -> ObjectKey {
    ObjectKey { group: String::new(), kind: "ConfigMap".into(), namespace: "default".into(), name: name.into() }
}

fn deploying(name: &str, needs: &[&str]) -> Spec {
    let depends_on = needs.iter().map(|&name| Dependency { name: name.into(), ..Default::default() }).collect();
    let source = Source { namespace: "fleet".into(), repo: "repo".into() };
    Spec { depends_on, ..Spec::new(Intent::Deploy(release(name)), source) }
}

fn removing(needs: &[&str]) -> Spec {
    Spec { intent: Intent::Remove, ..deploying("", needs) }
}

fn missing_values() -> Outcome {
    Outcome::Failed(Failure::of(&Error::Values { object: "Secret a".into(), flaw: "does not exist".into() }))
}

fn mistake() -> Outcome {
    Outcome::Failed(Failure::of(&Error::Release(release::Error::Emptied)))
}

impl Scene {
    fn new(mode: Mode, bundles: &[(&str, Spec)]) -> Self {
        let mut scene = Self { coordinator: Coordinator::new(mode), now: Instant::now() };
        bundles.iter().for_each(|(name, spec)| scene.declare(name, spec.clone()));
        scene
    }

    fn declare(&mut self, name: &str, spec: Spec) {
        self.coordinator.declare(Id::new(name), spec, self.now);
    }

    fn goal(&self, name: &str) -> String {
        self.coordinator.entries[&Id::new(name)].spec.goal.clone()
    }

    fn advance(&mut self, name: &str) -> State {
        self.coordinator.advance(&Id::new(name), &self.goal(name), self.now)
    }

    fn record(&mut self, name: &str, outcome: Outcome) {
        self.coordinator.record(&Id::new(name), &self.goal(name), outcome, self.now);
    }

    /// Renders a bundle to no objects, and gives its next state.
    #[track_caller]
    fn render(&mut self, name: &str) -> State {
        assert_eq!(self.advance(name), State::Stale, "{name}");
        self.record(name, Outcome::Rendered { claims: Some(Vec::new()), is_deployed: false });
        self.advance(name)
    }

    #[track_caller]
    fn deploy(&mut self, name: &str, has_dropped: bool) -> State {
        assert!(matches!(self.render(name), State::Rendered(_)), "{name}");
        self.record(name, Outcome::Applied { has_dropped });
        self.advance(name)
    }

    #[track_caller]
    fn fail(&mut self, name: &str, outcome: Outcome) -> State {
        assert_eq!(self.advance(name), State::Stale, "{name}");
        self.record(name, outcome);
        self.advance(name)
    }

    fn report(&mut self, name: &str, state: api::State) {
        self.coordinator.set_health(&Id::new(name), &self.goal(name), Health { state, has_failed: false });
    }

    /// Moves the clock to the end of a wait, and gives its length.
    #[track_caller]
    fn sit_out(&mut self, state: &State) -> Duration {
        let Action::Wait(Some(until)) = state.action() else { panic!("{state:?} has no end") };
        until - std::mem::replace(&mut self.now, until)
    }
}

fn pruning_waits_for(hold: Hold) -> State {
    State::Applied { pruning: Some(hold), due: None }
}

#[test]
fn a_deletion_waits_for_the_whole_commit_however_long_that_takes() {
    let at = |commit| Spec { commit, ..deploying("a", &[]) };
    let mut scene = Scene::new(Mode::Forever, &[("a", at(Commit::Arriving))]);
    assert_eq!(scene.deploy("a", true), pruning_waits_for(Hold::Commit));
    scene.now += Duration::from_secs(3600);
    scene.declare("a", at(Commit::Incomplete("b soaks".into())));
    assert_eq!(scene.advance("a"), pruning_waits_for(Hold::Incomplete("b soaks".into())));

    scene.declare("b", deploying("b", &[]));
    scene.declare("a", at(Commit::Complete));
    let failed = scene.fail("b", mistake());
    assert_eq!(scene.advance("a"), pruning_waits_for(Hold::Unrendered(Id::new("b"))));
    scene.sit_out(&failed);
    scene.declare("b", Spec { is_held_back: true, ..deploying("b", &[]) });
    scene.render("b");
    assert_eq!(scene.advance("a"), pruning_waits_for(Hold::Unrendered(Id::new("b"))));
    scene.declare("b", deploying("b", &[]));
    assert_eq!(scene.render("a"), State::Rendered(Apply { repair: false, prune: true }));
}

#[test]
fn a_broken_bundle_of_another_repository_holds_nothing_up() {
    let other = Spec { source: Source { namespace: "fleet".into(), repo: "other".into() }, ..deploying("b", &[]) };
    let mut scene = Scene::new(Mode::Forever, &[("a", deploying("a", &[])), ("b", other)]);
    assert!(!scene.coordinator.may_delete(&Id::new("a")));
    scene.fail("b", mistake());
    assert!(scene.coordinator.may_delete(&Id::new("a")));
}

#[test]
fn a_render_from_before_a_dependency_was_ready_is_never_applied() {
    let mut scene = Scene::new(Mode::Forever, &[("a", deploying("a", &[])), ("b", deploying("b", &["a"]))]);
    let waiting = scene.fail("b", missing_values());
    let on_a = Hold::Dependency { id: Id::new("a"), state: api::State::WaitApplied };
    assert!(matches!(&waiting, State::AwaitingDependency { hold, .. } if *hold == on_a));

    scene.sit_out(&waiting);
    assert_eq!(scene.advance("b"), State::Stale);
    scene.deploy("a", false);
    scene.report("a", api::State::Ready);
    scene.record("b", Outcome::Rendered { claims: None, is_deployed: false });
    assert!(matches!(scene.render("b"), State::Rendered(_)));
}

#[test]
fn what_was_learnt_of_an_old_goal_is_void() {
    let mut scene = Scene::new(Mode::Forever, &[("a", deploying("a", &[])), ("b", deploying("b", &["a"]))]);
    scene.render("a");
    scene.report("a", api::State::Ready);
    scene.declare("a", Spec { goal: "2".into(), ..deploying("a", &[]) });
    let (a, ready) = (Id::new("a"), Health { state: api::State::Ready, has_failed: false });
    scene.coordinator.record(&a, "", Outcome::Applied { has_dropped: false }, scene.now);
    scene.coordinator.set_health(&a, "", ready);
    assert!(matches!(scene.render("b"), State::AwaitingDependency { .. }));
    assert_eq!(scene.advance("a"), State::Stale);
}

#[test]
fn an_absent_dependency_and_a_cycle_are_named() {
    let mut scene = Scene::new(Mode::Forever, &[("a", deploying("a", &["b"]))]);
    let absent = Hold::NoDependency(Dependency { name: "b".into(), ..Default::default() }.into());
    assert_eq!(scene.render("a"), State::AwaitingDependency { hold: absent, retry_at: None });
    scene.declare("b", deploying("b", &["a"]));
    scene.render("b");
    assert_eq!(
        scene.advance("a"),
        State::AwaitingDependency { hold: Hold::Cycle(["a", "b", "a"].map(String::from).into()), retry_at: None }
    );
}

#[test]
fn dependents_are_removed_first_unless_they_form_a_cycle() {
    let bundles = [
        ("operator", removing(&[])),
        ("instance", removing(&["operator"])),
        ("x", removing(&["y"])),
        ("y", removing(&["x"])),
    ];
    for mode in [Mode::Forever, Mode::Once] {
        let mut scene = Scene::new(mode, &bundles);
        assert_eq!(scene.render("operator"), State::AwaitingRemoval(Hold::Dependent(Id::new("instance"))));
        assert_eq!(["instance", "x", "y"].map(|name| scene.render(name)), [const { State::Removable }; 3]);
        scene.record("instance", Outcome::Removed);
        assert_eq!(scene.advance("operator"), State::Removable);
    }
}

#[test]
fn a_single_run_removes_nothing_once_a_bundle_has_failed() {
    let mut scene = Scene::new(Mode::Once, &[("new", deploying("new", &[])), ("old", removing(&[]))]);
    scene.render("new");
    assert_eq!(scene.render("old"), State::AwaitingRemoval(Hold::Unapplied(Id::new("new"))));
    scene.record("new", mistake());
    assert_eq!(scene.advance("new"), State::Abandoned(None));
    assert_eq!(scene.advance("old"), State::Abandoned(Some(Hold::Unapplied(Id::new("new")))));
}

#[test]
fn a_single_run_tries_again_only_while_another_bundle_may_bring_the_cure() {
    let mut scene = Scene::new(Mode::Once, &[("a", deploying("a", &[])), ("b", deploying("b", &[]))]);
    let failed = scene.fail("a", missing_values());
    scene.deploy("b", false);
    scene.sit_out(&failed);
    assert_eq!(scene.fail("a", missing_values()), State::Abandoned(None));
}

#[test]
fn retries_back_off_up_to_a_cap_and_a_new_goal_does_not_wait() {
    let mut scene = Scene::new(Mode::Forever, &[("a", deploying("a", &[]))]);
    let waits = [(); 10].map(|()| {
        let failed = scene.fail("a", missing_values());
        scene.sit_out(&failed).as_secs_f64()
    });
    assert!(waits[0] <= 1.0 && waits[3] >= 4.0 && (15.0..=30.0).contains(&waits[9]), "{waits:?}");
    scene.fail("a", missing_values());
    scene.declare("a", Spec { goal: "2".into(), ..deploying("a", &[]) });
    assert_eq!(scene.advance("a"), State::Stale);
}

#[test]
fn drift_is_corrected_at_once_and_then_more_slowly_while_it_stays() {
    let mut scene = Scene::new(Mode::Forever, &[("a", Spec { corrects_drift: true, ..deploying("a", &[]) })]);
    assert_eq!(scene.deploy("a", false), State::Applied { pruning: None, due: None });
    scene.coordinator.observe(&Id::new("a"), "", Objects { have_drifted: true, ..Objects::default() });
    let waits = [(); 3].map(|()| {
        assert_eq!(scene.render("a"), State::Rendered(Apply { repair: true, prune: true }));
        scene.record("a", Outcome::Applied { has_dropped: false });
        let state = scene.advance("a");
        scene.sit_out(&state)
    });
    assert!(waits[0] < waits[1] && waits[1] < waits[2], "{waits:?}");
}

#[test]
fn a_release_is_an_orphan_while_no_deployment_wants_it() {
    let mut scene = Scene::new(Mode::Forever, &[]);
    scene.coordinator.add_release(release("a"), Deployer { bundle: "a".into(), uid: "earlier".into() });
    scene.coordinator.add_claims(release("a"), [object("kept")].into());
    scene.declare("a", deploying("a", &[]));
    assert!(scene.coordinator.orphans(|_| Some("later".into())).is_empty());
    scene.coordinator.forget(&Id::new("a"));
    assert_eq!(scene.coordinator.orphans(|_| None), [(release("a"), "a".to_owned())].into());
    assert!(scene.coordinator.is_claimed(&object("kept")));
}

#[test]
fn each_link_of_a_chain_wakes_only_the_next() {
    let names = Vec::from_iter((0..100).map(|number| format!("b{number}")));
    let mut scene = Scene::new(Mode::Forever, &[("b0", deploying("b0", &[]))]);
    for pair in names.windows(2) {
        scene.declare(&pair[1], deploying(&pair[1], &[&pair[0]]));
        scene.render(&pair[1]);
    }
    scene.coordinator.take_woken();
    for pair in names.windows(2) {
        assert!(matches!(scene.advance(&pair[1]), State::AwaitingDependency { .. }));
        scene.deploy(&pair[0], false);
        scene.report(&pair[0], api::State::Ready);
        let woken = scene.coordinator.take_woken();
        assert!(woken.contains(&Id::new(&pair[1])) && woken.len() <= 2, "{woken:?}");
    }
}
