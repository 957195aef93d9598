//! Paths inside a repository, and the globs that select them. Paths are `/`-separated, and the root is `""`.

use globset::{GlobBuilder, GlobMatcher};

/// `name` inside `dir`, as written.
pub(crate) fn child(dir: &str, name: &str) -> String {
    if dir.is_empty() || name.is_empty() { format!("{dir}{name}") } else { format!("{dir}/{name}") }
}

/// Where `path` leads from `dir`. As in Fleet, a leading `/` changes nothing.
pub(crate) fn join(dir: &str, path: &str) -> Result<String, source::TreeError> {
    source::join(dir, path.trim_start_matches('/'))
}

pub(crate) fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

pub(crate) fn base_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// `path` as seen from `dir`, if it is `dir` or lies below it.
pub(crate) fn relative<'a>(path: &'a str, dir: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(dir)?;
    if dir.is_empty() || rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

/// The directories that hold `path`, innermost first, ending with the root.
pub(crate) fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(parent(path)), |dir| (!dir.is_empty()).then(|| parent(dir)))
}

/// Compiles a pattern of `*`, `?` and `[]` for one name. Braces are plain characters and `**` is `*`, as in Go.
pub(crate) fn glob(pattern: &str) -> Result<GlobMatcher, globset::Error> {
    let mut plain = String::with_capacity(pattern.len());
    let mut characters = pattern.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\\' => plain.extend([character].into_iter().chain(characters.next())),
            '{' | '}' => plain.extend(['\\', character]),
            '*' if characters.peek() == Some(&'*') => {}
            _ => plain.push(character),
        }
    }
    Ok(GlobBuilder::new(&plain).literal_separator(true).backslash_escape(true).build()?.compile_matcher())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sibling_with_a_longer_name_is_not_inside() {
        assert_eq!(relative("apps/web/a.yaml", "apps/web"), Some("a.yaml"));
        assert_eq!(relative("apps/web", "apps/web"), Some(""));
        assert_eq!(relative("apps/web2/a.yaml", "apps/web"), None);
        assert_eq!(ancestors("a/b/c").collect::<Vec<_>>(), ["a/b", "a", ""]);
    }

    #[test]
    fn globs_have_no_alternatives_and_no_recursion() {
        let matches = |pattern, name| glob(pattern).unwrap().is_match(name);
        assert!(matches("[a-c]?.y*", "b1.yaml") && matches("a\\*", "a*") && matches("**.md", "x.md"));
        assert!(matches("{a,b}", "{a,b}") && !matches("{a,b}", "a") && !matches("**/x", "x"));
        assert!(glob("[a").is_err());
    }
}
