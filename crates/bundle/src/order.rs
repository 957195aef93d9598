//! Cycles of `dependsOn`.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::Bundle;

/// Chains of bundles that wait for each other. Each ends with the name it starts with, and every bundle that lies on
/// a cycle is in at least one.
pub fn dependency_cycles(bundles: &[&Bundle]) -> Vec<Vec<String>> {
    let waiting: Vec<&Bundle> = bundles.iter().copied().filter(|bundle| !bundle.spec.depends_on.is_empty()).collect();
    let needs =
        |bundle: &Bundle| waiting.iter().filter(|other| bundle.depends_on(other)).map(|other| &*other.name).collect();
    let edges: BTreeMap<&str, Vec<&str>> = waiting.iter().map(|bundle| (&*bundle.name, needs(bundle))).collect();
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

fn shortest_cycle<'a>(edges: &BTreeMap<&'a str, Vec<&'a str>>, start: &'a str) -> Option<Vec<&'a str>> {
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
