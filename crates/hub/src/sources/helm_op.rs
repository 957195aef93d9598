//! From a HelmOp to the definition of its one bundle.
//!
//! The hub fetches the chart and stores it like any bundle's files, so clusters need neither its credentials nor a
//! route to its repository.

use std::sync::Arc;

use api::{BundleSpec, HelmOp, HelmOpSpec, labels};
use futures::TryFutureExt;
use source::{ChartAddress, ChartCredentials, Sources};

use super::job::{Findings, Job, Refreshed, Source, Unfetched, at, interval};
use crate::Error;
use crate::hub::compute;
use crate::index::Stage;
use crate::model::definition::Definition;
use crate::model::digest_of;

impl Source for HelmOp {
    async fn refresh(&self, job: &Job<'_>) -> Refreshed {
        let mut spec = self.spec.clone();
        job.rules.admit_helm_op(&mut spec).map_err(at(Stage::Accept))?;
        let interval = interval(&spec.polling_interval).map_err(at(Stage::Accept))?;
        let address = address(&spec).map_err(at(Stage::Accept))?;
        let (credentials, secrets) = credentials(job, &spec, &address).await.map_err(at(Stage::Accept))?;
        let verification = super::verification::of(job).await.map_err(at(Stage::Accept))?;
        // A HelmOp's chart is its source too.
        let credentials = credentials.with_trusted_keys(verification.for_helm_op());
        let account = spec.bundle.options.service_account.clone();
        let lasting = verification.along_with(&[&account]);
        let request = digest_of(&[&job.origin(&lasting), &secrets]);
        if interval.is_none() && !job.needs_scan(&request) {
            return Ok(None);
        }

        let credentials = credentials.with_known_hosts(job.shared_known_hosts().await.map_err(at(Stage::Fetch))?);
        let (sources, own) = (job.sources(), credentials.select("", &address));
        let fetch = sources.fetch_chart(&address, &own).map_err(at(Stage::Fetch));
        let chart = job.attempt(&request, fetch, |_| false).await?;
        // Without polling, the version that this generation first resolved to stays.
        let origin = if interval.is_some() {
            job.origin(&[&lasting[..], &[&chart.digest]].concat())
        } else {
            job.origin(&lasting)
        };
        let inputs = digest_of(&[&origin, &secrets]);
        if job.needs_scan(&inputs) {
            pin(&mut spec.bundle, chart.version.unwrap_or_default());
            let fetch = fetch_charts(spec.bundle.clone(), sources, credentials).map_err(at(Stage::Fetch));
            let (files, lacks) = job.attempt(&request, fetch, |(_, lacks)| *lacks).await?;
            let origin = if lacks { String::new() } else { origin };
            let mut bundle = bundle::Bundle::default();
            bundle.name = job.id.key.name.to_string();
            bundle.labels = self.metadata.labels.clone().into_iter().flatten().chain(spec.labels).collect();
            bundle.labels.remove(labels::REPO_NAME);
            bundle.labels.insert(labels::HELM_OP_NAME.into(), bundle.name.clone());
            (bundle.spec, bundle.files) = (spec.bundle, files);
            let fresh = compute(move || Definition::new(bundle, &origin)).await.flatten().map_err(at(Stage::Scan))?;
            let definition = job.earlier(&job.id.key.name, &fresh).await?.unwrap_or_else(|| Arc::new(fresh));
            let version =
                definition.bundle.spec.options.helm.as_ref().map(|helm| helm.version.clone()).unwrap_or_default();
            let bundles = [(job.id.key.name.to_string(), definition)].into();
            job.saw(&version);
            job.record(
                inputs,
                &version,
                Findings {
                    bundles,
                    complete: true,
                    unfetched: lacks.then_some(Unfetched::Transient),
                    ..Findings::default()
                },
            )
            .await?;
        }
        Ok(interval)
    }
}

/// Fixes the chart's version, and spells out the chart of each target that names only a part of one.
fn pin(spec: &mut BundleSpec, version: String) {
    let root = spec.options.helm.get_or_insert_default();
    root.version = version;
    for helm in spec.targets.iter_mut().filter_map(|target| target.options.helm.as_mut()) {
        let parts = [(&mut helm.chart, &root.chart), (&mut helm.repo, &root.repo), (&mut helm.version, &root.version)];
        parts.into_iter().filter(|(own, _)| own.is_empty()).for_each(|(own, inherited)| own.clone_from(inherited));
    }
}

/// Also says whether some target's own chart could not be fetched. Only that target's clusters wait for it.
async fn fetch_charts(
    spec: BundleSpec,
    sources: Sources,
    credentials: ChartCredentials,
) -> Result<(bundle::Files, bool), Error> {
    let fetch = work::drive(async move {
        let files = bundle::fetch_charts(&spec, &sources, &credentials).await?;
        let lacks = spec.targets.iter().any(|target| files.needed_by(&target.options).is_err());
        Ok((files, lacks))
    });
    fetch.await.map_err(Error::Task)?
}

fn address(spec: &HelmOpSpec) -> Result<ChartAddress, Error> {
    let bundle = &spec.bundle;
    if !bundle.resources.is_empty() || !bundle.contents_id.is_empty() || !bundle.values_hash.is_empty() {
        return Err(Error::Invalid(
            "a HelmOp takes no resources, contentsId or valuesHash; use a Bundle for those".into(),
        ));
    }
    let helm = bundle.options.helm.as_ref().filter(|helm| !helm.repo.is_empty() || !helm.chart.is_empty());
    let helm =
        helm.ok_or_else(|| Error::Invalid("spec.helm names no chart; set repo and chart, or a chart's URL".into()))?;
    if !helm.values_files.is_empty() {
        return Err(Error::Invalid("a HelmOp has no files for helm.valuesFiles to name; use helm.values".into()));
    }
    Ok(ChartAddress { repo: helm.repo.clone(), chart: helm.chart.clone(), version: helm.version.clone() })
}

/// The credentials go to the HelmOp's own repository and nowhere else. A digest of them comes with them.
async fn credentials(
    job: &Job<'_>,
    spec: &HelmOpSpec,
    address: &ChartAddress,
) -> Result<(ChartCredentials, String), Error> {
    let mut data = match spec.helm_secret_name.as_str() {
        "" => source::SecretData::new(),
        name => Arc::unwrap_or_clone(job.named_secret("helmSecretName", name).await?),
    };
    if spec.insecure_skip_tls_verify {
        data.insert("insecureSkipVerify".into(), b"true".into());
    }
    let own = format!("{}(/|$)", regex::escape(address.url().trim_end_matches('/')));
    let credentials = ChartCredentials::from_secret(&data, &own)?.with_ca_bundle(&job.shared_ca().await?);
    Ok((credentials, digest_of(&data)))
}
