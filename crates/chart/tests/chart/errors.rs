//! What a user is told.

use serde_json::json;

use crate::support::Files;

#[test]
fn the_manual_shows_the_real_messages_for_nil_values_and_invalid_output() {
    let web = || Files::new().chart("", "web", "");
    let messages = [
        web()
            .with("templates/_helpers.tpl", "{{ define \"image\" }}\nimage: {{ .Values.image.tag }}\n{{ end }}")
            .with("templates/pod.yaml", "kind: Pod\nspec:\n  {{ include \"image\" . }}"),
        web().with("templates/secret.yaml", "kind: Secret\npassword: {{ .Values.password | b64enc }}"),
        web().with("templates/pod.yaml", "kind: Service\n---\nkind: Pod\nname: {{ \"x: y\" }}\nspec: {}\n"),
    ];
    let blocks = include_str!("../../../../docs/charts.md").split("```text\n").skip(1);
    let shown: Vec<_> = blocks.filter_map(|block| block.split("\n```").next()).collect();
    assert_eq!(shown, messages.map(|files| files.refused_like_helm()));
}

#[test]
fn faults_in_a_charts_own_files_name_the_file() {
    let subchart = Files::new().chart("charts/a/", "a", "");
    for (files, start) in [
        (Files(vec![("values.yaml".into(), Vec::new())]), "Chart.yaml is missing"),
        (Files::new().with("Chart.yaml", "version: 1.0.0"), "Chart.yaml: name is required"),
        (Files::new().with("Chart.yaml", "name: c\nversion: latest"), "Chart.yaml: version must be"),
        (Files::new().with("Chart.yaml", "name: c\nversion: 1.0.0\napiVersion: v9"), "Chart.yaml: apiVersion must be"),
        (Files::new().chart("", "../c", ""), "Chart.yaml: the name \"../c\" must not be a path"),
        (Files::new().chart("", "c", "keywords: one"), "Chart.yaml: line 4, column 1: keywords must be a list"),
        (Files::new().chart("", "c", "type: library"), "c is a library chart"),
        (Files::new().chart("", "c", "kubeVersion: '<1.20'"), "the chart requires Kubernetes <1.20, not v1.36.0"),
        (Files::new().chart("", "c", "dependencies: [{name: a}]"), "these dependencies are missing from charts/: a"),
        (subchart.clone().chart("", "c", "dependencies: [{name: a, alias: ../b}]"), "Chart.yaml: the alias"),
        (subchart.clone().chart("", "c", "dependencies: [{name: a}, {name: a}]"), "Chart.yaml: more than one"),
        (subchart.clone().with("values.yaml", "a: 1"), "the values for a must be a mapping"),
        (
            subchart.with("charts/a/values.yaml", "a: 1\n---\n- b"),
            "in charts/a: values.yaml: line 3, column 1: the values must",
        ),
        (Files::new().with(".helmignore", "a\n**/b"), ".helmignore: line 2: "),
        (Files::new().with("templates/a.yaml", "\n{{ if }}"), "c/templates/a.yaml:2:"),
    ] {
        let message = files.refused_like_helm();
        assert!(message.starts_with(start), "{message}");
    }
}

#[test]
fn values_must_be_a_mapping() {
    assert_eq!(
        Files::new().render(&json!([1])).unwrap_err().to_string(),
        "the values for c must be a mapping, but are of kind slice"
    );
}
