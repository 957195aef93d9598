//! `moorline ui` on a fleet whose agents are simulated: how soon it shows the fleet and a change, and what viewers cost.

use std::collections::HashMap;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use api::store::{digest, to_versioned};
use futures::future::try_join_all;
use reqwest::header::{AUTHORIZATION, COOKIE, HeaderMap, ORIGIN};
use sandbox::{Process, Run, eventually_within};
use serde::Deserialize;
use serde_json::{Value, json};

use super::clusters::{Deployed, Size};
use super::simulated;
use super::spent::peak_mib;
use super::stage::{POD_ENVIRONMENT, Stage, core};
use super::{Bench, median};

/// Even, so that all is left green.
const CHANGES: usize = 20;
const VIEWERS: usize = 50;
const GIVE_UP: Duration = Duration::from_secs(300);
const HOSTED_AT: &str = "https://moorline.example.com";

pub(super) async fn run(bench: &mut Bench, size: Size, keep: bool) -> Result<()> {
    let (stage, hub) = Stage::with_hub(&bench.moorline).await?;
    simulated::enrol(&stage, size.clusters).await?;
    let _deployed = Deployed::start(&stage, &[hub.id()], size).await?;
    // The dashboard believes no report from a cluster that does not check in.
    simulated::check_in(&stage, size.clusters, Duration::from_secs(1)).await?;
    let heartbeats = async {
        loop {
            simulated::check_in(&stage, size.clusters, api::Cluster::HEARTBEAT.unsigned_abs()).await?;
        }
    };
    tokio::select! {
        result = measure(bench, &stage, size, keep) => result,
        result = heartbeats => result,
    }
}

async fn measure(bench: &mut Bench, stage: &Stage, size: Size, keep: bool) -> Result<()> {
    let floor = list_deployments(stage).await?;
    let (started, ui) = (Instant::now(), start(bench, stage, "ui.log", &[]).await?);
    let url = ui.log().lines().find(|line| line.starts_with("http://")).map(String::from).context("no address")?;
    let (origin, token) = url.split_once("/#token=").context("the address has no token")?;
    let mut page = Page::new(origin, [(AUTHORIZATION, format!("Bearer {token}"))])?;
    let whole = page.follow_until(true).await?;
    let first = started.elapsed().as_secs_f64();
    let (delay, change) = change_status(stage, std::slice::from_mut(&mut page)).await?;
    let peak = peak_mib(&[ui.id()])?;
    let [one, many] = hosted_memory(bench, stage).await?;

    println!(
        "| Deployments | Listing them, s | First map, s | Map, KiB | A change, s | Its KiB | Peak MiB | Hosted | With {VIEWERS} viewers |"
    );
    println!("|--:|--:|--:|--:|--:|--:|--:|--:|--:|");
    let (deployments, whole) = (size.clusters * size.bundles, whole as f64 / 1024.0);
    println!(
        "| {deployments} | {floor:.1} | {first:.1} | {whole:.0} | {delay:.2} | {change:.1} | {peak:.0} | {one:.0} | {many:.0} |\n"
    );
    bench.at_most("Peak MiB", peak.max(many), 150.0);
    bench.at_most("Seconds to the first map, beyond a bare list", first - floor, 5.0);
    bench.at_most("Share of the map that a change sends", change / whole, 0.1);
    bench.at_most(&format!("Memory with {VIEWERS} viewers over that with one"), many / one, 2.0);
    if keep {
        println!("\nKUBECONFIG={}\nUntil Ctrl-C, the dashboard is at {url}", stage.sandbox.kubeconfig().display());
        tokio::signal::ctrl_c().await?;
    }
    Ok(())
}

/// The seconds that a client takes which keeps nothing.
async fn list_deployments(stage: &Stage) -> Result<f64> {
    #[derive(Deserialize)]
    struct List {
        metadata: kube::core::ListMeta,
    }
    let (started, mut token) = (Instant::now(), Some(String::new()));
    while let Some(from) = token {
        let uri = format!("/apis/{}/{}/bundledeployments?limit=500&continue={from}", api::GROUP, api::VERSION);
        let list: List = stage.client.request(http::Request::get(uri).body(Vec::new())?).await?;
        token = list.metadata.continue_.filter(|it| !it.is_empty());
    }
    Ok(started.elapsed().as_secs_f64())
}

async fn start(bench: &Bench, stage: &Stage, log: &str, arguments: &[&str]) -> Result<Process> {
    let mut command = Command::new(&bench.moorline);
    command.args(["ui", "--listen", "127.0.0.1:0"]).args(arguments).env("KUBECONFIG", stage.sandbox.kubeconfig());
    // Only the hosted dashboard runs in a pod.
    if !arguments.is_empty() {
        command.envs(POD_ENVIRONMENT);
    }
    let ui = Process::spawn(command, &stage.sandbox.dir().join(log))?;
    eventually_within(GIVE_UP, "the dashboard is served", || async {
        ui.log().lines().any(|line| line.starts_with("http")).then_some(()).context(ui.log_tail())
    })
    .await?;
    Ok(ui)
}

