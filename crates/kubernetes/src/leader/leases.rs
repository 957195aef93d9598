//! Reads and writes the Leases of one namespace.

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, ResourceExt};

use super::RENEW;
use crate::client::within;
use crate::{ApiError, Client, Doing, Error, ObjectKey};

#[derive(Clone)]
pub(super) struct Leases {
    api: Api<Lease>,
    namespaces: Api<Namespace>,
    namespace: String,
}

impl Leases {
    pub(super) fn new(client: &Client, namespace: &str) -> Self {
        // A renewal must not queue behind the work that it protects.
        let connection = client.connection();
        let api = Api::namespaced(connection.clone(), namespace);
        Self { api, namespaces: Api::all(connection), namespace: namespace.into() }
    }

    fn key(&self, name: &str) -> ObjectKey {
        ObjectKey::new("coordination.k8s.io", "Lease", &self.namespace, name)
    }

    pub(super) async fn read(&self, name: &str) -> Result<Option<Lease>, Error> {
        in_time(self.api.get_opt(name)).await.doing(format!("read {}", self.key(name)))
    }

    /// All of them, as they were at one moment after this call began.
    pub(super) async fn list(&self) -> Result<Vec<Lease>, Error> {
        let listed = in_time(self.api.list(&ListParams::default())).await;
        Ok(listed.doing(format!("list the Leases of {}", self.namespace))?.items)
    }

    /// Holds only while the Lease is at its `resourceVersion`. With none it is created, and its namespace too.
    pub(super) async fn write(&self, lease: &Lease) -> Result<(), Error> {
        let (name, params) = (lease.name_any(), PostParams::default());
        let key = self.key(&name);
        if lease.metadata.resource_version.is_some() {
            let updated = in_time(self.api.patch(&name, &PatchParams::default(), &Patch::Merge(lease))).await;
            return updated.map(drop).doing(format!("update {key}"));
        }
        let mut created = in_time(self.api.create(&params, lease)).await;
        if created.as_ref().is_err_and(|error| error.code() == Some(404)) {
            let namespace = Namespace { metadata: named(&self.namespace, None), ..Namespace::default() };
            in_time(self.namespaces.create(&params, &namespace))
                .await
                .doing(format!("create the namespace of {key}"))?;
            created = in_time(self.api.create(&params, lease)).await;
        }
        created.map(drop).doing(format!("create {key}"))
    }

    /// Holds only while the Lease is at this version.
    pub(super) async fn delete(&self, name: &str, version: &str) -> Result<(), Error> {
        let unchanged = Preconditions { resource_version: Some(version.into()), uid: None };
        let deleted = in_time(self.api.delete(name, &DeleteParams::default().preconditions(unchanged))).await;
        deleted.map(drop).doing(format!("delete {}", self.key(name)))
    }
}

/// A request that hangs is given up in time for another.
async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    Ok(within(RENEW, request).await??)
}

pub(super) fn named(name: &str, version: Option<String>) -> ObjectMeta {
    ObjectMeta { name: Some(name.into()), resource_version: version, ..ObjectMeta::default() }
}

pub(super) fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}
