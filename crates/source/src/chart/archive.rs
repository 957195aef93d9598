//! Unpacking a chart's archive in memory.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;
use tar::EntryType;

use crate::error::{Error, ErrorKind, Result};
use crate::tree::Builder;
use crate::{Entry, MAX_FILE_BYTES, Tree, TreeError};

pub(super) const MAX_ARCHIVE_BYTES: u64 = 64 << 20;
const MAX_UNPACKED_BYTES: u64 = 256 << 20;

pub(super) fn is_gzip(archive: &[u8]) -> bool {
    archive.starts_with(&[0x1f, 0x8b])
}

/// Unpacks a tar archive, gzipped or not.
pub(super) fn unpack(archive: &[u8]) -> Result<Tree> {
    let stream: Box<dyn Read> =
        if is_gzip(archive) { Box::new(MultiGzDecoder::new(archive)) } else { Box::new(archive) };
    let mut stream = stream.take(MAX_UNPACKED_BYTES);
    let tree = read_tar(&mut stream);
    if stream.limit() == 0 {
        return Err(ErrorKind::TooLarge.because(format_args!("it unpacks to over {} MiB", MAX_UNPACKED_BYTES >> 20)));
    }
    match tree? {
        tree if tree.is_empty() => Err(ErrorKind::Invalid.because("the archive is empty")),
        tree => Ok(tree),
    }
}

/// The library's message is left out: it quotes whatever bytes it took for a file's name.
fn malformed(_: io::Error) -> Error {
    ErrorKind::Invalid.because("the download is not a whole .tgz or .tar archive")
}

fn read_tar(stream: impl Read) -> Result<Tree> {
    let mut tree = Builder::default();
    for entry in tar::Archive::new(stream).entries().map_err(malformed)? {
        let mut entry = entry.map_err(malformed)?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let target = String::from_utf8_lossy(&entry.link_name_bytes().unwrap_or_default()).into_owned();
        let content = match entry.header().entry_type() {
            EntryType::Regular if path.ends_with('/') => continue,
            EntryType::Regular if entry.size() > MAX_FILE_BYTES => {
                return Err(TreeError::FileTooLarge { path, size: entry.size() }.into());
            }
            EntryType::Regular => {
                let mut content = vec![0; entry.size() as usize];
                entry.read_exact(&mut content).map_err(malformed)?;
                Entry::File(content.into())
            }
            EntryType::Symlink => Entry::Link(target),
            // A hard link's target is given from the archive's root.
            EntryType::Link => tree.get(&target).cloned().ok_or(TreeError::NotFound(target))?,
            _ => continue,
        };
        tree.insert(&path, content)?;
    }
    Ok(tree.finish())
}

/// The chart in an unpacked archive, which usually wraps it in one directory.
pub(super) fn chart_root(tree: Tree) -> Result<Tree> {
    if tree.is_file("Chart.yaml") {
        return Ok(tree);
    }
    let charts: Vec<_> =
        tree.children("")?.into_iter().filter(|dir| tree.is_file(&format!("{dir}/Chart.yaml"))).collect();
    match charts.as_slice() {
        [dir] => Ok(tree.subtree(dir)?),
        _ => Ok(tree),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tar_of(name: &str, size: u64, content: &[u8]) -> Vec<u8> {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(size);
        header.set_cksum();
        let mut archive = tar::Builder::new(Vec::new());
        archive.append(&header, content).unwrap();
        archive.into_inner().unwrap()
    }

    #[test]
    fn a_plain_tar_gives_the_chart_inside_it() {
        let tree = chart_root(unpack(&tar_of("./app/Chart.yaml", 1, b"x")).unwrap()).unwrap();
        assert_eq!(tree.read("Chart.yaml").unwrap(), "x");
    }

    #[test]
    fn bad_archives_are_refused() {
        let whole = sandbox::chart_archive("app", "1.0.0", &[]).unwrap();
        for (archive, kind) in [
            (tar_of("../outside", 1, b"x"), ErrorKind::Invalid),
            (tar_of("app/huge", MAX_FILE_BYTES + 1, b""), ErrorKind::TooLarge),
            (tar_of("app/short", 100_000, b"x"), ErrorKind::Invalid),
            (whole[..whole.len() / 2].to_vec(), ErrorKind::Invalid),
            (b"<html>Sign in</html>".to_vec(), ErrorKind::Invalid),
            (Vec::new(), ErrorKind::Invalid),
        ] {
            assert_eq!(unpack(&archive).unwrap_err().kind(), kind);
        }
    }
}
