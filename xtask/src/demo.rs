//! `cargo xtask demo`: from a commit to a cluster, through the upgrade that Helm 4 and Fleet cannot make.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result, ensure};
use sandbox::{Ca, GitRepo, Process, Run, Sandbox, Server, Tools, eventually};
use serde_json::{Value, json};

const HEADING: Style = Style::new().bold();
const FAINT: Style = Style::new().dimmed();
const GOOD: Style = AnsiColor::Green.on_default();
const PROMPT: Style = AnsiColor::Cyan.on_default();

const NAME: &str = "harbour";
const CRD: &str = "peers.balancer.example.com";
const CA: &str = "/spec/conversion/webhook/clientConfig/caBundle";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Leave the cluster and the hub up until Ctrl-C, and print the kubeconfig and the dashboard's address
    #[arg(long)]
    keep: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    // With the whole workspace's features, so that what was built for this program is not built again.
    let built = crate::cargo::command().args(["build", "--workspace", "--bin", "moorline"]).status()?;
    ensure!(built.success(), "the build failed");
    let binary = std::env::current_exe()?.with_file_name("moorline");
    tokio::runtime::Runtime::new()?.block_on(async {
        let demo = Demo::start(binary).await?;
        demo.play().await.with_context(|| format!("the demo failed. The hub's log ends:\n{}", demo.hub.log_tail()))?;
        if args.keep {
            return demo.stay_up().await;
        }
        say("\nRun `cargo xtask demo --keep` to look around in the cluster yourself.");
        Ok(())
    })
}

struct Demo {
    hub: Process,
    sandbox: Sandbox,
    binary: PathBuf,
    repo: GitRepo,
    git: Server,
}

impl Demo {
    async fn start(binary: PathBuf) -> Result<Self> {
        heading("1. Start a cluster and a hub");
        say("   etcd, the API server, the controller manager and the scheduler are real.");
        say("   The node is simulated: pods get true status, but no container runs.");
        let started = Instant::now();
        let sandbox = Sandbox::start().await?;
        done("the control plane is up", started);

        prompt("moorline hub &");
        let started = Instant::now();
        let mut command = Command::new(&binary);
        command.arg("hub").env("KUBECONFIG", sandbox.kubeconfig()).env("MOORLINE_CACHE", sandbox.dir().join("cache"));
        command.env("PATH", Tools::get()?.search_path()).env("NO_PROXY", "127.0.0.1");
        let hub = Process::spawn(command, &sandbox.dir().join("hub.log"))?;
        let serving = eventually("the hub serves its own cluster", || async {
            let cluster = sandbox.get("clusters.fleet.cattle.io", "fleet-local", "local").await?;
            cluster["status"]["agent"]["lastSeen"].as_str().map(drop).context("it has not been seen")
        });
        serving.await.with_context(|| hub.log_tail())?;
        done("the hub has installed its CRDs and serves the cluster", started);
        let repo = GitRepo::new()?;
        Ok(Self { hub, sandbox, binary, git: repo.serve()?, repo })
    }

    async fn play(&self) -> Result<()> {
        self.deploy().await?;
        let injected = self.inject().await?;
        self.upgrade().await?;

        heading("5. The CA is intact");
        let crd = self.crd().await?;
        // The generation rises with any change to the spec, even one that is undone again.
        let untouched = crd["metadata"]["generation"] == injected["metadata"]["generation"];
        ensure!(untouched && crd.pointer(CA) == injected.pointer(CA), "the CA was overwritten");
        say(format_args!(
            "   {GOOD}✓{GOOD:#} caBundle is still {}, and was never written in between",
            fingerprint(&crd)
        ));
        self.moorline(&["status"]).await?;
        prompt("helm history balancer -n balancer");
        show(&self.sandbox.helm().args(["history", "balancer", "-n", "balancer"]).run().await?);
        Ok(())
    }

    async fn deploy(&self) -> Result<()> {
        heading("2. Deploy a git repository");
        say("   examples/harbour has two bundles: a chart with a CRD, and plain YAML that depends on it.");
        self.repo.copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples").join(NAME), ".")?;
        let commit = self.repo.commit("Add the balancer and the web site")?;
        let manifest = json!({
            "apiVersion": "fleet.cattle.io/v1alpha1",
            "kind": "GitRepo",
            "metadata": { "namespace": "fleet-local", "name": NAME },
            "spec": { "repo": self.git.url(), "pollingInterval": "1s" },
        });
        prompt("kubectl apply -f gitrepo.yaml");
        let started = Instant::now();
        show(&self.sandbox.kubectl().args(["apply", "-f", "-"]).run_with(&manifest.to_string()).await?);
        self.converge(&commit, started).await?;
        self.kubectl(&["get", "bundles", "-n", "fleet-local"]).await?;
        self.kubectl(&["get", "deployments", "-A"]).await
    }

