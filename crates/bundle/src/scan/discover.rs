//! Which directories are bundles.

use std::collections::BTreeSet;

use api::BundlePath;
use source::Tree;

use super::{Scan, Settings};
use crate::{Problem, path};

/// The names of the file that makes a directory a bundle, in order of preference.
pub(crate) const FLEET_YAML: [&str; 2] = ["fleet.yaml", "fleet.yml"];

/// Where a bundle is.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Site {
    pub(super) dir: String,
    /// The file that acts as fleet.yaml, from `dir`. Empty for the usual one.
    pub(super) options_file: String,
}

/// Finds the bundles that `settings` asks for, and notes in `scan` which of its entries lead to none.
pub(super) fn sites(tree: &Tree, settings: &Settings, scan: &mut Scan) -> BTreeSet<Site> {
    let mut sites = BTreeSet::new();
    if !settings.bundles.is_empty() {
        for BundlePath { base, options } in &settings.bundles {
            match path::join("", base) {
                Ok(dir) => sites.extend([Site { dir, options_file: options.clone() }]),
                Err(error) => scan.errors.push(error.into()),
            }
        }
        return sites;
    }
    let root = [".".to_owned()];
    for pattern in if settings.paths.is_empty() { &root[..] } else { &settings.paths } {
        match matching_dirs(tree, pattern) {
            // A slip in one path must not read as the removal of its bundles.
            Ok(dirs) if dirs.is_empty() => {
                let message =
                    format!("path `{pattern}` matches no directory; no bundle is removed until it does or is dropped");
                scan.warnings.push(Problem::missing(message));
                scan.has_unmatched_path = true;
            }
            Ok(dirs) => {
                let found = dirs.iter().flat_map(|dir| bundle_dirs(tree, dir));
                sites.extend(found.map(|dir| Site { dir, options_file: String::new() }));
            }
            Err(problem) => scan.errors.push(problem.about(format_args!("path `{pattern}`"))),
        }
    }
    sites
}

/// Whether a scan of `paths` would reach the directory `dir`, if that existed.
pub fn covers(paths: &[String], dir: &str) -> bool {
    let reaches = |pattern: String| {
        let mut names = dir.split('/').filter(|name| !matches!(*name, "" | "."));
        let mut parts = pattern.split('/').filter(|part| !part.is_empty());
        parts.all(|part| names.next().is_some_and(|name| path::glob(part).is_ok_and(|glob| glob.is_match(name))))
    };
    paths.is_empty() || paths.iter().any(|pattern| path::join("", pattern).is_ok_and(reaches))
}

fn matching_dirs(tree: &Tree, pattern: &str) -> Result<Vec<String>, Problem> {
    let mut dirs = vec![String::new()];
    for part in path::join("", pattern)?.split('/').filter(|part| !part.is_empty()) {
        let glob = path::glob(part).map_err(Problem::invalid)?;
        let mut matches = Vec::new();
        for dir in &dirs {
            matches.extend(
                tree.children(dir)?.into_iter().filter(|name| glob.is_match(name)).map(|name| path::child(dir, name)),
            );
        }
        matches.retain(|dir| tree.is_dir(dir));
        if matches.len() > tree.len() {
            return Err(Problem::invalid("matches more directories than the repository has files, through links"));
        }
        dirs = matches;
    }
    Ok(dirs)
}

/// Every directory from `top` down that has a fleet.yaml, and `top` itself if some YAML file belongs to none of those.
fn bundle_dirs(tree: &Tree, top: &str) -> Vec<String> {
    let Ok(real) = tree.resolve(top) else { return Vec::new() };
    let files = || tree.walk(&real).filter_map(|(file, _)| path::relative(file, &real));
    let mut dirs: BTreeSet<&str> =
        files().filter(|file| FLEET_YAML.contains(&path::base_name(file))).map(path::parent).collect();
    let is_loose = |file: &str| !path::ancestors(file).any(|dir| dirs.contains(dir));
    if files().any(|file| (file.ends_with(".yaml") || file.ends_with(".yml")) && is_loose(file)) {
        dirs.insert("");
    }
    dirs.into_iter().map(|dir| path::child(top, dir)).collect()
}
