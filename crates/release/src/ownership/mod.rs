//! Who owns a field: decided from the last manifest, the new one and the live object, with no request.
//!
//! The rule is in `docs/ownership.md`.

mod certificate;
mod compare;
mod contest;
mod delegate;
mod field_set;
mod managers;
mod overlay;
mod path;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ptr;

use jiff::Timestamp;
use serde_json::Value;

pub(crate) use self::contest::Contests;
use self::contest::Verdict;
use self::managers::Managers;
pub(crate) use self::overlay::overlay;
pub(crate) use self::path::Path;
use crate::cluster::Discovery;
use crate::compact::Compact;
use crate::object::is_empty;
use crate::{Field, FieldOwner, Note, ObjectKey, Policy};

/// Everything that bears on one object's fields, but for the live object.
pub(crate) struct Case<'a> {
    pub(crate) key: &'a ObjectKey,
    pub(crate) wanted: &'a Compact,
    /// The object in the manifest that was last applied.
    pub(crate) last: Option<&'a Compact>,
    /// From [`server_changes`], at the last write.
    pub(crate) accepted: &'a [String],
    pub(crate) contests: &'a Contests,
    pub(crate) is_autoscaled: bool,
    pub(crate) policy: &'a Policy,
    pub(crate) discovery: &'a Discovery,
    pub(crate) now: Timestamp,
}

/// What to send, and why.
#[derive(Clone, Debug)]
pub(crate) struct Decision<'a> {
    /// The manifest, less what is left to others.
    pub(crate) body: Cow<'a, Compact>,
    /// Whether the live object lacks or contradicts something in the body.
    pub(crate) differs: bool,
    /// The `managedFields` to write first.
    pub(crate) managers: Option<Value>,
    /// Whether no apply can succeed, not even as a dry run, until `managers` is written.
    pub(crate) needs_managers: bool,
    /// Fields that git removed, which go only because `managers` gives them to us.
    pub(crate) seized: Vec<Path>,
    /// Fields that are left to others.
    pub(crate) spared: Vec<Path>,
    pub(crate) notes: Vec<Note>,
    pub(crate) contests: Contests,
}

impl Decision<'_> {
    /// The body for an object that takes the live one's place: no other manager is there to keep what was left to it.
    pub(crate) fn successor_to(&self, live: &Value) -> Value {
        let mut body = self.body.to_value();
        for (path, value) in self.spared.iter().filter_map(|path| Some((path, path.get(live)?))) {
            path.set(&mut body, value.clone());
        }
        body
    }
}

/// Decides each field of an object. One that does not exist yet is given as `Null`.
pub(crate) fn decide<'a>(case: &Case<'a>, live: &Value) -> Decision<'a> {
    let wanted = case.wanted.whole();
    // They are one and the same for an object that is applied.
    let last = case.last.map(|last| if ptr::eq(last, case.wanted) { Cow::Borrowed(&*wanted) } else { last.whole() });
    let mut deciding = Deciding {
        case,
        wanted: &wanted,
        last: last.as_deref(),
        live,
        managers: Managers::of(live, case.policy),
        rules: Vec::new(),
        body: Cow::Borrowed(&wanted),
        spared: Vec::new(),
        notes: Vec::new(),
        contests: case.contests.recent(case.now),
    };
    deciding.place_rules();
    deciding.delegate();
    let differs = live.is_null() || deciding.settle_differences();
    let seized = deciding.removed_but_held();
    let api_version = wanted["apiVersion"].as_str().unwrap_or_default();
    let is_served = |it: &str| it == api_version || case.discovery.resource(it, &case.key.kind).is_some();
    let managers = deciding.managers.rewritten(&seized, api_version, is_served);
    let needs_managers = deciding.managers.has_dead_version(is_served);
    let Deciding { body, spared, notes, contests, .. } = deciding;
    let body = match body {
        Cow::Borrowed(_) => Cow::Borrowed(case.wanted),
        Cow::Owned(body) => Cow::Owned(body.into()),
    };
    Decision { body, differs, managers, needs_managers, seized, spared, notes, contests }
}

/// Where the server stored something other than what was sent: `500m` for `0.5`, nothing for `false`, a webhook's
/// rewrite. Remembering these is what lets drift be judged by value, with no dry run.
pub(crate) fn server_changes(sent: &Value, stored: &Value) -> Vec<String> {
    compare::differences(sent, stored, &Managers::of(stored, &Policy::default()))
        .into_iter()
        .map(|it| it.mark)
        .collect()
}

struct Deciding<'a> {
    case: &'a Case<'a>,
    wanted: &'a Value,
    last: Option<&'a Value>,
    live: &'a Value,
    managers: Managers<'a>,
    /// The policy's field rules, as places in this object.
    rules: Vec<(Path, FieldOwner)>,
    body: Cow<'a, Value>,
    spared: Vec<Path>,
    notes: Vec<Note>,
    contests: Contests,
}

