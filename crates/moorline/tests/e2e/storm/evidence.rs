//! What a failed storm leaves behind, since its timing cannot be had again.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;

use super::fleet::Cluster;
use crate::hub::{BUNDLE, CLUSTER, DEPLOYMENT, GIT_REPO};

/// A directory in the target directory.
pub(super) struct Evidence(PathBuf);

impl Evidence {
    pub(super) fn new(seed: u64) -> Result<Self> {
        let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join(sandbox::unique(&format!("storm-{seed}")));
        fs::create_dir_all(&dir)?;
        Ok(Self(dir))
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }

    /// Where a replica that starts now is to log.
    pub(super) fn log_of(&self, replica: usize) -> PathBuf {
        self.0.join(format!("replica-{replica}-{}.log", Timestamp::now().strftime("%H%M%S%.3f")))
    }

    /// Adds each cluster's audit log, and the hub's resources as they are now.
    pub(super) async fn complete(&self, clusters: &[Cluster]) -> Result<()> {
        for Cluster { name, sandbox, .. } in clusters {
            fs::copy(sandbox.audit_log(), self.0.join(format!("audit-{name}.log")))?;
        }
        for kind in [GIT_REPO, BUNDLE, DEPLOYMENT, CLUSTER] {
            let objects = clusters[0].sandbox.list(kind, "").await?;
            fs::write(self.0.join(format!("{kind}.json")), serde_json::to_vec_pretty(&objects)?)?;
        }
        Ok(())
    }

    pub(super) fn discard(&self) -> Result<()> {
        Ok(fs::remove_dir_all(&self.0)?)
    }
}
