//! `moorline status`.

mod table;

use std::io::IsTerminal;
use std::process::ExitCode;

use agent::status::{BundleStatus, Follower, Query, Survey};
use anyhow::Result;
use jiff::Timestamp;
use release::Cluster;

use self::table::{Table, fit};
pub(super) use self::table::{age, revision, style};
use crate::connection::Connection;
use crate::output::{self, Format};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only the bundles of this repository: the --name it was deployed with, or the GitRepo's name
    #[arg(long)]
    name: Option<String>,

    /// Keep the table up to date; with -o json, print one line for each change
    #[arg(short, long)]
    watch: bool,

    #[command(flatten)]
    scope: Scope,
}

/// The arguments that `status` and `why` share.
#[derive(clap::Args)]
pub(super) struct Scope {
    /// Only Bundles and releases in this namespace [default: all]
    #[arg(short, long)]
    namespace: Option<String>,

    /// Only this cluster, of those that a hub serves
    #[arg(long, value_name = "NAME")]
    cluster_name: Option<String>,

    /// How to print the result
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    pub(super) output: Format,

    #[command(flatten)]
    connection: Connection,
}

impl Scope {
    pub(super) async fn cluster(&self) -> Result<Cluster> {
        Ok(Cluster::new(self.connection.config().await?)?)
    }

    pub(super) fn query(&self) -> Query {
        Query { namespace: self.namespace.clone(), cluster: self.cluster_name.clone(), ..Query::default() }
    }
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let (cluster, query) = (args.scope.cluster().await?, Query { repo: args.name, ..args.scope.query() });
    if args.watch {
        return watch(Follower::start(cluster, query).await?, args.scope.output).await;
    }
    let survey = Survey::take(&cluster, &query).await?;
    if args.scope.output == Format::Json {
        output::json(&survey)?;
    } else if survey.bundles.is_empty() {
        problems(&survey).for_each(output::warning);
        output::progress("No bundles found.");
    } else {
        output::styled(&Table::new(&survey.bundles, Timestamp::now()).draw(width()))?;
        problems(&survey).for_each(output::warning);
    }
    Ok(ExitCode::SUCCESS)
}

async fn watch(mut follower: Follower, format: Format) -> Result<ExitCode> {
    let mut last: Option<Survey> = None;
    loop {
        let survey = follower.survey();
        let changed: Vec<_> = survey.bundles.iter().filter(|it| is_news(it, last.as_ref())).cloned().collect();
        let same_problems = last.as_ref().is_some_and(|last| last.problems == survey.problems);
        let gone = last.iter().flat_map(|last| &last.bundles).filter(|old| counterpart(old, &survey).is_none());
        let gone: Vec<_> = gone.map(|old| format!("{} on {} is gone\n", old.name, old.cluster)).collect();
        match format {
            Format::Json if changed.is_empty() && gone.is_empty() && same_problems => {}
            Format::Json => output::data(format!("{}\n", serde_json::to_string(&survey)?).as_bytes())?,
            Format::Text if std::io::stdout().is_terminal() => redraw(&survey)?,
            Format::Text => {
                let table = Table::new(&changed, Timestamp::now()).draw(width());
                let rows = table.split_inclusive('\n').skip(usize::from(last.is_some()));
                output::styled(&(rows.collect::<String>() + &output::plain(gone.concat())))?;
                problems(&survey).filter(|_| !same_problems).for_each(output::warning);
            }
        }
        last = Some(survey);
        follower.changed().await;
    }
}

fn is_news(status: &BundleStatus, last: Option<&Survey>) -> bool {
    last.and_then(|last| counterpart(status, last)).is_none_or(|old| !old.says_the_same(status))
}

fn counterpart<'a>(status: &BundleStatus, survey: &'a Survey) -> Option<&'a BundleStatus> {
    let is_same = |it: &&BundleStatus| {
        (&it.name, &it.cluster, &it.namespace) == (&status.name, &status.cluster, &status.namespace)
    };
    survey.bundles.iter().find(is_same)
}

/// Fills the screen from the top. What does not fit is the best of the bundles.
fn redraw(survey: &Survey) -> Result<()> {
    let terminal = console::Term::stdout();
    let height = usize::from(terminal.size().0).saturating_sub(2);
    let problems = problems(survey).map(|problem| format!("{}\n", fit(&problem, width())));
    let text: String = problems.chain([Table::new(&survey.bundles, Timestamp::now()).draw(width())]).collect();
    let mut screen: String = text.split_inclusive('\n').take(height).collect();
    if let more @ 1.. = text.lines().count().saturating_sub(height) {
        screen += &format!("… and {more} more lines\n");
    }
    terminal.clear_screen()?;
    output::styled(&screen)
}

pub(super) fn problems(survey: &Survey) -> impl Iterator<Item = String> {
    survey.problems.iter().map(|it| format!("GitRepo {}/{} is failing: {}", it.namespace, it.repo, it.message))
}

/// The columns to fill. Output that goes to another program is not cut.
fn width() -> usize {
    let asked = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    asked.or_else(|| console::Term::stdout().size_checked().map(|(_, columns)| columns.into())).unwrap_or(usize::MAX)
}
