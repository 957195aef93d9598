//! Renders a bundle against a live cluster, and dresses the result as a revision.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use bundle::{Facts, Prepared, Problem, ProblemKind, ValuesLayer};
use chart::{Capabilities, LookupRequest};
use kubernetes::{Client, Outcome, group_of};
use release::{DeclaredHook, Document};
use serde_json::Value;
use status::Context;

use crate::Error;

/// For [`release::Run::omit_annotations`]. A Fleet agent uninstalls a release whose newest revision has this annotation,
/// unless it has a BundleDeployment for it.
pub(crate) const FLEET_AGENT_MARKS: &[&str] = &["fleet.cattle.io/agent-namespace"];

const FLEET_PREFIX: &str = "fleet.cattle.io/";

/// What a render is for.
pub(super) enum Variant {
    /// To be deployed.
    Real { revision: u32, is_upgrade: bool },
    /// To be compared: it has placeholders for generated values, and `lookup` finds only what is in `found`.
    Placeholders { revision: u32, is_upgrade: bool, found: BTreeSet<String>, stored: Option<Arc<StoredInput>> },
}

/// The chart and the values of an earlier revision, to take the place of the bundle's.
pub(super) struct StoredInput {
    pub(super) chart: Value,
    values: api::Values,
}

impl From<release::Stored> for StoredInput {
    fn from(release::Stored { mut chart, values, .. }: release::Stored) -> Self {
        if let Some(annotations) = chart.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
            annotations.retain(|key, _| !key.starts_with(FLEET_PREFIX));
        }
        Self { chart, values: serde_json::from_value(values).unwrap_or_default() }
    }
}

pub(super) struct Output {
    pub(super) rendered: bundle::Rendered,
    /// The lookups that found something.
    pub(super) found: BTreeSet<String>,
}

/// Renders one revision of a release. `cluster` must carry the identity that deploys, for `lookup` reads through it.
pub(super) async fn render(
    cluster: &Client,
    due: Instant,
    variant: Variant,
    prepared: Arc<Prepared>,
    mut options: api::Options,
    mut values_from: Vec<ValuesLayer>,
) -> Result<Output, Error> {
    let (revision, is_upgrade, findable, stored) = match variant {
        Variant::Real { revision, is_upgrade } => (revision, is_upgrade, None, None),
        Variant::Placeholders { revision, is_upgrade, found, stored } => (revision, is_upgrade, Some(found), stored),
    };
    if let Some(stored) = &stored {
        options.helm.get_or_insert_default().values.clone_from(&stored.values);
        values_from.clear();
    }
    let (discovery, version) = cluster.capabilities(due).await?;
    let capabilities = Capabilities::new(&version.git_version, discovery.api_versions())?;
    let cluster = cluster.clone();
    let rendering = work::render(move || {
        let (found, has_failed) = (Mutex::new(BTreeSet::new()), AtomicBool::new(false));
        let lookup = |&LookupRequest { api_version, kind, namespace, name }: &LookupRequest| {
            let request = format!("{api_version} {kind} {namespace}/{name}");
            if findable.as_ref().is_some_and(|findable| !findable.contains(&request)) {
                return Ok(None);
            }
            let answer = work::block_on(cluster.lookup(api_version, kind, namespace, name));
            let answer = answer.map_err(|stop| stop.to_string())?;
            if let Ok(Some(_)) = answer {
                found.lock().unwrap_or_else(PoisonError::into_inner).insert(request);
            }
            has_failed.fetch_or(answer.as_ref().is_err_and(may_pass), Ordering::Relaxed);
            answer.map_err(|error| error.to_string())
        };
        let is_namespaced = |api_version: &str, kind: &str| discovery.is_namespaced(group_of(api_version), kind);
        let facts = Facts {
            revision,
            is_upgrade,
            lookup: Some(&lookup),
            is_namespaced: Some(&is_namespaced),
            values_from: &values_from,
            placeholders: findable.is_some(),
            stored_chart: stored.as_ref().map(|stored| &stored.chart),
            ..Facts::install(&capabilities)
        };
        let rendered = prepared.render(&options, &facts).map_err(|problem| match has_failed.load(Ordering::Relaxed) {
            true => Problem { kind: ProblemKind::Unavailable, ..problem },
            false => problem,
        });
        rendered.map(|rendered| Output { rendered, found: found.into_inner().unwrap_or_else(PoisonError::into_inner) })
    });
    Ok(rendering.await??)
}