/// Turns one deployment red and green again. Gives the median seconds until every page has that, and the median KiB.
async fn change_status(stage: &Stage, pages: &mut [Page]) -> Result<(f64, f64)> {
    let (mut delays, mut sizes) = (Vec::new(), Vec::new());
    for ready in [false, true].into_iter().cycle().take(CHANGES) {
        simulated::report_first(stage, ready).await?;
        let started = Instant::now();
        let bytes = try_join_all(pages.iter_mut().map(|page| page.follow_until(ready))).await?;
        sizes.extend(bytes.into_iter().map(|bytes| bytes as f64 / 1024.0));
        delays.push(started.elapsed().as_secs_f64());
    }
    Ok((median(delays), median(sizes)))
}

/// The peak with one person, and then with many. Their sessions are written here, so no provider is needed.
async fn hosted_memory(bench: &Bench, stage: &Stage) -> Result<[f64; 2]> {
    let role = "create clusterrole reader --verb=list --resource=bundles,clusters.fleet.cattle.io";
    for line in [role, "create clusterrolebinding reader --clusterrole=reader --group=readers"] {
        stage.sandbox.kubectl().args(line.split(' ')).run().await?;
    }
    let issuer = format!("--oidc-issuer-url=https://{}", stage.sandbox.address());
    let arguments = ["--url", HOSTED_AT, &issuer, "--oidc-client-id=unused", "--system-namespace=default"];
    let ui = start(bench, stage, "hosted.log", &arguments).await?;
    let address =
        ui.log().lines().find_map(|line| Some(line.split_once("listening on ")?.1.to_owned())).context("no address")?;
    let (mut pages, mut peaks) = (Vec::new(), [0.0; 2]);
    for (count, peak) in [1, VIEWERS].into_iter().zip(&mut peaks) {
        for user in (pages.len()..count).map(|at| format!("viewer-{at}")) {
            let session =
                json!({ "identity": { "user": user, "groups": ["readers"] }, "expires": jiff::Timestamp::MAX });
            let name = format!("moorline-session-{}", digest(user.as_bytes()));
            stage
                .create(&core("Secret", "default", &name, json!({ "stringData": { "json": to_versioned(&session) } })))
                .await?;
            let headers = [(COOKIE, format!("__Host-moorline-session={user}")), (ORIGIN, HOSTED_AT.into())];
            pages.push(Page::new(&format!("http://{address}"), headers)?);
        }
        try_join_all(pages.iter_mut().map(|page| page.follow_until(true))).await?;
        change_status(stage, &mut pages).await?;
        *peak = peak_mib(&[ui.id()])?;
    }
    Ok(peaks)
}

/// Follows the map as the page does.
struct Page {
    client: reqwest::Client,
    url: String,
    /// Whether each part is all green.
    parts: HashMap<String, bool>,
}

impl Page {
    fn new(origin: &str, given: impl IntoIterator<Item = (http::HeaderName, String)>) -> Result<Self> {
        let headers: Result<HeaderMap> = given.into_iter().map(|(name, value)| Ok((name, value.parse()?))).collect();
        let client = reqwest::Client::builder().no_proxy().default_headers(headers?).build()?;
        Ok(Self { client, url: format!("{origin}/api/map"), parts: HashMap::new() })
    }

    /// Until it is all green, or until it is not. Gives the bytes that came.
    async fn follow_until(&mut self, is_green: bool) -> Result<usize> {
        #[derive(Deserialize)]
        struct Changes {
            gone: Vec<String>,
            parts: HashMap<String, Value>,
        }
        let (started, mut received) = (Instant::now(), 0);
        while self.parts.is_empty() || self.parts.values().all(|it| *it) != is_green {
            if started.elapsed() > GIVE_UP {
                bail!("the map did not turn {}", if is_green { "green" } else { "red" });
            }
            let known = json!({ "parts": Vec::from_iter(self.parts.keys()), "wait": true });
            let bytes = self.client.post(&self.url).json(&known).send().await?.error_for_status()?.bytes().await?;
            if bytes.is_empty() {
                continue;
            }
            let Changes { gone, parts } = serde_json::from_slice(&bytes)?;
            let is_well =
                |part: &Value| part["cells"].as_array().into_iter().flatten().all(|it| it[0]["state"] == "Ready");
            self.parts.retain(|id, _| !gone.contains(id));
            self.parts.extend(parts.into_iter().map(|(id, part)| (id, is_well(&part))));
            received += bytes.len();
        }
        Ok(received)
    }
}
