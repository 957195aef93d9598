//! Gathers a chart's files from a folder, an archive or memory, within the limits.

mod archive;
mod directory;
mod ignore;

use std::sync::Arc;

pub(crate) use archive::read_archive;
pub(crate) use directory::read_directory;

use crate::limits::{MAX_FILE_BYTES, MAX_FILES, MAX_PATH_BYTES, MAX_UNPACKED_BYTES};
use crate::{Error, Limit};
use ignore::IgnoreRules;

/// One of a chart's files.
#[derive(Clone)]
pub(crate) struct File {
    /// The path from the chart's top, with `/` between its parts.
    pub(crate) name: String,
    pub(crate) data: Arc<[u8]>,
}

impl File {
    fn new(name: String, data: Arc<[u8]>) -> Self {
        Self { name, data: data.strip_prefix("\u{FEFF}".as_bytes()).map_or_else(|| Arc::clone(&data), Arc::from) }
    }
}

/// What a chart and its subcharts have used of the limits on loading.
#[derive(Default)]
pub(crate) struct Quota {
    files: usize,
    bytes: u64,
    pub(crate) subcharts: usize,
    pub(crate) yaml: yaml::Budget,
}

impl Quota {
    /// Counts a file before it is read.
    fn admit(&mut self, name: &str, size: u64) -> Result<(), Error> {
        if name.len() > MAX_PATH_BYTES {
            return Err(Error::Path { path: name.chars().take(80).collect(), problem: "starts too long a path" });
        }
        if size > MAX_FILE_BYTES {
            return Err(Error::FileTooLarge(name.into()));
        }
        self.files += 1;
        if self.files > MAX_FILES {
            return Err(Limit::Files.into());
        }
        self.add_bytes(size)
    }

    fn add_bytes(&mut self, size: u64) -> Result<(), Error> {
        self.bytes += size;
        if self.bytes > MAX_UNPACKED_BYTES { Err(Limit::UnpackedSize.into()) } else { Ok(()) }
    }
}

/// The files in a chart archive, by their paths below its top folder.
pub fn unpack(archive: &[u8]) -> Result<Vec<(String, Vec<u8>)>, Error> {
    let files = read_archive(archive, &mut Quota::default())?;
    Ok(files.into_iter().map(|file| (file.name, file.data.to_vec())).collect())
}

/// Treats files in memory as if they had been read from a folder.
pub(crate) fn read_memory(mut files: Vec<(String, impl AsRef<[u8]>)>, quota: &mut Quota) -> Result<Vec<File>, Error> {
    files.sort_by(|(a, _), (b, _)| a.split('/').cmp(b.split('/')));
    let rules = files.iter().find(|(name, _)| name == ignore::FILE).map(|(_, data)| data.as_ref());
    let rules = IgnoreRules::parse(rules.unwrap_or_default())?;
    let mut kept = Vec::new();
    for (name, data) in files {
        let (name, data) = (inside_chart(&name)?, data.as_ref());
        let in_ignored_folder = name.match_indices('/').any(|(at, _)| rules.ignores(&name[..at], true));
        if !in_ignored_folder && !rules.ignores(&name, false) {
            quota.admit(&name, data.len() as u64)?;
            kept.push(File::new(name, data.into()));
        }
    }
    Ok(kept)
}

/// A relative path in its shortest form, provided that it names something inside the chart.
fn inside_chart(path: &str) -> Result<String, Error> {
    let outside = || Error::Path { path: path.into(), problem: "is not inside the chart's folder" };
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop().ok_or_else(outside)?),
            _ => parts.push(part),
        }
    }
    let is_drive = |part: &&str| matches!(part.as_bytes(), [letter, b':'] if letter.is_ascii_alphabetic());
    if path.starts_with('/') || parts.first().is_none_or(is_drive) { Err(outside()) } else { Ok(parts.join("/")) }
}