/// Whether a lookup has failed for the cluster's trouble, and not for what it asks.
fn may_pass(error: &kubernetes::Error) -> bool {
    match error {
        kubernetes::Error::Api { cause, .. } => {
            matches!(cause.outcome(), Outcome::Unavailable | Outcome::Unexplained | Outcome::Overloaded)
        }
        error => !matches!(error, kubernetes::Error::VersionNotServed { .. }),
    }
}

/// For a render that is only compared: none if the chart cannot be rendered so. The cluster's trouble stays an error,
/// since a comparison that cannot tell has the generated values drawn anew.
pub(super) fn if_possible<T>(rendered: Result<T, Error>) -> Result<Option<T>, Error> {
    match rendered {
        Err(Error::Bundle(problem)) if problem.is_transient() => Err(problem.into()),
        Err(error @ Error::Release(_)) => Err(error),
        rendered => Ok(rendered.ok()),
    }
}

/// All of a revision but its input and its policy.
pub(super) fn revision(rendered: bundle::Rendered, context: &Context, options: &api::Options) -> release::Rendered {
    let document = |document: chart::Document| Document { source: document.source, text: document.text };
    let hook = |hook: chart::Hook| DeclaredHook {
        kind: hook.document.kind.clone(),
        document: document(hook.document),
        name: hook.name,
        events: hook.events.iter().map(|event| event.as_str().into()).collect(),
        weight: hook.weight,
        delete_policies: hook.delete_policies,
        output_log_policies: hook.output_log_policies,
    };
    release::Rendered {
        chart: annotated(rendered.chart_record(), context, options),
        documents: rendered.documents.into_iter().map(document).collect(),
        hooks: rendered.hooks.into_iter().map(hook).collect(),
        crds: rendered.crds.into_iter().map(document).collect(),
        default_keep: rendered.default_keep,
        notes: rendered.notes,
        values: rendered.values,
        secrets: rendered.secrets,
        labels: context.record_labels(),
        context: serde_json::json!(context),
        ..release::Rendered::default()
    }
}

/// Adds the annotations by which Fleet knows a release, so that one can go back to it.
fn annotated(mut chart: Value, context: &Context, options: &api::Options) -> Value {
    let Some(metadata) = chart.get_mut("metadata").and_then(Value::as_object_mut) else { return chart };
    let mut annotations = metadata.get("annotations").and_then(Value::as_object).cloned().unwrap_or_default();
    for (key, value) in [
        ("bundle-id", &context.bundle),
        ("commit", &context.commit),
        ("service-account", &options.service_account),
        ("keep-resources", &options.keep_resources.to_string()),
    ] {
        annotations.insert(format!("{FLEET_PREFIX}{key}"), value.as_str().into());
    }
    metadata.insert("annotations".into(), annotations.into());
    chart
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_chart_keeps_its_own_annotations_beside_fleets() {
        let own = json!({"licence": "MIT"});
        let context = Context::new("infra-web", "infra", "abc123", "local");
        let chart = annotated(json!({"metadata": {"annotations": own}}), &context, &api::Options::default());
        let expected = json!({
            "licence": "MIT",
            "fleet.cattle.io/bundle-id": "infra-web",
            "fleet.cattle.io/commit": "abc123",
            "fleet.cattle.io/service-account": "",
            "fleet.cattle.io/keep-resources": "false",
        });
        assert_eq!(chart["metadata"]["annotations"], expected);
    }
}
