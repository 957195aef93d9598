//! Who wants which object, by which route it comes, and how it was last seen. No I/O.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;

use super::route::{Filter, Route};
use super::{Live, ObjectRef, Observation, Outage, Seen};

/// Each watch takes a connection, so only this many objects of a kind are watched by name.
const MAX_NAMED: usize = 4;
/// How many objects that nobody has subscribed to are kept for each watch.
const MAX_PASSING: usize = 32;
/// How long a watch that the server refused is not asked for again.
const REFUSAL_MEMORY: Duration = Duration::from_secs(300);

/// Orders the wish for a read against the start of one: only a read that began later fulfils it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket(u64);

/// Why a route brings no news.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Trouble {
    /// Its kind cannot be read.
    Kind(String),
    /// The whole cluster cannot.
    Cluster(String),
}

#[derive(Default)]
pub(super) struct Registry {
    objects: BTreeMap<ObjectRef, Entry>,
    /// Has every object that is to be read, so that a feed need not look at all of its own for each.
    unread: BTreeSet<ObjectRef>,
    feeds: BTreeMap<Route, RouteState>,
    unstarted: Vec<Route>,
    refused: BTreeMap<Route, Instant>,
    clock: Ticket,
}

struct Entry {
    subscribers: Vec<Arc<Notify>>,
    route: Route,
    seen: Option<(Seen, Timestamp)>,
    wanted: Ticket,
    read: Ticket,
}

#[derive(Default)]
struct RouteState {
    members: BTreeSet<ObjectRef>,
    /// The latest state of other objects that the open watch has shown, the oldest first.
    passing: VecDeque<(ObjectRef, Live)>,
    wake: Arc<Notify>,
    heard: Option<Timestamp>,
    trouble: Option<(Trouble, Timestamp)>,
    task: Option<AbortOnDropHandle<()>>,
}

impl RouteState {
    fn take_passing(&mut self, target: &ObjectRef) -> Option<Live> {
        let at = self.passing.iter().position(|(other, _)| other == target)?;
        self.passing.remove(at).map(|(_, live)| live)
    }
}

impl Entry {
    fn notify(&self) {
        self.subscribers.iter().for_each(|subscriber| subscriber.notify_one());
    }

    /// An object not yet read is taken to carry the label, as most do.
    fn is_labelled(&self) -> bool {
        self.seen.as_ref().is_none_or(|(seen, _)| matches!(seen, Seen::Present(live) if live.is_labelled()))
    }
}

/// What subscribers call.
impl Registry {
    pub(super) fn subscribe(
        &mut self,
        versions: &BTreeMap<ObjectRef, Option<&str>>,
        subscriber: &Arc<Notify>,
    ) -> Ticket {
        let mut known = Vec::new();
        for (target, version) in versions {
            let entry = self.objects.entry(target.clone()).or_insert_with(|| Entry {
                subscribers: Vec::new(),
                route: Route::polled(target),
                seen: None,
                wanted: Ticket::default(),
                read: Ticket::default(),
            });
            entry.subscribers.push(subscriber.clone());
            self.place(target);
            let shown = self.shown(target).filter(|live| version.is_some_and(|version| live.has_reached(version)));
            known.extend(shown.map(|live| (target, live)));
        }
        let ticket = self.recheck(versions.keys());
        for (target, live) in known {
            if let Some(entry) = self.objects.get_mut(target) {
                entry.read = ticket;
                let heard = self.feeds.get(&entry.route).and_then(|feed| feed.heard).unwrap_or_else(Timestamp::now);
                entry.seen.get_or_insert((Seen::Present(live), heard));
                entry.notify();
            }
        }
        ticket
    }

    /// An object as its route last showed it, if that route is sure to show whatever follows.
    fn shown(&mut self, target: &ObjectRef) -> Option<Live> {
        let entry = self.objects.get(target)?;
        match &entry.seen {
            None => self.feeds.get_mut(&entry.route)?.take_passing(target),
            Some((Seen::Present(live), _)) if entry.read >= entry.wanted => Some(live.clone()),
            Some(_) => None,
        }
    }

