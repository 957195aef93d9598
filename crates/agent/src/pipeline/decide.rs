//! Finds out whether a release needs a new revision, an amendment to its record, or nothing.

use std::sync::Arc;
use std::time::Instant;

use bundle::{Prepared, Problem, ProblemKind, ValuesLayer};
use futures::FutureExt;
use futures::future::BoxFuture;
use kubernetes::Client;
use release::{Amendment, Policy, Release};
use serde_json::json;
use status::Context;

use super::render::{self, Output, Variant};
use super::unchanged::Comparison;
use super::{Decision, Desired, adopt, generated, policy, values};
use crate::{Destination, Error};

/// The circumstances of one decision.
#[derive(Clone, Copy)]
pub(crate) struct Attempt {
    /// Make a revision even if the input is the same.
    pub(crate) force: bool,
    /// Take the release to be absent without asking. Such a decision must be applied to be trusted.
    pub(crate) is_likely_new: bool,
    /// What other bundles have read of the cluster since then is not read again.
    pub(crate) due: Instant,
}

impl Attempt {
    pub(crate) fn now() -> Self {
        Self { force: false, is_likely_new: false, due: Instant::now() }
    }
}

/// What one decision has read of the cluster before it renders anything.
struct Deciding<'a> {
    desired: &'a Desired,
    destination: &'a Destination,
    attempt: Attempt,
    /// As the bundle's account sees it.
    cluster: Client,
    release: Release,
    values_from: Vec<ValuesLayer>,
    input: String,
    /// `None` where the newest revision cannot stay, whatever it holds.
    equivalence: Option<String>,
}

impl Desired {
    /// Boxed, like the other large futures here: each caller would hold its room for as long as it ran, and on its stack.
    pub(crate) fn decide<'a>(
        &'a self,
        destination: &'a Destination,
        attempt: Attempt,
    ) -> BoxFuture<'a, Result<Decision, Error>> {
        self.read_and_decide(destination, attempt).boxed()
    }

    async fn read_and_decide(&self, destination: &Destination, attempt: Attempt) -> Result<Decision, Error> {
        let account = match self.context.is_from_hub() {
            true => destination.hub_user_for(&self.options.service_account, attempt.due).await?,
            false => destination.user_for(&self.options.service_account, attempt.due).await?,
        };
        let cluster = destination.cluster_as(&account)?;
        self.check_namespace(destination.cluster()).await?;
        let values_from = values::read_all(&cluster, &self.options).await?;
        let release = match attempt.is_likely_new {
            true => Release::open_new(&cluster, self.release_id()).await?,
            false => Release::open(&cluster, self.release_id()).await?,
        };
        let context = Context { account, ..self.context.clone() }.following(Context::of(&release));
        let input = self.input(&context, destination.scope(), &values_from);
        let last_input = release.input().await?.filter(|_| !attempt.force);
        // The record's input is known only in the cluster, so this tells the hub nothing about a Secret's values.
        let equivalence = last_input.map(|last_input| api::store::digest(format!("{last_input} {input}").as_bytes()));
        let is_same = last_input == Some(&input) || (equivalence.is_some() && equivalence == self.equivalence);
        // A chart may choose its API versions by what the cluster serves.
        let is_same = is_same && !release.uses_a_removed_api(attempt.due).await?;
        let deciding =
            Deciding { desired: self, destination, attempt, cluster, release, values_from, input, equivalence };
        let owned = context.clone();
        let decision =
            if is_same { deciding.for_same_input(context).boxed() } else { deciding.for_new_input(context).boxed() };
        Ok(Decision { force: attempt.force, ..decision.await? }.noting_owner(owned))
    }

    /// The digest of all that a revision is made from, but for what the render itself reads in the cluster.
    fn input(&self, context: &Context, scope: &str, values_from: &[ValuesLayer]) -> String {
        let mut options = self.options.clone();
        // Turning correction on or off changes no revision; only its `force` is part of the policy.
        let forced = options.correct_drift.take().is_some_and(|drift| drift.force);
        let input = json!([self.digest, options, forced, values_from, context.lasting(), scope]);
        api::store::digest(input.to_string().as_bytes())
    }
}

