//! Short ways through the pipeline.

use api::{ClusterMatch, LabelSelector};
use bundle::{Bundle, Cluster, Facts, Prepared, Problem, Rendered, Scan, Settings};
use chart::Capabilities;
use serde_json::Value;
use source::{ChartCredentials, Sources, Tree};

pub(crate) const CONFIG_MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";
pub(crate) const CHART: &str = "apiVersion: v2\nname: app\nversion: 1.0.0\n";
/// A ConfigMap that shows the chart's version and its values.
pub(crate) const ECHO: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Chart.Name }}}\n\
                               data: {version: {{ .Chart.Version }}}\nvalues: {{ toJson .Values }}\n";

/// Those of a GitRepo called `repo` that targets every cluster.
pub(crate) fn settings() -> Settings {
    let all = ClusterMatch { cluster_selector: Some(LabelSelector::default()), ..ClusterMatch::default() };
    Settings { name: "repo".into(), targets: vec![all], ..Settings::default() }
}

pub(crate) fn tree(files: &[(&str, &str)]) -> Tree {
    Tree::from_files(files.iter().map(|(name, text)| (name, text.to_string()))).unwrap()
}

pub(crate) fn scan(files: &[(&str, &str)]) -> Scan {
    scan_with(&tree(files), &settings())
}

pub(crate) fn scan_with(tree: &Tree, settings: &Settings) -> Scan {
    let cache = tempfile::tempdir().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(bundle::scan(tree, settings, &Sources::new(cache.path()), &ChartCredentials::default()))
}

/// The first bundle, which must be sound.
pub(crate) fn bundle(files: &[(&str, &str)]) -> Bundle {
    scan(files).bundles.remove(0).result.unwrap()
}

/// A cluster whose label `env` is its name.
pub(crate) fn cluster(name: &str) -> Cluster {
    Cluster { name: name.into(), labels: [("env".into(), name.into())].into(), ..Cluster::default() }
}

pub(crate) fn prepare(bundle: &Bundle) -> Prepared {
    let prepared = bundle.prepare();
    if bundle.files.iter().any(|(name, _)| name.ends_with("kustomization.yaml")) {
        return prepared.with_kustomize(sandbox::Tools::get().unwrap().path("kustomize"));
    }
    prepared
}

pub(crate) fn render(bundle: &Bundle, cluster_name: &str) -> Result<Rendered, Problem> {
    let options = bundle.target(&cluster(cluster_name))?.unwrap().options;
    prepare(bundle).render(&options, &Facts::install(&Capabilities::default()))
}

pub(crate) fn objects(rendered: &Rendered) -> Vec<Value> {
    let hooks = rendered.hooks.iter().map(|hook| &hook.document);
    rendered.documents.iter().chain(hooks).map(|document| yaml::parse(&document.text).unwrap()).collect()
}

/// The first error on the way from the files to the objects of the cluster `dev`.
pub(crate) fn failure(files: &[(&str, &str)]) -> Problem {
    scan(files).bundles.remove(0).result.and_then(|bundle| render(&bundle, "dev")).err().expect("it should fail")
}

/// Asserts that the problems are, in order, at these places and say these things.
#[track_caller]
pub(crate) fn assert_problems<'a>(problems: impl IntoIterator<Item = &'a Problem>, expected: &[(&str, &str)]) {
    let found: Vec<String> = problems.into_iter().map(ToString::to_string).collect();
    let agrees = |(found, (place, text)): (&String, &(&str, &str))| {
        found.starts_with(&format!("{place}: ")) && found.contains(text)
    };
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(agrees),
        "found {found:#?}\nexpected {expected:#?}"
    );
}
