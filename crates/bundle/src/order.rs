//! Cycles of `dependsOn`.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Bound::{Included, Unbounded};

use api::Dependency;

use crate::Bundle;

/// The bundles that each needs.
type Edges<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// Chains of bundles that wait for each other. Each ends with the name it starts with, and every bundle that lies on
/// a cycle is in at least one.
pub fn dependency_cycles(bundles: &[&Bundle]) -> Vec<Vec<String>> {
    let waiting = bundles.iter().filter(|bundle| !bundle.spec.depends_on.is_empty());
    let labels: BTreeMap<&str, _> = waiting.clone().map(|it| (&*it.name, it.deployment_labels())).collect();
    let meant = |dependency: &Dependency| -> Vec<&str> {
        let name = dependency.name.as_str();
        let named = labels.range::<str, _>((Included(name), Unbounded));
        let named = named.take_while(|(other, _)| name.is_empty() || **other == name);
        named.filter(|(other, labels)| dependency.means(other, labels)).map(|(other, _)| *other).collect()
    };
    let needs = |bundle: &Bundle| bundle.spec.depends_on.iter().flat_map(meant).collect();
    let edges = without_dead_ends(waiting.map(|bundle| (&*bundle.name, needs(bundle))).collect());
    let mut reported = BTreeSet::new();
    let mut cycles = Vec::new();
    for &start in edges.keys() {
        if !reported.contains(start)
            && let Some(cycle) = shortest_cycle(&edges, start)
        {
            cycles.push(cycle.iter().map(ToString::to_string).collect());
            reported.extend(cycle);
        }
    }
    cycles
}

/// Leaves out the bundles from which no cycle can be reached, so that a long chain is not searched from each link.
fn without_dead_ends(mut edges: Edges) -> Edges {
    let mut dependents = BTreeMap::<_, Vec<_>>::new();
    for (&name, needs) in &edges {
        needs.iter().for_each(|&need| dependents.entry(need).or_default().push(name));
    }
    let mut ends: Vec<_> = edges.iter().filter(|(_, needs)| needs.is_empty()).map(|(name, _)| *name).collect();
    while let Some(end) = ends.pop() {
        edges.remove(end);
        for dependent in dependents.remove(end).unwrap_or_default() {
            let is_end = edges.get_mut(dependent).is_some_and(|needs| needs.remove(end) && needs.is_empty());
            ends.extend(is_end.then_some(dependent));
        }
    }
    edges
}

fn shortest_cycle<'a>(edges: &Edges<'a>, start: &'a str) -> Option<Vec<&'a str>> {
    let mut came_from = BTreeMap::new();
    let mut queue = VecDeque::from([start]);
    while let Some(name) = queue.pop_front() {
        for &next in edges.get(name)? {
            if next == start {
                let mut cycle: Vec<_> =
                    std::iter::successors(Some(name), |name| came_from.get(name).copied()).collect();
                cycle.reverse();
                cycle.push(start);
                return Some(cycle);
            }
            came_from.entry(next).or_insert_with(|| {
                queue.push_back(next);
                name
            });
        }
    }
    None
}
