//! From a GitRepo to the definitions of its bundles.

use std::sync::Arc;
use std::time::Duration;

use api::{GitRepo, GitRepoSpec, StringMap, labels};
use bundle::{Problem, ProblemKind, RemoteAccess};
use jiff::Timestamp;

use source::{ChartCredentials, Credentials};

use super::commits;
use super::job::{Failed, Findings, Job, Refreshed, Source, Unfetched, at, interval};
use super::remotes::Answer;
use super::verification::{self, Verification};
use crate::Error;
use crate::clock;
use crate::model::definition::Definition;
use crate::model::{after, digest_of, until};

use crate::index::Stage;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(15);
/// The git Secret of GitRepos that name none.
const DEFAULT_SECRET: &str = "gitcredential";
/// How long a scan runs before a newer commit may cancel it. It doubles each time, so that some scan ends even if commits
/// come faster than scans do.
const FIRST_PATIENCE: Duration = Duration::from_secs(5);

/// Credentials, with a digest that tells when they change.
struct Keyed<T> {
    credentials: T,
    digest: String,
}

/// What there is to scan, as of one look at the remote.
struct Look {
    /// With the defaults of its namespace.
    repo: GitRepo,
    git: Credentials,
    charts: ChartCredentials,
    verification: Verification,
    answer: Answer,
    interval: Duration,
    origin: String,
    inputs: String,
}

impl Source for GitRepo {
    async fn refresh(&self, job: &Job<'_>) -> Refreshed {
        let (mut look, mut patience) = (look_at(self, job).await?, FIRST_PATIENCE);
        while job.needs_scan(&look.inputs) {
            let scan = job.timed(|it| &mut it.scans, scan(job, &look));
            look = tokio::select! {
                found = job.attempt(&look.inputs, scan, |found| found.unfetched.is_some()) => {
                    job.record(look.inputs.clone(), &look.answer.commit, found?).await?;
                    break;
                }
                newer = superseded(self, job, &look, patience) => newer?,
            };
            patience = patience.saturating_mul(2);
        }
        commits::answer_poll(job, self, &look.answer.commit, &look.git).await;
        // Counting from the shared look keeps the GitRepos that share it in step.
        Ok((!self.spec.disable_polling).then(|| until(after(look.answer.asked_at, look.interval), clock::steady())))
    }
}

async fn look_at(repo: &GitRepo, job: &Job<'_>) -> Result<Look, Failed> {
    let mut repo = GitRepo { metadata: repo.metadata.clone(), spec: repo.spec.clone(), ..GitRepo::default() };
    job.rules.admit_git_repo(&mut repo.spec).map_err(at(Stage::Accept))?;
    let spec = &repo.spec;
    if spec.repo.is_empty() {
        return Err(at(Stage::Accept)(Error::Invalid("spec.repo is empty; set it to the repository's URL".into())));
    }
    let interval = interval(&spec.polling_interval).map_err(at(Stage::Accept))?.unwrap_or(DEFAULT_INTERVAL);
    let git = git_credentials(job, spec).await.map_err(at(Stage::Accept))?;
    let charts = chart_credentials(job, spec).await.map_err(at(Stage::Accept))?;
    let verification = verification::of(job).await.map_err(at(Stage::Accept))?;

    let answer = if spec.disable_polling && job.asked_at.is_none() && !job.progress.polled.is_empty() {
        Answer { asked_at: clock::steady(), commit: job.progress.polled.clone() }
    } else {
        job.timed(|it| &mut it.polls, poll(job, spec, &git, interval)).await.map_err(at(Stage::Fetch))?
    };
    job.saw(&answer.commit);

    let origin = job.origin(&verification.along_with(&[&answer.commit, &spec.service_account]));
    let inputs = digest_of(&[&origin, &git.digest, &charts.digest]);
    Ok(Look { repo, git: git.credentials, charts: charts.credentials, verification, answer, interval, origin, inputs })
}

