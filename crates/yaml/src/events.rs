//! YAML's syntax, as a stream of events. This is the only module that knows the parser.

use std::borrow::Cow;

use granit_parser as granit;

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

pub(crate) struct Events<'a>(granit::Parser<'a, granit::StrInput<'a>>);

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
        Self(granit::Parser::new_from_str_with_options(text, options))
    }

    pub(crate) fn next(&mut self) -> Result<(Event<'a>, Position), Error> {
        let anchor = |id| (id != 0).then_some(id);
        while let Some(next) = self.0.next_event() {
            let (event, span) = next.map_err(|error| syntax_error(&error))?;
            let event = match event {
                granit::Event::Scalar { value, style, anchor_id, tag, .. } => {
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

fn syntax_error(error: &granit::ScanError) -> Error {
    let kind = match error.kind() {
        granit::ErrorKind::RecursionLimitExceeded => ErrorKind::TooDeep,
        _ => ErrorKind::Syntax(error.info()),
    };
    kind.at(position(error.marker()))
}
