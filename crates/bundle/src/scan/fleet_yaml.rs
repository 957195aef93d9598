//! Reading and checking fleet.yaml.

use api::{FleetYaml, Options, State, Values};
use source::Tree;

use super::discover::{FLEET_YAML, Site};
use super::shape;
use crate::document::Document;
use crate::{Problem, names, path};

/// A fleet.yaml that is a YAML map, whatever else may be wrong with it. Empty for a bundle that has none.
#[derive(Default)]
pub(super) struct Written {
    document: Document,
    fields: Values,
}

/// A fleet.yaml that makes sense.
pub(super) struct Parsed {
    pub(super) document: Document,
    pub(super) fleet_yaml: FleetYaml,
    /// `overrideTargets` is there, even if it is an empty list.
    pub(super) overrides_targets: bool,
}

pub(super) fn read(tree: &Tree, site: &Site) -> Result<Written, Problem> {
    tree.children(&site.dir)?;
    let file = if site.options_file.is_empty() {
        let dir = tree.resolve(&site.dir)?;
        let Some(name) = FLEET_YAML.iter().find(|name| tree.entry(&path::child(&dir, name)).is_some()) else {
            return Ok(Written::default());
        };
        path::child(&site.dir, name)
    } else {
        path::join(&site.dir, &site.options_file)?
    };
    let document = Document::decode(&file, tree.read(&file)?)?;
    Ok(Written { fields: document.parse_map()?, document })
}

impl Written {
    /// The bundle's name, if the file gives one.
    pub(super) fn name(&self) -> Option<String> {
        let (key, value) = self.fields.iter().rfind(|(key, _)| key.eq_ignore_ascii_case("name"))?;
        let name = value
            .as_str()
            .map(str::to_owned)
            .or_else(|| shape::as_written(&self.document, std::slice::from_ref(key), value));
        name.filter(|name| !name.is_empty() && !value.is_null())
    }

    pub(super) fn interpret(self, warnings: &mut Vec<Problem>) -> Result<Parsed, Problem> {
        let Self { document, fields } = self;
        let fields = shape::conform(&document, fields.into(), warnings)?;
        let overrides_targets = !fields["overrideTargets"].is_null();
        let fleet_yaml =
            serde_json::from_value(fields).map_err(|error| Problem::invalid(error).in_file(&document.file))?;
        validate(&document, &fleet_yaml)?;
        warn(&document, &fleet_yaml, warnings);
        Ok(Parsed { document, fleet_yaml, overrides_targets })
    }
}

fn validate(document: &Document, file: &FleetYaml) -> Result<(), Problem> {
    let fail = |keys: &[&str], message: String| Err(document.locate(keys, Problem::invalid(message)));
    if !file.name.is_empty() && (!names::is_subdomain(&file.name) || file.name.len() > names::MAX_LABEL) {
        return fail(
            &["name"],
            format!("name `{}` must be at most 63 lower-case letters, digits, `-` and `.`", file.name),
        );
    }
    validate_options(document, &[], &file.options)?;
    for (key, targets) in [("targets", &file.targets), ("targetCustomizations", &file.target_customizations)] {
        for (index, target) in targets.iter().enumerate() {
            let entry = [key, &index.to_string()];
            target.clusters.validate().or_else(|error| fail(&entry, error.to_string()))?;
            validate_options(document, &entry, &target.options)?;
        }
    }
    for (index, target) in file.override_targets.iter().enumerate() {
        target.validate().or_else(|error| fail(&["overrideTargets", &index.to_string()], error.to_string()))?;
    }
    for (index, dependency) in file.depends_on.iter().enumerate() {
        let entry = ["dependsOn", &index.to_string()];
        match &dependency.selector {
            Some(selector) => selector.validate().or_else(|error| fail(&entry, error.to_string()))?,
            None if dependency.name.is_empty() => fail(&entry, "a dependency needs a `name` or a `selector`".into())?,
            None => {}
        }
        if let Some(state) = dependency.accepted_states.iter().find(|state| state.parse::<State>().is_err()) {
            let states = "Ready, NotReady, Pending, OutOfSync, Modified, WaitApplied and ErrApplied";
            return fail(&[entry[0], entry[1], "acceptedStates"], format!("state `{state}` is not one of {states}"));
        }
    }
    file.moorline.problems().into_iter().try_for_each(|problem| fail(&["moorline"], problem))
}

fn validate_options(document: &Document, entry: &[&str], options: &Options) -> Result<(), Problem> {
    let release = options.helm.as_ref().map_or("", |helm| &helm.release_name);
    if release.is_empty() || (names::is_subdomain(release) && release.len() <= names::MAX_RELEASE_NAME) {
        return Ok(());
    }
    let message = format!("releaseName `{release}` must be at most 53 lower-case letters, digits, `-` and `.`");
    Err(document.locate(&[entry, &["helm", "releaseName"]].concat(), Problem::invalid(message)))
}

fn warn(document: &Document, file: &FleetYaml, warnings: &mut Vec<Problem>) {
    if !file.image_scans.is_empty() {
        let message = "imageScans is not supported: images are not scanned, and nothing is written to git";
        warnings.push(document.locate(&["imageScans"], Problem::suspect(message)));
    }
    warnings.extend(document.repeated_keys().chain(document.unread_document()));
}
