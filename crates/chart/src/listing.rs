//! A render as `helm template` lays it out.

use std::collections::BTreeMap;

use crate::documents::{Document, split};
use crate::glob::{Dialect, Glob};
use crate::{Error, Hook, Rendered};

/// The documents to show of a render.
pub struct Listing<'a> {
    documents: Vec<&'a Document>,
    hooks: Vec<&'a Document>,
}

impl<'a> Listing<'a> {
    /// Lists `crds/` if wanted, then the ordinary documents, then the hooks that `shows_hook` accepts.
    pub fn new(rendered: &'a Rendered, include_crds: bool, shows_hook: impl Fn(&Hook) -> bool) -> Self {
        Self {
            documents: rendered.crds.iter().filter(|_| include_crds).chain(&rendered.documents).collect(),
            hooks: rendered.hooks.iter().filter(|hook| shows_hook(hook)).map(|hook| &hook.document).collect(),
        }
    }

    /// The whole text, in pieces, which spares a copy of it.
    pub fn pieces(&self) -> Vec<&'a str> {
        let mut pieces: Vec<_> = self.documents.iter().flat_map(|document| document.with_heading()).collect();
        while pieces.pop_if(|piece| piece.trim_end().is_empty()).is_some() {}
        if let Some(last) = pieces.last_mut() {
            *last = last.trim_end();
        }
        pieces.push("\n");
        pieces.extend(self.hooks.iter().flat_map(|hook| hook.with_heading()));
        pieces
    }

    /// The text of the documents whose paths in the chart match each pattern in turn.
    pub fn only(&self, patterns: &[String]) -> Result<String, Error> {
        let whole = self.pieces().concat();
        let documents: Vec<_> = split(&whole).map(|range| &whole[range]).collect();
        let mut text = String::new();
        for pattern in patterns {
            let glob = Glob::new(pattern, Dialect::Shell);
            let matches = |document: &&&str| {
                glob.as_ref().zip(path_in_chart(document)).is_some_and(|(glob, path)| glob.matches(path))
            };
            let before = text.len();
            text.extend(documents.iter().filter(matches).flat_map(|document| ["---\n", document, "\n"]));
            if text.len() == before {
                return Err(Error::NoSuchTemplate(pattern.clone()));
            }
        }
        Ok(text)
    }

    /// The text for each source file. No path leads upwards or is absolute.
    pub fn files(&self) -> BTreeMap<&'a str, String> {
        let mut files = BTreeMap::<_, String>::new();
        for document in self.documents.iter().chain(&self.hooks) {
            files.entry(document.source.as_str()).or_default().extend(document.with_heading());
        }
        files
    }
}

fn path_in_chart(document: &str) -> Option<&str> {
    let (_, source) = document.split_once("# Source: ")?;
    source.lines().next()?.split_once('/').map(|(_, path)| path)
}
