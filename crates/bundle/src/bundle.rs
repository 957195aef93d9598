//! A bundle: files, options and targets, and where in the repository they were written.

use api::{BundleSpec, ObjectMeta, StringMap};

use crate::document::Document;
use crate::{Cluster, Files, Prepared, Problem, Targeted};

/// The size past which Fleet compresses every file of a Bundle.
const COMPRESS_FROM: usize = 1_000_000;

/// One unit of deployment. It becomes one Helm release on each cluster that it targets.
#[derive(Clone, Default)]
pub struct Bundle {
    /// Its name, which is also that of its deployments.
    pub name: String,
    /// Its labels.
    pub labels: StringMap,
    /// Its annotations.
    pub annotations: StringMap,
    /// Its options and targets, with values inline and without `resources`.
    pub spec: BundleSpec,
    /// Its files.
    pub files: Files,
    pub(crate) origin: Origin,
}

/// What a scan remembers so that later problems can name a file and a line.
#[derive(Clone, Default)]
pub(crate) struct Origin {
    pub(crate) dir: String,
    pub(crate) fleet_yaml: Document,
    pub(crate) values_files: Vec<Document>,
    /// The key and index of each leading entry of `spec.targets` that fleet.yaml wrote.
    pub(crate) customizations: Vec<[String; 2]>,
}

impl Bundle {
    /// Takes a Bundle resource that holds its files and values inline.
    pub fn from_resource(resource: api::Bundle) -> Result<Self, Problem> {
        let api::Bundle { metadata, mut spec, .. } = resource;
        Ok(Self {
            name: metadata.name.unwrap_or_default(),
            labels: metadata.labels.unwrap_or_default(),
            annotations: metadata.annotations.unwrap_or_default(),
            files: Files::from_resources(&std::mem::take(&mut spec.resources))?,
            spec,
            origin: Origin::default(),
        })
    }

    /// The Bundle resource, with its files and values inline.
    pub fn to_resource(&self, namespace: &str, compress: bool) -> api::Bundle {
        let unless_empty = |map: &StringMap| Some(map.clone()).filter(|map| !map.is_empty());
        let metadata = ObjectMeta {
            name: Some(self.name.clone()),
            namespace: Some(namespace.to_owned()),
            labels: unless_empty(&self.labels),
            annotations: unless_empty(&self.annotations),
            ..ObjectMeta::default()
        };
        let spec = BundleSpec { resources: self.files.to_resources(compress), ..self.spec.clone() };
        let resource = api::Bundle { metadata, spec, ..api::Bundle::default() };
        let is_large = || serde_json::to_vec(&resource).is_ok_and(|json| json.len() >= COMPRESS_FROM);
        if !compress && is_large() { self.to_resource(namespace, true) } else { resource }
    }

    /// As [`target`](crate::target), with problems traced to fleet.yaml or a values file.
    pub fn target(&self, cluster: &Cluster) -> Result<Option<Targeted>, Problem> {
        crate::target::resolve(&self.spec, cluster, &self.origin)
    }

    /// Makes the bundle ready to render for any number of clusters.
    pub fn prepare(&self) -> Prepared {
        let commit = self.labels.get(api::labels::COMMIT).map_or("", String::as_str);
        Prepared::new(&self.name, self.files.clone()).with_commit(commit).with_origin(self.origin.clone())
    }

    /// Whether `dependsOn` names or selects `other`.
    pub fn depends_on(&self, other: &Self) -> bool {
        self.spec.depends_on.iter().any(|dependency| match (dependency.name.as_str(), &dependency.selector) {
            ("", None) => false,
            ("", Some(selector)) => selector.matches(&other.deployment_labels()),
            (name, None) => name == other.name,
            (name, Some(selector)) => name == other.name && selector.matches(&other.deployment_labels()),
        })
    }

    /// The labels that the bundle's deployments have on every cluster.
    pub fn deployment_labels(&self) -> StringMap {
        let mut labels = self.labels.clone();
        labels.retain(|key, _| key.starts_with("fleet.cattle.io/") || !crate::target::is_internal(key));
        labels.insert(api::labels::BUNDLE_NAME.to_owned(), self.name.clone());
        labels.insert(api::labels::MANAGED.to_owned(), "true".to_owned());
        labels
    }
}

/// Shows no values, which may be secret.
impl std::fmt::Debug for Bundle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Bundle").field("name", &self.name).field("files", &self.files).finish_non_exhaustive()
    }
}

impl Origin {
    /// Places `problem` at `keys` inside one entry of `spec.targets`, or at the top of fleet.yaml for `None`.
    pub(crate) fn locate(&self, target: Option<usize>, keys: &[&str], problem: Problem) -> Problem {
        let entry = target.and_then(|index| self.customizations.get(index)).into_iter().flatten();
        self.fleet_yaml.locate(&entry.map(String::as_str).chain(keys.iter().copied()).collect::<Vec<_>>(), problem)
    }

    /// Places `problem` where `text` is first written, in fleet.yaml or else in a values file.
    pub(crate) fn locate_text(&self, text: &str, problem: Problem) -> Problem {
        let mut documents = [&self.fleet_yaml].into_iter().chain(&self.values_files);
        match documents.find_map(|document| Some((document, document.line_of(text)?))) {
            Some((document, line)) => problem.in_file(&document.file).at_line(line),
            None => problem.in_file(&self.fleet_yaml.file),
        }
    }
}
