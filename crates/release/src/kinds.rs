//! What is known about Kubernetes' own kinds without asking a server.

/// A group and a kind.
pub(crate) type TypeName = (&'static str, &'static str);

pub(crate) const API_SERVICE: TypeName = ("apiregistration.k8s.io", "APIService");
pub(crate) const AUTOSCALER: TypeName = ("autoscaling", "HorizontalPodAutoscaler");
pub(crate) const CLAIM: TypeName = ("", "PersistentVolumeClaim");
pub(crate) const CLUSTER_ROLE: TypeName = ("rbac.authorization.k8s.io", "ClusterRole");
pub(crate) const CONFIG_MAP: TypeName = ("", "ConfigMap");
pub(crate) const CRD: TypeName = ("apiextensions.k8s.io", "CustomResourceDefinition");
pub(crate) const JOB: TypeName = ("batch", "Job");
pub(crate) const MUTATING_WEBHOOK: TypeName = ("admissionregistration.k8s.io", "MutatingWebhookConfiguration");
pub(crate) const NAMESPACE: TypeName = ("", "Namespace");
pub(crate) const POD: TypeName = ("", "Pod");
pub(crate) const SECRET: TypeName = ("", "Secret");
pub(crate) const SERVICE: TypeName = ("", "Service");
pub(crate) const SERVICE_ACCOUNT: TypeName = ("", "ServiceAccount");
pub(crate) const STATEFUL_SET: TypeName = ("apps", "StatefulSet");
pub(crate) const VALIDATING_WEBHOOK: TypeName = ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration");
pub(crate) const VOLUME: TypeName = ("", "PersistentVolume");

/// Whether the API server itself defines the group. A `.k8s.io` suffix does not tell: CRDs use it too.
pub(crate) fn is_built_in(group: &str) -> bool {
    match group.strip_suffix(".k8s.io") {
        Some(name) => matches!(
            name,
            "admissionregistration"
                | "apiextensions"
                | "apiregistration"
                | "certificates"
                | "coordination"
                | "discovery"
                | "events"
                | "flowcontrol.apiserver"
                | "networking"
                | "node"
                | "rbac.authorization"
                | "resource"
                | "scheduling"
                | "storage"
        ),
        None => !group.contains('.'),
    }
}

/// The group of an `apiVersion`.
pub(crate) fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// The group that serves a kind today. Old manifests say `extensions`, and mean the same objects.
pub(crate) fn current_group<'a>(api_version: &'a str, kind: &str) -> &'a str {
    match (group_of(api_version), kind) {
        ("extensions", "Deployment" | "DaemonSet" | "ReplicaSet") => "apps",
        ("extensions", "Ingress" | "NetworkPolicy") => "networking.k8s.io",
        ("extensions", "PodSecurityPolicy") => "policy",
        (group, _) => group,
    }
}

/// The JSON pointer to a kind's pod spec.
pub(crate) fn pod_spec(type_name: (&str, &str)) -> Option<&'static str> {
    match type_name {
        POD => Some("/spec"),
        ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template/spec"),
        JOB | ("", "ReplicationController") | ("apps", "Deployment" | "DaemonSet" | "ReplicaSet" | "StatefulSet") => {
            Some("/spec/template/spec")
        }
        _ => None,
    }
}
