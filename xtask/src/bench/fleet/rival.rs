//! Fleet, installed as for the rehearsal.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use sandbox::eventually_within;
use serde_json::json;

use super::spent::children;
use super::stage::{LOCAL, Stage};
use crate::rehearse::fleet::Fleet;

/// Its processes, by their ids. Those that scan a repository come and go, and are not counted.
pub(super) struct Rival {
    pub(super) controllers: Vec<u32>,
    pub(super) agent: Vec<u32>,
    _fleet: Fleet,
}

impl Rival {
    pub(super) async fn start(folder: &Path) -> Result<(Stage, Self)> {
        let stage = Stage::empty().await?;
        let fleet = Fleet::install(folder, stage.sandbox.clone(), json!({})).await?;
        eventually_within(Duration::from_secs(600), "Fleet's agent is at work", || async {
            let bundle = stage.sandbox.get("bundles.fleet.cattle.io", LOCAL, "fleet-agent-local").await?;
            ensure!(bundle["status"]["summary"]["ready"] == 1, "{}", bundle["status"]);
            Ok(())
        })
        .await?;
        stage.settle().await;
        let (controllers, agent) = (children(&folder.join("fleetcontroller"))?, children(&folder.join("fleetagent"))?);
        Ok((stage, Self { controllers, agent, _fleet: fleet }))
    }
}
