use std::collections::BTreeSet;

use kubernetes::{Fields, ObjectKey};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Facts, Fate, Intent, Planner, Purpose, Step, Wave, batches, holds_data};
use crate::Problem;
use crate::manifest::Manifest;
use crate::record::{Applied, Operation, State};
use crate::testing::{discovery, manifest, release, seeded};

fn object(kind: &str, name: &str, rest: &str) -> String {
    let api_version = if kind.ends_with("Configuration") { "admissionregistration.k8s.io/v1" } else { "v1" };
    format!("---\n{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: {name}}}, {rest}}}\n")
}

fn install(text: &str) -> Planner {
    Planner {
        release: release("app"),
        purpose: Purpose::Revision,
        state: State::default(),
        manifest: manifest(text).unwrap(),
        last: Manifest::default(),
        facts: Facts {
            discovery: discovery().into(),
            claim_owners: super::ClaimOwners { search: super::Search::Complete, ..Default::default() },
            ..Facts::default()
        },
        claims: Default::default(),
        postpone_deletes: false,
        force: false,
    }
}

/// The planner of the next revision, once a cluster has stored all that this one plans.
fn upgrade(mut planner: Planner, text: &str) -> Planner {
    let mut inventory = planner.inventory_during(&planner.plan());
    for (key, object) in &planner.manifest.objects {
        inventory.get_mut(key).unwrap().applied = Some(Applied { digest: object.digest.clone(), ..Applied::default() });
        planner.facts.live.insert(key.clone(), Ok(Some(object.body.clone())));
    }
    (planner.state.inventory, planner.state.operation) = (inventory, Operation::Upgrade);
    planner.last = std::mem::replace(&mut planner.manifest, manifest(text).unwrap());
    planner
}

fn live_metadata<'a>(planner: &'a mut Planner, name: &str) -> &'a mut Value {
    let (_, reading) = planner.facts.live.iter_mut().find(|(key, _)| key.name == name).unwrap();
    reading.as_mut().unwrap().as_mut().unwrap().metadata_mut()
}

#[test]
fn definitions_come_first_and_new_webhooks_last() {
    let kinds = ["ValidatingWebhookConfiguration", "Pod", "Secret", "Namespace"];
    let planner = install(&kinds.map(|kind| object(kind, "x", "")).concat());
    let mut waves: Vec<_> = planner.plan().steps.iter().map(|it| (it.wave(), it.object.key.kind.clone())).collect();
    waves.sort();
    let (waves, order): (Vec<_>, Vec<_>) = waves.into_iter().rev().unzip();
    assert_eq!(order, kinds);
    assert_eq!(waves, [Wave::Gates, Wave::Rest, Wave::Foundations, Wave::Definitions]);
}

#[test]
fn within_a_wave_an_object_waits_only_for_what_kubernetes_needs_first() {
    let of = |api_version: &str, text: String| text.replace("v1", api_version);
    let pods = |account| format!("spec: {{template: {{spec: {{serviceAccountName: {account}}}}}}}");
    let rights = "subjects: [{kind: ServiceAccount, name: robot}]";
    let planner = install(
        &[
            object("Secret", "token, annotations: {kubernetes.io/service-account.name: robot}", ""),
            object("Secret", "plain", ""),
            object("ServiceAccount", "robot", ""),
            object("PersistentVolumeClaim", "claim", ""),
            object("PersistentVolume", "volume", ""),
            of("rbac.authorization.k8s.io/v1", object("RoleBinding", "rights", rights)),
            of("apps/v1", object("Deployment", "bound", &pods("robot"))),
            of("apps/v1", object("Deployment", "free", &pods("other"))),
            of(
                "autoscaling/v2",
                object("HorizontalPodAutoscaler", "scaler", "spec: {scaleTargetRef: {kind: Deployment, name: bound}}"),
            ),
        ]
        .concat(),
    );
    let plan = planner.plan();
    let names = |batch: Vec<&Step>| Vec::from_iter(batch.iter().map(|it| &*it.object.key.name)).join(" ");
    let order: Vec<_> = batches(&Vec::from_iter(&plan.steps)).into_iter().map(names).collect();
    assert_eq!(order, ["volume plain robot", "claim token", "free rights", "bound", "scaler"]);
}

