//! What differs from one cluster to the next.

use chart::{Capabilities, LookupRequest, Release, RenderOptions};
use serde_json::{Value, json};

use crate::support::{Files, answers};

#[test]
fn templates_see_the_cluster_and_the_release() {
    let files = Files::new().chart("", "c", "kubeVersion: '>=1.30'").asking([
        r#"{{ $s := lookup "v1" "Service" "ns" "web" }}{{ $s.port }} {{ typeOf $s.port }} {{ lookup "v1" "Service" "ns" "" }}"#,
        r#"{{ .Capabilities.KubeVersion.Version }} {{ .Capabilities.APIVersions.Has "a/v1/B" }} {{ .Capabilities.APIVersions.Has "v1" }}"#,
        "{{ .Release.Revision }} {{ .Release.IsUpgrade }} {{ .Release.IsInstall }}",
    ]);
    let chart = files.load().unwrap();
    let capabilities = Capabilities::new("v1.34.3-gke.1", ["a/v1/B".to_owned()]).unwrap();
    let release = Release { revision: 7, is_upgrade: true, ..Release::install("r", "ns") };
    let mut options = RenderOptions::new(release, &Value::Null, &capabilities);

    let web = LookupRequest { api_version: "v1", kind: "Service", namespace: "ns", name: "web" };
    let lookup = |request: &LookupRequest| Ok((*request == web).then(|| json!({"port": 1_000_000})));
    options.lookup = Some(&lookup);
    let rendered = chart.render(&options).unwrap();
    assert_eq!(answers(&rendered.manifest()), ["1000000 int64 map[]", "v1.34.3-gke.1 true false", "7 true false"]);

    options.lookup = Some(&|_| Err("services is forbidden".into()));
    assert!(chart.render(&options).unwrap_err().to_string().contains("services is forbidden"));
}

#[test]
fn renders_of_one_chart_do_not_affect_each_other() {
    let files = Files::new().with("values.yaml", "m: {log: start}");
    let chart = files.asking([r#"{{ (set .Values.m "log" (print .Values.m.log .Values.id)).log }}"#]).load().unwrap();
    std::thread::scope(|threads| {
        for id in 0..4 {
            let chart = &chart;
            threads.spawn(move || {
                let rendered = crate::support::render(chart, &json!({"id": id})).unwrap();
                assert_eq!(answers(&rendered.manifest()), [format!("start{id}")]);
            });
        }
    });
}