/// Goes on polling during a long scan. Ends with the first look that has other inputs, or with a refusal of the source.
async fn superseded(repo: &GitRepo, job: &Job<'_>, scanning: &Look, patience: Duration) -> Result<Look, Failed> {
    tokio::time::sleep(patience).await;
    while let Some(job) = job.renewed() {
        match look_at(repo, &job).await {
            Ok(look) if look.inputs != scanning.inputs => return Ok(look),
            Err(failed) if failed.stage == Stage::Accept && matches!(failed.error, Error::Invalid(_)) => {
                return Err(failed);
            }
            _ => drop(tokio::time::timeout(scanning.interval, job.asked_again()).await),
        }
    }
    std::future::pending().await
}

async fn poll(
    job: &Job<'_>,
    spec: &GitRepoSpec,
    git: &Keyed<Credentials>,
    interval: Duration,
) -> Result<Answer, Error> {
    let (sources, reference) = (job.sources(), commits::reference(spec));
    let question = digest_of(&[&*job.id.key.namespace, &spec.repo, &reference.to_string(), &git.digest]);
    let since = job.asked_at.unwrap_or_else(|| clock::steady().checked_sub(interval).unwrap_or(Timestamp::MIN));
    Ok(job.remotes.ask(question, since, sources.resolve(&spec.repo, &reference, &git.credentials)).await?)
}

async fn scan(
    job: &Job<'_>,
    Look { repo, git, charts, verification, answer, origin, .. }: &Look,
) -> Result<Findings, Failed> {
    let (sources, commit) = (job.sources(), &answer.commit);
    let mut verified = String::new();
    if let Some(keys) = &verification.source {
        let signer = sources.verify(&repo.spec.repo, &commits::reference(&repo.spec), commit, git, keys).await;
        verified = format!("{commit:.7} is signed by {}", signer.map_err(at(Stage::Fetch))?);
    }
    let (tree, room) = job.remotes.check_out(&sources, &repo.spec.repo, commit, git).await.map_err(at(Stage::Fetch))?;
    let charts = charts.clone().with_known_hosts(job.shared_known_hosts().await.map_err(at(Stage::Fetch))?);
    let (charts, rules) = (charts.with_trusted_keys(verification.charts.clone()), job.rules.clone());
    let remote_access = RemoteAccess {
        repo: repo.spec.repo.clone(),
        credentials: git.clone(),
        check: Some(Arc::new(move |url| rules.check_repo(url).map_err(|error| error.to_string()))),
        trusted_keys: verification.source.clone(),
    };
    let settings = bundle::Settings { remote_access, ..bundle::Settings::from_git_repo(repo, commit) };
    let origin = origin.clone();
    let details = commits::details(job, &repo.spec, commit, git).await;
    let scan = work::drive(async move {
        let _room = room;
        findings(bundle::scan(&tree, &settings, &sources, &charts).await, &settings.labels, &origin, &details)
    });
    let mut found = scan.await.map_err(Error::Task).map_err(at(Stage::Scan))?;
    found.errors.iter_mut().take(1).for_each(|first| *first = format!("commit {commit:.7}: {first}"));
    found.warnings.splice(..0, unsupported(&repo.spec));
    Ok(Findings { verified, ..found })
}

