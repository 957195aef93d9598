//! Reads YAML into typed fields as leniently as Helm: keys in any case, and numbers where text is wanted.

use std::borrow::Cow;
use std::collections::BTreeMap;

use yaml::{Budget, Data, Node};

use crate::Error;
use crate::error::Fault;

/// Decodes a file and hands its text to `read`, attaching the name and an excerpt to any fault.
pub(crate) fn read_file<T>(file: &str, bytes: &[u8], read: impl FnOnce(&str) -> Result<T, Fault>) -> Result<T, Error> {
    let invalid = |fault: Fault, text: &str| Error::Yaml { file: file.into(), fault: fault.within(text) };
    let text = yaml::decode(bytes).map_err(|error| invalid(error.into(), &String::from_utf8_lossy(bytes)))?;
    read(&text).map_err(|fault| invalid(fault, &text))
}

/// Reads the mapping that a text starts with.
pub(crate) fn read_mapping<T>(
    text: &str,
    budget: &Budget,
    read: impl FnOnce(Fields) -> Result<T, Fault>,
) -> Result<T, Fault> {
    read(Fields::of(&Node::parse_within(text, usize::MAX, budget)?, "the file")?)
}

/// A mapping. Absent and null fields read as empty.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(&'a [(Cow<'a, str>, Node<'a>)]);

impl<'a> Fields<'a> {
    pub(crate) fn of(node: &'a Node<'a>, name: &str) -> Result<Self, Fault> {
        match &node.data {
            Data::Map(entries) => Ok(Self(entries)),
            Data::Null => Ok(Self(&[])),
            _ => Err(mismatch(node, name, "a mapping")),
        }
    }

    pub(crate) fn get(self, name: &str) -> Option<&'a Node<'a>> {
        let entry = self.0.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name)).max_by_key(|(key, _)| key);
        entry.map(|(_, value)| value).filter(|value| value.data != Data::Null)
    }

    pub(crate) fn fields(self, name: &str) -> Result<Self, Fault> {
        self.get(name).map_or(Ok(Self(&[])), |node| Self::of(node, name))
    }

    pub(crate) fn text(self, name: &str) -> Result<String, Fault> {
        self.get(name).map_or(Ok(String::new()), |node| text(node, name))
    }

    pub(crate) fn flag(self, name: &str) -> Result<bool, Fault> {
        match self.get(name) {
            None => Ok(false),
            Some(Node { data: Data::Bool(value), .. }) => Ok(*value),
            Some(node) => Err(mismatch(node, name, "true or false")),
        }
    }

    pub(crate) fn list<T>(self, name: &str, item: impl Fn(&'a Node<'a>) -> Result<T, Fault>) -> Result<Vec<T>, Fault> {
        match self.get(name) {
            None => Ok(Vec::new()),
            Some(Node { data: Data::List(items), .. }) => items.iter().map(item).collect(),
            Some(node) => Err(mismatch(node, name, "a list")),
        }
    }

    pub(crate) fn texts(self) -> Result<BTreeMap<String, String>, Fault> {
        let last_of_each: BTreeMap<_, _> = self.0.iter().map(|(key, value)| (key, value)).collect();
        last_of_each.into_iter().map(|(key, value)| Ok((key.to_string(), text(value, key)?))).collect()
    }
}

pub(crate) fn text(node: &Node, name: &str) -> Result<String, Fault> {
    match node.data {
        Data::Null => Ok(String::new()),
        _ => node.as_text().map(Cow::into_owned).ok_or_else(|| mismatch(node, name, "a string")),
    }
}

fn mismatch(node: &Node, name: &str, expected: &str) -> Fault {
    Fault { position: node.position, problem: format!("{name} must be {expected}") }
}
