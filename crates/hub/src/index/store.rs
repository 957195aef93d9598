//! Which Contents and Secrets exist, who depends on them, and which parts of the store nobody needs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use api::store::{content_name, secret_name};
use api::{ObjectMeta, labels};
use source::SecretData;

use super::Index;
use crate::id::{Id, Kind, version};

#[derive(Default)]
pub(crate) struct Store {
    entries: HashMap<Id, Entry>,
    /// Who to wake, once, when an object changes, appears or goes.
    readers: HashMap<Id, Vec<Id>>,
    /// The version at which each part was last found to match its name.
    verified: HashMap<Id, u64>,
}

pub(crate) struct Entry {
    version: u64,
    /// For a part of the store: the chunks that it lists.
    chunks: Option<Vec<String>>,
    /// For a part of the store: a guest wrote it.
    is_guests: bool,
    /// For a Secret of the user's: its data, once something has needed it.
    pub(crate) data: Option<Arc<SecretData>>,
}

impl Store {
    /// Returns those to wake.
    pub(super) fn apply(&mut self, id: Id, metadata: Option<&ObjectMeta>) -> Vec<Id> {
        match metadata {
            Some(metadata) if self.entries.get(&id).is_some_and(|old| old.version == version(metadata)) => {
                return Vec::new();
            }
            Some(metadata) => {
                let listed = labels::annotation(metadata, labels::CHUNKS).split_terminator(',').map(Into::into);
                let chunks = (!labels::get(metadata, labels::STORE).is_empty()).then(|| listed.collect());
                let is_guests = labels::get(metadata, labels::SHARD) == labels::GUEST_SHARD;
                self.entries.insert(id.clone(), Entry { version: version(metadata), chunks, is_guests, data: None });
            }
            None => {
                self.entries.remove(&id);
                self.verified.remove(&id);
            }
        }
        self.readers.remove(&id).unwrap_or_default()
    }

    pub(crate) fn look_up(&mut self, id: &Id, reader: Option<&Id>) -> Option<&Entry> {
        if let Some(reader) = reader {
            let readers = self.readers.entry(id.clone()).or_default();
            if !readers.contains(reader) {
                readers.reserve_exact(1);
                readers.push(reader.clone());
            }
        }
        self.entries.get(id)
    }

    pub(crate) fn remember(&mut self, id: &Id, version: u64, data: &Arc<SecretData>) {
        if let Some(entry) = self.entries.get_mut(id).filter(|entry| entry.version == version) {
            entry.data = Some(data.clone());
        }
    }

    /// Whether a part is known to be sound; none if it does not exist.
    pub(crate) fn is_sound(&mut self, id: &Id, reader: &Id) -> Option<bool> {
        let version = self.look_up(id, Some(reader))?.version;
        Some(self.verified.get(id) == Some(&version))
    }

    pub(crate) fn verify(&mut self, id: &Id, version: u64) {
        self.verified.insert(id.clone(), version);
    }
}

impl Index {
    /// The parts that no Bundle and no deployment points at, each with its version.
    ///
    /// Every shard knows every pointer, so the default one collects for all. A guest knows and collects only its own.
    pub(crate) fn garbage(&self) -> HashSet<(Id, u64)> {
        if !self.shard.is_empty() && !self.is_guest() {
            return HashSet::new();
        }
        let mut needed = HashSet::new();
        let mut need = |namespace: &str, content: &str, values: &str| {
            needed.insert(Kind::Content.named("", content));
            needed.insert(Kind::Secret.named(namespace, &secret_name(values)));
        };
        for (key, entry) in &self.bundles {
            entry
                .object
                .iter()
                .for_each(|bundle| need(&key.namespace, &bundle.spec.contents_id, &bundle.spec.values_hash));
        }
        for (key, observed) in self.slots.iter().filter_map(|(key, slot)| Some((key, slot.observed.as_ref()?))) {
            for pointer in [&observed.live].into_iter().chain(observed.trial.as_ref().map(|trial| &trial.previous)) {
                need(&key.namespace, pointer.content_name(), &pointer.values_hash);
            }
        }
        let parts =
            || self.store.entries.iter().filter_map(|(id, entry)| Some((id, entry.version, entry.chunks.as_ref()?)));
        let mut chunks = HashSet::new();
        for (root, _, listed) in parts().filter(|(id, ..)| needed.contains(id)) {
            let name = if root.kind == Kind::Content { content_name } else { secret_name };
            chunks.extend(listed.iter().map(|chunk| root.kind.id(&root.key.sibling(&name(chunk)))));
        }
        let is_ours = |id: &Id| !self.is_guest() || self.store.entries.get(id).is_some_and(|entry| entry.is_guests);
        let unneeded = parts().filter(|(id, ..)| is_ours(id) && !needed.contains(id) && !chunks.contains(id));
        unneeded.map(|(id, version, _)| (id.clone(), version)).collect()
    }
}