impl Deciding<'_> {
    async fn for_same_input(self, context: Context) -> Result<Decision, Error> {
        let (last, is_known) = (Context::of(&self.release), self.equivalence == self.desired.equivalence);
        // A revision with no fingerprint may hold what a render refuses, such as ciphertext, and must not pass for ready.
        let is_unchecked = !is_known && last.as_ref().is_some_and(|last| last.fingerprint.is_none());
        if is_unchecked {
            let (prepared, _) = self.desired.load(self.destination, &self.cluster).await?;
            if let Err(error @ Error::Bundle(Problem { kind: ProblemKind::Invalid, .. })) =
                self.render(&prepared, self.next_revision()).await
            {
                return Err(error);
            }
            if prepared.has_decrypted() {
                return self.for_new_input(context).boxed().await;
            }
        }
        let rules = self.rules(&last.unwrap_or(context)).await?;
        let equivalence = self.equivalence.clone().filter(|_| is_known || is_unchecked);
        Ok(Decision { equivalence, ..self.keep(rules) })
    }

    async fn for_new_input(self, mut context: Context) -> Result<Decision, Error> {
        let (desired, options) = (self.desired, &self.desired.options);
        let (prepared, extensions) = desired.load(self.destination, &self.cluster).await?;
        context.health = status::rule_set(options, &extensions);
        context.force_sync_generation = Some(options.force_sync_generation).filter(|it| *it != 0);
        let rules = self.rules(&context).await?;
        let refuse_unknown_fields = prepared.refuses_unknown_fields(options);
        let policy = Policy { refuse_unknown_fields, ..policy::policy(options, &extensions) };
        let render = |variant| self.render(&prepared, variant);
        let mut fresh = render(self.next_revision()).await?;
        context.warnings = Problem::summarize(&fresh.rendered.warnings);
        let warnings = fresh.rendered.warnings.iter().map(ToString::to_string).collect();

        let comparison = Comparison { release: &self.release, fresh: &fresh, render: &render };
        let takes_over = desired.takes_over(&self.release);
        let may_stay = |last: &Context| {
            self.equivalence.is_some() && !takes_over && last.force_sync_generation == context.force_sync_generation
        };
        if let Some(last) = Context::of(&self.release).filter(may_stay)
            && comparison.is_unchanged(last.fingerprint.as_ref()).await?
        {
            let amendment = self.amendment(last, context, policy, &fresh).await?;
            let equivalence = self.equivalence.clone().filter(|_| amendment.is_none());
            return Ok(Decision { amendment, equivalence, warnings, ..self.keep(rules) });
        }

        context.fingerprint = Some(comparison.fingerprint().await?);
        let generated = generated::settle(&self.cluster, &self.release, &mut fresh, &render).await?;
        let input = self.input.clone();
        let mut revision =
            release::Rendered { input, policy, generated, ..render::revision(fresh.rendered, &context, options) };
        if takes_over {
            let render_as =
                async |revision| Ok(render(Variant::Real { revision, is_upgrade: revision > 1 }).await?.rendered);
            let is_same = adopt::keep_stored(&self.release, &mut revision, &render_as).await?;
            revision.skip_hooks = is_same && !self.attempt.force;
        }
        // The objects are read into the memory that the chart gives up.
        drop(prepared);
        let revision = work::run(move || revision.parse()).await??;
        let claims = self.release.claims(&revision).await?;
        Ok(Decision { claims, revision: Some(revision), warnings, ..self.keep(rules) })
    }

    /// What the record of a revision that stays must say. `None` if only its commit would change, which a hub knows.
    async fn amendment(
        &self,
        last: Context,
        mut context: Context,
        policy: Policy,
        fresh: &Output,
    ) -> Result<Option<Amendment>, Error> {
        let secrets = self.release.unstored_secrets(&fresh.rendered.secrets).await?;
        let says_the_same = self.release.policy() == Some(&policy)
            && secrets.is_empty()
            && last.lasting() == context.lasting()
            && last.warnings == context.warnings;
        if says_the_same && context.is_from_hub() {
            return Ok(None);
        }
        let later_commit = Some(std::mem::replace(&mut context.commit, last.commit));
        let context = Context { later_commit, fingerprint: last.fingerprint, ..context };
        let (input, labels) = (self.input.clone(), context.record_labels());
        Ok(Some(Amendment { input, labels, context: json!(context), policy, secrets }))
    }

    fn next_revision(&self) -> Variant {
        Variant::Real { revision: self.release.next_revision(), is_upgrade: self.release.is_upgrade() }
    }

    fn render(&self, prepared: &Arc<Prepared>, variant: Variant) -> BoxFuture<'_, Result<Output, Error>> {
        let (options, values_from) = (self.desired.options.clone(), self.values_from.clone());
        render::render(&self.cluster, self.attempt.due, variant, prepared.clone(), options, values_from).boxed()
    }

    /// Compiles the health rules, so that a bad one stops the revision before it is written.
    async fn rules(&self, context: &Context) -> Result<Option<health::Rules>, Error> {
        let rules = health::Rules::new(&context.health)?;
        let waits = self.desired.options.helm.as_ref().is_some_and(|helm| helm.timeout_seconds > 0 || helm.atomic);
        Ok(if waits { Some(rules.with_storage_classes(&self.cluster).await) } else { None })
    }

    fn keep(self, rules: Option<health::Rules>) -> Decision {
        Decision::to_keep(self.release, rules, ValuesLayer::secrets(&self.values_from))
    }
}
