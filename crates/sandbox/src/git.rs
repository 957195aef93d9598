//! Throwaway git repositories.

use std::fs;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::{Request, Response};

use crate::harness::find_program;
use crate::{ANY_PORT, Certificate, Scratch, Server, reply};

const URL_PATH: &str = "/repo.git";

/// A repository in a directory called `repo`, on the branch `master`, removed when dropped.
pub struct GitRepo {
    path: PathBuf,
    _scratch: Scratch,
}

impl GitRepo {
    /// Makes one with no commits.
    pub fn new() -> Result<Self> {
        let scratch = Scratch::new()?;
        let repo = Self { path: scratch.path().join("repo"), _scratch: scratch };
        fs::create_dir(&repo.path)?;
        repo.git(&["init", "--quiet", "--template=", "--initial-branch=master"])?;
        Ok(repo)
    }

    /// Its work tree.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes a file, making its directories.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let file = self.path.join(path);
        fs::create_dir_all(file.parent().context("a file needs a name")?)?;
        Ok(fs::write(file, content)?)
    }

    /// Removes a file or a directory.
    pub fn remove(&self, path: &str) -> Result<()> {
        let target = self.path.join(path);
        if target.is_dir() { fs::remove_dir_all(target) } else { fs::remove_file(target) }.context(path.to_owned())
    }

    /// Copies a file, or a directory's content, to `to` in the work tree.
    pub fn copy(&self, from: impl AsRef<Path>, to: &str) -> Result<()> {
        let from = from.as_ref();
        if !from.is_dir() {
            return self.write(to, fs::read(from).with_context(|| from.display().to_string())?);
        }
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            self.copy(entry.path(), &Path::new(to).join(entry.file_name()).to_string_lossy())?;
        }
        Ok(())
    }

    /// Commits the whole work tree and gives the commit's id.
    pub fn commit(&self, message: &str) -> Result<String> {
        self.git(&["add", "--all"])?;
        self.git(&["commit", "--quiet", "--allow-empty", "--message", message])?;
        self.git(&["rev-parse", "HEAD"])
    }

    /// Writes files and commits.
    pub fn commit_files(&self, files: &[(&str, &str)]) -> Result<String> {
        files.iter().try_for_each(|(path, content)| self.write(path, content))?;
        self.commit("Change files")
    }

    /// Runs git in the work tree and gives its trimmed output.
    pub fn git(&self, arguments: &[&str]) -> Result<String> {
        let identity = ["-c", "user.name=sandbox", "-c", "user.email=sandbox@localhost"];
        let output = git(&self.path).args(identity).args(arguments).output().context("starting git")?;
        ensure!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?.trim_end().to_owned())
    }

    /// Serves it through `git http-backend`. The server's URL is the one to clone.
    pub fn serve(&self) -> Result<Server> {
        Ok(Server::start(self.handler())?.under(URL_PATH))
    }

    /// As [`GitRepo::serve`], over HTTPS.
    pub fn serve_tls(&self, certificate: &Certificate) -> Result<Server> {
        Ok(Server::start_at(ANY_PORT, Some(certificate), self.handler())?.under(URL_PATH))
    }

    /// Answers requests below `/repo.git`, for a server that does more than that.
    pub fn handler(&self) -> impl Fn(Request<Bytes>) -> Response<Bytes> + use<> {
        let path = self.path.clone();
        move |request| http_backend(&path, &request).unwrap_or_else(|error| reply(500, format!("{error:#}")))
    }
}

/// Git with none of the user's configuration, and none of the variables that a git hook would hand down.
fn git(dir: &Path) -> Command {
    // Given a bare name and a PATH of its own, a command is started by a fork, which is slow in a large process.
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| find_program("git").unwrap_or_else(|| "git".into()));
    let mut git = Command::new(&*PROGRAM);
    git.current_dir(dir)
        .env_clear()
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .envs(std::env::var_os("PATH").map(|p| ("PATH", p)));
    git
}

fn http_backend(repo: &Path, request: &Request<Bytes>) -> Result<Response<Bytes>> {
    let Some(rest) = request.uri().path().strip_prefix(URL_PATH) else { return Ok(reply(404, "not found\n")) };
    let mut body = tempfile::tempfile()?;
    body.write_all(request.body())?;
    body.rewind()?;

    let mut backend = git(repo);
    backend.arg("http-backend").stdin(body).env("GIT_PROJECT_ROOT", repo).env("GIT_HTTP_EXPORT_ALL", "1");
    backend.env("PATH_INFO", format!("/.git{rest}")).env("REQUEST_METHOD", request.method().as_str());
    backend.env("QUERY_STRING", request.uri().query().unwrap_or_default());
    for (header, variable) in [
        ("content-type", "CONTENT_TYPE"),
        ("content-encoding", "HTTP_CONTENT_ENCODING"),
        ("git-protocol", "GIT_PROTOCOL"),
    ] {
        if let Some(value) = request.headers().get(header) {
            backend.env(variable, value.to_str()?);
        }
    }
    parse_cgi(backend.output()?.stdout.into())
}

fn parse_cgi(mut output: Bytes) -> Result<Response<Bytes>> {
    let blank =
        output.windows(4).position(|window| window == b"\r\n\r\n").context("git http-backend sent no headers")?;
    let head = output.split_to(blank + 4);
    let mut response = Response::builder();
    for (name, value) in str::from_utf8(&head)?.lines().filter_map(|line| line.split_once(": ")) {
        response = match name {
            "Status" => response.status(value.get(..3).unwrap_or(value)),
            _ => response.header(name, value),
        };
    }
    Ok(response.body(output)?)
}
