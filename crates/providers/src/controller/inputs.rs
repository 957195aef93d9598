//! The objects in the cluster that a provider's render depends on: reading them, and hearing when they change.

use std::fmt::Debug;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, future};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{DynamicObject, ListParams};
use kube::core::{ApiResource, NamespaceResourceScope, PartialObjectMeta};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use super::{operator, watch_config};
use crate::definitions;
use crate::fetch::{Location, config_maps};
use crate::json::text;
use crate::preflight::Installation;
use crate::problem::{Problem, Reason, request};
use crate::provider::Id;
use crate::render::Variables;
use crate::spec::{Reference, Spec};

pub(super) async fn variables(client: &Client, id: &Id, spec: &Spec) -> Result<Variables, Problem> {
    let Some(reference) = &spec.config_secret else { return Ok(Variables::default()) };
    let data = read::<Secret>(client, id, reference, "configSecret").await?.data.unwrap_or_default();
    // A value that is not text cannot go into YAML, so it counts as missing.
    Ok(Variables(data.into_iter().filter_map(|(key, value)| Some((key, String::from_utf8(value.0).ok()?))).collect()))
}

pub(super) async fn additional_manifests(client: &Client, id: &Id, spec: &Spec) -> Result<String, Problem> {
    let Some(reference) = &spec.additional_manifests else { return Ok(String::new()) };
    config_maps::text(&read(client, id, reference, "additionalManifests").await?, "manifests")
}

pub(super) async fn inventory(client: &Client) -> Result<Vec<Installation>, Problem> {
    let api = Api::<DynamicObject>::all_with(client.clone(), &definitions::inventory());
    let entries = request("list clusterctl's inventory", api.list(&ListParams::default())).await?;
    let read = |it: &DynamicObject| Installation {
        label: it.name_any(),
        namespace: it.namespace().unwrap_or_default(),
        version: text(&it.data, "/version").into(),
    };
    Ok(entries.iter().map(read).collect())
}

fn namespace_of<'a>(reference: &'a Reference, id: &'a Id) -> &'a str {
    if reference.namespace.is_empty() { &id.namespace } else { &reference.namespace }
}

async fn read<K>(client: &Client, id: &Id, reference: &Reference, field: &str) -> Result<K, Problem>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
{
    let namespace = namespace_of(reference, id);
    let subject = format!("{} {namespace}/{}", K::kind(&()), reference.name);
    let api = Api::<K>::namespaced(client.clone(), namespace);
    let found = request(&format!("read {subject}"), api.get_opt(&reference.name)).await?;
    found.ok_or_else(|| {
        Reason::MissingInput.because(format_args!("{subject}, which spec.{field} names, does not exist"))
    })
}

/// Ticks when an input changes or the operator comes or goes, and once for each watch when it is in place.
pub(super) fn changes(client: &Client, id: &Id, spec: &Spec) -> BoxStream<'static, ()> {
    let watch = |resource: &ApiResource, namespace: Option<&str>, config| {
        let api: Api<PartialObjectMeta<DynamicObject>> = match namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
            None => Api::all_with(client.clone(), resource),
        };
        let is_change = |event: &_| {
            matches!(event, Ok(watcher::Event::InitDone | watcher::Event::Apply(_) | watcher::Event::Delete(_)))
        };
        watcher(api, config).default_backoff().filter(move |event| future::ready(is_change(event))).map(drop).boxed()
    };
    let (secrets, config_maps) = (ApiResource::erase::<Secret>(&()), ApiResource::erase::<ConfigMap>(&()));
    let mut watches =
        vec![watch(&ApiResource::erase::<Deployment>(&()), None, watch_config().labels(operator::DEPLOYMENTS))];
    for (resource, reference) in [(&secrets, &spec.config_secret), (&config_maps, &spec.additional_manifests)] {
        watches.extend(reference.iter().map(|it| {
            watch(resource, Some(namespace_of(it, id)), watch_config().fields(&format!("metadata.name={}", it.name)))
        }));
    }
    if let Ok(Location::ConfigMaps(selector)) = Location::of(id, spec) {
        watches.push(watch(&config_maps, Some(&id.namespace), watch_config().labels(&selector)));
    }
    // Changes that pile up during a pass call for one more pass, not one each.
    stream::select_all(watches).ready_chunks(1024).map(drop).boxed()
}
