//! Bundles of plain YAML files, and their overlays.

use std::collections::BTreeSet;
use std::sync::Arc;

use api::Options;
use serde_json::{Value, json};

use super::{Draft, Facts, Piece, Prepared, chart_problem, flatten, helm, patch};
use crate::document::Document;
use crate::files::{self, CHART_YAML, FileMap};
use crate::problem::suggestion;
use crate::scan::FLEET_YAML;
use crate::{Problem, kustomization, path};

const OVERLAYS: &str = "overlays";
const TEMPLATES: &str = "templates/";
const PATCH_MARK: &str = "_patch.";

/// Objects that no template made, and the chart that stands in for the one that the bundle lacks.
pub(super) struct Manifests {
    pieces: Vec<Piece>,
    warnings: Vec<Problem>,
    left_out: BTreeSet<String>,
    chart: Arc<chart::Chart>,
}

impl Manifests {
    pub(super) fn new(prepared: &Prepared, pieces: Vec<Piece>, mut templates: FileMap) -> Result<Self, Problem> {
        let build = match prepared.commit.get(..12) {
            Some(commit) => format!("git-{commit}"),
            None => format!("s-{:.61}", prepared.files.digest()),
        };
        let metadata = json!({ "apiVersion": "v2", "name": prepared.name, "version": format!("v0.0.0+{build}") });
        templates.insert(CHART_YAML.to_owned(), yaml::to_string(&metadata).into());
        let chart =
            files::load_chart(&templates, "").map_err(|error| chart_problem(&error, Some(&prepared.origin.dir)))?;
        Ok(Self { pieces, warnings: Vec::new(), left_out: BTreeSet::new(), chart: Arc::new(chart) })
    }

    pub(super) fn draft(&self, prepared: &Prepared, options: &Options, facts: &Facts) -> Result<Draft, Problem> {
        let mut draft = helm::render(prepared, self.chart.clone(), Some(prepared.origin.dir.clone()), options, facts)?;
        draft.pieces.extend_from_slice(&self.pieces);
        draft.warnings.extend_from_slice(&self.warnings);
        draft.left_out.clone_from(&self.left_out);
        Ok(draft)
    }
}

pub(super) fn read(prepared: &Prepared, overlays: &[String]) -> Result<Manifests, Problem> {
    let mut warnings = Vec::new();
    let mut files = files::subtree(prepared.files.map(), "");
    for overlay in overlays {
        apply_overlay(prepared, overlay, &mut files, &mut warnings)?;
    }
    keep_manifests(&mut files);
    let templates = files.extract_if(.., |name, _| name.starts_with(TEMPLATES)).collect();
    let (mut pieces, mut left_out) = (Vec::new(), BTreeSet::new());
    for (name, content) in &files {
        let mut document = Document::decode(&prepared.file_name(name), content)?;
        // Kubernetes' tools read a manifest by lines, so block text ends in a line break even if the file does not.
        if !document.text.ends_with('\n') {
            document.text.push('\n');
        }
        let source = path::child(&prepared.name, name);
        let piece = |(line, object)| Piece { line: Some(line), ..Piece::new(source.clone(), yaml::to_string(&object)) };
        let found = objects(&document, &mut warnings)?;
        if found.is_empty() {
            let all = document.parse_all()?.into_iter().flat_map(|(_, value)| flatten(value));
            left_out.extend(all.filter_map(|object| object["metadata"]["name"].as_str().map(String::from)));
        }
        pieces.extend(found.into_iter().map(piece));
    }
    Ok(Manifests { warnings, left_out, ..Manifests::new(prepared, pieces, templates)? })
}

/// Drops overlays, nested bundles and charts, and files that are not YAML or JSON.
fn keep_manifests(files: &mut FileMap) {
    let marks_own_tree =
        |name: &&String| FLEET_YAML.contains(&path::base_name(name)) || path::base_name(name) == CHART_YAML;
    let mut skipped: Vec<String> =
        files.keys().filter(marks_own_tree).map(|name| path::parent(name).to_owned()).collect();
    skipped.retain(|dir| !dir.is_empty());
    skipped.push(OVERLAYS.to_owned());
    files.retain(|name, _| {
        [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end))
            && !FLEET_YAML.contains(&name.as_str())
            && !skipped.iter().any(|dir| path::relative(name, dir).is_some())
    });
}

