//! No text may panic the YAML reader, and nothing it reads may panic the writer.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(text) = yaml::decode(bytes) else { return };
    yaml::duplicate_keys(&text);
    yaml::locate(&text, &["a", "0"]);
    match yaml::parse_all(&text) {
        Ok(documents) => documents.iter().for_each(|document| _ = yaml::parse(&yaml::to_string(document))),
        Err(error) => _ = yaml::excerpt(&text, error.position),
    }
});
