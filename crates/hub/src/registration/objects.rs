//! The objects that a token or an agent is given on the hub, and so all that either may do there. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use agent::pull::{Heartbeat, PublicKey};
use api::{Cluster, ClusterRegistration, DownstreamResource, GROUP, ObjectMeta, RegistrationSpec, labels};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use serde::Serialize;
use serde_json::{Value, json};

use crate::id::{Id, Key, Kind};

/// The label by which they are watched. Its value is the version of their format.
pub(super) const ISSUED: &str = "moorline.dev/issued";
/// The annotation that names the Cluster or the token.
const ISSUED_FOR: &str = "moorline.dev/issued-for";
const RBAC: &str = "rbac.authorization.k8s.io";
/// The type of a token's Secret.
pub(super) const VALUES_TYPE: &str = "moorline.dev/registration-values";

/// The names of the Secrets and ConfigMaps that a cluster's deployments copy, by namespace and resource.
pub(super) type Originals = BTreeMap<String, BTreeMap<&'static str, BTreeSet<String>>>;

/// An object as it should be. `fields` is a merge patch: it says nothing of what it leaves out.
#[derive(Debug)]
pub(super) struct Wanted {
    pub(super) id: Id,
    pub(super) fields: Value,
}

impl Wanted {
    pub(super) fn new(owner: &Id, id: Id, object: &impl Serialize) -> Self {
        let mut fields = json!(object);
        let metadata = &mut fields["metadata"];
        (metadata["name"], metadata["labels"][ISSUED]) = (json!(id.key.name), json!("1"));
        metadata["annotations"][ISSUED_FOR] = json!(format!("{:?}/{}", owner.kind, owner.key));
        Self { id, fields }
    }

    pub(super) fn is_met_by(&self, live: &Value) -> bool {
        holds(live, &self.fields)
    }
}

/// Covers all that the hub decides of a role, a binding or a Lease, so that one need not be read to be found in order.
pub(super) fn fingerprint(object: &Value) -> u64 {
    let marks = [&object["metadata"]["labels"][ISSUED], &object["metadata"]["annotations"][ISSUED_FOR]];
    let rights = ["rules", "aggregationRule", "roleRef", "subjects"].map(|field| &object[field]);
    BuildHasherDefault::<DefaultHasher>::default().hash_one((marks, rights))
}

fn holds(live: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(key, wanted)| holds(&live[key], wanted)),
        whole => live == whole,
    }
}

pub(super) fn owner_of(metadata: &ObjectMeta) -> Option<Id> {
    match labels::annotation(metadata, ISSUED_FOR).split('/').collect::<Vec<_>>()[..] {
        ["Cluster", namespace, name] => Some(Kind::Cluster.named(namespace, name)),
        // A bundle may have copied a token's Secret elsewhere, with its marks.
        ["ClusterRegistrationToken", namespace, name] if metadata.namespace.as_deref() == Some(namespace) => {
            Some(Kind::ClusterRegistrationToken.named(namespace, name))
        }
        _ => None,
    }
}

/// Notes what a deployment copies from its Bundle's namespace.
pub(super) fn note_originals(originals: &mut Originals, namespace: &str, resources: &[DownstreamResource]) {
    // A rule for the empty name would match every list and watch.
    for DownstreamResource { kind, name } in resources.iter().filter(|it| !it.name.is_empty() && !namespace.is_empty())
    {
        let resource = match &*kind.to_lowercase() {
            "secret" => "secrets",
            "configmap" => "configmaps",
            _ => continue,
        };
        originals.entry(namespace.into()).or_default().entry(resource).or_default().insert(name.clone());
    }
}

/// All that one agent has on the hub.
pub(super) struct AgentRbac {
    /// The account for its work, and the spare. They are in two namespaces, so that one deletion cannot take both.
    pub(super) accounts: [Wanted; 2],
    pub(super) registration: Wanted,
    /// Roles, their bindings, and the Lease.
    pub(super) rest: Vec<Wanted>,
}

