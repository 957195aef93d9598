//! Reads a chart's folder. Links are followed as long as they stay inside it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::ignore::{self, IgnoreRules};
use super::{File, Quota};
use crate::Error;

pub(crate) fn read_directory(path: &Path, quota: &mut Quota) -> Result<Vec<File>, Error> {
    let root = path.canonicalize().map_err(unreadable(path))?;
    // Checked first, so that a mistaken path is not read to its depths.
    if !root.join("Chart.yaml").exists() {
        return Err(Error::NotAChart);
    }
    let mut walk = Walk { root, rules: IgnoreRules::parse(b"")?, quota, files: Vec::new() };
    if walk.root.join(ignore::FILE).exists() {
        walk.visit(ignore::FILE.into())?;
        walk.rules = IgnoreRules::parse(&walk.files.pop().map(|file| file.data).unwrap_or_default())?;
    }
    walk.folder("")?;
    Ok(walk.files)
}

struct Walk<'a> {
    root: PathBuf,
    rules: IgnoreRules,
    quota: &'a mut Quota,
    files: Vec<File>,
}

impl Walk<'_> {
    fn folder(&mut self, prefix: &str) -> Result<(), Error> {
        let path = self.root.join(prefix);
        let list = || fs::read_dir(&path)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>();
        let mut names = list().map_err(unreadable(&path))?;
        names.sort();
        names.iter().try_for_each(|name| self.visit(format!("{prefix}{}", name.to_string_lossy())))
    }

    fn visit(&mut self, name: String) -> Result<(), Error> {
        let path = self.root.join(&name);
        let own = fs::symlink_metadata(&path).map_err(unreadable(&path))?;
        let is_link = own.is_symlink();
        if self.rules.ignores(&name, own.is_dir() || is_link && path.is_dir()) {
            return Ok(());
        }
        let target = if is_link { self.follow(&name, &path)? } else { own };
        if target.is_dir() {
            self.quota.admit(&name, 0)?;
            return self.folder(&format!("{name}/"));
        }
        if !target.is_file() {
            return Err(Error::Path { path: name, problem: "is neither a file nor a folder" });
        }
        self.quota.admit(&name, target.len())?;
        self.files.push(File::new(name, fs::read(&path).map_err(unreadable(&path))?.into()));
        Ok(())
    }

    fn follow(&self, name: &str, link: &Path) -> Result<fs::Metadata, Error> {
        let target = link.canonicalize().map_err(unreadable(link))?;
        let refuse = |problem| Err(Error::Path { path: name.into(), problem });
        if !target.starts_with(&self.root) {
            return refuse("is a link that leads out of the chart");
        }
        if link.ancestors().skip(1).any(|folder| folder.canonicalize().is_ok_and(|folder| folder == target)) {
            return refuse("is a link to a folder that contains it");
        }
        fs::metadata(target).map_err(unreadable(link))
    }
}

fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Read { path: path.into(), cause }
}
