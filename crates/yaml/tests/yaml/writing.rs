use serde_json::json;
use yaml::{EmitError, Layout};

#[test]
fn collections_nest_as_in_kubectl() {
    let value = json!({"a10": [[1, 2], {"k": [], "l": {}}], "a2": {"b": null}, "_": 1e6, "f": 1234567.5});
    assert_eq!(
        yaml::to_string(&value),
        "_: 1000000\na2:\n  b: null\na10:\n- - 1\n  - 2\n- k: []\n  l: {}\nf: 1.2345675e+06\n"
    );
}

#[test]
fn strings_are_quoted_only_when_they_must_be() {
    let value = json!(["a b", "yes", "1:30", "2001-01-01", "", "a: b", "it's #1", "\t", "😀", "a\nb", " a\n\n"]);
    let expected = "- a b\n- \"yes\"\n- \"1:30\"\n- \"2001-01-01\"\n- \"\"\n- 'a: b'\n- 'it''s #1'\n- \"\\t\"\n\
                    - \"\\U0001F600\"\n- |-\n  a\n  b\n- |2+\n   a\n\n";
    assert_eq!(yaml::to_string(&value), expected);
    assert_eq!(yaml::parse(expected), Ok(value));
}

#[test]
fn long_strings_fold_except_in_the_pretty_layout() {
    let long = format!("{} tail", "x".repeat(80));
    let value = json!({"k": [long]});
    assert_eq!(yaml::to_string(&value), format!("k:\n- {}\n  tail\n", "x".repeat(80)));
    assert_eq!(yaml::emit(&value, Layout::Pretty, 1000), Ok(format!("k:\n  - {long}\n")));
    assert_eq!(yaml::emit(&value, Layout::Pretty, 50), Err(EmitError::TooLarge(50)));
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn what_is_written_reads_back(text in "([ a1:#'\"\\\\\n\r\t|-]|\u{85}|\u{2028}|\u{FEFF}|long word ){0,30}") {
        let value = json!({text.as_str(): [text, {"k": text}]});
        proptest::prop_assert_eq!(yaml::parse(&yaml::to_string(&value)), Ok(value));
    }
}