    pub(super) fn unsubscribe(&mut self, targets: &BTreeSet<ObjectRef>, subscriber: &Arc<Notify>) {
        for target in targets {
            let Some(entry) = self.objects.get_mut(target) else { continue };
            entry.subscribers.retain(|other| !Arc::ptr_eq(other, subscriber));
            if entry.subscribers.is_empty()
                && let Some(entry) = self.objects.remove(target)
            {
                self.leave(&entry.route, target);
            }
        }
    }

    pub(super) fn recheck<'a>(&mut self, targets: impl IntoIterator<Item = &'a ObjectRef>) -> Ticket {
        self.clock.0 += 1;
        for target in targets {
            if let Some(entry) = self.objects.get_mut(target) {
                entry.wanted = self.clock;
                self.unread.insert(target.clone());
                self.feeds.get(&entry.route).inspect(|feed| feed.wake.notify_one());
            }
        }
        self.clock
    }

    /// `None` while an object has not been read since the ticket was given, and still may be.
    pub(super) fn observe(&self, targets: &BTreeSet<ObjectRef>, ticket: Ticket) -> Option<Observation> {
        let mut observation = Observation { as_of: Some(Timestamp::now()), ..Observation::default() };
        for target in targets {
            let entry = self.objects.get(target)?;
            let feed = self.feeds.get(&entry.route)?;
            let last = entry.seen.as_ref().map(|(seen, _)| seen.clone());
            let seen = match &feed.trouble {
                None if entry.read < ticket => return None,
                None => last?,
                Some((Trouble::Kind(problem), _)) => Seen::Unreadable(problem.clone()),
                Some((Trouble::Cluster(message), since)) => {
                    if observation.outage.as_ref().is_none_or(|outage| *since < outage.since) {
                        observation.outage = Some(Outage { since: *since, message: message.clone() });
                    }
                    last.unwrap_or_else(|| Seen::Unreadable(message.clone()))
                }
            };
            let vouched = feed.heard.filter(|_| entry.read >= entry.wanted);
            if !matches!(feed.trouble, Some((Trouble::Kind(_), _))) {
                observation.as_of = observation.as_of.min(entry.seen.as_ref().map(|(_, time)| *time).max(vouched));
            }
            observation.objects.insert(target.clone(), seen);
        }
        Some(observation)
    }

    pub(super) fn start_feeds(&mut self, start: impl Fn(Route, Arc<Notify>) -> JoinHandle<()>) {
        for route in std::mem::take(&mut self.unstarted) {
            if let Some(feed) = self.feeds.get_mut(&route).filter(|feed| feed.task.is_none()) {
                feed.task = Some(AbortOnDropHandle::new(start(route, feed.wake.clone())));
            }
        }
    }
}

/// What feeds call.
impl Registry {
    /// A route's objects, and the ticket for a read of them that starts now.
    pub(super) fn members(&self, route: &Route) -> (BTreeSet<ObjectRef>, Ticket) {
        (self.feeds.get(route).map(|feed| feed.members.clone()).unwrap_or_default(), self.clock)
    }

    /// Those of a route's objects that are to be read, and the ticket for it.
    pub(super) fn unread(&mut self, route: &Route) -> (BTreeSet<ObjectRef>, Ticket) {
        self.unread.retain(|target| self.objects.get(target).is_some_and(|entry| entry.read < entry.wanted));
        let is_member = |target: &&ObjectRef| self.objects.get(target).is_some_and(|entry| entry.route == *route);
        (self.unread.iter().filter(is_member).cloned().collect(), self.clock)
    }

    /// Whether an event is about one of the route's objects, and not older than what a read has already shown.
    pub(super) fn is_news(&self, route: &Route, target: &ObjectRef, version: &str) -> bool {
        self.objects.get(target).is_some_and(|entry| {
            entry.route == *route
                && !matches!(&entry.seen, Some((Seen::Present(live), _)) if live.is_newer_than(version))
        })
    }

