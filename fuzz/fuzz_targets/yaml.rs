//! No text may panic the YAML reader, its fast path must agree with its parser, and what it reads must survive writing.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(text) = yaml::decode(bytes) else { return };
    let text = text.trim_start_matches('\u{FEFF}');
    yaml::duplicate_keys(text);
    yaml::locate(text, &["a", "0"]);
    match yaml::parse_all(text) {
        Ok(documents) => {
            // A tab, even in a comment, turns the fast path off.
            assert_eq!(yaml::parse_all(&format!("#\t\n{text}")).as_ref(), Ok(&documents));
            for written in documents.iter().map(yaml::to_string) {
                assert_eq!(yaml::parse(&written).map(|again| yaml::to_string(&again)), Ok(written));
            }
        }
        Err(error) => _ = yaml::excerpt(text, error.position),
    }
});
