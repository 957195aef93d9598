//! Secrets: their two ways of giving data, and keeping that data out of messages.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::Flaw;
use super::clean::wrong_type;
use crate::object::Fields;

/// Moves `stringData` into `data`. Nobody owns a key written through `stringData`, so it could never be removed.
pub(super) fn encode_string_data(secret: &mut Value) -> Result<(), Flaw> {
    // Checked here because the server's refusal would quote the value.
    for map in ["data", "stringData"] {
        let Some(entries) = secret.get(map) else { continue };
        let entries = entries.as_object().ok_or_else(|| wrong_type(map, "a map"))?;
        if let Some((key, _)) = entries.iter().find(|(_, value)| !value.is_string()) {
            return Err(wrong_type(format!("{map}.{key}"), "a string: put it in quotes"));
        }
    }
    if let Some(Value::Object(entries)) = secret.discard("", "stringData") {
        for (key, text) in entries {
            secret.put(&["data", &key], BASE64_STANDARD.encode(text.text("")).into());
        }
    }
    Ok(())
}

/// Masks a Secret's values, encoded or not, in a message about it. Webhooks quote what they refuse.
pub(crate) fn redact(message: &str, secret: &Value) -> String {
    /// Shorter values occur in any sentence by chance, and masking them would give them away.
    const SHORTEST: usize = 4;
    let encoded = secret["data"].as_object().into_iter().flat_map(|data| data.values()).filter_map(Value::as_str);
    let forms = encoded.flat_map(|encoded| {
        let plain = BASE64_STANDARD.decode(encoded).unwrap_or_default();
        [encoded.to_owned(), String::from_utf8_lossy(&plain).trim().to_owned()]
    });
    forms.filter(|form| form.len() >= SHORTEST).fold(message.into(), |message, form| message.replace(&form, "(masked)"))
}
