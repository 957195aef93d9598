//! Reading one chart's versions from a repository's index, which may run to hundreds of megabytes.

use std::collections::HashMap;
use std::io::{BufRead, Read, Seek};

use serde::Deserialize;
use serde_json::Value;

use crate::error::{ErrorKind, Result};

/// The most YAML that is parsed at once: one chart's entries, or all of an index whose layout is unusual.
const MAX_PARSED_BYTES: u64 = 32 << 20;

/// One version of a chart.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Release {
    pub(super) version: String,
    pub(super) urls: Option<Vec<String>>,
    pub(super) digest: Option<String>,
}

pub(super) fn releases(mut index: impl BufRead + Seek, chart: &str) -> Result<Vec<Release>> {
    let found = find(&mut index, chart).map_err(|error| error.about("index.yaml"))?;
    found.ok_or_else(|| ErrorKind::NotFound.because(format_args!("the repository has no chart called {chart:?}")))
}

fn find(index: &mut (impl BufRead + Seek), chart: &str) -> Result<Option<Vec<Release>>> {
    #[derive(Deserialize)]
    struct JsonIndex {
        entries: HashMap<String, Vec<Release>>,
    }
    if let Ok(mut json) = serde_json::from_reader::<_, JsonIndex>(&mut *index) {
        return Ok(json.entries.remove(chart));
    }
    index.rewind()?;
    match cut_out(index, chart)? {
        Some(section) if section.is_empty() => return Ok(None),
        // A section does not stand alone if it uses an anchor from elsewhere.
        Some(section) => {
            if let Ok(entries) = parse(&section) {
                return Ok(entries.get(chart).map(from_yaml));
            }
        }
        None => {}
    }
    index.rewind()?;
    let mut whole = Vec::new();
    index.take(MAX_PARSED_BYTES + 1).read_to_end(&mut whole)?;
    let whole = parse(&whole)?;
    let entries =
        whole.get("entries").ok_or_else(|| ErrorKind::Invalid.because("this is not a chart repository's index"))?;
    Ok(entries.get(chart).map(from_yaml))
}

/// The lines of the chart's key under `entries:`, found by indentation alone. `None` if there is no such block.
fn cut_out(index: &mut impl BufRead, chart: &str) -> Result<Option<Vec<u8>>> {
    let (mut line, mut section) = (Vec::new(), Vec::new());
    let (mut in_entries, mut key_indent) = (false, None);
    while section.len() as u64 <= MAX_PARSED_BYTES {
        line.clear();
        if index.take(MAX_PARSED_BYTES).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        let indent = line.iter().take_while(|byte| **byte == b' ').count();
        if !in_entries {
            in_entries = indent == 0 && text == b"entries:";
            continue;
        }
        let starts_key =
            !matches!(text.first(), None | Some(b'#' | b'-')) && indent <= *key_indent.get_or_insert(indent);
        if starts_key && (indent == 0 || !section.is_empty()) {
            break;
        }
        if !section.is_empty() || starts_key && is_key(text, chart) {
            section.extend_from_slice(&line);
        }
    }
    Ok(in_entries.then_some(section))
}

fn is_key(line: &[u8], name: &str) -> bool {
    ["", "'", "\""].iter().any(|quote| line.starts_with(format!("{quote}{name}{quote}:").as_bytes()))
}

fn parse(text: &[u8]) -> Result<Value> {
    if text.len() as u64 > MAX_PARSED_BYTES {
        let limit = MAX_PARSED_BYTES >> 20;
        return Err(
            ErrorKind::TooLarge.because(format_args!("more than {limit} MiB of it would have to be parsed at once"))
        );
    }
    yaml::decode(text).and_then(|text| yaml::parse(&text)).map_err(|error| ErrorKind::Invalid.because(error))
}

/// Lenient, so that one odd entry does not hide a chart's other versions.
fn from_yaml(entries: &Value) -> Vec<Release> {
    let release = |entry: &Value| Release {
        version: entry["version"].as_str().map_or_else(|| entry["version"].to_string(), str::to_owned),
        urls: Deserialize::deserialize(&entry["urls"]).ok(),
        digest: entry["digest"].as_str().map(str::to_owned),
    };
    entries.as_array().into_iter().flatten().map(release).collect()
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;

    const HELM_LAYOUT: &str = "\
apiVersion: v1
entries:
  app-extra:
  - description: |
      app:
      - version: 9.9.9
    version: 8.0.0
  app:
  # newest first
  - urls:
    - app-2.tgz
    version: 2.0.0

  - version: 1.0.0
  zebra:
  - version: 7.0.0
generated: now
";

    fn versions(index: &str, chart: &str) -> Result<Vec<String>> {
        Ok(releases(Cursor::new(index), chart)?.into_iter().map(|release| release.version).collect())
    }

    #[test]
    fn every_layout_gives_the_same_versions() {
        for index in [
            HELM_LAYOUT,
            &format!("\u{feff}{}", HELM_LAYOUT.replace('\n', "\r\n")),
            "entries:\n    \"app\":\n        - version: 2.0.0\n        - version: 1.0.0",
            "entries:\n  a:\n  - &old {version: 1.0.0}\n  app:\n  - version: 2.0.0\n  - *old\n",
            "{entries: {app: [{version: 2.0.0}, {version: 1.0.0}]}}",
            r#"{"entries": {"app": [{"version": "2.0.0", "urls": null}, {"version": "1.0.0"}]}}"#,
        ] {
            assert_eq!(versions(index, "app").unwrap(), ["2.0.0", "1.0.0"], "{index}");
            assert_eq!(versions(index, "ap").unwrap_err().kind(), ErrorKind::NotFound, "{index}");
        }
        assert_eq!(versions("<html>Sign in</html>", "app").unwrap_err().kind(), ErrorKind::Invalid);
    }

    #[test]
    fn an_index_too_large_to_parse_whole_is_still_read() {
        let filler = format!("  - description: {}\n    version: 1.0.0\n", "x".repeat(1 << 16)).repeat(600);
        let index = HELM_LAYOUT.replace("  app-extra:\n", &format!("  app-extra:\n{filler}"));
        assert_eq!(versions(&index, "zebra").unwrap(), ["7.0.0"]);
        assert_eq!(versions(&index, "app-extra").unwrap_err().kind(), ErrorKind::TooLarge);
    }
}
