//! `.helmignore`.

use crate::Error;
use crate::glob::{Dialect, Glob};

pub(super) const FILE: &str = ".helmignore";
/// Editors leave hidden files among the templates.
const ALWAYS: &str = "templates/.?*";
/// Every rule is tried on every path.
const MAX_RULE_BYTES: usize = 16 << 10;

pub(super) struct IgnoreRules(Vec<Rule>);

struct Rule {
    glob: Glob,
    /// `!`: unlike Git's, it ignores everything that the pattern does not match.
    negated: bool,
    folders_only: bool,
    whole_path: bool,
}

impl IgnoreRules {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let invalid = |problem| Error::Invalid { file: FILE.into(), problem };
        let text = String::from_utf8_lossy(bytes);
        let lines = text.trim_start_matches('\u{FEFF}').lines().map(str::trim).chain([ALWAYS]);
        let (mut rules, mut rule_bytes) = (Vec::new(), 0);
        for (number, line) in (1..).zip(lines).filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
            rule_bytes += line.len();
            if rule_bytes > MAX_RULE_BYTES {
                return Err(invalid(format!("the rules are longer than {} KiB", MAX_RULE_BYTES >> 10)));
            }
            rules.push(Rule::parse(line).map_err(|problem| invalid(format!("line {number}: {problem}")))?);
        }
        Ok(Self(rules))
    }

    pub(super) fn ignores(&self, path: &str, is_folder: bool) -> bool {
        let base = path.rsplit('/').next().unwrap_or(path);
        self.0.iter().any(|rule| {
            let matches =
                (is_folder || !rule.folders_only) && rule.glob.matches(if rule.whole_path { path } else { base });
            matches != rule.negated
        })
    }
}

impl Rule {
    fn parse(line: &str) -> Result<Self, &'static str> {
        if line.contains("**") {
            return Err("Helm does not support `**` here");
        }
        let pattern = line.strip_prefix('!').unwrap_or(line);
        let pattern = pattern.strip_suffix('/').unwrap_or(pattern);
        Ok(Self {
            glob: Glob::new(pattern.strip_prefix('/').unwrap_or(pattern), Dialect::Shell).ok_or("malformed pattern")?,
            negated: line.starts_with('!'),
            folders_only: line.ends_with('/'),
            whole_path: pattern.contains('/'),
        })
    }
}
