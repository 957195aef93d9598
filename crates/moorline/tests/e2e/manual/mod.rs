//! The manual's examples work. Its command lines are also checked against the parser, in `src/manual.rs`.

mod markdown;
mod schema;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use sandbox::{Run, Sandbox, Scratch, Tools, eventually};

use self::markdown::{Block, blocks, pages, root};

/// Whether a line is as the manual shows it, where `…` stands for anything.
fn fits(line: &str, shown: &str) -> bool {
    match shown.split_once('…') {
        None => line == shown,
        Some((start, rest)) => line
            .strip_prefix(start)
            .is_some_and(|tail| (0..=tail.len()).filter_map(|at| tail.get(at..)).any(|tail| fits(tail, rest))),
    }
}

/// Runs one command in a shell, and finds the lines that the manual shows, in their order.
async fn run_as_shown(sandbox: &Sandbox, dir: &Path, command: &str, shown: &[&str]) -> Result<()> {
    let programs = Path::new(env!("CARGO_BIN_EXE_moorline")).parent().context("no folder")?;
    let path = format!("{}:{}", programs.display(), Tools::get()?.search_path().display());
    let mut shell = tokio::process::Command::new("sh");
    shell.env_clear().env("PATH", path).env("HOME", dir).env("KUBECONFIG", sandbox.kubeconfig()).current_dir(dir);
    let output = shell.args(["-c", &format!("exec 2>&1; {command}")]).output().await?;
    let (text, code) = (String::from_utf8(output.stdout)?, i32::from(command.starts_with("moorline diff")));
    ensure!(output.status.code() == Some(code), "{command}: {}\n{text}", output.status);
    let mut lines = text.lines();
    for shown in shown {
        ensure!(lines.any(|line| fits(line, shown)), "{command} does not print {shown:?}:\n{text}");
    }
    Ok(())
}

#[tokio::test]
async fn getting_started_goes_as_it_is_told() -> Result<()> {
    let (sandbox, dir, mut commands) = (Sandbox::shared().await?, Scratch::new()?, 0);
    for Block { language, text, .. } in blocks()?.iter().filter(|it| it.place.starts_with("docs/getting-started.md")) {
        if language == "yaml" {
            let file = text.lines().next().and_then(|line| line.strip_prefix("# ")).context("no file is named")?;
            std::fs::write(dir.path().join(file), text)?;
        }
        for step in format!("\n{text}").split("\n$ ").skip(1).filter(|_| language == "console") {
            let lines: Vec<_> = step.lines().collect();
            let (command, shown) = lines.split_first().context("no command")?;
            let run = || run_as_shown(sandbox, dir.path(), command, shown);
            // A reader is slower than the cluster's controllers.
            if command.starts_with("moorline why") {
                eventually(command, run).await?
            } else {
                run().await?
            }
            commands += 1;
        }
    }
    ensure!(commands >= 10, "only {commands} commands were found");
    Ok(())
}

#[tokio::test]
async fn the_api_server_accepts_every_resource_in_the_manual() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let _hub = crate::hub::start_hub(sandbox.kubeconfig(), &["--cluster-api"], "leading").await?;
    for kind in ["coreproviders", "infrastructureproviders"].map(|it| format!("{it}.operator.cluster.x-k8s.io")) {
        eventually("the providers' kinds are served", || sandbox.list(&kind, "")).await?;
    }
    for namespace in ["fleet-default", "team-a", "capi-system", "capp-system"] {
        sandbox.kubectl().args(["create", "namespace", namespace]).run().await?;
    }
    let mut count = 0;
    for Block { place, language, text } in blocks()? {
        let here_documents = text.split("<<EOF\n").skip(1).filter_map(|rest| rest.split("\nEOF").next());
        let whole = (language == "yaml" && text.starts_with("apiVersion")).then_some(&*text);
        for manifest in here_documents.chain(whole) {
            let create = ["create", "--dry-run=server", "--validate=strict", "-f", "-"];
            sandbox.kubectl().args(create).run_with(manifest).await.with_context(|| place.clone())?;
            count += 1;
        }
    }
    ensure!(count >= 6, "only {count} manifests were found");
    Ok(())
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() -> Result<()> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    for (path, page) in pages()? {
        let targets = page.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for target in targets.filter(|target| !target.contains("://")) {
            let (file, heading) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() { root().join(&path) } else { root().join(&path).with_file_name(file) };
            ensure!(file.exists(), "{path}: {target} does not exist");
            let has_heading = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == heading);
            ensure!(heading.is_empty() || has_heading(std::fs::read_to_string(file)?), "{path}: no heading {target}");
        }
    }
    Ok(())
}
