//! The cache on disk, shared safely between processes.
//!
//! A slot's name is a digest of the address and of the credentials, so what one set of credentials fetched cannot be
//! found with another.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::hash::{Hash, Hasher};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

use crate::error::{Error, Result, off_thread};

const FORMAT: &str = "sources-v1";
const KEEP_UNUSED: Duration = Duration::from_hours(14 * 24);
const SWEEP_EVERY: Duration = Duration::from_hours(24);

pub(crate) struct Cache {
    root: PathBuf,
}

/// A directory in the cache, locked for as long as this lives.
pub(crate) struct Slot {
    dir: PathBuf,
    _lock: File,
}

impl Slot {
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    pub(crate) fn clear(&self) -> Result<()> {
        fs::remove_dir_all(&self.dir)?;
        Ok(fs::create_dir(&self.dir)?)
    }
}

impl Cache {
    pub(crate) fn new(dir: &Path) -> Self {
        // Git is run from other directories.
        Self { root: std::path::absolute(dir).unwrap_or_else(|_| dir.to_owned()).join(FORMAT) }
    }

    /// Waits until nobody else holds the slot for `key`.
    pub(crate) async fn slot(&self, key: impl Hash) -> Result<Slot> {
        let dir = self.root.join(fingerprint(key));
        self.open(dir).await.map_err(|error| error.about(format_args!("the cache in {}", self.root.display())))
    }

    async fn open(&self, dir: PathBuf) -> Result<Slot> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.root)?;
        let root = self.root.clone();
        if let Err(error) = off_thread(move || sweep(&root).map_err(Error::from)).await {
            tracing::warn!(%error, "could not remove unused sources from the cache");
        }
        loop {
            if let Some(lock) = try_lock(&dir.with_extension("lock"))? {
                lock.set_modified(SystemTime::now())?;
                fs::create_dir_all(&dir)?;
                return Ok(Slot { dir, _lock: lock });
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

fn try_lock(path: &Path) -> io::Result<Option<File>> {
    let file = File::options().create(true).append(true).open(path)?;
    match file.try_lock() {
        // A sweep may have removed the file between our opening and locking it.
        Ok(()) => Ok((file.metadata()?.nlink() > 0).then_some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn age(path: &Path) -> Option<Duration> {
    Some(fs::metadata(path).ok()?.modified().ok()?.elapsed().unwrap_or_default())
}

/// Removes the slots that nobody has used for a long time.
fn sweep(root: &Path) -> io::Result<()> {
    let marker = root.join("swept");
    if age(&marker).is_some_and(|age| age < SWEEP_EVERY) {
        return Ok(());
    }
    File::create(marker)?.set_modified(SystemTime::now())?;
    for entry in fs::read_dir(root)? {
        let dir = entry?.path();
        let lock = dir.with_extension("lock");
        if dir.is_dir()
            && age(&lock).is_some_and(|age| age > KEEP_UNUSED)
            && let Some(_held) = try_lock(&lock)?
        {
            fs::remove_dir_all(dir)?;
            fs::remove_file(lock)?;
        }
    }
    Ok(())
}

/// A collision-resistant name for a value. Another build may name it differently, which costs only a new fetch.
pub(crate) fn fingerprint(value: impl Hash) -> String {
    struct Sink(Sha256);
    impl Hasher for Sink {
        fn write(&mut self, bytes: &[u8]) {
            self.0.update(bytes);
        }

        fn finish(&self) -> u64 {
            self.0.clone().finalize().iter().take(8).fold(0, |sum, byte| sum << 8 | u64::from(*byte))
        }
    }
    let mut sink = Sink(Sha256::new());
    value.hash(&mut sink);
    hex::encode(sink.0.finalize())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_sweep_takes_only_what_is_old_and_not_held() {
        let dir = tempfile::tempdir().unwrap();
        let cache = Cache::new(dir.path());
        let held = cache.slot("held").await.unwrap();
        let (old, recent) = (cache.slot("old").await.unwrap().dir, cache.slot("recent").await.unwrap().dir);
        for file in [held.dir.with_extension("lock"), old.with_extension("lock"), cache.root.join("swept")] {
            File::open(file).unwrap().set_modified(SystemTime::now() - 2 * KEEP_UNUSED).unwrap();
        }
        cache.slot("another").await.unwrap();
        assert_eq!([&held.dir, &old, &recent].map(|dir| dir.exists()), [true, false, true]);
    }
}
