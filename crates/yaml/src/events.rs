//! YAML's syntax, as a stream of events. This is the only module that knows the parser.

use std::borrow::Cow;

use granit_parser as granit;

use crate::repair::Repair;
use crate::{Error, ErrorKind, MAX_DEPTH, Position};

/// Names an anchor within a text.
pub(crate) type AnchorId = usize;

pub(crate) enum Event<'a> {
    DocumentStart,
    Scalar(Scalar<'a>, Option<AnchorId>),
    ListStart(Option<AnchorId>),
    MapStart(Option<AnchorId>),
    CollectionEnd,
    Alias(AnchorId),
    End,
}

pub(crate) struct Scalar<'a> {
    pub(crate) text: Cow<'a, str>,
    pub(crate) typing: Typing,
}

/// What decides a scalar's type.
pub(crate) enum Typing {
    /// Unquoted and untagged: the text does.
    Inferred,
    /// Quoted, in a block, or under an application's own tag.
    String,
    /// One of YAML's own tags, such as `int`.
    Tagged(Box<str>),
}

pub(crate) struct Events<'a> {
    text: &'a str,
    parser: granit::Parser<'a, granit::StrInput<'a>>,
    /// Set along with an error that an edit of the text would cure.
    repair: Option<Repair>,
}

impl<'a> Events<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        let options = granit::options! {
            emit_comments: false,
            bom_inside_document_as_content: true,
            block_scalar_eof_without_line_feed: true,
            block_scalar_indent_at_least_one: true,
            flow_nesting_limit: MAX_DEPTH + 1,
            block_nesting_limit: MAX_DEPTH + 1,
        };
        Self { text, parser: granit::Parser::new_from_str_with_options(text, options), repair: None }
    }

    pub(crate) fn next(&mut self) -> Result<(Event<'a>, Position), Error> {
        let anchor = |id| (id != 0).then_some(id);
        while let Some(next) = self.parser.next_event() {
            let (event, span) = next.map_err(|error| self.fail(&error))?;
            let event = match event {
                granit::Event::Scalar { value, style, anchor_id, tag, .. } => {
                    self.check_final_colon(style, &span)?;
                    Event::Scalar(scalar(value, style, tag.as_deref()), anchor(anchor_id))
                }
                granit::Event::MappingStart { anchor_id, .. } => Event::MapStart(anchor(anchor_id)),
                granit::Event::SequenceStart { anchor_id, .. } => Event::ListStart(anchor(anchor_id)),
                granit::Event::MappingEnd { .. } | granit::Event::SequenceEnd { .. } => Event::CollectionEnd,
                granit::Event::Alias { anchor_id, .. } => Event::Alias(anchor_id),
                granit::Event::DocumentStart { .. } => Event::DocumentStart,
                _ => continue,
            };
            return Ok((event, position(&span.start)));
        }
        Ok((Event::End, Position::START))
    }

    /// After an error, the text with its cause edited away, if that can be done.
    pub(crate) fn repaired_text(self) -> Option<String> {
        self.repair?.apply(self.text)
    }

    /// In `[a:, b]` the parser takes `a` for a key, where Kubernetes reads the string `a:`.
    fn check_final_colon(&mut self, style: granit::ScalarStyle, span: &granit::Span) -> Result<(), Error> {
        if matches!(style, granit::ScalarStyle::Plain { implicit: false, .. })
            && let Some(range) = span.byte_range()
            && let Some([b':', b',' | b']' | b'}', ..]) = self.text.as_bytes().get(range.end..)
        {
            self.repair = Repair::quote(self.text, range.start..range.end + 1);
            return Err(
                ErrorKind::Syntax("a string that ends with `:` needs quotes here".into()).at(position(&span.start))
            );
        }
        Ok(())
    }

    fn fail(&mut self, error: &granit::ScanError) -> Error {
        use granit::ErrorKind as Kind;
        self.repair = error.marker().byte_offset().and_then(|at| match (error.kind(), self.text.as_bytes().get(at)?) {
            (Kind::CommentNotSeparated, b'#') | (Kind::SimpleKeyExpected, b'|' | b'>') => {
                Some(Repair::space_before(at))
            }
            (Kind::PlainScalarStartsWithDashFlowIndicator, b'-') => Repair::quote(self.text, at..at + 1),
            (Kind::UnknownQuotedScalarEscape, b'"') => Repair::unescape_apostrophes(self.text, at),
            _ => None,
        });
        let kind = match error.kind() {
            Kind::RecursionLimitExceeded => ErrorKind::TooDeep,
            _ => ErrorKind::Syntax(error.info() + &no_break_space_hint(self.text, error.marker().line())),
        };
        kind.at(position(error.marker()))
    }
}

/// Text pasted from a web page often has one, and the parser stumbles only on the next line.
fn no_break_space_hint(text: &str, line: usize) -> String {
    let mut near = (1..=line).zip(text.lines()).skip(line.saturating_sub(2));
    let found =
        near.find(|(_, text)| text.contains(":\u{A0}") || text.trim_start_matches([' ', '-']).starts_with('\u{A0}'));
    found.map(|(number, _)| format!("; line {number} has a no-break space (U+00A0) for a space")).unwrap_or_default()
}

fn scalar<'a>(text: Cow<'a, str>, style: granit::ScalarStyle, tag: Option<&granit::Tag>) -> Scalar<'a> {
    let typing = match tag {
        None if matches!(style, granit::ScalarStyle::Plain { .. }) => Typing::Inferred,
        None => Typing::String,
        Some(tag) => {
            tag.suffix_in_namespace("tag:yaml.org,2002:").map_or(Typing::String, |name| Typing::Tagged(name.into()))
        }
    };
    let omitted = matches!(style, granit::ScalarStyle::Plain { implicit: true, .. });
    Scalar { text: if omitted { Cow::Borrowed("") } else { text }, typing }
}

fn position(marker: &granit::Marker) -> Position {
    Position { line: marker.line(), column: marker.col() + 1 }
}
