//! Certificate authorities in git that stand in for one that a controller will inject.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use x509_parser::pem::Pem;

use crate::Problem;
use crate::render::kinds::CRD;

/// A warning if the object has a `caBundle` that no server could be trusted by.
pub(crate) fn placeholder_ca(object: &Value) -> Option<Problem> {
    let holders: Vec<&Value> = match object["kind"].as_str()? {
        CRD => vec![&object["spec"]["conversion"]["webhook"]["clientConfig"]],
        "APIService" => vec![&object["spec"]],
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
            object["webhooks"].as_array()?.iter().map(|webhook| &webhook["clientConfig"]).collect()
        }
        _ => return None,
    };
    let fault = holders
        .iter()
        .filter_map(|holder| holder["caBundle"].as_str())
        .filter(|text| !text.is_empty())
        .find_map(fault)?;
    Some(Problem::suspect(format!(
        "`caBundle` is a placeholder ({fault}); leave the field out if a controller injects the real one"
    )))
}

fn fault(encoded: &str) -> Option<&'static str> {
    let pem = STANDARD.decode(encoded.replace(['\r', '\n'], "")).unwrap_or_default();
    let blocks = Pem::iter_from_buffer(&pem).map_while(Result::ok);
    let ends = blocks.filter_map(|block| Some(block.parse_x509().ok()?.validity().not_after));
    match ends.max() {
        None => Some("it holds no certificate"),
        Some(end) if end < x509_parser::time::ASN1Time::now() => Some("it has expired"),
        Some(_) => None,
    }
}
