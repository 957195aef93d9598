use serde_json::{Value, json};

use super::*;

struct Scene {
    board: Board,
    now: Instant,
}

impl Scene {
    fn new() -> Self {
        Self { board: Board { is_listed: true, ..Board::default() }, now: Instant::now() }
    }

    fn post(&mut self, name: &str, repo: &str, spec: Value) {
        self.post_annotated(name, repo, spec, json!({}));
    }

    fn order_removal(&mut self, name: &str, spec: Value) {
        let order = api::Removal { id: "1".into(), reason: String::new() };
        self.post_annotated(name, "repo", spec, json!({labels::REMOVAL: order.to_annotation()}));
    }

    fn post_annotated(&mut self, name: &str, repo: &str, spec: Value, annotations: Value) {
        let metadata =
            json!({"name": name, "uid": name, "labels": {labels::REPO_NAME: repo}, "annotations": annotations});
        let deployment = serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
        self.board.post(&Arc::new(deployment), self.now);
    }

    fn render(&mut self, name: &str) {
        let goal = self.board.entries[name].goal.clone();
        self.board.claim(name, &goal, Vec::new());
    }

    fn reach(&mut self, name: &str, state: State) {
        let goal = self.board.entries[name].goal.clone();
        self.board.set_state(name, &goal, state);
    }

    fn later(&self) -> Instant {
        self.now + QUIET
    }
}

fn names(hold: Option<Hold>, text: &str) -> bool {
    matches!(hold, Some(Hold::Bundle(message)) if message.contains(text))
}

fn after(name: &str) -> Value {
    json!({"deploymentID": "1", "dependsOn": [{"name": name}]})
}

#[test]
fn deletes_wait_for_the_rest_of_the_commit() {
    let mut scene = Scene::new();
    scene.post("a", "repo", json!({"deploymentID": "2"}));
    scene.render("a");
    assert_eq!(scene.board.hold_on_deletes("a", scene.now), Some(Hold::Quiet(scene.later())));

    scene.post("b", "repo", json!({"deploymentID": "2"}));
    assert!(names(scene.board.hold_on_deletes("a", scene.later()), "bundle b"));
    scene.reach("b", State::ErrApplied);
    assert!(names(scene.board.hold_on_deletes("a", scene.later()), "bundle b"));
    scene.render("b");
    assert_eq!(scene.board.hold_on_deletes("a", scene.later()), None);

    scene.post("b", "repo", json!({"deploymentID": "2", "stagedDeploymentID": "3"}));
    assert!(names(scene.board.hold_on_deletes("a", scene.later()), "bundle b"));
}

#[test]
fn a_broken_bundle_of_another_repository_holds_nothing_up() {
    let mut scene = Scene::new();
    scene.post("a", "repo", json!({"deploymentID": "1"}));
    scene.post("b", "other", json!({"deploymentID": "1"}));
    scene.reach("b", State::ErrApplied);
    assert_eq!(scene.board.hold_on_deletes("a", scene.later()), None);
}

#[test]
fn what_a_worker_learnt_of_an_old_goal_is_void() {
    let mut scene = Scene::new();
    scene.post("a", "repo", json!({"deploymentID": "1"}));
    scene.post("b", "repo", after("a"));
    scene.reach("a", State::Ready);
    assert_eq!(scene.board.hold_on_deploy("b", scene.later()), None);

    scene.post("a", "repo", json!({"deploymentID": "2"}));
    assert!(!scene.board.set_state("a", "1", State::Ready));
    assert!(names(scene.board.hold_on_deploy("b", scene.later()), "bundle a, which is WaitApplied"));
}

#[test]
fn an_absent_dependency_and_a_cycle_are_named() {
    let mut scene = Scene::new();
    scene.post("a", "repo", after("b"));
    assert!(names(scene.board.hold_on_deploy("a", scene.now), "bundle b is not deployed"));
    scene.post("b", "repo", after("a"));
    assert!(names(scene.board.hold_on_deploy("a", scene.now), "a -> b -> a"));
}

#[test]
fn dependents_are_removed_first_unless_they_form_a_cycle() {
    let mut scene = Scene::new();
    for (name, spec) in [("operator", json!({})), ("instance", after("operator")), ("x", after("y")), ("y", after("x"))]
    {
        scene.order_removal(name, spec);
        scene.render(name);
    }
    assert!(names(scene.board.hold_on_removal("operator", scene.later()), "bundle instance"));
    for name in ["instance", "x", "y"] {
        assert_eq!(scene.board.hold_on_removal(name, scene.later()), None, "{name}");
    }
    scene.reach("instance", State::WaitApplied);
    assert_eq!(scene.board.hold_on_removal("operator", scene.later()), None);
}

#[test]
fn a_release_is_an_orphan_while_no_deployment_wants_it() {
    let mut scene = Scene::new();
    let id = ReleaseId { namespace: "default".into(), name: "a".into() };
    scene.board.releases.insert(id.clone(), Owner { bundle: "a".into(), uid: "earlier".into() });
    assert_eq!(scene.board.orphans(), [(id, "a".to_owned())].into());
    scene.post("a", "repo", json!({"deploymentID": "1"}));
    scene.reach("a", State::Ready);
    assert!(scene.board.orphans().is_empty());
}
