//! Memory for work that many threads would repeat.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crate::Problem;

type Slot<V> = Arc<OnceLock<Result<Arc<V>, Problem>>>;

/// Results that are worked out once, however many threads ask at the same time. A failure that may pass is forgotten.
pub(crate) struct Cache<K, V>(Mutex<BTreeMap<K, Slot<V>>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Ord + Clone, V> Cache<K, V> {
    pub(crate) fn get(&self, key: &K, make: impl FnOnce() -> Result<V, Problem>) -> Result<Arc<V>, Problem> {
        let slots = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = slots().entry(key.clone()).or_default().clone();
        let result = slot.get_or_init(|| make().map(Arc::new)).clone();
        if result.as_ref().is_err_and(Problem::is_transient) {
            slots().remove(key);
        }
        result
    }
}
