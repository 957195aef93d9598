//! Tells a CA bundle from a placeholder for one.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::Value;
use x509_parser::pem::Pem;

/// Whether a `caBundle` holds a certificate that has not expired. Some placeholders are valid PEM.
pub(super) fn is_usable(bundle: &Value, now: Timestamp) -> bool {
    let encoded: String = bundle.as_str().unwrap_or_default().split_whitespace().collect();
    let text = BASE64_STANDARD.decode(encoded).unwrap_or_default();
    let mut blocks = Pem::iter_from_buffer(&text).map_while(Result::ok);
    blocks.any(|block| block.parse_x509().is_ok_and(|it| it.validity().not_after.timestamp() > now.as_second()))
}
