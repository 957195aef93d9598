//! Finding objects in the index, and telling their versions apart.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};

use api::ObjectMeta;
pub(crate) use api::{Id, Key, Kind};
use weak_table::WeakHashSet;

/// An object's key, for keeping. A large fleet has the same few names and namespaces many times over, and shares them.
pub(crate) fn interned_key(metadata: &ObjectMeta) -> Key {
    static IN_USE: LazyLock<Mutex<WeakHashSet<Weak<str>>>> = LazyLock::new(Mutex::default);
    let mut in_use = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
    let [namespace, name] = [&metadata.namespace, &metadata.name].map(|text| {
        let text = text.as_deref().unwrap_or_default();
        in_use.get(text).unwrap_or_else(|| {
            let new = Arc::<str>::from(text);
            in_use.insert(new.clone());
            new
        })
    });
    Key { namespace, name }
}

/// The entries of one namespace, without a look at the others.
pub(crate) fn within<'a, V>(map: &'a BTreeMap<Key, V>, namespace: &'a str) -> impl Iterator<Item = (&'a Key, &'a V)> {
    map.range(Key::new(namespace, "")..).take_while(move |(key, _)| *key.namespace == *namespace)
}

/// An object's resourceVersion, which grows with every write to its kind.
pub(crate) fn version(metadata: &ObjectMeta) -> u64 {
    metadata.resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or_default()
}
