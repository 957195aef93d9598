//! Tells whether a new input gives the objects that a release has already, though no two renders need be alike.
//!
//! A render depends on more than the input: on random values and the time, on the revision's number, and on what
//! `lookup` finds, which the release itself changes. So each revision keeps a [`Fingerprint`], the digest of its render
//! with placeholders for generated values. The new input is rendered in the same way, and the digests are compared.
//! Where no fingerprint can tell, the chart and the values in the revision's record are rendered too.

use std::collections::HashSet;
use std::sync::Arc;

use release::{Release, Stored};
use status::Fingerprint;

use super::Manifest;
use super::render::{Output, StoredInput, Variant, if_possible};
use crate::Error;

/// A render of the new input, and a way to make others.
pub(super) struct Comparison<'a, R> {
    pub(super) release: &'a Release,
    pub(super) fresh: &'a Output,
    pub(super) render: &'a R,
}

impl<R: Fn(Variant) -> F, F: Future<Output = Result<Output, Error>>> Comparison<'_, R> {
    /// For a revision that is made from the fresh render.
    pub(super) async fn fingerprint(&self) -> Result<Fingerprint, Error> {
        let (revision, is_upgrade) = (self.release.next_revision(), self.release.is_upgrade());
        let Output { rendered, found } = self.fresh;
        let (found, objects) = (found.clone(), rendered.digest.clone());
        let (crds, subcharts) = (rendered.crds_digest.clone(), rendered.subcharts_digest());
        let mut fingerprint = Fingerprint { revision, is_upgrade, found, objects, pattern: None, crds, subcharts };
        fingerprint.pattern = if rendered.has_generated {
            self.pattern(&fingerprint, None).await?
        } else {
            Some(rendered.digest.clone())
        };
        Ok(fingerprint)
    }

    /// Whether the newest revision, which has this fingerprint if any, has the fresh render's objects.
    pub(super) async fn is_unchanged(&self, last: Option<&Fingerprint>) -> Result<bool, Error> {
        let last = match last {
            Some(last) if last.crds != self.fresh.rendered.crds_digest => return Ok(false),
            Some(last) if last.objects == self.fresh.rendered.digest => return Ok(true),
            Some(last) if last.pattern.is_some() => last,
            _ => return Box::pin(self.matches_manifest()).await,
        };
        if self.pattern(last, None).await? != last.pattern {
            return Ok(false);
        }
        // That says nothing of a template's branches for an upgrade, or for an object that `lookup` finds only now.
        let now = self.as_now(last);
        if now == *last {
            return Ok(true);
        }
        let pattern = self.pattern(&now, None).await?;
        if pattern.is_none() || last.subcharts != self.fresh.rendered.subcharts_digest() {
            return Ok(pattern == last.pattern);
        }
        Ok(self.pattern(&now, Some(Arc::new(self.head().await?.into()))).await? == pattern)
    }

    /// The same revision, with the cluster and the release as the fresh render found them.
    fn as_now(&self, last: &Fingerprint) -> Fingerprint {
        Fingerprint { is_upgrade: self.release.is_upgrade(), found: self.fresh.found.clone(), ..last.clone() }
    }

    async fn with_placeholders(
        &self,
        of: &Fingerprint,
        stored: Option<Arc<StoredInput>>,
    ) -> Result<Option<bundle::Rendered>, Error> {
        let (revision, is_upgrade) = (of.revision, of.is_upgrade);
        let variant = Variant::Placeholders { revision, is_upgrade, found: of.found.clone(), stored };
        Ok(if_possible((self.render)(variant).await)?.map(|output| output.rendered))
    }

    async fn pattern(&self, of: &Fingerprint, stored: Option<Arc<StoredInput>>) -> Result<Option<String>, Error> {
        Ok(self.with_placeholders(of, stored).await?.map(|rendered| rendered.digest))
    }

    /// With no fingerprint, a field that is generated can be told only by its differing between two renders. The stored
    /// chart shows whether the rest of such a field has changed.
    async fn matches_manifest(&self) -> Result<bool, Error> {
        let (namespace, rendered) = (&self.release.id().namespace, &self.fresh.rendered);
        let stored = self.release.documents().await?;
        let stored = || stored.iter().map(|it| (&*it.source, &*it.text));
        // Parsed, a large chart takes several times the room of its text, and most of that text is the same.
        let pairs = stored().zip(documents(rendered)).map(|(old, new)| (old.1, new.1));
        let same: HashSet<_> = pairs.filter(|(old, new)| old == new).map(|(text, _)| text).collect();
        let differs = |(_, text): &(&str, &str)| !same.contains(text);
        let manifest = Manifest::read(stored().filter(differs), namespace);
        let fresh = Manifest::read(documents(rendered).filter(differs), namespace);
        if manifest.is_exactly(&fresh) {
            return Ok(true);
        }
        let head = self.head().await?;
        let then = Fingerprint { revision: head.revision, is_upgrade: head.revision > 1, ..Fingerprint::default() };
        let Some(mut again) = self.with_placeholders(&then, None).await? else { return Ok(false) };
        again.crds.clone_from(&rendered.crds);
        // These are all that the record knows of its subcharts.
        let chart = again.chart_record();
        if ["/lock", "/metadata/dependencies"].iter().any(|part| head.chart.pointer(part) != chart.pointer(part))
            || !manifest
                .is_exactly_but_for_chance(&fresh, &Manifest::read(documents(&again).filter(differs), namespace))
        {
            return Ok(false);
        }
        let (stored, now) = (Some(Arc::new(head.into())), self.as_now(&then));
        if self.pattern(&then, stored.clone()).await? != Some(again.digest) {
            return Ok(false);
        }
        let pattern = self.pattern(&now, None).await?;
        Ok(pattern.is_some() && self.pattern(&now, stored).await? == pattern)
    }

    async fn head(&self) -> Result<Stored, Error> {
        Ok(self.release.in_effect().await?.pop().ok_or(release::Error::Raced)?)
    }
}

/// Each source with its text, in the order of a record.
fn documents(rendered: &bundle::Rendered) -> impl Iterator<Item = (&str, &str)> {
    let hooks = rendered.hooks.iter().map(|hook| &hook.document);
    rendered.crds.iter().chain(&rendered.documents).chain(hooks).map(|it| (&*it.source, &*it.text))
}
