//! Renders many templates in one run of real Helm.

use std::fs;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::{DATA, outcome};

const CHART: &str = "{apiVersion: v2, name: cases, version: 1.0.0}";
const TEMPLATE: &str = r#"outputs:
{{- range .Files.Get "sources.json" | fromJsonArray }}
- "{{ tpl . ($.Files.Get "data.json" | fromJson) | b64enc }}"
{{- end }}
"#;

/// What Helm makes of each source. One failure ends a run, so a failing batch is halved until the culprit is alone.
pub(crate) fn outcomes(sources: &[&str]) -> Vec<String> {
    match (outputs(sources), sources.len()) {
        (Some(outputs), _) => outputs.iter().map(|output| outcome(Some(output))).collect(),
        (None, 1) => vec![outcome(None)],
        (None, count) => sources.chunks(count.div_ceil(2)).flat_map(outcomes).collect(),
    }
}

pub(crate) fn outputs(sources: &[&str]) -> Option<Vec<Vec<u8>>> {
    let chart = tempfile::tempdir().unwrap();
    fs::create_dir(chart.path().join("templates")).unwrap();
    let list = serde_json::to_string(sources).unwrap();
    for (name, text) in
        [("Chart.yaml", CHART), ("templates/all.yaml", TEMPLATE), ("data.json", DATA), ("sources.json", &list)]
    {
        fs::write(chart.path().join(name), text).unwrap();
    }
    let run =
        Command::new(sandbox::Tools::get().unwrap().path("helm")).arg("template").arg(chart.path()).output().unwrap();
    let stdout = String::from_utf8(run.stdout).unwrap();
    let encoded = stdout.lines().filter_map(|line| line.strip_prefix("- "));
    let outputs: Vec<_> = encoded.map(|text| STANDARD.decode(text.trim_matches('"')).unwrap()).collect();
    run.status.success().then_some(outputs).inspect(|outputs| assert_eq!(outputs.len(), sources.len()))
}

/// Helm's outcomes, running those that are expected to fail one by one and all others together.
pub(crate) fn outcomes_expecting(cases: &[(&str, &str)]) -> Vec<String> {
    let fails = |expected: &str| expected == outcome(None);
    let batch: Vec<_> = cases.iter().filter(|(_, expected)| !fails(expected)).map(|&(source, _)| source).collect();
    let mut batched = outcomes(&batch).into_iter();
    let each =
        |&(source, expected): &(&str, &str)| if fails(expected) { outcomes(&[source]).pop() } else { batched.next() };
    cases.iter().filter_map(each).collect()
}
