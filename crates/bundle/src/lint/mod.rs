//! Mistakes that Fleet accepts without a word.
//!
//! A scan and a render make these checks as they go, and report them as warnings. [`lint`] adds a render of every
//! customization.

mod bundles;
mod certificates;
mod customizations;

use std::collections::BTreeSet;

use api::{CustomizationMode, Options};
use chart::Capabilities;
use serde::Serialize;

pub(crate) use self::bundles::across_bundles;
pub(crate) use self::certificates::placeholder_ca;
pub(crate) use self::customizations::within_bundle;
use crate::target::{check_templates, depends_on_cluster, merge_options};
use crate::{Bundle, Facts, Problem, ProblemKind, Scan, files};

/// What [`lint`] found, sorted by file and line.
#[derive(Debug, Default, Serialize)]
pub struct Findings {
    /// What stops a bundle from deploying, on some clusters at least.
    pub errors: BTreeSet<Problem>,
    /// What deploys, though probably not as meant.
    pub warnings: BTreeSet<Problem>,
}

impl Findings {
    /// Whether there is nothing but quirks, on which a repository may rely.
    pub fn is_clean(&self) -> bool {
        self.errors.is_empty() && self.warnings.iter().all(|warning| warning.kind == ProblemKind::Quirk)
    }
}

/// Gathers the problems of a scan, and those of rendering each bundle as it is and under each customization.
pub fn lint(scan: &Scan, capabilities: &Capabilities) -> Findings {
    let mut findings =
        Findings { errors: scan.all_errors().cloned().collect(), warnings: scan.all_warnings().cloned().collect() };
    for bundle in scan.sound_bundles() {
        render_variants(bundle, capabilities, &mut findings);
    }
    findings.warnings = &findings.warnings - &findings.errors;
    findings
}

fn render_variants(bundle: &Bundle, capabilities: &Capabilities, findings: &mut Findings) {
    let spec = &bundle.spec;
    let customizations =
        spec.targets.iter().take(bundle.origin.customizations.len()).filter(|target| !target.do_not_deploy);
    let mut variants = vec![spec.options.clone()];
    for target in customizations {
        let mut options = spec.options.clone();
        merge_options(&mut options, &target.options);
        variants.push(options);
    }
    let prepared = bundle.prepare();
    let is_customized = variants.len() > 1;
    for (index, options) in variants.iter().enumerate() {
        findings.errors.extend(options.helm.as_ref().and_then(|helm| check_templates(helm, &bundle.origin).err()));
        // Perhaps no cluster gets these options as they are, and what a chart requires comes from elsewhere.
        let is_partial =
            is_customized && (index == 0 || spec.target_customization_mode == CustomizationMode::AllMatches);
        // Nor need the files make sense as raw YAML, if it is the customizations that say what they are.
        let is_fallback = index == 0 && !names_style(options) && variants.iter().any(names_style);
        match prepared.render(options, &Facts::install(capabilities)) {
            Ok(rendered) => findings.warnings.extend(rendered.warnings),
            Err(problem) if is_fallback && problem.kind != ProblemKind::Values => {
                let problem = problem.about("on a cluster that no customization matches");
                findings.warnings.insert(Problem { kind: ProblemKind::Quirk, ..problem });
            }
            Err(problem) if problem.kind == ProblemKind::Values && (is_partial || lacks_values(options)) => {}
            Err(problem) => drop(findings.errors.insert(problem)),
        }
    }
}

fn names_style(options: &Options) -> bool {
    !options.kustomize.dir.is_empty() || options.helm.as_ref().is_some_and(files::names_chart)
}

/// Whether some values can be known only with a cluster.
fn lacks_values(options: &Options) -> bool {
    options.helm.as_ref().is_some_and(|helm| depends_on_cluster(helm) || !helm.values_from.is_empty())
}
