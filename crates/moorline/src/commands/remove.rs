//! `moorline remove`: uninstalls a repository's bundles, or one bundle.

use std::path::Path;
use std::process::ExitCode;

use agent::repository::{self, Selection};
use agent::{Destination, Installed};
use anyhow::Result;

use crate::connection::Connection;
use crate::outcome::RunArgs;
use crate::output;
use crate::progress::Display;
use crate::repo::RepoArgs;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The directory or git URL that was deployed, or the name of one bundle
    #[arg(value_name = "REPO|BUNDLE", required_unless_present = "name")]
    what: Option<String>,

    /// The name that the repository was deployed under [default: the directory's]
    #[arg(long)]
    name: Option<String>,

    /// Only the bundles under this directory; may be a glob, and may be repeated
    #[arg(long)]
    path: Vec<String>,

    /// Only releases in this namespace
    #[arg(short, long)]
    namespace: Option<String>,

    /// Only what was deployed with this --cluster-name
    #[arg(long, value_name = "NAME")]
    cluster_name: Option<String>,

    #[command(flatten)]
    run: RunArgs,

    #[command(flatten)]
    connection: Connection,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let destination = Destination::new(args.connection.config().await?, "")?;
    let releases = args.find(&destination).await?;
    let display = Display::new();
    let outcomes = repository::remove(&destination, releases, &args.run.start(&display)?).await?;
    drop(display);
    args.run.conclude(&outcomes)
}

impl Args {
    async fn find(&self, destination: &Destination) -> Result<Vec<Installed>> {
        let (paths, namespace, cluster) = (self.path.clone(), self.namespace.clone(), self.cluster_name.clone());
        let mut selection = Selection { repo: self.name.clone(), bundle: None, paths, namespace, cluster };
        let what = self.what.clone().unwrap_or_default();
        if self.what.is_some() && !source::is_git_url(&what) && !Path::new(&what).is_dir() {
            selection.bundle = Some(what.clone());
            let found = selection.find(destination).await?;
            return if found.is_empty() { Err(agent::Error::NoSuchBundle(what).into()) } else { Ok(found) };
        }
        let name = RepoArgs { repo: what, name: self.name.clone(), path: Vec::new(), revision: None }.name()?;
        selection.repo = Some(name.clone());
        let found = selection.find(destination).await?;
        if found.is_empty() {
            output::warning(format_args!("nothing of the repository {name} is deployed in this cluster"));
        }
        Ok(found)
    }
}