#[test]
fn a_failure_stops_only_what_needs_the_object() {
    let user = object("Pod", "user", "spec: {containers: [{envFrom: [{secretRef: {name: key}}]}]}");
    let planner = install(&[user, object("Pod", "other", ""), object("Secret", "key", "")].concat());
    let [other, user, secret] = &planner.plan().steps[..] else { panic!("three steps") };
    assert_eq!([user.needs(secret), other.needs(secret), secret.needs(user)], [true, false, false]);
}

#[test]
fn another_releases_object_is_refused_only_while_that_release_wants_it() {
    let text = object("ConfigMap", "c", "");
    let mut planner = upgrade(install(&text), &text);
    release("other").mark(live_metadata(&mut planner, "c"));
    assert!(matches!(&planner.plan().refusals()[..], [it] if matches!(it.problem, Problem::Owned(_))));
    planner.facts.owners.insert(release("other"), BTreeSet::new());
    assert!(matches!(planner.plan().steps[0].intent, Intent::Update));
}

#[test]
fn each_dropped_object_meets_the_fate_that_its_live_state_calls_for() {
    let names = ["a-plain", "b-kept", "c-taken", "d-unmarked", "e-promised", "f-owner"];
    let mut planner = upgrade(install(&names.map(|name| object("ConfigMap", name, "")).concat()), "");
    live_metadata(&mut planner, "b-kept").put(&["annotations", "helm.sh/resource-policy"], " Keep".into());
    release("other").mark(live_metadata(&mut planner, "c-taken"));
    live_metadata(&mut planner, "d-unmarked").discard("", "annotations");
    planner.claims =
        crate::Claims::from_iter([(release("heir"), [ObjectKey::new("", "ConfigMap", "ns", "e-promised")].into())]);
    live_metadata(&mut planner, "f-owner").put(&["uid"], json!("owner"));
    planner.facts.claim_owners.uids.insert("owner".into());

    let plan = planner.plan();
    let fates: Vec<_> = plan.leftovers.iter().map(|it| it.fate.action().unwrap().to_string()).collect();
    let [taken, promised] = ["other", "heir"].map(|name| format!("handed over to release ns/{name}"));
    assert_eq!(
        fates,
        ["deleted", "kept", &taken, "kept", &promised, "held: deleting it deletes a PersistentVolumeClaim"]
    );
    assert!(plan.empties_the_release());
}

#[test]
fn an_object_stays_reachable_while_its_kind_is_missing_from_discovery() {
    let text = object("ConfigMap", "c", "");
    let mut planner = upgrade(install(&text), &text);
    planner.manifest.objects.values_mut().for_each(|object| object.resource = None);
    assert!(planner.inventory_during(&planner.plan()).entries().all(|entry| entry.resource.is_some()));
}

fn manifests() -> impl Strategy<Value = String> {
    let kind = prop::sample::select(vec!["ConfigMap", "Namespace", "PersistentVolumeClaim", "Service"]);
    let one =
        (kind, "[abc]", "[xz]").prop_map(|(kind, name, value)| object(kind, &name, &format!("spec: {{k: {value}}}")));
    prop::collection::vec(one, 0..8).prop_map(|objects| objects.concat())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn an_upgrade_writes_just_what_changed_deletes_no_data_and_records_all(first in manifests(), second in manifests()) {
        let planner = upgrade(install(&first), &second);
        let plan = planner.plan();
        for step in &plan.steps {
            prop_assert_eq!(step.intent.writes(), step.live.whole() != step.object.body.whole());
        }
        for leftover in &plan.leftovers {
            prop_assert_eq!(matches!(leftover.fate, Fate::Delete), holds_data(&leftover.entry.key).is_none());
        }
        let recorded: BTreeSet<_> = planner.inventory_during(&plan).entries().map(|it| it.key.clone()).collect();
        prop_assert_eq!(recorded, planner.last.objects.keys().chain(planner.manifest.objects.keys()).cloned().collect());

        let again = upgrade(planner, &second);
        prop_assert!(again.plan().steps.iter().all(|step| !step.intent.writes()));
    }
}
