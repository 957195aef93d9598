//! The clusters of a fleet, read from a file or from a hub.

use std::path::Path;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use kube::api::ListParams;

use crate::repo;

/// Clusters and their groups.
pub(crate) struct Inventory {
    pub(crate) clusters: Vec<api::Cluster>,
    pub(crate) groups: Vec<api::ClusterGroup>,
}

impl Inventory {
    pub(crate) fn from_text(file: &Path, text: &str) -> Result<Self> {
        Ok(Self {
            clusters: repo::resources("Cluster", file, text)?,
            groups: repo::resources("ClusterGroup", file, text)?,
        })
    }

    pub(crate) async fn from_hub(hub: &kube::Client, namespace: &str) -> Result<Self> {
        let (clusters, groups) = (Api::namespaced(hub.clone(), namespace), Api::namespaced(hub.clone(), namespace));
        let all = ListParams::default();
        let (clusters, groups) = tokio::try_join!(clusters.list(&all), groups.list(&all))
            .with_context(|| format!("cannot list the hub's Clusters and ClusterGroups in {namespace}"))?;
        Ok(Self { clusters: clusters.items, groups: groups.items })
    }

    /// The clusters in a bundle's namespace, and in those that a BundleNamespaceMapping there opens to it.
    pub(crate) async fn for_bundle(hub: &kube::Client, namespace: &str, labels: &api::StringMap) -> Result<Self> {
        let mut inventory = Self::from_hub(hub, namespace).await?;
        let mappings = Api::<api::BundleNamespaceMapping>::namespaced(hub.clone(), namespace);
        let mut mappings =
            mappings.list(&ListParams::default()).await.context("cannot list the BundleNamespaceMappings")?.items;
        mappings.retain(|mapping| mapping.bundle_selector.as_ref().is_some_and(|selector| selector.matches(labels)));
        if mappings.is_empty() {
            return Ok(inventory);
        }
        let namespaces = Api::<Namespace>::all(hub.clone()).list_metadata(&ListParams::default()).await;
        for other in namespaces.context("cannot list the namespaces")? {
            let (name, labels) = (other.metadata.name.unwrap_or_default(), other.metadata.labels.unwrap_or_default());
            if name != namespace
                && mappings
                    .iter()
                    .flat_map(|mapping| &mapping.namespace_selector)
                    .any(|selector| selector.matches(&labels))
            {
                let Self { clusters, groups } = Self::from_hub(hub, &name).await?;
                inventory.clusters.extend(clusters);
                inventory.groups.extend(groups);
            }
        }
        Ok(inventory)
    }

    pub(crate) fn describe(&self, cluster: &api::Cluster) -> bundle::Cluster {
        bundle::Cluster::from_resource(cluster, &self.groups)
    }
}