impl Deciding<'_> {
    fn place_rules(&mut self) {
        let (Case { key, policy, .. }, wanted, last) = (self.case, self.wanted, self.last);
        for rule in policy.fields.iter().filter(|rule| rule.objects.matches(key)) {
            let places = self.places(&rule.pointer, &[wanted, last.unwrap_or(wanted)]);
            self.rules.extend(places.into_iter().map(|path| (path, rule.owner)));
        }
    }

    /// Takes, restores or leaves each field that differs, and says whether any is still to be written.
    fn settle_differences(&mut self) -> bool {
        let mut differs = false;
        for difference in compare::differences(&self.body, self.live, &self.managers) {
            if !self.case.accepted.contains(&difference.mark) {
                differs |= self.settle(&difference.path);
            }
        }
        differs
    }

    fn settle(&mut self, path: &Path) -> bool {
        let is_held = self.managers.other_holder(path).is_some();
        let git_changed = self.git_changed(path);
        let is_the_clusters = match self.owner_of(path) {
            Some(FieldOwner::Git) => false,
            // A scale to zero leaves the field with no holder at all.
            Some(FieldOwner::Cluster) => is_held || (!git_changed && path.get(self.live).is_some()),
            Some(FieldOwner::Ignored) => is_held || !git_changed,
            None => is_held && self.git_leaves_empty(path),
        };
        if is_the_clusters {
            self.leave(path);
            self.note(Note::Delegated, path);
            return false;
        }
        if git_changed {
            if is_held {
                self.note(Note::Taken, path);
            }
            return true;
        }
        let field = self.field(path);
        let is_insisted_on = self.owner_of(path) == Some(FieldOwner::Git);
        if !is_insisted_on && matches!(self.contests.judge(&field, self.case.contests, self.case.now), Verdict::Yield) {
            self.leave(path);
            self.notes.push(Note::Contested(field));
            return false;
        }
        self.notes.push(Note::Restored(field));
        true
    }

    /// Fields that git removed, and that leaving out would not remove.
    fn removed_but_held(&self) -> Vec<Path> {
        let Some(last) = self.last else { return Vec::new() };
        let mut removed = compare::removals(last, self.wanted, self.live, &self.managers.shape);
        let stranded = self.stranded_ca_bundles(last);
        let stranded: Vec<_> = stranded.into_iter().filter(|ca| !removed.iter().any(|it| it.contains(ca))).collect();
        removed.extend(stranded);
        removed.retain(|path| {
            let is_given_away = matches!(self.owner_of(path), Some(FieldOwner::Cluster | FieldOwner::Ignored));
            let stays = self.spared.iter().any(|spared| spared.contains(path))
                || (is_given_away && self.managers.other_holder(path).is_some());
            !stays && !self.managers.is_ours_alone(path)
        });
        removed
    }

    /// Changes the body so that applying it leaves the live value as it is.
    fn leave(&mut self, path: &Path) {
        let is_kept_by_holder =
            self.managers.other_holder(path).is_some() && self.managers.shape.ownable(path) == *path;
        match path.get(self.live).filter(|_| !is_kept_by_holder) {
            live if live == path.get(&self.body) => {}
            Some(live) => path.set(self.body.to_mut(), live.clone()),
            None => self.leave_out(path),
        }
        self.spared.push(path.clone());
    }

    fn leave_out(&mut self, path: &Path) {
        path.remove(self.body.to_mut());
        // A map that is left empty would be created, or claimed, for nothing.
        if let Some((parent, _)) = path.parent().filter(|_| !self.live.is_null())
            && parent.get(&self.body).is_some_and(is_empty)
            && parent.get(self.live).is_none()
        {
            self.leave_out(&parent);
        }
    }

    fn places(&self, pointer: &str, documents: &[&Value]) -> Vec<Path> {
        let mut places = Vec::new();
        for path in documents.iter().flat_map(|document| self.managers.shape.expand(pointer, document)) {
            if !places.contains(&path) {
                places.push(path);
            }
        }
        places
    }

    fn owner_of(&self, path: &Path) -> Option<FieldOwner> {
        self.rules.iter().rev().find(|(place, _)| place.contains(path)).map(|&(_, owner)| owner)
    }

    fn git_changed(&self, path: &Path) -> bool {
        self.last.and_then(|last| path.get(last)) != path.get(self.wanted)
    }

    /// Whether git has an empty value here, and not because it has just cleared one.
    fn git_leaves_empty(&self, path: &Path) -> bool {
        let last = self.last.and_then(|last| path.get(last));
        path.get(self.wanted).is_none_or(is_empty) && last.is_none_or(is_empty)
    }

    fn field(&self, path: &Path) -> Field {
        let writer = self.managers.last_writer(path);
        Field {
            path: path.to_string(),
            pointer: path.pointer(self.wanted),
            manager: writer.map(|writer| writer.name().into()),
            time: writer.and_then(|writer| writer.time()),
        }
    }

    fn note(&mut self, note: fn(Field) -> Note, path: &Path) {
        self.notes.push(note(self.field(path)));
    }
}
