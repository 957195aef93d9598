//! A simulated node: it reports on pods as a kubelet would, and runs nothing.

mod kubelet;
mod needs;
mod rules;
mod status;

use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use bytes::Bytes;
use http::{Request, Response};
use serde_json::{Value, json};
use tokio::sync::Notify;

pub use rules::{Behaviour, Pods};

use crate::api::Api;
use crate::background::{Task, lock};
use crate::{Certificate, Server, User, reply};
use kubelet::Kubelet;
use rules::Rules;

const NAME: &str = "sandbox";

/// The sandbox's one node. Pods on it run and are ready, and those that are meant to finish succeed.
pub struct Node {
    shared: Arc<Shared>,
    logs: Server,
    kubelet: Option<Task>,
}

#[derive(Default)]
struct Shared {
    behaviours: Mutex<Rules<Behaviour>>,
    logs: Mutex<Rules<String>>,
    rules_changed: Notify,
    /// By namespace and name.
    pods: Mutex<std::collections::HashMap<(String, String), Arc<Value>>>,
}

impl Node {
    pub(crate) fn new(listener: TcpListener, certificate: &Certificate) -> Result<Self> {
        let shared = Arc::<Shared>::default();
        let state = shared.clone();
        let logs = Server::on(listener, Some(certificate), move |request| state.serve_log(&request))?;
        Ok(Self { shared, logs, kubelet: None })
    }

    /// Registers the node and starts looking after its pods.
    pub(crate) async fn join(&mut self, api: Api, user: User) -> Result<()> {
        api.create("/api/v1/nodes", &self.object()).await?;
        let client = crate::background::run(async move { user.client().await }).await?;
        self.kubelet = Some(Task::spawn(Kubelet::new(api, self.shared.clone()).run(client))?);
        Ok(())
    }

    /// Decides how these pods behave, live ones included. The latest rule that matches a container wins.
    pub fn set(&self, pods: Pods, behaviour: Behaviour) {
        lock(&self.shared.behaviours).add(pods, behaviour);
        self.shared.rules_changed.notify_one();
    }

    /// Decides what these pods' logs hold.
    pub fn set_log(&self, pods: Pods, log: impl Into<String>) {
        lock(&self.shared.logs).add(pods, log.into());
    }

    fn object(&self) -> Value {
        let room = json!({"cpu": "10000", "memory": "100Ti", "ephemeral-storage": "100Ti", "pods": "100000"});
        json!({
            "metadata": {
                "name": NAME,
                "labels": {"kubernetes.io/hostname": NAME, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"},
            },
            "status": {
                "capacity": room,
                "allocatable": room,
                "addresses": [{"type": "InternalIP", "address": self.logs.address().ip()}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": self.logs.address().port()}},
                "nodeInfo": {"operatingSystem": "linux", "architecture": "amd64", "kubeletVersion": "v1.34.3"},
                "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady", "message": "simulated"}],
            },
        })
    }
}

impl Shared {
    /// Answers the API server's `GET /containerLogs/NAMESPACE/POD/CONTAINER`.
    fn serve_log(&self, request: &Request<Bytes>) -> Response<Bytes> {
        let ["", "containerLogs", namespace, name, container] = request.uri().path().split('/').collect::<Vec<_>>()[..]
        else {
            return reply(404, "the simulated node serves only logs");
        };
        let pod = lock(&self.pods).get(&(namespace.to_owned(), name.to_owned())).cloned();
        let Some(pod) = pod else { return reply(404, format!("pod \"{name}\" does not exist")) };
        let Some(container) = status::containers(&pod).find(|candidate| candidate.name() == container) else {
            return reply(404, format!("container \"{container}\" not found in pod \"{name}\""));
        };
        let log = lock(&self.logs).latest(&pod, &container).cloned();
        let log = log.unwrap_or_else(|| format!("simulated log of {}\n", container.name()));
        let limit = |key: &str| {
            let mut pairs = request.uri().query().unwrap_or_default().split('&');
            pairs.find_map(|pair| pair.strip_prefix(key)?.parse().ok()).unwrap_or(usize::MAX)
        };
        let skipped = log.lines().count().saturating_sub(limit("tailLines="));
        let tail = log.split_inclusive('\n').skip(skipped).flat_map(str::bytes);
        reply(200, tail.take(limit("limitBytes=")).collect::<Vec<_>>())
    }
}
