//! Running the `moorline` binary as a user would.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sandbox::{Process, Scratch, Tools};
use serde_json::Value;

/// No command of a test should come near this; one that does is stuck.
const RUN_LIMIT: Duration = Duration::from_secs(600);

/// One invocation. It has an empty home of its own, and none of the developer's configuration.
pub struct Moorline(Command);

impl Moorline {
    /// With no cluster.
    pub fn offline() -> Self {
        Self::at(Path::new(env!("CARGO_BIN_EXE_moorline")))
    }

    /// Another build of moorline, with the cluster that `kubeconfig` leads to.
    pub fn other(program: &Path, kubeconfig: &Path) -> Self {
        Self::at(program).env("KUBECONFIG", kubeconfig)
    }

    fn at(program: &Path) -> Self {
        let mut command = Command::new(program);
        command.env_clear();
        Self(command)
    }

    /// With the cluster that `kubeconfig` leads to.
    pub fn on(kubeconfig: &Path) -> Self {
        Self::offline().env("KUBECONFIG", kubeconfig)
    }

    /// Adds an argument.
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.0.arg(argument);
        self
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.0.args(arguments);
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// Sets the working directory.
    pub fn current_dir(mut self, dir: impl AsRef<Path>) -> Self {
        self.0.current_dir(dir);
        self
    }

    /// Runs it to its end.
    pub async fn run(self) -> Result<Outcome> {
        let (command, _home) = self.prepare()?;
        let mut command = tokio::process::Command::from(command);
        let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
        let output = tokio::time::timeout(RUN_LIMIT, output).await.context("moorline did not finish")??;
        let (stdout, stderr) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
        Ok(Outcome { code: output.status.code(), stdout, stderr })
    }

    /// Leaves it running until the result is dropped.
    pub fn spawn(self) -> Result<Running> {
        let (command, home) = self.prepare()?;
        Ok(Running { process: Process::spawn(command, &home.path().join("moorline.log"))?, _home: home })
    }

    /// As [`Self::spawn`], with a log that outlasts it.
    pub fn spawn_logging_to(self, log: &Path) -> Result<Running> {
        let (command, home) = self.prepare()?;
        Ok(Running { process: Process::spawn(command, log)?, _home: home })
    }

    fn prepare(mut self) -> Result<(Command, Scratch)> {
        let home = Scratch::new()?;
        for (name, default) in [("HOME", home.path().into()), ("PATH", Tools::get()?.search_path())] {
            if !self.0.get_envs().any(|(set, _)| set == name) {
                self.0.env(name, default);
            }
        }
        Ok((self.0, home))
    }
}

/// How a run ended.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// The exit code, unless a signal ended it.
    pub code: Option<i32>,
    /// Its results.
    pub stdout: String,
    /// Its progress, warnings and errors.
    pub stderr: String,
}

impl Outcome {
    /// Requires exit code 0.
    pub fn success(self) -> Result<Self> {
        ensure!(self.code == Some(0), "expected success: {self}");
        Ok(self)
    }

    /// Requires an orderly failure: exit code 1 or 2, not a panic or a signal.
    pub fn failure(self) -> Result<Self> {
        ensure!(matches!(self.code, Some(1 | 2)), "expected a failure: {self}");
        Ok(self)
    }

    /// Its standard output as JSON.
    pub fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.stdout).with_context(|| format!("expected JSON: {self}"))
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "exit code {:?}\n--- stdout\n{}--- stderr\n{}", self.code, self.stdout, self.stderr)
    }
}

/// A long-running command, such as `moorline hub`. It dies with the test.
pub struct Running {
    process: Process,
    _home: Scratch,
}

impl std::ops::Deref for Running {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl std::ops::DerefMut for Running {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}

/// The test runner shows this only if the test fails, whether by a panic or by returning an error.
impl Drop for Running {
    fn drop(&mut self) {
        eprintln!("--- the end of moorline's log\n{}", self.process.log_tail());
    }
}
