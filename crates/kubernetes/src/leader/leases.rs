//! Reads and writes the Leases of one namespace.

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, ResourceExt};

use crate::{Client, Doing, Error, ObjectKey};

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

    pub(super) fn key(&self, name: &str) -> ObjectKey {
        ObjectKey::new("coordination.k8s.io", "Lease", &self.namespace, name)
    }

    pub(super) async fn read(&self, name: &str) -> Result<Option<Lease>, Error> {
        self.api.get_opt(name).await.doing(format!("read {}", self.key(name)))
    }

    /// All of them, as they were at one moment after this call began.
    pub(super) async fn list(&self) -> Result<Vec<Lease>, Error> {
        let listed = self.api.list(&ListParams::default()).await;
        Ok(listed.doing(format!("list the Leases of {}", self.namespace))?.items)
    }

    /// Holds only while the Lease is at its `resourceVersion`. With none it is created, and its namespace too.
    pub(super) async fn write(&self, lease: &Lease) -> Result<(), Error> {
        let (name, params) = (lease.name_any(), PostParams::default());
        let key = self.key(&name);
        if lease.metadata.resource_version.is_some() {
            let updated = self.api.patch(&name, &PatchParams::default(), &Patch::Merge(lease)).await;
            return updated.map(drop).doing(format!("update {key}"));
        }
        let mut created = self.api.create(&params, lease).await;
        if matches!(&created, Err(kube::Error::Api(status)) if status.is_not_found()) {
            let namespace = Namespace { metadata: named(&self.namespace, None), ..Namespace::default() };
            self.namespaces.create(&params, &namespace).await.doing(format!("create the namespace of {key}"))?;
            created = self.api.create(&params, lease).await;
        }
        created.map(drop).doing(format!("create {key}"))
    }

    /// Holds only while the Lease is at this version.
    pub(super) async fn delete(&self, name: &str, version: &str) -> Result<(), Error> {
        let unchanged = Preconditions { resource_version: Some(version.into()), uid: None };
        let deleted = self.api.delete(name, &DeleteParams::default().preconditions(unchanged)).await;
        deleted.map(drop).doing(format!("delete {}", self.key(name)))
    }
}

pub(super) fn named(name: &str, version: Option<String>) -> ObjectMeta {
    ObjectMeta { name: Some(name.into()), resource_version: version, ..ObjectMeta::default() }
}

pub(super) fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}
