//! What Fleet's `test` command makes of a bundle: the first matching target alone, with nothing taken from a cluster.

use api::Target;
use chart::Capabilities;
use serde_json::Value;

use crate::problem::suggestion;
use crate::target::merge_options;
use crate::{Bundle, Cluster, Facts, Problem};

const KUBE_VERSION: &str = "v1.25.0";

/// The target called `name`, or without a name the first that matches the cluster.
pub fn pick_target<'a>(bundle: &'a Bundle, name: Option<&str>, cluster: &Cluster) -> Result<&'a Target, Problem> {
    let mut targets = bundle.spec.targets.iter();
    let Some(name) = name else {
        return targets
            .find(|target| cluster.matches(&target.clusters))
            .ok_or_else(|| Problem::missing("no match found"));
    };
    targets.clone().find(|target| target.clusters.name == name).ok_or_else(|| {
        let hint = suggestion(name, targets.map(|target| target.clusters.name.as_str())).unwrap_or_default();
        Problem::missing(format!("no match found: no target is named `{name}`{hint}"))
    })
}

/// The target's objects without hooks, status or unusual metadata, and the warnings about them.
pub fn render(bundle: &Bundle, target: &Target) -> Result<(Vec<Value>, Vec<Problem>), Problem> {
    let mut options = bundle.spec.options.clone();
    merge_options(&mut options, &target.options);
    let capabilities = Capabilities::default().with_kube_version(KUBE_VERSION).map_err(Problem::invalid)?;
    let rendered = bundle.prepare().for_dry_run().render(&options, &Facts::install(&capabilities))?;
    let objects = rendered.documents.iter().map(|document| yaml::parse(&document.text).map(trimmed));
    Ok((objects.collect::<Result<_, _>>()?, rendered.warnings))
}

fn trimmed(mut object: Value) -> Value {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata
            .retain(|key, _| matches!(key.as_str(), "name" | "generateName" | "namespace" | "labels" | "annotations"));
        metadata.retain(|_, value| !value.is_null() && value != "");
        for entries in metadata.values_mut().filter_map(Value::as_object_mut) {
            entries.retain(|key, _| !key.starts_with("kubectl.kubernetes.io/"));
        }
    }
    if let Some(fields) = object.as_object_mut() {
        let is_empty = |value: &Value| value.is_null() || value.as_object().is_some_and(api::Values::is_empty);
        fields.retain(|key, value| key != "status" && !(key == "spec" && is_empty(value)));
    }
    object
}
