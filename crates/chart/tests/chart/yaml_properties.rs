//! Generated YAML and values, through Helm and through us. One chart holds all the inputs of a test.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::support::{Files, answers, listing};

/// The same inputs on every run. `PROPTEST_CASES` asks for more than the 256 that this is multiplied by.
fn samples<T: std::fmt::Debug>(strategy: impl Strategy<Value = T>, multiple: u32) -> Vec<T> {
    let mut runner = TestRunner::deterministic();
    let count = ProptestConfig::default().cases * multiple;
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

/// Runs `template` on each input, as its dot, and returns the inputs on which Helm's answer and ours differ.
fn differences(inputs: &[Value], template: &str, tolerated: Option<&str>) -> Vec<String> {
    let each = format!(
        "{{{{ range .Files.Get \"inputs.json\" | fromJsonArray }}}}#={{{{ {template} | b64enc }}}}\n{{{{ end }}}}"
    );
    let read = r#"{{ define "read" }}{{ $v := fromYaml . }}{{ if $v.Error }}refused{{ else }}{{ toJson $v }}{{ end }}{{ end }}"#;
    let files = Files::new()
        .with("inputs.json", json!(inputs).to_string())
        .with("templates/a.yaml", each)
        .with("templates/_read", read);
    let (theirs, ours) = (answers(&files.helm(&[]).unwrap()), answers(&listing(&files.render(&Value::Null).unwrap())));
    assert_eq!((theirs.len(), ours.len()), (inputs.len(), inputs.len()));
    let differing = inputs
        .iter()
        .zip(theirs)
        .zip(ours)
        .filter(|((_, theirs), ours)| theirs != ours && Some(theirs.as_str()) != tolerated);
    differing.map(|((input, theirs), ours)| format!("{input}\n  Helm: {theirs:?}\n  ours: {ours:?}")).collect()
}

#[track_caller]
fn assert_same(inputs: &[Value], template: &str) {
    assert_same_unless(inputs, template, None);
}

/// Where Helm's answer is `tolerated`, ours may be anything.
#[track_caller]
fn assert_same_unless(inputs: &[Value], template: &str, tolerated: Option<&str>) {
    let mut differences = differences(inputs, template, tolerated);
    differences.sort_by_key(String::len);
    assert!(
        differences.is_empty(),
        "{} of {} differ:\n{}",
        differences.len(),
        inputs.len(),
        differences[..differences.len().min(25)].join("\n")
    );
}

fn joined(pieces: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(select(pieces), 0..=most).prop_map(|pieces| pieces.concat())
}

/// Texts at the borders between strings, numbers, booleans and dates.
fn typed_looking() -> impl Strategy<Value = String> {
    const WORDS: &[&str] =
        &["y", "No", "ON", "oN", "true", "null", "NULL", "~", ".inf", "-.INF", ".NaN", "inf", "=", "<<"];
    const NUMBER: &[&str] =
        &["0", "1", "7", "9", "59", "-", "+", ".", "_", "e", "E", "0x", "0o", "0b", "f", ":", "9223372036854775807"];
    const DATE: &[&str] = &["2024-02-29", "2023-02-29", "2001-1-2", "2001-13-01"];
    const TIME: &[&str] = &["", "T1:2:3", "t10:20:30.5", " 10:20:30", "  23:59:59,1", "T24:00:00"];
    const ZONE: &[&str] = &["", "Z", "+01:00", "-1", " Z"];
    prop_oneof![
        1 => select(WORDS).prop_map(String::from),
        6 => joined(NUMBER, 5),
        1 => (select(DATE), select(TIME), select(ZONE)).prop_map(|(date, time, zone)| [date, time, zone].concat()),
    ]
}

fn text() -> impl Strategy<Value = String> {
    #[rustfmt::skip]
    const AWKWARD: &[&str] = &[
        "a", "b", " ", " ", "\n", "\n", "\t", "\r", ":", "#", "-", "?", "'", "\"", "\\", "[", "}", ",", "&", "*", "!", "|", ">", "%",
        "@", "---", "...", "é", "世", "😀", "\u{A0}", "\u{2028}", "\u{FEFF}", "\u{1B}", "\0",
    ];
    const PROSE: &[&str] = &["word ", "word ", "another-word ", "a ", "ééé ", "it's ", "  ", "k: "];
    prop_oneof![typed_looking(), joined(AWKWARD, 5), (joined(PROSE, 40), joined(AWKWARD, 2)).prop_map(|(a, b)| a + &b)]
}

fn value() -> impl Strategy<Value = Value> {
    let number = prop_oneof![
        any::<i32>().prop_map(f64::from),
        any::<f64>(),
        (1..1000, -8..24).prop_map(|(a, e)| f64::from(a) * 10f64.powi(e))
    ];
    let leaf = prop_oneof![6 => text().prop_map(Value::from), 2 => number.prop_map(Value::from), 1 => any::<Option<bool>>().prop_map(Value::from)];
    leaf.prop_recursive(4, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            // With more keys, Helm's order has cycles and is not the same from run to run.
            prop::collection::vec((text(), inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}

#[test]
fn values_are_written_as_helm_writes_them() {
    let values = samples(value(), 8);
    assert_same(&values, "toYaml .");
    assert_same(&values, "toYamlPretty .");
}

#[test]
fn keys_are_ordered_as_helm_orders_them() {
    let key = || joined(&["a", "B", "é", "0", "1", "2", "10", "-", "_", "."], 4);
    let pairs = samples((key(), key(), key()).prop_map(|(stem, a, b)| json!({stem.clone() + &a: 1, stem + &b: 2})), 8);
    assert_same(&pairs, "print (toYaml .) (toYamlPretty .)");
}

#[test]
fn scalars_are_read_as_helm_reads_them() {
    let tag = select(&["", "", "", "", "!!str ", "!!int ", "!!float ", "!!bool ", "!!timestamp ", "!x "][..]);
    let line = |(tag, text, as_key)| json!(if as_key { format!("{tag}{text}: v") } else { format!("k: {tag}{text}") });
    assert_same(&samples((tag, typed_looking(), any::<bool>()).prop_map(line), 12), "include \"read\" .");
}

#[test]
fn written_values_are_read_as_helm_reads_them() {
    let document =
        |(value, crlf)| json!(yaml::to_string(&json!({"k": value})).replace('\n', if crlf { "\r\n" } else { "\n" }));
    assert_same(&samples((value(), any::<bool>()).prop_map(document), 6), "include \"read\" .");
}

/// Lines such as templates produce, at indentations that are often wrong. We read a few that Helm refuses.
#[test]
fn documents_that_helm_reads_are_read_the_same() {
    const INDENTS: &[&str] = &["", "", "", "  ", "  ", "  ", "    ", " "];
    const STARTS: &[&str] = &["a: ", "b: ", "c: ", "a: ", "'q': ", "- ", "- ", "- d: ", "", "<<: ", "? "];
    #[rustfmt::skip]
    const VALUES: &[&str] = &[
        "", "", "", "", "", "1", "x y", "x:y", "\"s\"", "'it''s'", "\"it\\'s\"", "\"\\/\\u00e9\"", "\"open", "closed\"", "|", "|-", ">", ">+", "|2",
        "[]", "{}", "[1, b]", "[x:, y]", "[a: 1]", "{k: v,}", "{k}", "[", "]", "&n", "&n {m: 1}", "*n", "!!str", "%x", "-", "http://h:1",
    ];
    const ENDS: &[&str] = &["\n", "\n", "\n", "\n", "\n", "\n\n", " \n", " # c\n", "#c\n", "\t\n", "\n  \n"];
    let line =
        (select(INDENTS), select(STARTS), select(VALUES), select(ENDS)).prop_map(|(a, b, c, d)| [a, b, c, d].concat());
    let document = prop::collection::vec(line, 1..4).prop_map(|lines| json!(format!("top:\n{}", lines.concat())));
    assert_same_unless(&samples(document, 24), "include \"read\" .", Some("refused"));
}
