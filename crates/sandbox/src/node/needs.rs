//! The Secrets and ConfigMaps without which a pod cannot start.

use anyhow::Result;
use serde_json::Value;

use super::status::containers;
use crate::api::{Api, items, text};

/// What keeps a pod from starting, in a kubelet's words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Missing {
    Volume { message: String },
    Variable { container: String, message: String },
}

/// A reference to a Secret or a ConfigMap, or to one of its keys.
struct Need<'a> {
    kind: &'static str,
    reference: &'a Value,
}

impl<'a> Need<'a> {
    /// Whichever of a Secret's field and a ConfigMap's field `holder` has, unless it is optional.
    fn under(holder: &'a Value, secret: &str, config_map: &str) -> Option<Self> {
        let (kind, reference) = [("Secret", secret), ("ConfigMap", config_map)]
            .into_iter()
            .find_map(|(kind, field)| Some((kind, holder.get(field)?)))?;
        (reference["optional"] != true).then_some(Self { kind, reference })
    }

    async fn complaint(&self, api: &Api, namespace: &str) -> Result<Option<String>> {
        let name = text(self.reference.get("secretName").unwrap_or(&self.reference["name"]));
        let resource = self.kind.to_lowercase();
        let object = api.find(&format!("/api/v1/namespaces/{namespace}/{resource}s/{name}")).await?;
        Ok(match (object, self.reference["key"].as_str()) {
            (None, _) => Some(format!("{resource} \"{name}\" not found")),
            (Some(object), Some(key)) if object["data"].get(key).is_none() => {
                Some(format!("couldn't find key {key} in {} {namespace}/{name}", self.kind))
            }
            _ => None,
        })
    }
}

/// The first thing that the pod needs and the cluster lacks.
pub(super) async fn find_missing(api: &Api, pod: &Value) -> Result<Option<Missing>> {
    let namespace = text(&pod["metadata"]["namespace"]);
    // The account's own volume is always about to be there, and would only make for a misleading event.
    for volume in items(&pod["spec"]["volumes"]).iter().filter(|v| !text(&v["name"]).starts_with("kube-api-access-")) {
        for source in std::iter::once(volume).chain(items(&volume["projected"]["sources"])) {
            if let Some(need) = Need::under(source, "secret", "configMap")
                && let Some(complaint) = need.complaint(api, namespace).await?
            {
                let message = format!("MountVolume.SetUp failed for volume {} : {complaint}", volume["name"]);
                return Ok(Some(Missing::Volume { message }));
            }
        }
    }
    for container in containers(pod).collect::<Vec<_>>() {
        for need in variable_needs(container.spec) {
            if let Some(message) = need.complaint(api, namespace).await? {
                return Ok(Some(Missing::Variable { container: container.name().to_owned(), message }));
            }
        }
    }
    Ok(None)
}

fn variable_needs(container: &Value) -> Vec<Need<'_>> {
    let whole = items(&container["envFrom"]).iter().map(|source| Need::under(source, "secretRef", "configMapRef"));
    let keys = items(&container["env"]).iter().map(|v| Need::under(&v["valueFrom"], "secretKeyRef", "configMapKeyRef"));
    whole.chain(keys).flatten().collect()
}
