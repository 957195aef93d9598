//! The charts that take part in one render: aliases applied, disabled ones gone, values imported.

use template::{Map, Value};

use crate::limits::MAX_SUBCHARTS;
use crate::values::{Merger, Nulls, leaf, table};
use crate::{Chart, Dependency, Error, Limit};

/// What making an empty map costs, in the steps of a merge.
const STEPS_PER_MAP: usize = 4;

/// One use of a chart.
pub(crate) struct Scope<'a> {
    pub(crate) chart: &'a Chart,
    /// The chart's name, or its alias.
    pub(crate) name: &'a str,
    pub(crate) children: Vec<Scope<'a>>,
    /// The declared dependencies that are enabled.
    pub(crate) dependencies: Vec<&'a Dependency>,
    /// For a chart with dependencies: its defaults, its subcharts' and those imported. They replace its own.
    pub(crate) merged_defaults: Option<Map>,
}

/// Decides which subcharts the user's values enable.
pub(crate) fn resolve<'a>(chart: &'a Chart, values: &Map, merger: &mut Merger) -> Result<Scope<'a>, Error> {
    let mut resolver = Resolver { merger, subcharts: 0 };
    let mut root = resolver.scope(chart, &chart.metadata.name)?;
    resolver.select(&mut root, values, "")?;
    resolver.import_values(&mut root)?;
    Ok(root)
}

struct Resolver<'m> {
    merger: &'m mut Merger,
    subcharts: usize,
}

impl Resolver<'_> {
    /// A chart with everything under its `charts/`.
    fn scope<'a>(&mut self, chart: &'a Chart, name: &'a str) -> Result<Scope<'a>, Limit> {
        self.merger.charge(chart.weight)?;
        let children = chart.subcharts.iter().map(|subchart| self.scope(subchart, &subchart.metadata.name));
        let children = children.collect::<Result<_, _>>()?;
        Ok(Scope {
            chart,
            name,
            children,
            dependencies: chart.metadata.dependencies.iter().collect(),
            merged_defaults: None,
        })
    }

    /// `path` leads from the top of `values` to this chart's part of them, and ends with a dot unless it is empty.
    fn select(&mut self, scope: &mut Scope, values: &Map, path: &str) -> Result<(), Error> {
        if !scope.chart.metadata.lists_dependencies {
            return Ok(());
        }
        self.apply_aliases(scope)?;
        // Only these parts of the values can switch a subchart's own dependencies, so the rest is not copied.
        let top_key = path.split('.').next().unwrap_or_default();
        let relevant =
            ["global", "tags", top_key].into_iter().filter_map(|key| Some((key, values.get(key)?))).collect();
        let values = self.merger.copy(if path.is_empty() { values } else { &relevant })?;
        self.merger.add_defaults(scope, &values, Nulls::Delete)?;

        for disabled in scope.dependencies.extract_if(.., |dependency| !is_enabled(dependency, &values, path)) {
            scope.children.retain(|child| child.name != disabled.used_name());
        }
        scope.children.iter_mut().try_for_each(|child| self.select(child, &values, &format!("{path}{}.", child.name)))
    }

    /// Undeclared subcharts come first, then one child for each dependency that a subchart meets.
    fn apply_aliases(&mut self, scope: &mut Scope) -> Result<(), Limit> {
        self.subcharts += scope.dependencies.len().max(scope.children.len());
        if self.subcharts > MAX_SUBCHARTS {
            return Err(Limit::Subcharts);
        }
        let dependencies = &scope.dependencies;
        scope
            .children
            .retain(|child| !dependencies.iter().any(|dependency| dependency.is_met_by(&child.chart.metadata)));
        for dependency in dependencies {
            if let Some(chart) = scope.chart.subcharts.iter().find(|chart| dependency.is_met_by(&chart.metadata)) {
                scope.children.push(self.scope(chart, dependency.used_name())?);
            }
        }
        Ok(())
    }

    /// Imports run from the innermost chart outwards, see only defaults, and yield to the parent's own.
    fn import_values(&mut self, scope: &mut Scope) -> Result<(), Error> {
        scope.children.iter_mut().try_for_each(|child| self.import_values(child))?;
        if scope.dependencies.is_empty() {
            return Ok(());
        }
        let defaults = Map::new();
        self.merger.add_defaults(scope, &defaults, Nulls::Keep)?;
        let imported = Map::new();
        for dependency in &scope.dependencies {
            for (from, to) in dependency.imports() {
                self.merger.charge(to.len() * STEPS_PER_MAP)?;
                if let Some(exported) = table(&defaults, &format!("{}.{from}", dependency.used_name())) {
                    self.merger.fill(&imported, &nest(&to, exported), Nulls::Keep, 0)?;
                }
            }
        }
        let defaults = if imported.is_empty() { defaults } else { self.merger.copy(&defaults)? };
        self.merger.fill(&defaults, &imported, Nulls::Keep, 0)?;
        scope.merged_defaults = Some(defaults);
        Ok(())
    }
}

/// The first condition that holds a boolean decides. Failing that, one true tag outweighs any false ones.
fn is_enabled(dependency: &Dependency, values: &Map, path: &str) -> bool {
    let boolean = |value: Option<Value>| if let Some(Value::Bool(on)) = value { Some(on) } else { None };
    let mut conditions = dependency.condition.trim().split(',').filter(|condition| !condition.is_empty());
    conditions.find_map(|condition| boolean(leaf(values, &format!("{path}{condition}")))).unwrap_or_else(|| {
        let tags = table(values, "tags").unwrap_or_default();
        dependency.tags.iter().filter_map(|tag| boolean(tags.get(tag))).max().unwrap_or(true)
    })
}

/// `values` under a dotted path, where `.` alone is the top.
fn nest(path: &str, values: Map) -> Map {
    if path == "." { values } else { path.rsplit('.').fold(values, |inner, key| Map::from_iter([(key, inner.into())])) }
}
