//! Makes the validator read a schema as Helm's does: with Go's regular expressions, and Go's lenient URLs.

use std::borrow::Cow;
use std::sync::OnceLock;

use jsonschema::{Keyword, PatternOptions, ValidationError, ValidationOptions};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use regex::{Regex, RegexBuilder};
use serde_json::{Map, Value};
use template::{translate_pattern, url_scheme};

use super::references::KEYWORDS;

/// Stands for `pattern`, which the validator would hold to ECMAScript's grammar.
pub(super) const PATTERN: &str = "x-go-pattern";
/// For all the compiled regular expressions of one schema.
const MAX_PATTERN_BYTES: usize = 256 << 20;

const NOT_IN_ADDRESSES: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'[')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// Rewrites a schema, and returns the options to compile it with.
pub(super) fn adapt(schema: &mut Value) -> Result<ValidationOptions<'static>, String> {
    let mut patterns = 0;
    super::each_part(schema, |keywords| adapt_keywords(keywords).map(|count| patterns += count))?;
    let size_limit = MAX_PATTERN_BYTES / patterns.max(32);
    let is_absolute = |text: &str| url_scheme(text).is_some_and(|scheme| !scheme.is_empty());
    let is_reference = |text: &str| !text.contains('\\') && url_scheme(text).is_some();
    Ok(jsonschema::options()
        .with_pattern_options(PatternOptions::regex().size_limit(size_limit))
        .with_keyword(PATTERN, move |_, source, _| {
            let source = source.as_str().unwrap_or_default().to_owned();
            Ok(Box::new(Pattern { source, size_limit, compiled: OnceLock::new() }))
        })
        .with_format("regex", |text| translate_pattern(text).is_ok())
        .with_format("uri", is_absolute)
        .with_format("iri", is_absolute)
        .with_format("uri-reference", is_reference)
        .with_format("iri-reference", is_reference)
        .with_format("uri-template", |text| url_scheme(text).is_some())
        .with_format("hostname", is_host_name)
        .with_format("uuid", is_uuid)
        .with_format("semver", |text| template::semver::Version::parse_strict(text).is_ok())
        .without_content_encoding_support("base64")
        .without_content_media_type_support("application/json"))
}

/// Returns the number of patterns.
fn adapt_keywords(keywords: &mut Map<String, Value>) -> Result<usize, String> {
    let translate = |text: &str| translate_pattern(text).map_err(|reason| format!("the pattern {text:?}: {reason}"));
    let (mut patterns, mut pattern) = (0, None);
    for (keyword, value) in keywords.iter_mut() {
        match (keyword.as_str(), value) {
            ("pattern", Value::String(text)) => pattern = Some(translate(text).map(|_| std::mem::take(text))?),
            ("patternProperties", Value::Object(schemas)) => {
                patterns += schemas.len();
                let translated =
                    std::mem::take(schemas).into_iter().map(|(key, schema)| Ok((translate(&key)?, schema)));
                *schemas = translated.collect::<Result<_, String>>()?;
            }
            (keyword, Value::String(address)) if keyword == "$id" || KEYWORDS.contains(&keyword) => {
                if let Cow::Owned(encoded) = utf8_percent_encode(address, NOT_IN_ADDRESSES).into() {
                    *address = encoded;
                }
            }
            _ => {}
        }
    }
    if let Some(pattern) = pattern {
        keywords.remove("pattern");
        keywords.insert(PATTERN.into(), pattern.into());
    }
    Ok(patterns + usize::from(keywords.contains_key(PATTERN)))
}

/// Compiled when a string first meets it, which most patterns of a large schema never see.
struct Pattern {
    source: String,
    size_limit: usize,
    compiled: OnceLock<Option<Regex>>,
}

impl Pattern {
    fn regex(&self) -> Option<&Regex> {
        let compile =
            || RegexBuilder::new(&translate_pattern(&self.source).ok()?).size_limit(self.size_limit).build().ok();
        self.compiled.get_or_init(compile).as_ref()
    }
}

impl<'i> Keyword<'i> for Pattern {
    fn is_valid(&self, value: &'i Value) -> bool {
        value.as_str().is_none_or(|text| self.regex().is_some_and(|regex| regex.is_match(text)))
    }

    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.is_valid(value) {
            return Ok(());
        }
        Err(ValidationError::custom(match self.regex() {
            Some(_) => format!("value does not match \"{}\"", self.source),
            None => format!("the pattern \"{}\" is invalid or too large", self.source),
        }))
    }
}

fn is_host_name(text: &str) -> bool {
    let is_label = |label: &str| {
        let is_plain = label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        is_plain && (1..64).contains(&label.len()) && label.trim_matches('-') == label
    };
    let name = text.strip_suffix('.').unwrap_or(text);
    name.len() <= 253 && name.split('.').all(is_label)
}

fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}
