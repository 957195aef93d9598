//! What is known of Kubernetes' own kinds without a cluster to ask.

pub(crate) const CRD: &str = "CustomResourceDefinition";

/// The groups whose types are compiled into Kubernetes' clients, and so take strategic merge patches.
const BUILT_IN_GROUPS: &[&str] = &[
    "",
    "admissionregistration.k8s.io",
    "apps",
    "autoscaling",
    "batch",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "extensions",
    "flowcontrol.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];

const CLUSTER_SCOPED: &[&str] = &[
    "CSIDriver",
    "CSINode",
    "CertificateSigningRequest",
    "ClusterRole",
    "ClusterRoleBinding",
    "ClusterTrustBundle",
    "DeviceClass",
    "FlowSchema",
    "IPAddress",
    "IngressClass",
    "MutatingAdmissionPolicy",
    "MutatingAdmissionPolicyBinding",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PodSecurityPolicy",
    "PriorityClass",
    "PriorityLevelConfiguration",
    "ResourceSlice",
    "RuntimeClass",
    "ServiceCIDR",
    "StorageClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
    "VolumeAttachment",
    "VolumeAttributesClass",
];

pub(crate) fn group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

pub(super) fn is_built_in(api_version: &str) -> bool {
    BUILT_IN_GROUPS.contains(&group(api_version))
}

/// Whether the kind is one of Kubernetes' own that belong to no namespace.
pub(crate) fn is_cluster_scoped(api_version: &str, kind: &str) -> bool {
    matches!((group(api_version), kind), ("apiextensions.k8s.io", CRD) | ("apiregistration.k8s.io", "APIService"))
        || (is_built_in(api_version) && CLUSTER_SCOPED.contains(&kind))
}