/// The objects in one file, each with its line.
fn objects(document: &Document, warnings: &mut Vec<Problem>) -> Result<Vec<(usize, Value)>, Problem> {
    let mut objects = Vec::new();
    warnings.extend(document.odd_space().into_iter().chain(document.repeated_keys()));
    for (line, value) in document.parse_all()? {
        let here = |problem: Problem| problem.in_file(&document.file).at_line(line);
        let lacks = |object: &Value, key: &str| object[key].as_str().is_none_or(str::is_empty);
        if !value.is_object() {
            return Err(here(Problem::invalid(
                "this is no Kubernetes object; if the file is no manifest, list it in .fleetignore",
            )));
        }
        if kustomization::FILE_NAMES.contains(&path::base_name(&document.file))
            && value["metadata"]["name"].is_null()
            && !lacks(&value, "kind")
        {
            let message =
                "kustomize runs only for a file named kustomization.yaml in the directory that `kustomize.dir` names";
            return Err(here(Problem::invalid(message)));
        }
        if lacks(&value, "kind") {
            warnings
                .push(here(Problem::quirk("this document has no `kind`, so its whole file is left out, as in Fleet")));
            return Ok(Vec::new());
        }
        for object in flatten(value) {
            if lacks(&object, "apiVersion") || lacks(&object, "kind") {
                warnings
                    .push(here(Problem::quirk("an object without `apiVersion` and `kind` is left out, as in Fleet")));
            } else {
                objects.push((line, object));
            }
        }
    }
    Ok(objects)
}

fn apply_overlay(
    prepared: &Prepared,
    overlay: &str,
    files: &mut FileMap,
    warnings: &mut Vec<Problem>,
) -> Result<(), Problem> {
    let dir = format!("{OVERLAYS}/{overlay}");
    let all = prepared.files.map();
    let (patches, replacements): (Vec<_>, Vec<_>) =
        files::below(all, &dir).partition(|(name, _)| path::base_name(name).contains(PATCH_MARK));
    if patches.is_empty() && replacements.is_empty() {
        let known = files::below(all, OVERLAYS).filter_map(|(name, _)| name.split('/').next());
        let message = format!(
            "overlay `{overlay}` is ignored, because there is no {dir}/{}",
            suggestion(overlay, known).unwrap_or_default()
        );
        warnings.push(prepared.origin.locate_text(overlay, Problem::missing(message)));
    }
    files.extend(replacements.into_iter().map(|(name, content)| (name.to_owned(), content.clone())));
    for (name, content) in patches {
        let patch = Document::decode(&prepared.file_name(&path::child(&dir, name)), content)?;
        let target = path::child(path::parent(name), &path::base_name(name).replacen(PATCH_MARK, ".", 1));
        let Some(base) = files.get_mut(&target) else {
            return Err(Problem::missing(format!("there is no {target} to patch")).in_file(patch.file));
        };
        let patched = patched(&Document::decode(&prepared.file_name(&target), base)?, &patch, warnings)?;
        *base = yaml::to_string(&patched).into();
    }
    Ok(())
}

fn patched(base: &Document, patch: &Document, warnings: &mut Vec<Problem>) -> Result<Value, Problem> {
    let mut first_of = |document: &Document, fate: &str| {
        let mut documents = document.parse_all()?.into_iter();
        let first = documents.next();
        warnings.extend(document.odd_space());
        if let Some((line, _)) = documents.next() {
            let message =
                format!("a patch is one document and applies to one, as in Fleet, so this and what follows {fate}");
            warnings.push(Problem::quirk(message).in_file(&document.file).at_line(line));
        }
        Ok::<_, Problem>(first.unwrap_or_default())
    };
    let (_, mut object) = first_of(base, "are not deployed")?;
    let (line, change) = first_of(patch, "are ignored")?;
    patch::apply(&mut object, change).map_err(|error| match &error {
        patch::Error::Operation { index, .. }
        | patch::Error::NotAnOperation { index, .. }
        | patch::Error::TooLarge { index } => patch.locate(&[index.to_string()], Problem::invalid(&error)),
        _ => Problem::invalid(error).in_file(&patch.file).at_line(line),
    })?;
    Ok(object)
}
