//! `.fleetignore` files.

use std::collections::BTreeMap;

use globset::GlobMatcher;

use crate::{Problem, path};

pub(super) const FILE_NAME: &str = ".fleetignore";

enum Rule {
    /// Leaves out every file and directory whose own name matches.
    Name(GlobMatcher),
    /// `name/*`: leaves out every directory of that name.
    Directory(String),
}

/// The rules of a bundle's `.fleetignore` files, by the directory that holds each.
#[derive(Default)]
pub(super) struct Ignored(BTreeMap<String, Vec<Rule>>);

impl Ignored {
    /// Adds the rules of the `.fleetignore` at `file`, and returns a warning for each that can never match.
    pub(super) fn add(&mut self, file: &str, text: &str) -> Result<Vec<Problem>, Problem> {
        let rules = self.0.entry(path::parent(file).to_owned()).or_default();
        let mut warnings = Vec::new();
        for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
            let pattern = without_trailing_blanks(line);
            let here = |problem: Problem| problem.in_file(file).at_line(index + 1);
            if pattern.is_empty() || pattern.starts_with('#') {
                continue;
            }
            if let Some(name) = pattern.strip_suffix("/*").filter(|name| !name.is_empty() && !name.contains('/')) {
                rules.push(Rule::Directory(name.to_owned()));
            } else if pattern.contains('/') {
                let message = format!("`{pattern}` never matches: a pattern is one name, or `directory/*`");
                warnings.push(here(Problem::quirk(message)));
            } else {
                if pattern.starts_with('!') {
                    warnings.push(here(Problem::quirk(format!("`{pattern}` brings nothing back: `!` is not special"))));
                }
                rules.push(Rule::Name(path::glob(pattern).map_err(|error| here(Problem::invalid(error)))?));
            }
        }
        Ok(warnings)
    }

    /// Whether `file` is left out, by its own name or that of a directory above it.
    pub(super) fn contains(&self, file: &str) -> bool {
        path::ancestors(file).filter_map(|dir| Some((path::relative(file, dir)?, self.0.get(dir)?))).any(
            |(below, rules)| {
                rules.iter().any(|rule| match rule {
                    Rule::Name(glob) => below.split('/').any(|name| glob.is_match(name)),
                    Rule::Directory(wanted) => path::parent(below).split('/').any(|name| name == wanted),
                })
            },
        )
    }
}

/// A blank after a backslash belongs to the pattern.
fn without_trailing_blanks(line: &str) -> &str {
    let trimmed = line.trim_end();
    if trimmed.ends_with('\\') { line.get(..=trimmed.len()).unwrap_or(trimmed) } else { trimmed }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_reach_any_depth_below_their_file_only() {
        let mut ignored = Ignored::default();
        ignored.add("app/.fleetignore", "\u{feff}tests/*\r\n# docs\r\n*.md  \r\nodd\\ \r\n").unwrap();
        for file in ["app/tests/a.yaml", "app/x/y/tests/z/a.yaml", "app/x/README.md", "app/a.md/b", "app/odd "] {
            assert!(ignored.contains(file), "{file}");
        }
        for file in ["app/tests", "app/odd", "app/# docs", "app2/README.md", "README.md"] {
            assert!(!ignored.contains(file), "{file}");
        }
    }

    #[test]
    fn patterns_that_only_git_understands_are_warned_about() {
        let mut ignored = Ignored::default();
        let warnings = ignored.add(".fleetignore", "a/b.yaml\nbuild/\n!keep.yaml\n**/x\n").unwrap();
        assert_eq!(warnings.iter().filter_map(|warning| warning.line).collect::<Vec<_>>(), [1, 2, 3, 4]);
        assert!(!ignored.contains("a/b.yaml") && !ignored.contains("build/a.yaml"));
        assert_eq!(ignored.add(".fleetignore", "ok\n[a\n").unwrap_err().line, Some(2));
    }
}