fn findings(scan: bundle::Scan, inherited: &StringMap, origin: &str, commit_details: &str) -> Findings {
    let mut found = Findings {
        complete: scan.is_complete(),
        emptied: scan.emptied.clone(),
        errors: scan.all_errors().map(ToString::to_string).collect(),
        warnings: scan.all_warnings().map(ToString::to_string).collect(),
        ..Findings::default()
    };
    for scanned in scan.bundles {
        let is_lacking = |problem: &Problem| !matches!(problem.kind, ProblemKind::Quirk | ProblemKind::Suspect);
        let uses_charts =
            scanned.result.as_ref().is_ok_and(|bundle| bundle.spec.targets.iter().any(|it| it.options.helm.is_some()));
        let lacks = scanned.result.is_err()
            || scanned.should_retry()
            || scanned.lacks_remote()
            || (uses_charts && scanned.warnings.iter().any(is_lacking));
        let why = if scanned.should_retry() { Unfetched::Transient } else { Unfetched::NotFound };
        found.unfetched = found.unfetched.max(lacks.then_some(why));
        let refusal = scanned.result.as_ref().err().filter(|problem| !problem.is_transient());
        found.refused.extend(refusal.map(|problem| (scanned.name.clone(), problem.to_string())));
        let Ok(mut bundle) = scanned.result else { continue };
        // fleet.yaml's labels win over the GitRepo's, but not those that say whose bundle this is.
        for key in [labels::REPO_NAME, labels::HELM_OP_NAME, labels::COMMIT, labels::SHARD] {
            bundle.labels.remove(key);
            bundle.labels.extend(inherited.get(key).map(|value| (key.to_owned(), value.clone())));
        }
        bundle.annotations.insert(labels::COMMIT_DETAILS.into(), commit_details.into());
        match Definition::new(bundle, if lacks { "" } else { origin }) {
            Ok(definition) => drop(found.bundles.insert(scanned.name, Arc::new(definition))),
            Err(error) => found.errors.push(format!("{}: {error}", scanned.path)),
        }
    }
    found
}

fn unsupported(spec: &GitRepoSpec) -> Vec<String> {
    let scans_images = !spec.image_scan_interval.is_empty() || spec.image_scan_commit != Default::default();
    let notes = [
        (!spec.oci_registry_secret.is_empty(), "ociRegistrySecret is not supported: bundles are stored in the cluster"),
        (scans_images, "imageScanInterval and imageScanCommit are not supported: images are not scanned"),
    ];
    notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.into()).collect()
}

async fn git_credentials(job: &Job<'_>, spec: &GitRepoSpec) -> Result<Keyed<Credentials>, Error> {
    let secret = match spec.client_secret_name.as_str() {
        "" if job.rules.check_git_secret(DEFAULT_SECRET).is_err() => None,
        "" => job.secret(DEFAULT_SECRET).await?,
        name => Some(job.named_secret("clientSecretName", name).await?),
    };
    let is_artifact = source::oci_name(&spec.repo).is_some();
    let read = if is_artifact { Credentials::from_helm_secret } else { Credentials::from_git_secret };
    let mut credentials = secret.as_deref().map(read).transpose()?.unwrap_or_default();
    credentials.ca_bundle.extend(ca_bundle(job, spec).await?);
    credentials.insecure_skip_verify |= spec.insecure_skip_tls_verify;
    if credentials.ssh_key.is_some() && credentials.known_hosts.is_none() {
        credentials.known_hosts = job.shared_known_hosts().await?;
    }
    let digest = digest_of(&(&secret, &credentials.ca_bundle, spec.insecure_skip_tls_verify, &credentials.known_hosts));
    Ok(Keyed { credentials, digest })
}

async fn chart_credentials(job: &Job<'_>, spec: &GitRepoSpec) -> Result<Keyed<ChartCredentials>, Error> {
    let (mut credentials, mut secret) = (ChartCredentials::default(), None);
    if !spec.helm_secret_name_for_paths.is_empty() {
        let name = &spec.helm_secret_name_for_paths;
        let data = secret.insert(job.named_secret("helmSecretNameForPaths", name).await?);
        let missing = || Error::Invalid(format!("the Secret {name} has no key secrets-path.yaml"));
        credentials = ChartCredentials::from_paths(
            data.get("secrets-path.yaml").ok_or_else(missing)?,
            &spec.helm_repo_url_regex,
        )?;
    } else if !spec.helm_secret_name.is_empty() {
        let data = secret.insert(job.named_secret("helmSecretName", &spec.helm_secret_name).await?);
        credentials = ChartCredentials::from_secret(data, &spec.helm_repo_url_regex)?;
    }
    Ok(Keyed { credentials: credentials.with_ca_bundle(&ca_bundle(job, spec).await?), digest: digest_of(&secret) })
}

async fn ca_bundle(job: &Job<'_>, spec: &GitRepoSpec) -> Result<Vec<u8>, Error> {
    if spec.ca_bundle.0.is_empty() { job.shared_ca().await } else { Ok(spec.ca_bundle.0.clone()) }
}
