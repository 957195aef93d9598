//! The command lines and files of the control plane's four programs.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::background::Task;
use crate::certs::new_key;
use crate::real::{self, Namespaces};
use crate::{Ca, Kubernetes, Process, Scratch, Tools};

pub(crate) const AUDIT_LOG: &str = "audit.log";
/// The user that the controllers, the node and the sandbox's helpers act as. It is left out of the audit log.
pub(crate) const SYSTEM_USER: &str = "system";

// Unusual ports, so as not to meet a real cluster that listens on every address of this machine.
const KUBELET_PORT: u16 = 20250;
const ETCD_PORT: u16 = 22379;
const ETCD_PEER_PORT: u16 = 22380;
const API_PORT: u16 = 26443;

/// One sandbox's share of loopback, 127.N.0.0/16, and its directory.
///
/// Its Services come from that range and its programs listen on the first address, so their ports are never contended.
pub(crate) struct Plane {
    pub(crate) address: Ipv4Addr,
    pub(crate) ca: Ca,
    pub(crate) tools: &'static Tools,
    kubernetes: Tools,
    /// Where the programs run, beside a real node; and the relay to its API server.
    isolation: Option<(Arc<Namespaces>, Task)>,
    scratch: Scratch,
}

impl Plane {
    /// The range belongs to whoever holds the returned listener, which is the kubelet's.
    pub(crate) fn claim(namespaces: Option<Arc<Namespaces>>) -> Result<(Self, TcpListener)> {
        let (address, kubelet) = std::iter::repeat_with(|| Ipv4Addr::new(127, rand::random_range(100..=250), 0, 1))
            .take(1000)
            .find_map(|address| Some((address, TcpListener::bind((address, KUBELET_PORT)).ok()?)))
            .context("found no free range in 127.0.0.0/8")?;
        let relay = namespaces.as_ref().map(|it| it.network.publish((address, API_PORT).into())).transpose()?;
        let isolation = namespaces.zip(relay);
        let (tools, kubernetes) = (Tools::get()?, Kubernetes::chosen()?.tools()?);
        let plane = Self { address, ca: Ca::new()?, tools, kubernetes, isolation, scratch: Scratch::new()? };
        plane.write_files()?;
        Ok((plane, kubelet))
    }

    pub(crate) fn dir(&self) -> &Path {
        self.scratch.path()
    }

    pub(crate) fn api_address(&self) -> SocketAddr {
        (self.address, API_PORT).into()
    }

    pub(crate) fn url(&self) -> String {
        format!("https://{}", self.api_address())
    }

    fn write_files(&self) -> Result<()> {
        let [own, node, service] = [self.address, real::ADDRESS, real::API_SERVICE].map(|address| address.to_string());
        let serving = self.ca.issue(&[&own, &node, &service, "kubernetes.default.svc"])?;
        let account_key = new_key()?;
        let audit_policy = serde_json::json!({
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["RequestReceived"],
            "rules": [{"level": "None", "users": [SYSTEM_USER, "system:apiserver"]}, {"level": "Metadata"}],
        });
        for (name, content) in [
            ("ca.crt", self.ca.pem()),
            ("serving.crt", &serving.pem),
            ("serving.key", &serving.key_pem),
            ("accounts.key", &account_key.serialize_pem()),
            ("accounts.pub", &account_key.public_key_pem()),
            ("audit-policy.json", &audit_policy.to_string()),
            (AUDIT_LOG, ""),
        ] {
            fs::write(self.dir().join(name), content)?;
        }
        Ok(())
    }

    pub(crate) fn etcd(&self) -> Result<Process> {
        let client = format!("http://{}:{ETCD_PORT}", self.address);
        let peer = format!("http://{}:{ETCD_PEER_PORT}", self.address);
        let flags = format!(
            "--data-dir=etcd --logger=zap --log-level=warn --quota-backend-bytes=8589934592
             --listen-client-urls={client} --advertise-client-urls={client}
             --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
        );
        self.spawn(self.tools, "etcd", &flags)
    }

    pub(crate) fn api_server(&self, more: &str) -> Result<Process> {
        let address = self.address;
        let network = match self.isolation {
            Some(_) => {
                format!("--advertise-address={} --service-cluster-ip-range={}", real::ADDRESS, real::SERVICES)
            }
            None => format!(
                "--bind-address={address} --advertise-address={address}
                 --service-cluster-ip-range={address}/16 --endpoint-reconciler-type=none"
            ),
        };
        // Streamed lists need a newer etcd. No controller would lift the taint that new nodes are given.
        let flags = format!(
            "--etcd-servers=http://{address}:{ETCD_PORT} --feature-gates=WatchList=false
             --disable-admission-plugins=TaintNodesByCondition
             {network} --secure-port={API_PORT}
             --kubelet-preferred-address-types=InternalIP --kubelet-certificate-authority=ca.crt
             --tls-cert-file=serving.crt --tls-private-key-file=serving.key --client-ca-file=ca.crt
             --authorization-mode=RBAC --allow-privileged --profiling=false
             --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key
             --service-account-issuer=https://kubernetes.default.svc
             --audit-policy-file=audit-policy.json --audit-log-path={AUDIT_LOG} --audit-log-maxsize=100000 {more}"
        );
        self.spawn(&self.kubernetes, "kube-apiserver", &flags)
    }

    pub(crate) fn controllers(&self) -> Result<[Process; 2]> {
        let common = format!("--kubeconfig={SYSTEM_USER}.kubeconfig --leader-elect=false --secure-port=0");
        // The simulated node sends no heartbeats, so nothing may judge it by them.
        let manager = format!(
            "{common} --controllers=*,-node-lifecycle-controller --kube-api-qps=200 --kube-api-burst=400
             --service-account-private-key-file=accounts.key --root-ca-file=ca.crt --flex-volume-plugin-dir=volumes"
        );
        Ok([
            self.spawn(&self.kubernetes, "kube-controller-manager", &manager)?,
            self.spawn(&self.kubernetes, "kube-scheduler", &common)?,
        ])
    }

    fn spawn(&self, tools: &Tools, program: &str, flags: &str) -> Result<Process> {
        let mut command = match &self.isolation {
            Some((namespaces, _)) => namespaces.command(self.dir(), tools.path(program)),
            None => Command::new(tools.path(program)),
        };
        command.args(flags.split_whitespace()).current_dir(self.dir()).env_clear();
        // Collecting garbage less often trades memory for the CPU time that tests are short of. Only the largest
        // benchmarks reach the limits, which keep them within 24 GiB.
        command.env("GOGC", "300").env("GOMEMLIMIT", if program == "kube-apiserver" { "11GiB" } else { "2GiB" });
        command.envs(std::env::var_os("GOMAXPROCS").map(|count| ("GOMAXPROCS", count)));
        Process::spawn(command, &self.dir().join(format!("{program}.log")))
    }
}
