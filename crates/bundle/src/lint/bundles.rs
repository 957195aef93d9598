//! Mistakes between the bundles of one repository.

use std::collections::BTreeMap;

use crate::problem::suggestion;
use crate::{Bundle, Problem, dependency_cycles, release_name};

pub(crate) fn across_bundles(bundles: &[&Bundle]) -> Vec<Problem> {
    let mut problems = shared_releases(bundles);
    for cycle in dependency_cycles(bundles) {
        let problem = Problem::suspect(format!("dependency cycle: {}; none of these can deploy", cycle.join(" -> ")));
        let first = bundles.iter().find(|bundle| cycle.first() == Some(&bundle.name));
        problems.extend(first.map(|bundle| bundle.origin.locate(None, &["dependsOn"], problem)));
    }
    problems.extend(bundles.iter().flat_map(|bundle| misnamed_dependencies(bundle, bundles)));
    problems
}

fn shared_releases(bundles: &[&Bundle]) -> Vec<Problem> {
    let mut owners = BTreeMap::<_, &Bundle>::new();
    let mut problems = Vec::new();
    for bundle in bundles {
        let release =
            format!("{}/{}", bundle.spec.options.release_namespace(), release_name(&bundle.name, &bundle.spec.options));
        let owner = *owners.entry(release.clone()).or_insert(bundle);
        // With different targets, the two may be meant for different clusters.
        let same_clusters = owner.spec.target_restrictions == bundle.spec.target_restrictions
            && ![owner, bundle].iter().flat_map(|bundle| &bundle.spec.targets).any(|target| target.do_not_deploy);
        if owner.name != bundle.name && same_clusters {
            let message =
                format!("name collision: bundles {} and {} are both the release {release}", owner.name, bundle.name);
            problems.push(bundle.origin.locate(None, &["helm", "releaseName"], Problem::suspect(message)));
        }
    }
    problems
}

/// A dependency may be in another repository, so only one that nearly names a bundle of this one is reported.
fn misnamed_dependencies(bundle: &Bundle, bundles: &[&Bundle]) -> Vec<Problem> {
    let others = || bundles.iter().map(|other| other.name.as_str()).filter(|name| *name != bundle.name);
    let check = |(index, dependency): (usize, &api::Dependency)| {
        let name = &dependency.name;
        if name.is_empty() || bundles.iter().any(|other| other.name == *name) {
            return None;
        }
        let in_full = others()
            .find(|other| other.ends_with(&format!("-{name}")))
            .map(|other| format!("; did you mean `{other}`?"));
        let hint = in_full.or_else(|| suggestion(name, others()))?;
        let problem = Problem::suspect(format!("no bundle of this repository is named `{name}`{hint}"));
        Some(bundle.origin.locate(None, &["dependsOn", &index.to_string()], problem))
    };
    bundle.spec.depends_on.iter().enumerate().filter_map(check).collect()
}
