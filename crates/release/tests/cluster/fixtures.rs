//! Small manifests. Each takes the part that a test varies, as flow-style YAML.

pub(crate) fn object(api_version: &str, kind: &str, metadata: &str, rest: &str) -> String {
    format!("{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: {metadata}}}, {rest}}}\n")
}

pub(crate) fn config(name: &str, data: &str) -> String {
    object("v1", "ConfigMap", name, &format!("data: {{{data}}}"))
}

fn workload(kind: &str, spec: &str, container: &str) -> String {
    let pods = format!(
        "template: {{metadata: {{labels: {{app: web}}}}, spec: {{containers: [{{name: c, image: web, {container}}}]}}}}"
    );
    object("apps/v1", kind, "web", &format!("spec: {{selector: {{matchLabels: {{app: web}}}}, {pods}, {spec}}}"))
}

pub(crate) fn deployment(spec: &str, container: &str) -> String {
    workload("Deployment", spec, container)
}

pub(crate) fn stateful_set(size: &str, spec: &str) -> String {
    let claims = format!("volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {}}}]", claim_spec(size));
    workload("StatefulSet", &format!("serviceName: web, {claims}, {spec}"), "")
}

fn claim_spec(size: &str) -> String {
    format!("{{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {size}}}}}}}")
}

pub(crate) fn claim(name: &str) -> String {
    object("v1", "PersistentVolumeClaim", name, &format!("spec: {}", claim_spec("1Gi")))
}

pub(crate) fn service(name: &str, spec: &str) -> String {
    object("v1", "Service", name, &format!("spec: {{selector: {{app: web}}, {spec}}}"))
}

pub(crate) fn job(metadata: &str, image: &str, spec: &str) -> String {
    let pods = format!("template: {{spec: {{restartPolicy: Never, containers: [{{name: c, image: {image}}}]}}}}");
    object("batch/v1", "Job", metadata, &format!("spec: {{backoffLimit: 0, {pods}, {spec}}}"))
}

/// The name and annotations of a hook.
pub(crate) fn hook(name: &str, events: &str, weight: i32, deletion: &str) -> String {
    format!(
        "{name}, annotations: {{helm.sh/hook: '{events}', helm.sh/hook-weight: '{weight}', helm.sh/hook-delete-policy: '{deletion}'}}"
    )
}

pub(crate) const WIDGETS: &str = "widgets.NS.test";
pub(crate) const ANY_SPEC: &str = "type: object, x-kubernetes-preserve-unknown-fields: true";

pub(crate) fn version(name: &str, is_stored: bool, spec_schema: &str) -> String {
    let schema = format!("{{openAPIV3Schema: {{type: object, properties: {{spec: {{{spec_schema}}}}}}}}}");
    format!("{{name: {name}, served: true, storage: {is_stored}, schema: {schema}}}")
}

pub(crate) fn crd_with(versions: &[String], spec: &str) -> String {
    let names = "group: NS.test, scope: Namespaced, names: {kind: Widget, plural: widgets}";
    let spec = format!("spec: {{{names}, versions: [{}], {spec}}}", versions.join(", "));
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", WIDGETS, &spec)
}

pub(crate) fn crd(spec_schema: &str) -> String {
    crd_with(&[version("v1", true, spec_schema)], "")
}

/// A CRD whose conversion webhook has this client configuration, besides its Service.
pub(crate) fn converted_crd(client: &str) -> String {
    let webhook = format!(
        "{{conversionReviewVersions: [v1], clientConfig: {{service: {{namespace: NS, name: web}}, {client}}}}}"
    );
    crd_with(&[version("v1", true, ANY_SPEC)], &format!("conversion: {{strategy: Webhook, webhook: {webhook}}}"))
}

pub(crate) fn widget(name: &str, spec: &str) -> String {
    object("NS.test/v1", "Widget", name, &format!("spec: {{{spec}}}"))
}

/// A webhook over one resource in the test's namespace. Nothing answers it.
pub(crate) fn webhook(kind: &str, resource: &str, failure_policy: &str) -> String {
    let scope = "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NS}}";
    let rules = format!(
        "rules: [{{apiGroups: [''], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [{resource}]}}]"
    );
    let calls = "clientConfig: {service: {namespace: NS, name: web}}, sideEffects: None, admissionReviewVersions: [v1]";
    let webhooks =
        format!("webhooks: [{{name: gate.example.test, failurePolicy: {failure_policy}, {scope}, {rules}, {calls}}}]");
    object("admissionregistration.k8s.io/v1", kind, "NS", &webhooks)
}
