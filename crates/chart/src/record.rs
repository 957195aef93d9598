//! The chart as a Helm release record stores it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::Chart;
use crate::load::File;

impl Chart {
    /// The `chart` field of a Helm release record. As in Helm's, subcharts are left out and empty parts are null.
    pub fn record(&self) -> Value {
        json!({
            "metadata": self.metadata,
            "lock": self.lock,
            "templates": encode(self.templates.iter().map(|template| &template.file)),
            "values": self.values,
            "schema": self.schema.as_ref().map(|schema| STANDARD.encode(schema.text())),
            "files": encode(self.files.iter()),
        })
    }
}

fn encode<'a>(files: impl Iterator<Item = &'a File>) -> Value {
    let files: Vec<_> = files.map(|file| json!({"name": file.name, "data": STANDARD.encode(&file.data)})).collect();
    if files.is_empty() { Value::Null } else { files.into() }
}
