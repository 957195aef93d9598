//! A bundle's spec: fleet.yaml, its values files, and what the GitRepo lays over them.

use api::{BundleSpec, ClusterMatch, HelmOptions, Target};
use source::Tree;

use super::Settings;
use super::discover::Site;
use super::fleet_yaml::Parsed;
use crate::bundle::Origin;
use crate::document::Document;
use crate::target::{default_target, merge_values};
use crate::{Bundle, Files, Problem, path};

/// The bundle, as yet without its files.
pub(super) fn bundle(
    name: &str,
    parsed: Parsed,
    site: &Site,
    settings: &Settings,
    tree: &Tree,
    warnings: &mut Vec<Problem>,
) -> Result<Bundle, Problem> {
    let Parsed { document, fleet_yaml: file, overrides_targets } = parsed;
    let entries = |key: &'static str, count| (0..count).map(move |index: usize| [key.to_owned(), index.to_string()]);
    let customizations = entries("targets", file.targets.len())
        .chain(entries("targetCustomizations", file.target_customizations.len()))
        .collect();
    let mut origin = Origin { dir: site.dir.clone(), fleet_yaml: document, values_files: Vec::new(), customizations };
    let mut spec = BundleSpec {
        options: file.options,
        paused: file.paused,
        rollout_strategy: file.rollout_strategy,
        depends_on: file.depends_on,
        targets: [file.targets, file.target_customizations].concat(),
        target_customization_mode: file.target_customization_mode,
        ..BundleSpec::default()
    };
    complete_customizations(&mut spec);
    read_all_values(&mut spec, tree, &mut origin, warnings)?;
    warnings.extend(origin.values_files.iter().chain([&origin.fleet_yaml]).filter_map(Document::odd_space));
    if overrides_targets && file.override_targets.is_empty() {
        let message = "an empty `overrideTargets` drops the GitRepo's targets, as in Fleet: the customizations then \
                       select clusters, or else the group `default` does";
        warnings.push(origin.locate(None, &["overrideTargets"], Problem::quirk(message)));
    }
    if overrides_targets {
        add_targets(&mut spec, &file.override_targets);
    } else {
        add_targets(&mut spec, &settings.targets);
        spec.targets.extend_from_slice(&settings.appended.0);
        spec.target_restrictions.extend_from_slice(&settings.appended.1);
    }
    if spec.targets.is_empty() {
        spec.targets.push(default_target());
    }
    apply_settings(&mut spec, settings, &origin, warnings);
    let mut labels = file.labels;
    // Which repository and commit a bundle comes from is not for the bundle to say.
    for (key, value) in &settings.labels {
        if !labels.contains_key(key) || [api::labels::REPO_NAME, api::labels::COMMIT].contains(&key.as_str()) {
            labels.insert(key.clone(), value.clone());
        }
    }
    Ok(Bundle { name: name.to_owned(), labels, annotations: file.annotations, spec, files: Files::default(), origin })
}

/// Names the nameless, and gives each that has a `helm` block the whole address of its chart.
fn complete_customizations(spec: &mut BundleSpec) {
    for (index, target) in spec.targets.iter_mut().enumerate() {
        fill(&mut target.clusters.name, &format!("target{index:03}"));
        if let (Some(helm), Some(root)) = (&mut target.options.helm, &spec.options.helm) {
            fill(&mut helm.chart, &root.chart);
            fill(&mut helm.repo, &root.repo);
            fill(&mut helm.version, &root.version);
        }
    }
}

fn fill(text: &mut String, default: &str) {
    if text.is_empty() {
        text.push_str(default);
    }
}

fn read_all_values(
    spec: &mut BundleSpec,
    tree: &Tree,
    origin: &mut Origin,
    warnings: &mut Vec<Problem>,
) -> Result<(), Problem> {
    match &mut spec.options.helm {
        Some(helm) if !helm.chart.is_empty() || !helm.repo.is_empty() => read_values(helm, None, tree, origin)?,
        Some(helm) if !helm.values_files.is_empty() => {
            let message =
                "these `valuesFiles` are not read, as in Fleet, because `helm.chart` is not set; add `chart: .`";
            warnings.push(origin.locate(None, &["helm", "valuesFiles"], Problem::quirk(message)));
        }
        _ => {}
    }
    for (index, target) in spec.targets.iter_mut().enumerate() {
        if let Some(helm) = &mut target.options.helm {
            read_values(helm, Some(index), tree, origin)?;
        }
    }
    warnings.extend(origin.values_files.iter().filter_map(Document::unread_document));
    Ok(())
}

fn read_values(helm: &mut HelmOptions, target: Option<usize>, tree: &Tree, origin: &mut Origin) -> Result<(), Problem> {
    for (index, entry) in helm.values_files.iter().enumerate() {
        let found = path::join(&origin.dir, entry).and_then(|file| Ok((tree.read(&file)?, file)));
        let (content, file) = found.map_err(|error| {
            origin.locate(
                target,
                &["helm", "valuesFiles", &index.to_string()],
                Problem::from(error).about("values file"),
            )
        })?;
        let document = Document::decode(&file, content)?;
        merge_values(&mut helm.values, document.parse_map()?);
        origin.values_files.push(document);
    }
    Ok(())
}

/// Appends the entries that select clusters. Listing them as restrictions too is what marks the rest as customizations.
fn add_targets(spec: &mut BundleSpec, selectors: &[ClusterMatch]) {
    spec.targets.extend(selectors.iter().map(|clusters| Target { clusters: clusters.clone(), ..Target::default() }));
    spec.target_restrictions = selectors.to_vec();
}

fn apply_settings(spec: &mut BundleSpec, settings: &Settings, origin: &Origin, warnings: &mut Vec<Problem>) {
    let options = &mut spec.options;
    spec.paused |= settings.paused;
    options.keep_resources |= settings.keep_resources;
    options.delete_namespace |= settings.delete_namespace;
    options.force_sync_generation = settings.force_sync_generation;
    if !settings.service_account.is_empty() {
        options.service_account.clone_from(&settings.service_account);
    }
    if settings.correct_drift.as_ref().is_some_and(|drift| drift.enabled == Some(true)) {
        if options.correct_drift.as_ref().is_some_and(|drift| drift.enabled == Some(false)) {
            let message =
                "drift is not corrected: `enabled: false` here wins over the GitRepo, which it does not in Fleet";
            warnings.push(origin.locate(None, &["correctDrift", "enabled"], Problem::quirk(message)));
        } else {
            options.correct_drift.clone_from(&settings.correct_drift);
        }
    }
    if !settings.target_namespace.is_empty() {
        for options in spec.targets.iter_mut().map(|target| &mut target.options).chain([options]) {
            options.namespace.clone_from(&settings.target_namespace);
        }
    }
}
