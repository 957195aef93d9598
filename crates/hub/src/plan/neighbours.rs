//! Before a cluster deletes anything, its other GitRepos are polled once: an object may have moved to one of them.

use std::time::Duration;

use jiff::Timestamp;

use crate::id::{Id, Key, Kind};
use crate::index::{Index, Stage};
use crate::model::after;

/// How long a remote may take to answer.
const POLL_PATIENCE: Duration = Duration::from_secs(5);
/// How long a new commit of that remote may take to reach the cluster.
const COMMIT_PATIENCE: Duration = Duration::from_secs(60);

impl Index {
    /// Asks for those polls, unless that has been done for this commit. Says whether one is still worth waiting for.
    pub(super) fn poll_neighbours(&mut self, deployment: &Key, source: &Id, now: Timestamp) -> bool {
        let Some((cluster, _)) = self.cluster_of(deployment) else { return false };
        let polls = |other: &&Id| self.sources.get(other).is_some_and(|it| it.object.polls() && !it.object.is_paused());
        let members = self.totals(&Kind::Cluster.id(cluster)).members.keys();
        let others: Vec<_> = members.filter(|other| *other != source).filter(polls).cloned().collect();
        let commit = self.sources.get(source).and_then(|it| Some(it.scan.as_ref()?.inputs.clone())).unwrap_or_default();

        self.neighbour_polls.retain(|_, (_, asked)| now < after(*asked, api::REMOVAL_WINDOW));
        let mut waits = false;
        for other in others {
            let pair = (source.clone(), other.clone());
            let asked = self.neighbour_polls.get(&pair).filter(|(of, _)| *of == commit).map(|(_, asked)| *asked);
            if asked.is_none() {
                self.neighbour_polls.insert(pair, (commit.clone(), now));
                self.ask(&other, now);
            }
            waits |= self.is_answering(&deployment.namespace, &other, asked.unwrap_or(now), now);
        }
        waits
    }

    fn is_answering(&self, deployment_namespace: &str, id: &Id, asked: Timestamp, now: Timestamp) -> bool {
        let Some(source) = self.sources.get(id) else { return false };
        let is_down = source.progress.failure.as_ref().is_some_and(|failure| failure.stage != Stage::Scan);
        let is_starting = !source.attempted && self.is_own(source.object.metadata());
        let is_arriving =
            is_starting || source.progress.scanning || self.has_parts_under_way(deployment_namespace, id, source);
        (source.asked_at.is_some() && !is_down && now < after(asked, POLL_PATIENCE))
            || (is_arriving && now < after(asked, COMMIT_PATIENCE))
    }
}