    /// Takes what a route has seen of an object: by a read, which has a ticket, or by an event.
    pub(super) fn record(&mut self, route: &Route, target: &ObjectRef, seen: Seen, ticket: Option<Ticket>) {
        let Some(entry) = self.objects.get_mut(target).filter(|entry| entry.route == *route) else { return };
        let read = entry.read.max(ticket.unwrap_or_default());
        if read > entry.read || entry.seen.as_ref().is_none_or(|(last, _)| *last != seen) {
            entry.notify();
        }
        (entry.read, entry.seen) = (read, Some((seen, Timestamp::now())));
        self.place(target);
    }

    /// Notes an event, and keeps its object if that is given and nobody has subscribed to it.
    pub(super) fn pass(&mut self, route: &Route, target: &ObjectRef, live: Option<Live>) {
        let Some(feed) = self.feeds.get_mut(route).filter(|_| route.filter == Filter::Labelled) else { return };
        feed.take_passing(target);
        if let Some(live) = live.filter(|_| !self.objects.contains_key(target)) {
            feed.passing.drain(..(feed.passing.len() + 1).saturating_sub(MAX_PASSING));
            feed.passing.push_back((target.clone(), live));
        }
    }

    /// Notes that a watch has ended, so that what it showed in passing may go out of date unseen.
    pub(super) fn ended(&mut self, route: &Route) {
        if let Some(feed) = self.feeds.get_mut(route) {
            feed.passing = VecDeque::new();
        }
    }

    /// Notes that the server has just confirmed the route's objects.
    pub(super) fn heard(&mut self, route: &Route) {
        let Some(feed) = self.feeds.get_mut(route) else { return };
        feed.heard = Some(Timestamp::now());
        if feed.trouble.take().is_some() {
            self.notify(route);
        }
    }

    pub(super) fn troubled(&mut self, route: &Route, trouble: Trouble) {
        let Some(feed) = self.feeds.get_mut(route) else { return };
        let since = match &feed.trouble {
            Some((old, _)) if *old == trouble => return,
            Some((Trouble::Cluster(_), since)) => *since,
            _ => Timestamp::now(),
        };
        feed.trouble = Some((trouble, since));
        self.notify(route);
    }

    /// Moves the objects of a route that the server does not allow onto others.
    pub(super) fn refuse(&mut self, route: &Route) {
        self.refused.retain(|_, when| when.elapsed() < REFUSAL_MEMORY);
        self.refused.insert(route.clone(), Instant::now());
        self.members(route).0.iter().for_each(|target| self.place(target));
    }

    fn notify(&self, route: &Route) {
        let members = self.feeds.get(route).into_iter().flat_map(|feed| &feed.members);
        members.filter_map(|target| self.objects.get(target)).for_each(Entry::notify);
    }
}

/// Routing.
impl Registry {
    /// Puts an object on the best route open to it. A new route has to read it, having seen none of its events.
    fn place(&mut self, target: &ObjectRef) {
        let Some(entry) = self.objects.get(target) else { return };
        let candidates = Route::candidates(target, entry.is_labelled());
        let is_allowed = |route: &Route| self.refused.get(route).is_none_or(|when| when.elapsed() >= REFUSAL_MEMORY);
        let open = candidates.into_iter().find(|route| is_allowed(route) && self.has_room(route));
        let route = open.unwrap_or_else(|| Route::polled(target));
        if self.feeds.get(&route).is_some_and(|feed| feed.members.contains(target)) {
            return;
        }
        let Some(entry) = self.objects.get_mut(target) else { return };
        let old = std::mem::replace(&mut entry.route, route.clone());
        self.leave(&old, target);
        if !self.feeds.contains_key(&route) {
            self.unstarted.push(route.clone());
        }
        self.feeds.entry(route).or_default().members.insert(target.clone());
        self.recheck([target]);
    }

    fn has_room(&self, route: &Route) -> bool {
        let named = self.feeds.keys().filter(|other| other.is_named() && other.kind == route.kind);
        !route.is_named() || self.feeds.contains_key(route) || named.count() < MAX_NAMED
    }

    fn leave(&mut self, route: &Route, target: &ObjectRef) {
        if let Some(feed) = self.feeds.get_mut(route)
            && feed.members.remove(target)
            && feed.members.is_empty()
        {
            self.feeds.remove(route);
        }
    }
}
