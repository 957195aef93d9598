//! Loading a tree from a directory.

use std::fs::{self, DirEntry};
use std::io;
use std::path::Path;

use super::{Builder, Entry, MAX_FILE_BYTES, Tree, TreeError};

impl Tree {
    /// Loads everything below `root` except `.git`. Links are recorded, never followed.
    pub fn from_dir(root: &Path) -> Result<Self, TreeError> {
        Self::from_dir_where(root, |_| true)
    }

    /// As [`Tree::from_dir`], leaving out each file or directory whose path from the root `keep` refuses.
    pub fn from_dir_where(root: &Path, keep: impl Fn(&str) -> bool) -> Result<Self, TreeError> {
        let mut builder = Builder::default();
        let mut pending = vec![(root.to_owned(), String::new())];
        while let Some((dir, prefix)) = pending.pop() {
            for item in fs::read_dir(&dir).map_err(at(&dir))? {
                let item = item.map_err(at(&dir))?;
                let path = format!("{prefix}{}", item.file_name().to_string_lossy());
                if item.file_name() == ".git" || !keep(&path) {
                    continue;
                }
                if item.file_type().map_err(at(&item.path()))?.is_dir() {
                    pending.push((item.path(), path + "/"));
                } else if let Some(entry) = load(&item).map_err(at(&item.path()))? {
                    builder.insert(&path, entry)?;
                }
            }
        }
        Ok(builder.finish())
    }
}

/// Sockets, pipes and devices give `None`: reading one could block for ever.
fn load(item: &DirEntry) -> io::Result<Option<Entry>> {
    let metadata = item.metadata()?;
    Ok(if metadata.is_symlink() {
        Some(Entry::Link(fs::read_link(item.path())?.to_string_lossy().into_owned()))
    } else if !metadata.is_file() {
        None
    } else if metadata.len() > MAX_FILE_BYTES {
        Some(Entry::Oversized(metadata.len()))
    } else {
        Some(Entry::File(fs::read(item.path())?.into()))
    })
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> TreeError {
    move |cause| TreeError::Io { path: path.to_owned(), cause }
}
