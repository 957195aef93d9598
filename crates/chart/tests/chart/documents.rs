//! Splitting, ordering and hooks.

use chart::HookEvent;
use serde_json::Value;

use crate::support::Files;

#[test]
fn documents_are_split_and_ordered_as_by_helm() {
    let files = Files::new()
        .with(
            "templates/a.yaml",
            "\n ---\nkind: Zebra\n \n---\n---\nkind: Service\r\n--- # note\nKind: Secret\n---kind: Apple\n\n",
        )
        .with("templates/b.yaml", "# only a comment <no value>\n---\n\n---\nkind: Service\nt: |\n  ---\n \n")
        .with("templates/c.yaml", "kind: ValidatingWebhookConfiguration\nmetadata: {name: 1, annotations: {a: true}}")
        .with("templates/blank.yaml", " \n")
        .with("templates/_partial.yaml", "kind: Pod")
        .with("crds/z.yaml", "kind: CustomResourceDefinition\n---\nsecond: '{{ 1 }}'\n")
        .with("crds/README.md", "not a manifest");
    files.same_as_helm("");
    Files::new().same_as_helm("");
}

#[test]
fn hooks_and_notes_are_set_apart() {
    let hook = |kind: &str, annotations: &str| {
        format!("kind: {kind}\nmetadata:\n  name: h\n  annotations: {{{annotations}}}\n")
    };
    let job = "helm.sh/hook: 'pre-install, POST-upgrade', helm.sh/hook-weight: -5, helm.sh/hook-delete-policy: 'hook-failed, Hook-Succeeded'";
    let files = Files::new()
        .with("templates/a.yaml", hook("Job", job))
        .with("templates/b.yaml", hook("Secret", "helm.sh/hook: test-success, helm.sh/hook-weight: heavy"))
        .with("templates/c.yaml", hook("Pod", "helm.sh/hook: crd-install"))
        .with("templates/NOTES.txt", "Enjoy: {{ .Release.Name }}: [")
        .chart("charts/a/", "a", "")
        .with("charts/a/templates/NOTES.txt", "not shown");
    files.same_as_helm("");

    let rendered = files.render(&Value::Null).unwrap();
    assert_eq!((rendered.manifest().as_str(), rendered.notes.as_str()), ("", "Enjoy: r: ["));
    let [secret, job] = rendered.hooks.as_slice() else { panic!("{:?}", rendered.hooks) };
    assert_eq!((&secret.events, secret.weight), (&vec![HookEvent::Test], 0));
    assert_eq!((&job.events, job.weight), (&vec![HookEvent::PreInstall, HookEvent::PostUpgrade], -5));
    assert_eq!(job.delete_policies, ["hook-failed", "hook-succeeded"]);
}

#[test]
fn output_that_is_no_document_is_refused() {
    for text in ["just words", "- a", "kind: [a]", "metadata: {annotations: {a: {b: c}}}", "a: b: c", "a: \u{1}"] {
        assert!(
            Files::new()
                .with("templates/a.yaml", text)
                .refused_like_helm()
                .starts_with("c/templates/a.yaml renders invalid YAML")
        );
    }
}
