use serde_json::json;
use yaml::{ErrorKind, Position};

fn kind(text: &str) -> ErrorKind {
    yaml::parse(text).expect_err(text).kind
}

#[test]
fn scalars_follow_yaml_1_1() {
    let parsed =
        yaml::parse("[yes, Off, ~, 0755, 0o17, 0x1F, 1_000, 08, 1e3, .5, 1:30, 2001-01-01, '1', !!str 2, 1e999]");
    let expected = json!([true, false, null, 493, 15, 31, 1000, 8, 1000, 0.5, "1:30", "2001-01-01", "1", "2", "1e999"]);
    assert_eq!(parsed, Ok(expected));
}

#[test]
fn keys_become_strings_and_the_last_one_wins() {
    let parsed = yaml::parse("on: a\n0x10: b\n1.50: c\nk: 1\nk: 2\n");
    assert_eq!(parsed, Ok(json!({"true": "a", "16": "b", "1.5": "c", "k": 2})));
    assert_eq!(kind("~: 1"), ErrorKind::UnsupportedKey);
    assert_eq!(kind("{{ a }}: 1"), ErrorKind::UnsupportedKey);
}

#[test]
fn a_merge_overrides_earlier_keys_and_yields_to_later_ones() {
    let parsed = yaml::parse("- &a {p: 1, q: 1}\n- &b {p: 2, r: 2}\n- {p: 0, <<: [*a, *b], q: 3}").unwrap();
    assert_eq!(parsed[2], json!({"p": 1, "q": 3, "r": 2}));
    assert_eq!(kind("<<: 1"), ErrorKind::InvalidMerge);
}

#[test]
fn files_saved_on_windows_read_the_same() {
    let expected = Ok(json!({"a": "x\ny\n", "b": 1}));
    let text = "\u{FEFF}a: |\r\n  x\r\n  y\r\nb: 1\r\n";
    assert_eq!(yaml::parse(text), expected);
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(yaml::parse(&yaml::decode(&utf16).unwrap()), expected);
    assert_eq!(yaml::decode(b"a: 1\nb: \xFF").unwrap_err().position, Position { line: 2, column: 4 });
}

#[test]
fn documents_are_read_with_their_lines() {
    assert_eq!(yaml::parse("# nothing"), Ok(json!(null)));
    assert_eq!(yaml::parse("a: 1\n---\nb: 2"), Ok(json!({"a": 1})));
    assert_eq!(yaml::parse_all("a: 1\n---\n---\nb: 2"), Ok(vec![json!({"a": 1}), json!(null), json!({"b": 2})]));
    assert_eq!(yaml::parse_documents("a\n---\n\nb"), Ok(vec![(1, json!("a")), (4, json!("b"))]));
}

#[test]
fn text_after_the_value_is_an_error_except_where_helm_ignores_it() {
    let text = "  a: 1\nb: 2\n";
    assert!(matches!(kind(text), ErrorKind::Syntax(_)));
    assert_eq!(yaml::Node::parse(text).unwrap().into_json(), json!({"a": 1}));
}

#[test]
fn limits_stop_deep_nesting_and_alias_bombs() {
    assert_eq!(kind(&"[".repeat(100_000)), ErrorKind::TooDeep);
    assert_eq!(kind(&"- ".repeat(100_000)), ErrorKind::TooDeep);
    let levels = |width: usize, count: usize| -> String {
        let level = |n: usize| format!("- &a{} [{}]\n", n + 1, format!("*a{n},").repeat(width));
        format!("- &a0 x\n{}", (0..count).map(level).collect::<String>())
    };
    assert_eq!(kind(&levels(10, 12)), ErrorKind::TooManyAliases);
    assert_eq!(kind(&levels(1, 300)), ErrorKind::TooDeep);
    assert_eq!(kind(&"- 0\n".repeat(1_000_000)), ErrorKind::TooManyValues);
    assert_eq!(kind("&a [*a]"), ErrorKind::RecursiveAlias);
}

#[test]
fn errors_point_at_the_fault() {
    let text = "a: 1\nb: .inf\n";
    let error = yaml::parse(text).unwrap_err();
    assert_eq!(yaml::excerpt(text, error.position), "1 | a: 1\n2 | b: .inf\n  |    ^");
    assert_eq!(
        yaml::parse("# \u{1B}").unwrap_err().to_string(),
        "line 1, column 3: the control character U+001B is not allowed"
    );
    let pasted = yaml::parse("a:\n  b:\u{A0}1\n  c: 2\n").unwrap_err().to_string();
    assert!(pasted.ends_with("; line 2 has a no-break space (U+00A0) for a space"), "{pasted}");
}

#[test]
fn keys_can_be_located() {
    let text = "targets:\n- name: a\n- name: b\n  helm: {}\n  name: c\n";
    assert_eq!(yaml::locate(text, &["targets", "1", "helm"]), Some(Position { line: 4, column: 3 }));
    assert_eq!(yaml::locate(text, &["targets", "0", "absent"]), Some(Position { line: 2, column: 3 }));
    assert_eq!(yaml::locate(text, &["absent"]), None);
    assert_eq!(yaml::duplicate_keys(text), [("name".to_owned(), Position { line: 5, column: 3 })]);
}

#[test]
fn spellings_that_only_yaml_1_1_allows_are_read() {
    let text = "a: \"it\\'s \\\\'\"#comment\nb: [-, x:, 1]\nc:\n|\n  text\n";
    assert_eq!(yaml::parse(text), Ok(json!({"a": "it's \\'", "b": ["-", "x:", 1], "c": "text\n"})));
    assert!(matches!(kind("a: \"\\' \\q\""), ErrorKind::Syntax(_)));
}
