//! Starting and stopping a sandbox, and ways in to it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use tokio::process::Command;
use tokio::sync::{OnceCell, Semaphore};

use crate::api::Api;
use crate::background::{self, lock};
use crate::plane::{AUDIT_LOG, Plane, SYSTEM_USER};
use crate::real::Namespaces;
use crate::user::read_audit_log;
use crate::{Node, Process, Proxy, Request, User, eventually_within, unique};

pub(crate) const START_LIMIT: Duration = Duration::from_secs(240);

/// A real control plane with one simulated node. Everything stops when it is dropped or this process ends.
pub struct Sandbox {
    // Dropped in this order: the range is given up, and the directory removed, once nothing uses them.
    /// The API server and the controllers.
    kubernetes: Mutex<Vec<Process>>,
    etcd: Mutex<Process>,
    node: Node,
    pub(crate) api: Api,
    admin: User,
    plane: Plane,
}

impl Sandbox {
    /// The sandbox that all tests of this process share. Keep to a [`Sandbox::namespace`] of your own.
    pub async fn shared() -> Result<&'static Self> {
        static SHARED: OnceCell<Result<Sandbox>> = OnceCell::const_new();
        let shared = SHARED.get_or_init(|| background::run(Self::start())).await;
        shared.as_ref().map_err(|error| anyhow!("starting the shared sandbox: {error:#}"))
    }

    /// A second shared sandbox, for tests that need a whole cluster. Each waits for its turn, and finds what the last
    /// one left.
    pub async fn exclusive() -> Result<tokio::sync::MutexGuard<'static, Self>> {
        static EXCLUSIVE: OnceCell<Result<tokio::sync::Mutex<Sandbox>>> = OnceCell::const_new();
        let exclusive = EXCLUSIVE.get_or_init(|| background::run(async { Ok(Self::start().await?.into()) })).await;
        Ok(exclusive.as_ref().map_err(|error| anyhow!("starting the exclusive sandbox: {error:#}"))?.lock().await)
    }

    /// Starts a private sandbox.
    pub async fn start() -> Result<Self> {
        Self::start_in(None).await
    }

    /// In the namespaces of a real node, the simulated one does not join.
    pub(crate) async fn start_in(namespaces: Option<Arc<Namespaces>>) -> Result<Self> {
        // Starting is the expensive part; many at once would make each miss its deadline.
        static STARTING: Semaphore = Semaphore::const_new(2);
        let _turn = STARTING.acquire().await?;

        let is_simulated = namespaces.is_none();
        let (plane, kubelet) = Plane::claim(namespaces)?;
        let system = User::create(SYSTEM_USER, &plane.url(), &plane.ca, plane.dir())?;
        let api = Api::new(&plane.url(), &plane.ca, &system)?;
        let mut sandbox = Self {
            kubernetes: Mutex::default(),
            etcd: Mutex::new(plane.etcd()?),
            node: Node::new(kubelet, &plane.ca.issue(&[&plane.address.to_string()])?)?,
            admin: User::create("admin", &plane.url(), &plane.ca, plane.dir())?,
            api,
            plane,
        };
        sandbox.start_api_server().await?;
        if is_simulated {
            sandbox.node.join(sandbox.api.clone(), system).await?;
        }
        sandbox.wait_for_namespace("default").await?;
        Ok(sandbox)
    }

    /// Kills the API server, and the controllers with it. The data stays.
    pub async fn stop_api_server(&self) -> Result<()> {
        let running = std::mem::take(&mut *lock(&self.kubernetes));
        Ok(tokio::task::spawn_blocking(move || drop(running)).await?)
    }

    pub fn freeze_api_server(&self) -> Result<crate::Frozen> {
        lock(&self.kubernetes).first().context("the API server is not running")?.freeze()
    }

    pub fn freeze_etcd(&self) -> Result<crate::Frozen> {
        lock(&self.etcd).freeze()
    }

    /// Starts the API server at its old address, and waits until it is ready.
    pub async fn start_api_server(&self) -> Result<()> {
        self.start_api_server_with("").await
    }

    /// As [`Self::start_api_server`], with more flags.
    pub async fn start_api_server_with(&self, flags: &str) -> Result<()> {
        ensure!(lock(&self.kubernetes).is_empty(), "the API server is already running");
        lock(&self.kubernetes).push(self.plane.api_server(flags)?);
        self.wait_for("/readyz").await?;
        // New controllers work at once, where old ones would sit out their back-off.
        lock(&self.kubernetes).extend(self.plane.controllers()?);
        Ok(())
    }

    /// Stops the API server and starts it again.
    pub async fn restart_api_server(&self) -> Result<()> {
        self.stop_api_server().await?;
        self.start_api_server().await
    }

    /// Copies etcd's data, for [`Self::restore_backup`]. The control plane is away meanwhile.
    pub async fn back_up(&self) -> Result<()> {
        self.copy_data("etcd", "backup").await
    }

    /// Takes the whole cluster back to the last [`Self::back_up`], resource versions included.
    pub async fn restore_backup(&self) -> Result<()> {
        self.copy_data("backup", "etcd").await
    }

    async fn copy_data(&self, from: &str, to: &str) -> Result<()> {
        self.stop_api_server().await?;
        lock(&self.etcd).kill();
        if self.dir().join(to).exists() {
            std::fs::remove_dir_all(self.dir().join(to))?;
        }
        ensure!(
            Command::new("cp").args(["-a", from, to]).current_dir(self.dir()).status().await?.success(),
            "no {from}"
        );
        *lock(&self.etcd) = self.plane.etcd()?;
        self.start_api_server().await
    }

    /// Waits until `path` can be read, giving up at once if a program of the control plane has exited.
    async fn wait_for(&self, path: &str) -> Result<()> {
        let what = format!("{path} can be read");
        let outcome = eventually_within(START_LIMIT, &what, || async {
            match self.last_words() {
                Some(log) => Ok(Err(anyhow!("a program of the control plane exited:\n{log}"))),
                None => self.api.find(path).await?.map(|_| Ok(())).context("not found"),
            }
        });
        outcome.await?
    }

    fn last_words(&self) -> Option<String> {
        let (mut etcd, mut kubernetes) = (lock(&self.etcd), lock(&self.kubernetes));
        let mut all = std::iter::once(&mut *etcd).chain(kubernetes.iter_mut());
        all.find_map(|process| process.has_exited().then(|| process.log_tail()))
    }

    /// Pods are refused until their namespace has its default account.
    async fn wait_for_namespace(&self, name: &str) -> Result<()> {
        self.wait_for(&format!("/api/v1/namespaces/{name}/serviceaccounts/default")).await
    }

    /// Creates a namespace whose name starts with `prefix`.
    pub async fn namespace(&self, prefix: &str) -> Result<String> {
        let name = unique(prefix);
        self.api.create("/api/v1/namespaces", &serde_json::json!({"metadata": {"name": name}})).await?;
        self.wait_for_namespace(&name).await?;
        Ok(name)
    }

    /// The simulated node. It has no pods in a [`RealSandbox`](crate::RealSandbox).
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// Where the API server listens.
    pub fn address(&self) -> std::net::SocketAddr {
        self.plane.api_address()
    }

    /// The directory with its state and each program's log.
    pub fn dir(&self) -> &Path {
        self.plane.dir()
    }

    /// The kubeconfig of the user `admin`.
    pub fn kubeconfig(&self) -> &Path {
        self.admin.kubeconfig()
    }

    /// The client configuration of the user `admin`.
    pub async fn config(&self) -> Result<kube::Config> {
        self.admin.config().await
    }

    /// A new client for the user `admin`, which works for as long as the current runtime does.
    pub async fn client(&self) -> Result<kube::Client> {
        self.admin.client().await
    }

    /// Makes another administrator, whose name starts with `prefix`.
    pub async fn user(&self, prefix: &str) -> Result<User> {
        User::create(&unique(prefix), &self.plane.url(), &self.plane.ca, self.dir())
    }

    /// Starts a fault proxy in front of the API server.
    pub async fn proxy(&self) -> Result<Proxy> {
        Proxy::start(&self.plane)
    }

    /// The audit log: every answered request but those of the control plane and of the sandbox's own helpers.
    pub async fn requests(&self) -> Result<Vec<Request>> {
        self.requests_since(0).await
    }

    /// The file that the API server writes its audit log to.
    pub fn audit_log(&self) -> PathBuf {
        self.dir().join(AUDIT_LOG)
    }

    /// Marks this moment in the audit log.
    pub fn audit_mark(&self) -> Result<u64> {
        Ok(std::fs::metadata(self.audit_log())?.len())
    }

    /// As [`Self::requests`], since an [`audit_mark`](Self::audit_mark).
    pub async fn requests_since(&self, mark: u64) -> Result<Vec<Request>> {
        read_audit_log(&self.audit_log(), mark, None).await
    }

    /// kubectl, aimed at this sandbox.
    pub fn kubectl(&self) -> Command {
        self.command("kubectl")
    }

    /// Helm 4, aimed at this sandbox.
    pub fn helm(&self) -> Command {
        self.command("helm")
    }

    /// Helm 3, aimed at this sandbox.
    pub fn helm3(&self) -> Command {
        self.command("helm3")
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.plane.tools.path(program));
        command.env_clear().env("KUBECONFIG", self.kubeconfig()).env("HOME", self.dir());
        command.env("PATH", self.plane.tools.search_path()).env("GOGC", "400").kill_on_drop(true);
        command
    }
}
