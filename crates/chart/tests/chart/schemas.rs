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
