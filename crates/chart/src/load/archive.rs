//! Reads a `.tgz` into memory. Nothing is written to disk, and no link is followed.

use std::io::{self, Read};
use std::sync::Arc;

use flate2::bufread::GzDecoder;

use super::{File, Quota, inside_chart};
use crate::limits::MAX_UNPACKED_BYTES;
use crate::{Error, Limit};

/// Inflating is fastest into a large buffer, and tar asks for 512 bytes at a time.
const BUFFER_BYTES: usize = 64 << 10;

pub(crate) fn read_archive(bytes: &[u8], quota: &mut Quota) -> Result<Vec<File>, Error> {
    // Headers and long names are not files, so the stream as a whole is capped too.
    let allowed = MAX_UNPACKED_BYTES.saturating_sub(quota.bytes);
    let mut stream = io::BufReader::with_capacity(BUFFER_BYTES, GzDecoder::new(bytes)).take(allowed);
    let before = quota.bytes;
    // The checksum comes after the last entry.
    let files = read_entries(&mut stream, quota)
        .and_then(|files| io::copy(&mut stream, &mut io::sink()).map(|_| files).map_err(Error::Archive));
    if stream.limit() == 0 {
        return Err(Limit::UnpackedSize.into());
    }
    quota.bytes = before + (allowed - stream.limit());
    files
}

fn read_entries(stream: impl Read, quota: &mut Quota) -> Result<Vec<File>, Error> {
    let mut archive = tar::Archive::new(stream);
    let mut files = Vec::new();
    for entry in archive.entries().map_err(Error::Archive)? {
        let mut entry = entry.map_err(Error::Archive)?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
        quota.admit(&path, entry.size())?;
        let kind = entry.header().entry_type();
        if kind.is_dir() || kind.is_pax_global_extensions() || path.ends_with('/') {
            continue;
        }
        let below_top = path.split_once('/').and_then(|(_, rest)| inside_chart(rest).ok());
        let name = below_top.ok_or(Error::Path { path, problem: "is not inside the chart's folder" })?;
        let mut data: Arc<[u8]> = std::iter::repeat_n(0, entry.size() as usize).collect();
        entry.read_exact(Arc::make_mut(&mut data)).map_err(Error::Archive)?;
        files.push(File::new(name, data));
    }
    Ok(files)
}
