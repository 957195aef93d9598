//! A bundle: files, options and targets, and where in the repository they were written.

use api::{BundleSpec, ObjectMeta, Options, StringMap, Target};

use crate::document::Document;
use crate::files::FileMap;
use crate::render::{is_raw, stands_as_raw};
use crate::target::merge_options;
use crate::{Cluster, Files, Keys, Prepared, Problem, Targeted};

/// The size past which Fleet compresses every file of a Bundle.
const COMPRESS_FROM: usize = 1_000_000;

/// One unit of deployment. It becomes one Helm release on each cluster that it targets.
#[derive(Clone, Default)]
pub struct Bundle {
    /// Its name, which is also that of its deployments.
    pub name: String,
    pub labels: StringMap,
    pub annotations: StringMap,
    /// Its options and targets, with values inline and without `resources`.
    pub spec: BundleSpec,
    pub files: Files,
    pub(crate) origin: Origin,
    /// Its files mean something only with a chart or a kustomization, which it leaves to its targets to name. This is
    /// worked out ahead, since a hub targets a bundle without its files.
    needs_customization: bool,
}

/// What a scan remembers so that later problems can name a file and a line.
#[derive(Clone, Default)]
pub(crate) struct Origin {
    pub(crate) dir: String,
    pub(crate) fleet_yaml: Document,
    pub(crate) values_files: Vec<Document>,
    /// The key and index of each leading entry of `spec.targets` that fleet.yaml wrote.
    pub(crate) customizations: Vec<[String; 2]>,
    pub(crate) keys: Keys,
}

impl Bundle {
    /// Takes a Bundle resource that holds its files and values inline.
    pub fn from_resource(resource: api::Bundle) -> Result<Self, Problem> {
        let api::Bundle { metadata, mut spec, .. } = resource;
        let files = Files::from_resources(&std::mem::take(&mut spec.resources))?;
        let bundle = Self {
            name: metadata.name.unwrap_or_default(),
            labels: metadata.labels.unwrap_or_default(),
            annotations: metadata.annotations.unwrap_or_default(),
            spec,
            ..Self::default()
        };
        Ok(bundle.with_files(files))
    }

    pub(crate) fn new(name: &str, labels: StringMap, annotations: StringMap, spec: BundleSpec, origin: Origin) -> Self {
        Self { name: name.to_owned(), labels, annotations, spec, origin, ..Self::default() }
    }

    pub(crate) fn with_files(self, files: Files) -> Self {
        let raw = |options| is_raw(files.map(), options);
        let needs_customization = raw(&self.spec.options)
            && self.spec.targets.iter().any(|target| !raw(&target.options))
            && !stands_as_raw(files.map());
        Self { files, needs_customization, ..self }
    }

    /// The leading targets that fleet.yaml wrote.
    pub(crate) fn customizations(&self) -> impl Iterator<Item = &Target> + Clone {
        self.spec.targets.iter().take(self.origin.customizations.len())
    }

    /// The options under one customization alone, or under none.
    pub(crate) fn options_under(&self, customization: Option<&Target>) -> Options {
        let mut options = self.spec.options.clone();
        customization.iter().for_each(|target| merge_options(&mut options, &target.options));
        options
    }

    /// The options as they are, and under each customization that deploys.
    pub(crate) fn variants(&self) -> impl Iterator<Item = (Option<&Target>, Options)> {
        let deploying = self.customizations().filter(|target| !target.do_not_deploy);
        [None].into_iter().chain(deploying.map(Some)).map(|target| (target, self.options_under(target)))
    }

    /// Whether these options would deploy bases, or nothing, for want of the chart or kustomization that others get.
    pub(crate) fn is_bare(&self, options: &Options) -> bool {
        self.needs_customization && is_raw(&FileMap::new(), options)
    }

    /// Why `subject`, whose options are [bare](Self::is_bare), cannot have the bundle.
    pub(crate) fn bare_problem(&self, subject: &str) -> Problem {
        let styled = self.spec.targets.iter().enumerate().filter(|(_, target)| !self.is_bare(&target.options));
        let names: Vec<_> = styled.clone().map(|(_, target)| target.clusters.name.as_str()).collect();
        let problem = Problem::invalid(format!(
            "{subject} gets none of the customizations that name a kustomization or a chart ({}), and the files are \
             not meant as raw YAML; make one of them match, or add one with `doNotDeploy: true`",
            names.join(", ")
        ));
        self.origin.locate(styled.map(|(index, _)| index).next(), &[], problem)
    }

    /// What the scan found that deserves attention, one line each.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.annotations.get(api::labels::WARNINGS).into_iter().flat_map(|text| text.lines())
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

    /// Resolves the bundle for one cluster. `None` means that the cluster does not get it; an error concerns no other.
    pub fn target(&self, cluster: &Cluster) -> Result<Option<Targeted>, Problem> {
        crate::target::resolve(self, cluster)
    }

    /// Whether the bundle says in so many words that this cluster is not to have it.
    pub fn excludes(&self, cluster: &Cluster) -> bool {
        crate::target::excludes(&self.spec, cluster)
    }

    /// Makes the bundle ready to render for any number of clusters.
    pub fn prepare(&self) -> Prepared {
        let commit = self.labels.get(api::labels::COMMIT).map_or("", String::as_str);
        let prepared = Prepared::new(&self.name, self.files.clone()).with_commit(commit);
        prepared.with_origin(self.origin.clone()).with_keys(|_| self.origin.keys.clone())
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
