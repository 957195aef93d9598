//! Parsed templates, and sets of them that can call each other.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::sync::Arc;

use crate::program::{Body, Program};
use crate::{Function, Result, Str};

/// The delimiters and functions that templates are written with.
#[derive(Clone)]
pub struct Syntax {
    pub(crate) open: &'static str,
    pub(crate) close: &'static str,
    pub(crate) functions: &'static [Function],
}

impl Syntax {
    /// `{{ }}`, with Go's functions and Sprig's.
    pub const fn new() -> Self {
        Self { open: "{{", close: "}}", functions: &[] }
    }

    /// Sets the delimiters. An empty one is left as it was.
    pub const fn with_delimiters(self, open: &'static str, close: &'static str) -> Self {
        let open = if open.is_empty() { self.open } else { open };
        let close = if close.is_empty() { self.close } else { close };
        Self { open, close, ..self }
    }

    /// Sets the host's functions, which replace built-in ones of the same name.
    pub const fn with_functions(self, functions: &'static [Function]) -> Self {
        Self { functions, ..self }
    }
}

impl Default for Syntax {
    fn default() -> Self {
        Self::new()
    }
}

/// One parsed source, with the templates it defines. Clones share the parse.
#[derive(Clone)]
pub struct Template {
    pub(crate) name: Str,
    pub(crate) program: Arc<Program>,
}

impl Template {
    /// Parses `source`. Errors and other templates refer to it by `name`.
    pub fn parse(name: &str, source: impl Into<Str>, syntax: &Syntax) -> Result<Self> {
        let program = crate::parse::parse(name, source.into(), syntax)?;
        Ok(Self { name: name.into(), program: Arc::new(program) })
    }

    /// The same parse under another name.
    pub fn renamed(&self, name: &str) -> Self {
        Self { name: name.into(), program: Arc::clone(&self.program) }
    }
}

impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Template").field(&self.name).finish()
    }
}

/// Templates that can call each other by name.
#[derive(Clone, Default)]
pub struct Templates {
    pub(crate) syntax: Syntax,
    sources: Vec<Template>,
    /// Each name's source, and its place among the source's definitions unless it is the source itself.
    names: HashMap<Str, (usize, Option<usize>)>,
}

impl Templates {
    /// An empty set, in which text met while rendering is parsed with `syntax`.
    pub fn new(syntax: Syntax) -> Self {
        Self { syntax, ..Self::default() }
    }

    /// Adds a source and what it defines. A definition replaces an earlier one, unless it is blank.
    pub fn add(&mut self, template: Template) {
        let program = &template.program;
        let definitions = program.definitions.iter().enumerate().map(|(index, (name, body))| (name, body, Some(index)));
        for (name, body, definition) in definitions.chain([(&template.name, &program.main, None)]) {
            let entry = self.names.entry(name.clone());
            if body.has_content || matches!(entry, Entry::Vacant(_)) {
                entry.insert_entry((self.sources.len(), definition));
            }
        }
        self.sources.push(template);
    }

    pub(crate) fn find(&self, name: &[u8]) -> Option<Callee<'_>> {
        let &(source, definition) = self.names.get(name)?;
        Some(Callee { template: &self.sources[source], definition })
    }
}

/// A source's main body or one of its definitions.
#[derive(Clone, Copy)]
pub(crate) struct Callee<'a> {
    pub(crate) template: &'a Template,
    pub(crate) definition: Option<usize>,
}

impl Callee<'_> {
    pub(crate) fn body(self) -> Body {
        let program = &self.template.program;
        self.definition.map_or(program.main, |index| program.definitions[index].1)
    }
}
