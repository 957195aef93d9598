//! A YAML file kept with its path, so that a problem can be traced to its line.

use serde_json::{Map, Value};

use crate::Problem;

/// The text of a file, and its path from the root of the repository.
#[derive(Clone, Default)]
pub(crate) struct Document {
    pub(crate) file: String,
    pub(crate) text: String,
}

impl Document {
    pub(crate) fn decode(file: &str, content: &[u8]) -> Result<Self, Problem> {
        let text = yaml::decode(content).map_err(|error| Problem::from(error).in_file(file))?;
        Ok(Self { file: file.to_owned(), text: text.into_owned() })
    }

    /// The first YAML document that is not empty.
    pub(crate) fn parse(&self) -> Result<Value, Problem> {
        match yaml::parse(&self.text).map_err(|error| self.explain(error))? {
            Value::Null => Ok(self.parse_all()?.into_iter().next().unwrap_or_default().1),
            first => Ok(first),
        }
    }

    /// Every YAML document that is not empty, with its first line.
    pub(crate) fn parse_all(&self) -> Result<Vec<(usize, Value)>, Problem> {
        let mut documents = yaml::parse_documents(&self.text).map_err(|error| self.explain(error))?;
        documents.retain(|(_, value)| !value.is_null() && !value.as_object().is_some_and(Map::is_empty));
        Ok(documents)
    }

    /// The first YAML document that is not empty, which must be a map if there is one.
    pub(crate) fn parse_map(&self) -> Result<Map<String, Value>, Problem> {
        match self.parse()? {
            Value::Null => Ok(Map::new()),
            Value::Object(map) => Ok(map),
            _ => Err(Problem::invalid("must hold a map of keys and values").in_file(&self.file).at_line(1)),
        }
    }

    /// A warning if there is a second YAML document, for a file of which only the first is read.
    pub(crate) fn unread_document(&self) -> Option<Problem> {
        let message = "only the first YAML document of this file is read; remove the `---` above this one";
        Some(Problem::suspect(message).in_file(&self.file).at_line(self.parse_all().ok()?.get(1)?.0))
    }

    /// A warning for each key that a map has twice.
    pub(crate) fn repeated_keys(&self) -> impl Iterator<Item = Problem> {
        yaml::duplicate_keys(&self.text).into_iter().map(|(key, position)| {
            let hint = if key == "kind" && position.column == 1 { "; is a `---` missing?" } else { "" };
            let message = format!("`{key}` is given twice, and only the last counts{hint}");
            Problem::suspect(message).in_file(&self.file).at_line(position.line)
        })
    }

    /// A warning if a no-break space stands where YAML needs a plain one, as in text pasted from a web page.
    pub(crate) fn odd_space(&self) -> Option<Problem> {
        let is_odd = |line: &str| {
            let first_word = line.trim_start_matches([' ', '-']).split(' ').next().unwrap_or_default();
            first_word.starts_with('\u{a0}') || first_word.contains(":\u{a0}")
        };
        let message = "this line has a no-break space (U+00A0), which YAML reads as text; use a plain space";
        Some(Problem::suspect(message).in_file(&self.file).at_line(self.text.lines().position(is_odd)? + 1))
    }

    fn explain(&self, error: yaml::Error) -> Problem {
        let problem = Problem::from(error).in_file(&self.file);
        match self.odd_space().filter(|odd| odd.line <= problem.line) {
            Some(odd) => Problem { kind: problem.kind, ..odd.about(problem.message) },
            None => problem,
        }
    }

    /// Places `problem` at a path of keys and list indices, or as deep along it as this file goes.
    pub(crate) fn locate(&self, keys: &[impl AsRef<str>], problem: Problem) -> Problem {
        problem.in_file(&self.file).at_line(yaml::locate(&self.text, keys).map(|position| position.line))
    }

    /// The first line, comments aside, on which `text` is written.
    pub(crate) fn line_of(&self, text: &str) -> Option<usize> {
        let index = self.text.lines().position(|line| line.contains(text) && !line.trim_start().starts_with('#'))?;
        Some(index + 1)
    }
}
