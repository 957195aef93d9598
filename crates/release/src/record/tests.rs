use base64::prelude::{BASE64_STANDARD, Engine};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{HelmRelease, Record, Status, join_documents, pack, unpack};
use crate::testing::{manifest, seeded};
use crate::{Document, Error};

fn read(data: Value) -> Result<Record, Error> {
    let metadata = json!({"name": "sh.helm.release.v1.my.v2.app.v7", "namespace": "ns"});
    Record::from_secret(json!({"metadata": metadata, "data": data})).map(Option::unwrap)
}

fn helms_key(payload: &[u8]) -> String {
    BASE64_STANDARD.encode(BASE64_STANDARD.encode(payload))
}

/// This file is what users have stored, so it never changes. A new format gets a file of its own.
#[test]
fn format_1_is_read_and_written_back_whole() {
    let stored: Value = serde_json::from_str(include_str!("format-1.json")).unwrap();
    let record = read(json!({"moorline": BASE64_STANDARD.encode(pack(&stored).unwrap())})).unwrap();
    let written = BASE64_STANDARD.decode(record.data().unwrap()["moorline"].as_str().unwrap()).unwrap();
    assert_eq!(unpack::<Value>(&written), Some(stored));
}

/// Stored digests are compared with new ones. If these change, every object is written again after an upgrade.
#[test]
fn an_objects_digest_is_part_of_the_format() {
    let prepared = manifest("{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {k: v}}").unwrap();
    assert_eq!(prepared.objects.values().next().unwrap().digest, "f4ea14cd94897128");
}

#[test]
fn a_record_takes_its_identity_from_its_secret_even_when_damaged() {
    let payload = br#"{"name": "copied", "version": 1, "info": {"status": "pending-upgrade", "deleted": ""}}"#;
    for (payload, is_whole, status) in
        [(&payload[..], true, Status::PendingUpgrade), (b"\x1f\x8b", false, Status::Unknown)]
    {
        let record = read(json!({"release": helms_key(payload)})).unwrap();
        assert_eq!((&*record.release().name, record.revision()), ("my.v2.app", 7));
        assert_eq!((record.is_whole, record.status(), record.state.is_none()), (is_whole, status, true));
    }
}

#[test]
fn a_newer_format_is_refused() {
    let result = read(json!({"moorline": BASE64_STANDARD.encode(r#"{"format": 2, "inventory": 0}"#)}));
    assert!(matches!(result, Err(Error::NewerFormat { format: 2, .. })));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn documents_come_back_from_a_manifest_as_they_went_in(
        documents in prop::collection::vec(("[a-z/.]{1,9}", "(a: \\|\\+\n  b\n|# c\n|\n|---\nd: e\n){1,4}"), 0..4),
    ) {
        let documents: Vec<_> = documents.into_iter().map(|(source, text)| Document { source, text }).collect();
        let stored = HelmRelease { manifest: join_documents(&documents).into(), ..HelmRelease::default() };
        prop_assert_eq!(stored.documents(), documents);
    }
}
