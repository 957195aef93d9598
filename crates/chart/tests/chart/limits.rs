//! Small charts that ask for too much.

use chart::{Chart, Error, Limit};
use serde_json::{Value, json};

use crate::support::{Files, archive};

#[track_caller]
fn limit(files: &Files) -> Limit {
    match files.render(&Value::Null) {
        Err(Error::Limit(limit)) => limit,
        other => panic!("{:?}", other.map(drop)),
    }
}

#[test]
fn archives_that_unpack_to_too_much() {
    let zeros = vec![0; 21 << 20];
    assert!(matches!(Chart::from_archive(&archive([("c/a".into(), &zeros[..])])), Err(Error::FileTooLarge(_))));
    let part = Files::new().with("a", &zeros[..15 << 20]).archive();
    let parts = (0..7).fold(Files::new(), |files, index| files.with(&format!("charts/{index}.tgz"), &part));
    assert_eq!(limit(&parts), Limit::UnpackedSize);
    let many = archive((0..50_001).map(|index| (format!("c/{index}"), &b""[..])));
    assert!(matches!(Chart::from_archive(&many), Err(Error::Limit(Limit::Files))));
}

#[test]
fn subcharts_that_multiply() {
    let nested = |levels: usize, more: &str| {
        (0..levels).fold(Files::new(), |files, level| files.chart(&"charts/c/".repeat(level), "c", more))
    };
    assert_eq!(limit(&nested(20, "")), Limit::SubchartDepth);
    let aliases: Vec<_> =
        (0..40).map(|index| json!({"name": "c", "version": "1.0.0", "alias": format!("a{index}")})).collect();
    assert_eq!(limit(&nested(4, &format!("dependencies: {}", json!(aliases)))), Limit::Subcharts);
    let heavy = nested(1, &format!("dependencies: {}", json!(aliases)))
        .chart("charts/c/", "c", "")
        .with("charts/c/values.yaml", format!("a: {}", "x".repeat(4 << 20)));
    assert_eq!(limit(&heavy), Limit::MergeSteps);
}

#[test]
fn imports_that_make_values_contain_themselves() {
    let dependencies =
        "dependencies: [{name: a, version: 1.0.0, import-values: [{child: t, parent: p}, {child: t, parent: p.q}]}]";
    let files =
        Files::new().chart("", "c", dependencies).chart("charts/a/", "a", "").with("charts/a/values.yaml", "t: {k: 1}");
    assert_eq!(limit(&files), Limit::ValueDepth);
}

#[test]
fn schemas_that_never_finish() {
    let doubling = |index: usize| {
        (format!("d{index}"), json!({"allOf": vec![json!({"$ref": format!("#/$defs/d{}", index + 1)}); 2]}))
    };
    let definitions: Value = (0..40).map(doubling).chain([("d40".into(), json!(true))]).collect();
    for schema in [json!({"allOf": [{"$ref": "#"}]}), json!({"$ref": "#/$defs/d0", "$defs": definitions})] {
        assert_eq!(limit(&Files::new().with("values.schema.json", schema.to_string())), Limit::SchemaSteps);
    }
}

#[test]
fn a_long_chain_of_schema_references_does_not_overflow_the_stack() {
    let link =
        |index: usize| (format!("d{index}"), json!({"properties": {"a": {"$ref": format!("#/$defs/d{}", index + 1)}}}));
    let definitions: Value = (0..20_000).map(link).chain([("d20000".into(), json!(true))]).collect();
    let files =
        Files::new().with("values.schema.json", json!({"$ref": "#/$defs/d0", "$defs": definitions}).to_string());
    assert!(matches!(files.render(&Value::Null), Ok(_) | Err(Error::Invalid { .. })));
}

#[test]
fn templates_that_never_finish() {
    let cyclic = r#"{{ $m := dict }}{{ $_ := set $m "m" $m }}"#;
    for (template, message) in [
        (r#"{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}"#.to_owned(), "deep"),
        (r#"{{ tpl "{{ tpl . . }}" "{{ tpl . . }}" }}"#.to_owned(), "deep"),
        (format!("{cyclic}{{{{ toYaml $m }}}}"), "itself"),
        (format!("{cyclic}{{{{ toJson $m }}}}"), "itself"),
        (format!("{cyclic}{{{{ toToml $m }}}}"), "itself"),
        (r#"{{ fromYaml (repeat 1000 "[") }}"#.to_owned(), "deep"),
        (r#"{{ repeat 100001 "a: 1\n---\n" }}"#.to_owned(), "more than 100000 documents"),
    ] {
        let refusal = Files::new().with("templates/a.yaml", &template).refusal();
        assert!(refusal.lines().next().unwrap().contains(message), "{template}: {refusal}");
    }
}

#[test]
fn many_texts_share_one_limit_on_aliases() {
    let bomb = format!("a: &a {}\nb: [{}]\n", "x".repeat(10_000), "*a,".repeat(1000));
    let documents = Files::new().with("templates/a.yaml", format!("{bomb}---\n").repeat(10));
    let subcharts = (0..10).map(|index| format!("charts/{index}/"));
    let subcharts = subcharts
        .fold(Files::new(), |files, folder| files.chart(&folder, "a", "").with(&format!("{folder}values.yaml"), &bomb));
    for files in [documents, subcharts] {
        assert!(files.refusal().contains("aliases expand to more than 64 MiB"));
    }
}
