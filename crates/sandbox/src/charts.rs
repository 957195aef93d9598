//! An HTTP chart repository.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::sync::Mutex;

use anyhow::Result;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

use crate::background::lock;
use crate::server::file_handler;
use crate::{ANY_PORT, Certificate, Scratch, Server};

/// Serves `index.yaml` and `charts/NAME-VERSION.tgz`.
pub struct ChartRepo {
    server: Server,
    /// Digests by chart and version.
    charts: Mutex<BTreeMap<String, BTreeMap<String, String>>>,
    scratch: Scratch,
}

impl ChartRepo {
    /// Starts an empty repository.
    pub fn start() -> Result<Self> {
        Self::start_with(None)
    }

    /// As [`ChartRepo::start`], over HTTPS if there is a certificate.
    pub fn start_with(certificate: Option<&Certificate>) -> Result<Self> {
        let scratch = Scratch::new()?;
        fs::create_dir(scratch.path().join("charts"))?;
        fs::write(scratch.path().join("index.yaml"), "apiVersion: v1\nentries: {}\n")?;
        let server = Server::start_at(ANY_PORT, certificate, file_handler(scratch.path().to_owned()))?;
        Ok(Self { server, charts: Mutex::default(), scratch })
    }

    /// The address for `helm.repo`.
    pub fn url(&self) -> &str {
        self.server.url()
    }

    /// Its server, to stop, protect or count requests on.
    pub fn server(&self) -> &Server {
        &self.server
    }

    /// Publishes a chart made by [`chart_archive`].
    pub fn add(&self, name: &str, version: &str, files: &[(&str, &str)]) -> Result<()> {
        self.add_archive(name, version, chart_archive(name, version, files)?)
    }

    /// Publishes a packaged chart, replacing any of that name and version.
    pub fn add_archive(&self, name: &str, version: &str, archive: impl AsRef<[u8]>) -> Result<()> {
        let dir = self.scratch.path();
        let mut charts = lock(&self.charts);
        fs::write(dir.join(format!("charts/{name}-{version}.tgz")), &archive)?;
        charts.entry(name.to_owned()).or_default().insert(version.to_owned(), hex::encode(Sha256::digest(archive)));

        let mut index = String::from("apiVersion: v1\nentries:\n");
        for (name, versions) in charts.iter() {
            writeln!(index, "  {name}:")?;
            for (version, digest) in versions {
                writeln!(index, "  - apiVersion: v2\n    digest: '{digest}'\n    name: {name}")?;
                writeln!(index, "    urls:\n    - charts/{name}-{version}.tgz\n    version: '{version}'")?;
            }
        }
        fs::write(dir.join("index.new"), index)?;
        Ok(fs::rename(dir.join("index.new"), dir.join("index.yaml"))?)
    }
}

/// Packages files as a chart, with a minimal `Chart.yaml` unless they include one.
pub fn chart_archive(name: &str, version: &str, files: &[(&str, &str)]) -> Result<Vec<u8>> {
    let metadata = format!("apiVersion: v2\nname: {name}\nversion: '{version}'\n");
    let files: BTreeMap<_, _> = [("Chart.yaml", metadata.as_str())].into_iter().chain(files.iter().copied()).collect();
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, format!("{name}/{path}"), content.as_bytes())?;
    }
    Ok(archive.into_inner()?.finish()?)
}