    async fn inject(&self) -> Result<Value> {
        heading("3. A controller replaces the CRD's CA");
        say("   The chart ships a placeholder, as MetalLB 0.14 does. The demo plays its controller.");
        ensure!(self.crd().await?.pointer(CA).is_none(), "the placeholder was written");
        self.sandbox.inject_ca("CustomResourceDefinition", CRD, "balancer-controller", Ca::new()?.pem()).await?;
        let injected = self.crd().await?;
        say(format_args!("   caBundle: none (the placeholder was left out) → {} (real)", fingerprint(&injected)));
        say("   From here Helm 4 fails every upgrade with a conflict, and forcing it puts the placeholder back.");
        Ok(injected)
    }

    async fn upgrade(&self) -> Result<()> {
        heading("4. Push a second commit");
        let file = "balancer/fleet.yaml";
        let text = std::fs::read_to_string(self.repo.path().join(file))?.replace("logLevel: info", "logLevel: debug");
        let commit = self.repo.commit_files(&[(file, &text)])?;
        let started = Instant::now();
        prompt(&format!("git show {file}"));
        let diff = self.repo.git(&["show", "--format=", "--unified=0"])?;
        diff.lines().filter(|line| line.starts_with("- ") || line.starts_with("+ ")).for_each(show);
        self.converge(&commit, started).await?;
        let controller = self.sandbox.get("Deployment", "balancer", "balancer-controller").await?;
        let argument = controller["spec"]["template"]["spec"]["containers"][0]["args"][0].as_str().unwrap_or_default();
        ensure!(argument == "--log-level=debug", "the controller runs with {argument}");
        say(format_args!("   {GOOD}✓{GOOD:#} the controller runs with {argument}"));
        Ok(())
    }

    async fn converge(&self, commit: &str, started: Instant) -> Result<()> {
        eventually("the GitRepo is ready", || async {
            let status = self.sandbox.get("gitrepos.fleet.cattle.io", "fleet-local", NAME).await?["status"].take();
            ensure!(status["commit"] == commit && status["summary"]["ready"] == 2, "{}", status["display"]);
            Ok(())
        })
        .await?;
        done(&format!("both bundles are Ready at commit {commit:.7}"), started);
        Ok(())
    }

    async fn stay_up(&self) -> Result<()> {
        heading("The cluster and the hub stay up until Ctrl-C. In another terminal:");
        let folder = |program: &Path| program.parent().unwrap_or(program).display().to_string();
        say(format_args!("   export KUBECONFIG='{}'", self.sandbox.kubeconfig().display()));
        let tools = ["kubectl", "helm"].map(|tool| Tools::get().map(|tools| folder(&tools.path(tool))));
        say(format_args!(
            "   export PATH='{}:{}':\"$PATH\"",
            folder(&self.binary),
            tools.into_iter().collect::<Result<Vec<_>>>()?.join(":")
        ));
        say(format_args!("   cd '{}'   # what you commit here is deployed", self.repo.path().display()));

        let mut command = Command::new(&self.binary);
        command.args(["ui", "--listen", "127.0.0.1:0"]).env("KUBECONFIG", self.sandbox.kubeconfig());
        let ui = Process::spawn(command, &self.sandbox.dir().join("ui.log"))?;
        let address = eventually("the dashboard is served", || async {
            ui.log().lines().find(|line| line.starts_with("http://")).map(String::from).context(ui.log_tail())
        });
        heading(&format!("The dashboard is at {}", address.await?));
        Ok(tokio::signal::ctrl_c().await?)
    }

    async fn crd(&self) -> Result<Value> {
        self.sandbox.get("CustomResourceDefinition", "", CRD).await
    }

    async fn kubectl(&self, arguments: &[&str]) -> Result<()> {
        prompt(&format!("kubectl {}", arguments.join(" ")));
        self.sandbox.kubectl().args(arguments).run().await.map(|output| show(&output))
    }

    async fn moorline(&self, arguments: &[&str]) -> Result<()> {
        prompt(&format!("moorline {}", arguments.join(" ")));
        let mut command = tokio::process::Command::new(&self.binary);
        command.args(arguments).env("KUBECONFIG", self.sandbox.kubeconfig()).run().await.map(|output| show(&output))
    }
}

/// Enough of a digest to tell one certificate from another.
fn fingerprint(crd: &Value) -> String {
    format!("sha256:{:.12}", api::store::digest(crd.pointer(CA).and_then(Value::as_str).unwrap_or_default().as_bytes()))
}

fn say(line: impl std::fmt::Display) {
    let _ = writeln!(anstream::stdout(), "{line}");
}

fn heading(text: &str) {
    say(format_args!("\n{HEADING}{text}{HEADING:#}"));
}

fn prompt(command: &str) {
    say(format_args!("\n   {PROMPT}$ {command}{PROMPT:#}"));
}

fn show(output: &str) {
    output.lines().for_each(|line| say(format_args!("   {}", line.trim_end())));
}

fn done(what: &str, started: Instant) {
    say(format_args!("   {GOOD}✓{GOOD:#} {what} {FAINT}({:.1} s){FAINT:#}", started.elapsed().as_secs_f64()));
}
