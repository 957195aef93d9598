//! `values.schema.json`

use chart::{Capabilities, Release, RenderOptions};
use serde_json::{Value, json};

use crate::support::Files;

fn with_schema(schema: &Value, values: &str) -> Files {
    Files::new().with("values.schema.json", schema.to_string()).with("values.yaml", values)
}

#[test]
fn each_draft_accepts_what_it_does_in_helm() {
    let keywords = json!({
        "properties": {
            "count": {"$ref": "#/definitions/whole", "minimum": 5},
            "mail": {"format": "ipv4"},
            "name": {"pattern": "^\\w+$"},
            "pair": {"prefixItems": [{"type": "string"}]},
        },
        "definitions": {"whole": {"type": "integer"}},
    });
    for draft in [
        "http://json-schema.org/schema#",
        "https://json-schema.org/draft-07/schema#",
        "https://json-schema.org/draft/2019-09/schema",
    ] {
        let mut schema = keywords.clone();
        schema["$schema"] = draft.into();
        for values in ["count: 1000000", "count: 5.5", "count: 1", "mail: x", "name: é", "pair: [1]"] {
            let files = with_schema(&schema, values);
            assert_eq!(files.render(&Value::Null).is_ok(), files.helm(&[]).is_ok(), "{draft} on {values}");
        }
    }
}

/// Each keyword meets a value that Helm accepts and one that it refuses. One schema holds them all.
#[test]
fn patterns_formats_and_addresses_are_read_as_go_reads_them() {
    let pattern = |pattern: &str, good: &str, bad: &str| (json!({"pattern": pattern}), json!(good), json!(bad));
    let format = |format: &str, good: &str, bad: &str| (json!({"format": format}), json!(good), json!(bad));
    let cases = [
        pattern("^{{.*}}$", "{{ a }}", "a"),
        pattern(r"^[\w-.]+$", "a-.", "é"),
        pattern(r"^\_\<[^]]\Q.\E[[:alpha:]]\z", "_<a.b", "_<a-b"),
        pattern("(?i)^A$", "a", "b"),
        format("uri", "https://h/{{ a }}", "/a"),
        format("uri-reference", "a b", "%"),
        format("hostname", "ab--c.d.", "a_b"),
        format("regex", "{{a}}", "a**"),
        format("uuid", "123e4567-e89b-12d3-a456-426614174000", "123"),
        format("semver", "1.2.3-a", "v1.2"),
        (
            json!({"type": "string", "contentEncoding": "base64", "contentMediaType": "application/json"}),
            json!("{"),
            json!(1),
        ),
        (
            json!({"patternProperties": {r"^{{[\w-.]": true}, "additionalProperties": false}),
            json!({"{{-": 1}),
            json!({"a": 1}),
        ),
        (json!({"properties": {"default": {"pattern": "^{"}}}), json!({"default": "{"}), json!({"default": "a"})),
        (json!({"const": {"pattern": "a", "$ref": "b c"}}), json!({"pattern": "a", "$ref": "b c"}), json!({})),
        (json!({"$id": "#/a b", "allOf": [{"$ref": "#/definitions/a [b]"}]}), json!("a"), json!(1)),
        (json!({"$ref": "values.schema.json#/definitions/text"}), json!("a"), json!(1)),
    ];
    let by_case = |part: fn(&(Value, Value, Value)) -> &Value| -> Value {
        cases.iter().enumerate().map(|(index, case)| (format!("case{index}"), part(case).clone())).collect()
    };
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "properties": by_case(|case| &case.0),
        "definitions": {"a [b]": {"type": "string"}, "text": {"type": "string"}},
    });
    with_schema(&schema, &by_case(|case| &case.1).to_string()).same_as_helm("");

    let refused = with_schema(&schema, &by_case(|case| &case.2).to_string());
    let (ours, theirs) = (refused.refusal(), refused.helm(&[]).unwrap_err());
    for (index, case) in cases.iter().enumerate() {
        let names_it =
            |message: &str| [':', '.', '\'', '/'].iter().any(|end| message.contains(&format!("case{index}{end}")));
        assert!(names_it(&ours) && names_it(&theirs), "{}\n{ours}\n{theirs}", case.0);
    }
    assert!(ours.contains(r#".Values.case1: value does not match "^[\w-.]+$""#), "{ours}");
    assert!(with_schema(&json!({"pattern": "(?=a)"}), "").refused_like_helm().contains("unsupported Perl syntax"));
}

#[test]
fn faults_are_named_by_path_without_their_values() {
    let files = with_schema(&json!({"required": ["name"]}), "a: {users: [{password: hunter2}]}")
        .chart("charts/a/", "a", "")
        .with(
            "charts/a/values.schema.json",
            json!({"properties": {"users": {"items": {"properties": {"password": {"minLength": 8}}}}}}).to_string(),
        );
    let expected = "the values do not match the chart's schema:\n  .Values: \"name\" is a required property\n  \
                    .Values.a.users.0.password: value is shorter than 8 characters";
    assert_eq!(files.refused_like_helm(), expected);

    let capabilities = Capabilities::default();
    let options = RenderOptions::new(Release::install("r", "ns"), &Value::Null, &capabilities);
    assert!(files.load().unwrap().render(&RenderOptions { skip_schema_validation: true, ..options }).is_ok());
}

#[test]
fn other_documents_are_not_fetched() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = format!("http://{}/schema.json", listener.local_addr().unwrap());
    let schema =
        json!({"$schema": address, "properties": {"a": {"$ref": format!("{address}#/x")}, "b": {"type": "string"}}});

    let rendered = with_schema(&schema, "a: 1").render(&Value::Null).unwrap();
    assert_eq!(
        rendered.warnings,
        [format!("c/values.schema.json: {address} is not fetched, so any value passes there")]
    );
    assert!(with_schema(&schema, "b: 1").refusal().contains(".Values.b"));
    assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[test]
fn a_schema_may_describe_a_tree() {
    let schema = json!({"$id": "urn:tree", "properties": {"size": {"type": "number"}, "parts": {"items": {"$ref": "urn:tree"}}}});
    assert!(with_schema(&schema, "parts: [{parts: [{size: 1}]}]").render(&Value::Null).is_ok());
    assert!(with_schema(&schema, "parts: [{parts: [{size: x}]}]").refusal().contains(".Values.parts.0.parts.0.size"));
}