impl AgentRbac {
    pub(super) fn new(cluster: &Cluster, key: &PublicKey, deployment_namespace: &str, originals: &Originals) -> Self {
        let (owner, name) = (Kind::Cluster.id(&Key::of(&cluster.metadata)), key.name());
        let [worker, spare] = [deployment_namespace, &owner.key.namespace].map(|namespace| Key::new(namespace, &name));
        let role = |namespace: &str| Key::new(namespace, &format!("moorline-agent:{deployment_namespace}"));
        let work = vec![
            rule(GROUP, "bundledeployments", &["get", "list", "watch"]),
            rule(GROUP, "bundledeployments/status", &["patch"]),
            rule("", "secrets", &["get"]),
            only([Heartbeat::LEASE], rule("coordination.k8s.io", "leases", &["patch"])),
        ];
        let renewal = vec![only([&name], rule(GROUP, "clusterregistrations", &["get"]))];
        let mut rest =
            vec![Wanted::new(&owner, Kind::Lease.named(deployment_namespace, Heartbeat::LEASE), &Lease::default())];
        rest.extend(allow(&owner, &role(deployment_namespace), work, &[&worker]));
        rest.extend(allow(&owner, &role(""), vec![rule(GROUP, "contents", &["get"])], &[&worker]));
        rest.extend(allow(
            &owner,
            &spare.sibling(&format!("moorline-renewal:{deployment_namespace}")),
            renewal,
            &[&worker, &spare],
        ));
        for (namespace, named) in originals.iter().filter(|(namespace, _)| *namespace != deployment_namespace) {
            let rules =
                named.iter().map(|(resource, names)| only(names, rule("", resource, &["get", "list", "watch"])));
            rest.extend(allow(&owner, &role(namespace), rules.collect(), &[&worker]));
        }

        let parent = OwnerReference {
            api_version: owner.kind.resource().api_version,
            kind: owner.kind.resource().kind,
            name: cluster.name_any(),
            uid: cluster.uid().unwrap_or_default(),
            ..OwnerReference::default()
        };
        let registration = ClusterRegistration {
            metadata: ObjectMeta { owner_references: Some(vec![parent]), ..ObjectMeta::default() },
            spec: RegistrationSpec {
                client_id: cluster.spec.client_id.clone(),
                client_random: key.to_string(),
                ..RegistrationSpec::default()
            },
            ..ClusterRegistration::default()
        };
        Self {
            registration: Wanted::new(&owner, Kind::ClusterRegistration.id(&spare), &registration),
            accounts: [worker, spare].map(|key| account(&owner, &key)),
            rest,
        }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Wanted> {
        self.accounts.iter().chain(&self.rest).chain([&self.registration])
    }
}

/// A token's account, then its role and binding. A token made again under the same name gets another account.
pub(super) fn for_token(token: &Id, uid: &str) -> [Wanted; 3] {
    let key = token.key.sibling(&format!("moorline-join-{uid}"));
    let [role, binding] = allow(token, &key, vec![rule(GROUP, "clusterregistrations", &["create", "get"])], &[&key]);
    [account(token, &key), role, binding]
}

fn account(owner: &Id, key: &Key) -> Wanted {
    Wanted::new(owner, Kind::ServiceAccount.id(key), &ServiceAccount::default())
}

/// A role and its binding; for the whole cluster if `key` has no namespace.
fn allow(owner: &Id, key: &Key, rules: Vec<PolicyRule>, accounts: &[&Key]) -> [Wanted; 2] {
    let subject = |account: &&Key| Subject {
        kind: "ServiceAccount".into(),
        name: account.name.to_string(),
        namespace: Some(account.namespace.to_string()),
        api_group: None,
    };
    let (rules, subjects) = (Some(rules), Some(accounts.iter().map(subject).collect()));
    let role_ref = |kind: &str| RoleRef { api_group: RBAC.into(), kind: kind.into(), name: key.name.to_string() };
    if key.namespace.is_empty() {
        let mut role = Wanted::new(owner, Kind::ClusterRole.id(key), &ClusterRole { rules, ..ClusterRole::default() });
        // One that somebody added would add rights.
        role.fields["aggregationRule"] = Value::Null;
        let binding = ClusterRoleBinding { role_ref: role_ref("ClusterRole"), subjects, ..Default::default() };
        [role, Wanted::new(owner, Kind::ClusterRoleBinding.id(key), &binding)]
    } else {
        let role = Wanted::new(owner, Kind::Role.id(key), &Role { rules, ..Role::default() });
        let binding = RoleBinding { role_ref: role_ref("Role"), subjects, ..Default::default() };
        [role, Wanted::new(owner, Kind::RoleBinding.id(key), &binding)]
    }
}

fn rule(group: &str, resource: &str, verbs: &[&str]) -> PolicyRule {
    PolicyRule {
        api_groups: Some(vec![group.into()]),
        resources: Some(vec![resource.into()]),
        verbs: verbs.iter().map(ToString::to_string).collect(),
        ..PolicyRule::default()
    }
}

fn only(names: impl IntoIterator<Item: ToString>, rule: PolicyRule) -> PolicyRule {
    PolicyRule { resource_names: Some(names.into_iter().map(|name| name.to_string()).collect()), ..rule }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_may_read_only_the_originals_that_are_named() {
        let resource = |kind: &str, name: &str| DownstreamResource { kind: kind.into(), name: name.into() };
        let mut originals = Originals::new();
        note_originals(&mut originals, "team", &[resource("secret", ""), resource("Pod", "a")]);
        note_originals(&mut originals, "", &[resource("Secret", "a")]);
        assert_eq!(originals, Originals::new());

        note_originals(&mut originals, "team", &[resource("Secret", "pull")]);
        let rbac = AgentRbac::new(&Cluster::default(), &PublicKey::parse(&"1".repeat(64)).unwrap(), "edge", &originals);
        let role = rbac.all().find(|it| it.id == Kind::Role.named("team", "moorline-agent:edge")).unwrap();
        assert_eq!(role.fields["rules"], json!([only(["pull"], rule("", "secrets", &["get", "list", "watch"]))]));
    }

    #[test]
    fn what_others_add_is_tolerated_unless_it_adds_a_right() {
        let token = Kind::ClusterRegistrationToken.named("a", "b");
        let [_, role, _] = for_token(&token, "1");
        let mut live = role.fields.clone();
        (live["metadata"]["labels"]["team"], live["metadata"]["namespace"]) = (json!("platform"), json!("a"));
        assert!(role.is_met_by(&live) && fingerprint(&live) == fingerprint(&role.fields));
        assert_eq!(owner_of(&serde_json::from_value(live["metadata"].clone()).unwrap()), Some(token));
        live["rules"][0]["verbs"] = json!(["create", "get", "list"]);
        assert!(!role.is_met_by(&live) && fingerprint(&live) != fingerprint(&role.fields));
    }
}
