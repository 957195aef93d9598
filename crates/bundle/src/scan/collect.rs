//! Which files of the repository belong to a bundle.

use std::collections::BTreeSet;

use api::Options;
use source::{Entry, Tree};

use super::discover::{FLEET_YAML, Site};
use super::ignore::{self, Ignored};
use crate::document::Document;
use crate::files::{FileMap, OWN_PATH, SHARED};
use crate::{Bundle, Problem, kustomization, path};

/// Links to directories can form a circle, or multiply a few files without end.
const MAX_LINKED_DIRS: usize = 256;

/// The files in the bundle's directory, without those that fleet.yaml has already taken in.
pub(super) fn own_files(
    tree: &Tree,
    site: &Site,
    bundle: &Bundle,
    warnings: &mut Vec<Problem>,
) -> Result<FileMap, Problem> {
    let mut files = visible_files(tree, &site.dir, warnings)?;
    files.remove(FLEET_YAML[0]);
    files.remove(&site.options_file);
    let listed: BTreeSet<&str> = all_options(bundle)
        .flat_map(|options| &options.helm)
        .flat_map(|helm| &helm.values_files)
        .map(String::as_str)
        .collect();
    for entry in &listed {
        files.remove(*entry);
        let name = path::base_name(entry);
        let is_listed = listed.iter().any(|other| path::join("", other).is_ok_and(|other| other == name));
        if files.remove(name).is_some() && !is_listed {
            let message =
                format!("`{name}` is left out of the bundle, as in Fleet, because `{entry}` has the same name");
            warnings.push(bundle.origin.locate_text(entry, Problem::quirk(message)));
        }
    }
    Ok(files)
}

/// The files below `top` that are neither hidden nor ignored, by their paths from there. Links are followed.
pub(super) fn visible_files(tree: &Tree, top: &str, warnings: &mut Vec<Problem>) -> Result<FileMap, Problem> {
    let mut files = FileMap::new();
    let mut ignored = Ignored::default();
    let mut pending = vec![top.to_owned()];
    let mut linked_dirs = 0;
    while let Some(dir) = pending.pop() {
        let real = tree.resolve(&dir)?;
        let entries = || {
            tree.walk(&real).filter_map(|(file, entry)| Some((path::child(&dir, path::relative(file, &real)?), entry)))
        };
        for (file, _) in entries().filter(|(file, _)| path::base_name(file) == ignore::FILE_NAME) {
            warnings.extend(ignored.add(&file, &Document::decode(&file, tree.read(&file)?)?.text)?);
        }
        for (file, entry) in entries() {
            let name = path::relative(&file, top).unwrap_or(&file).to_owned();
            if name.split('/').any(|part| part.starts_with('.')) || ignored.contains(&file) {
                continue;
            }
            match entry {
                Entry::File(content) => drop(files.insert(name, content.clone())),
                Entry::Link(_) if tree.is_dir(&file) => {
                    linked_dirs += 1;
                    if linked_dirs > MAX_LINKED_DIRS || path::relative(&real, &tree.resolve(&file)?).is_some() {
                        return Err(Problem::invalid("links to directories go round in a circle, or are too many")
                            .in_file(file));
                    }
                    pending.push(file);
                }
                _ => drop(files.insert(name, tree.read(&file)?.clone())),
            }
        }
    }
    Ok(files)
}

/// Adds the files that the bundle's kustomizations use from elsewhere in the repository.
///
/// A reference that cannot be followed is left for the render to report, to those clusters only that need it.
pub(super) fn add_shared_bases(tree: &Tree, bundle: &Bundle, files: &mut FileMap) {
    let home = &bundle.origin.dir;
    let read = |file: &str| match path::relative(file, home) {
        Some(own) => files.get(own).cloned(),
        None => tree.read(file).ok().cloned(),
    };
    let dirs: BTreeSet<String> =
        all_options(bundle).filter_map(|options| path::join(home, &options.kustomize.dir).ok()).collect();
    let shared: FileMap = dirs
        .iter()
        .flat_map(|dir| kustomization::reach(dir, &read).files)
        .filter(|(file, _)| path::relative(file, home).is_none())
        .map(|(file, content)| (path::child(SHARED, &file), content))
        .collect();
    if !shared.is_empty() {
        files.insert(OWN_PATH.to_owned(), home.clone().into());
        files.extend(shared);
    }
}

fn all_options(bundle: &Bundle) -> impl Iterator<Item = &Options> {
    [&bundle.spec.options].into_iter().chain(bundle.spec.targets.iter().map(|target| &target.options))
}
