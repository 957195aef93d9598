//! The objects that a template starts with: `.Values`, `.Chart`, `.Release` and the others.

use template::{Element, Function, Map, Param, Type, Value};

use crate::functions::{files_value, to_yaml};
use crate::scope::Scope;
use crate::values::{leaf, table};
use crate::{Dependency, Maintainer, Release};

/// The type of `.`, `.Values` and `.Template`.
pub(crate) static VALUES: Type = Type {
    name: "common.Values",
    element: Element::Any,
    methods: &[
        Function::new("AsMap", &[], |_, args| {
            Ok(Some(args.map(0)).filter(|map| !map.is_empty()).unwrap_or_default().with_type(&Type::MAP).into())
        }),
        Function::new("YAML", &[], |renderer, args| Ok((to_yaml(renderer, &args[0])?? + "\n").into())),
        Function::new("Table", &[Param::Str], |_, args| {
            let found = table(&args.map(0), &args.text(1)).map(|map| map.with_type(&VALUES).into());
            found.ok_or_else(|| template::Error::new(format!("{:?} is not a table", args.text(1))))
        }),
        Function::new("PathValue", &[Param::Str], |_, args| {
            leaf(&args.map(0), &args.text(1))
                .ok_or_else(|| template::Error::new(format!("{:?} is not a value", args.text(1))))
        }),
    ],
};

/// What all the charts of one render see alike.
pub(crate) struct Shared {
    pub(crate) release: Value,
    pub(crate) capabilities: Value,
}

/// A chart of the render, with the dot that its templates get.
pub(crate) struct Context<'a> {
    pub(crate) scope: &'a Scope<'a>,
    /// Such as `parent/charts/child`.
    pub(crate) path: String,
    pub(crate) dot: Map,
}

impl Shared {
    /// The contexts of a chart and its subcharts, each parent before its children.
    pub(crate) fn contexts<'a>(&self, root: &'a Scope<'a>, values: &Map) -> Vec<Context<'a>> {
        let mut contexts = Vec::new();
        self.add(root, root.name.into(), values, &mut contexts);
        contexts
    }

    fn add<'a>(&self, scope: &'a Scope<'a>, path: String, values: &Map, contexts: &mut Vec<Context<'a>>) -> Map {
        let subcharts = Map::new();
        let dot = Map::from_iter([
            ("Capabilities", self.capabilities.clone()),
            ("Chart", chart_value(scope, contexts.is_empty())),
            ("Files", files_value(&scope.chart.files)),
            ("Release", self.release.clone()),
            ("Subcharts", subcharts.clone().into()),
            ("Values", values.with_type(&VALUES).into()),
        ]);
        contexts.push(Context { scope, path: path.clone(), dot: dot.with_type(&VALUES) });
        for child in &scope.children {
            let values = table(values, child.name).unwrap_or_default();
            subcharts.insert(child.name, self.add(child, format!("{path}/charts/{}", child.name), &values, contexts));
        }
        dot
    }
}

pub(crate) fn release_value(release: &Release) -> Value {
    object([
        ("IsInstall", (!release.is_upgrade).into()),
        ("IsUpgrade", release.is_upgrade.into()),
        ("Name", text(&release.name)),
        ("Namespace", text(&release.namespace)),
        ("Revision", Value::Int(release.revision.into())),
        ("Service", "Helm".into()),
    ])
}

fn chart_value(scope: &Scope, is_root: bool) -> Value {
    let metadata = &scope.chart.metadata;
    let annotations = Map::nil(&Type::STRING_MAP);
    for (key, value) in &metadata.annotations {
        annotations.insert(key.as_str(), text(value));
    }
    object([
        ("APIVersion", text(&metadata.api_version)),
        ("Annotations", annotations.into()),
        ("AppVersion", text(&metadata.app_version)),
        ("Condition", text(&metadata.condition)),
        ("Dependencies", Value::List(scope.dependencies.iter().copied().map(dependency_value).collect())),
        ("Deprecated", metadata.deprecated.into()),
        ("Description", text(&metadata.description)),
        ("Home", text(&metadata.home)),
        ("Icon", text(&metadata.icon)),
        ("IsRoot", is_root.into()),
        ("Keywords", texts(&metadata.keywords)),
        ("KubeVersion", text(&metadata.kube_version)),
        ("Maintainers", Value::List(metadata.maintainers.iter().map(maintainer_value).collect())),
        ("Name", text(scope.name)),
        ("Sources", texts(&metadata.sources)),
        ("Tags", text(&metadata.tags)),
        ("Type", text(&metadata.chart_type)),
        ("Version", text(&metadata.version)),
    ])
}

fn dependency_value(dependency: &Dependency) -> Value {
    let import = |(child, parent): (String, String)| {
        Map::from_iter([("child", child.into()), ("parent", parent.into())]).with_type(&Type::STRING_MAP).into()
    };
    object([
        ("Alias", text(&dependency.alias)),
        ("Condition", text(&dependency.condition)),
        ("Enabled", true.into()),
        ("ImportValues", Value::List(dependency.imports().map(import).collect())),
        ("Name", text(dependency.used_name())),
        ("Repository", text(&dependency.repository)),
        ("Tags", texts(&dependency.tags)),
        ("Version", text(&dependency.version)),
    ])
}

fn maintainer_value(maintainer: &Maintainer) -> Value {
    object([("Email", text(&maintainer.email)), ("Name", text(&maintainer.name)), ("URL", text(&maintainer.url))])
}

fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Map::from_iter(fields).into()
}

fn text(text: &str) -> Value {
    text.into()
}

fn texts(items: &[String]) -> Value {
    Value::List(items.iter().map(|item| text(item)).collect())
}
