//! Chart repositories, archives and charts in git.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use sandbox::{Ca, ChartRepo, Server, chart_archive, reply};
use sha2::{Digest, Sha256};
use source::{ChartAddress, Credentials, ErrorKind};

use crate::support::{Stranger, kind, login, redirect, repo_with, sources, with_header};

fn by_url(url: String) -> ChartAddress {
    ChartAddress { chart: url, ..ChartAddress::default() }
}

fn index_of(link: &str, digest: &str) -> String {
    format!("entries:\n  app:\n  - version: 1.0.0\n    digest: '{digest}'\n    urls: ['{link}']\n")
}

fn count(server: &Server, suffix: &str) -> usize {
    server.requests().iter().filter(|request| request.ends_with(suffix)).count()
}

#[tokio::test]
async fn a_range_follows_the_repository_and_each_archive_is_downloaded_once() -> Result<()> {
    let (charts, (sources, _cache), none) = (ChartRepo::start()?, sources()?, Credentials::default());
    for version in ["1.2.0", "1.10.0", "2.0.0"] {
        charts.add("app", version, &[("values.yaml", version)])?;
    }
    let address = ChartAddress::dependency(charts.url(), "app", "^1");
    let fetch = || sources.fetch_chart(&address, &none);
    for chart in futures::future::try_join_all((0..8).map(|_| fetch())).await? {
        assert_eq!(chart.tree.read("values.yaml")?, "1.10.0");
    }
    fetch().await?;
    assert_eq!(count(charts.server(), ".tgz"), 1);

    charts.add("app", "1.11.0", &[])?;
    assert_eq!(fetch().await?.version.as_deref(), Some("1.11.0"));
    charts.add("app", "1.11.0", &[("values.yaml", "republished")])?;
    assert_eq!(fetch().await?.tree.read("values.yaml")?, "republished");

    for (name, version) in [("app", "3"), ("other", "")] {
        let missing = sources.fetch_chart(&ChartAddress::dependency(charts.url(), name, version), &none).await;
        assert_eq!(kind(missing), Some(ErrorKind::NotFound));
    }
    charts.server().stop();
    assert!(fetch().await.is_err_and(|error| error.is_transient()));
    charts.server().resume()?;
    fetch().await?;
    Ok(())
}

#[tokio::test]
async fn a_private_repository_needs_its_ca_and_password_even_once_cached() -> Result<()> {
    let (ca, (sources, _cache)) = (Ca::new()?, sources()?);
    let charts = ChartRepo::start_with(Some(&ca.issue(&["127.0.0.1"])?))?;
    charts.add("app", "1.0.0", &[])?;
    charts.server().require_basic_auth("me", "hush");
    let address = ChartAddress::dependency(charts.url(), "app", "1.0.0");
    let trusted = Credentials { ca_bundle: ca.pem().into(), ..login("hush") };

    let digest = sources.fetch_chart(&address, &trusted).await?.digest;
    sources.fetch_chart(&address, &Credentials { insecure_skip_verify: true, ..login("hush") }).await?;
    assert_eq!(kind(sources.fetch_chart(&address, &login("hush")).await), Some(ErrorKind::Untrusted));
    let anonymous = Credentials { basic: None, ..trusted };
    let direct = format!("{}/charts/app-1.0.0.tgz?checksum={digest}", charts.url());
    let wrong = by_url(direct.replace("//", "//me:hush-wrong@") + "&token=hush");
    for address in [address, by_url(direct), wrong] {
        let error = sources.fetch_chart(&address, &anonymous).await.err().context("it was served")?;
        assert_eq!(error.kind(), ErrorKind::Denied);
        assert!(!format!("{error} {address:?}").contains("hush"), "{error}");
    }
    Ok(())
}

#[tokio::test]
async fn a_password_goes_to_no_other_server_by_link_or_by_redirect() -> Result<()> {
    let archive = chart_archive("app", "1.0.0", &[])?;
    let stranger = Stranger::start(move |_| reply(200, archive.clone()))?;
    let away = format!("{}/app.tgz", stranger.server.url());
    let server = Server::start(move |request| match request.uri().path() {
        "/linked/index.yaml" => reply(200, index_of(&away, "")),
        "/redirected/index.yaml" => reply(200, index_of("app.tgz", "")),
        "/redirected/app.tgz" => redirect(&away),
        circle => redirect(circle),
    })?;
    server.require_basic_auth("me", "hush");
    let ((sources, _cache), credentials) = (sources()?, login("hush"));
    let fetch = async |path| {
        sources
            .fetch_chart(&ChartAddress::dependency(&format!("{}/{path}", server.url()), "app", ""), &credentials)
            .await
    };

    fetch("linked").await?;
    fetch("redirected/").await?;
    assert!(stranger.was_used_without_credentials());
    assert_eq!(kind(fetch("circle").await), Some(ErrorKind::Invalid));
    Ok(())
}

#[tokio::test]
async fn an_unchanged_index_is_not_sent_again_and_a_wrong_digest_is_refused() -> Result<()> {
    let archive = chart_archive("app", "1.0.0", &[])?;
    let sent = std::sync::atomic::AtomicBool::new(false);
    let server = Server::start(move |request| match request.uri().path() {
        "/app.tgz" => reply(200, archive.clone()),
        _ if request.headers().get("if-none-match").is_some_and(|etag| etag == "\"1\"") => reply(304, ""),
        _ if sent.swap(true, std::sync::atomic::Ordering::Relaxed) => reply(400, "asked for twice"),
        _ => with_header(reply(200, index_of("app.tgz", &"0".repeat(64))), "etag", "\"1\""),
    })?;
    let (sources, _cache) = sources()?;
    for _ in 0..2 {
        let outcome =
            sources.fetch_chart(&ChartAddress::dependency(server.url(), "app", ""), &Credentials::default()).await;
        assert_eq!(kind(outcome), Some(ErrorKind::Corrupt));
    }
    assert_eq!(count(&server, "index.yaml"), 2);
    Ok(())
}

#[tokio::test]
async fn an_archive_is_fetched_by_its_url_within_limits() -> Result<()> {
    let archive = chart_archive("app", "1.0.0", &[("charts/inner/Chart.yaml", "inner")])?;
    let sha256 = hex::encode(Sha256::digest(&archive));
    let served = archive.clone();
    let server = Server::start(move |request| match request.uri().path() {
        "/huge.tgz" => reply(200, vec![0; 65 << 20]),
        _ => reply(200, served.clone()),
    })?;
    let ((sources, _cache), none) = (sources()?, Credentials::default());
    let fetch = async |rest: &str| sources.fetch_chart(&by_url(format!("{}/{rest}", server.url())), &none).await;

    let chart = fetch(&format!("app.tgz?checksum=sha256:{sha256}")).await?;
    assert!(chart.tree.is_file("Chart.yaml"));
    assert_eq!((chart.digest, chart.archive), (format!("sha256:{sha256}"), Some(archive.into())));
    assert_eq!(fetch("app.tgz//app/charts/inner").await?.tree.read("Chart.yaml")?, "inner");
    assert_eq!(kind(fetch(&format!("app.tgz?checksum=md5:{}", "0".repeat(32))).await), Some(ErrorKind::Corrupt));
    assert_eq!(kind(fetch("app.tgz//../app").await), Some(ErrorKind::Invalid));
    assert_eq!(kind(fetch("huge.tgz").await), Some(ErrorKind::TooLarge));
    Ok(())
}

#[tokio::test]
async fn a_chart_in_git_is_taken_from_its_directory_at_its_ref() -> Result<()> {
    let (repo, _) = repo_with("charts/app/Chart.yaml", "tagged")?;
    std::os::unix::fs::symlink("../../common/helpers.tpl", repo.path().join("charts/app/helpers.tpl"))?;
    let commit = repo.commit_files(&[("common/helpers.tpl", "shared")])?;
    repo.git(&["tag", "v1"])?;
    repo.commit_files(&[("charts/app/Chart.yaml", "later")])?;
    let (server, (sources, _cache)) = (repo.serve()?, sources()?);

    let address = by_url(format!("git::{}//charts/app?ref=v1&depth=1", server.url()));
    let chart = sources.fetch_chart(&address, &Credentials::default()).await?;
    assert_eq!(chart.digest, commit);
    assert_eq!(chart.tree, source::Tree::from_files([("Chart.yaml", "tagged"), ("helpers.tpl", "shared")])?);
    Ok(())
}

#[tokio::test]
async fn a_server_that_asks_for_a_pause_gets_it() -> Result<()> {
    let (archive, first_call) = (chart_archive("app", "1.0.0", &[])?, OnceLock::new());
    let server = Server::start(move |request| match request.uri().path() {
        // Longer than all of the usual retries together.
        "/short.tgz" if first_call.get_or_init(Instant::now).elapsed() < Duration::from_secs(2) => {
            with_header(reply(503, ""), "retry-after", "2")
        }
        "/short.tgz" => reply(200, archive.clone()),
        _ => with_header(reply(429, ""), "retry-after", "300"),
    })?;
    let (sources, _cache) = sources()?;
    let fetch =
        async |name, password| sources.fetch_chart(&by_url(format!("{}/{name}", server.url())), &login(password)).await;

    fetch("short.tgz", "one").await?;
    assert!(fetch("long.tgz", "one").await.is_err_and(|it| it.is_transient() && it.to_string().contains("429")));
    assert_eq!([count(&server, "short.tgz"), count(&server, "long.tgz")], [2, 1]);
    fetch("short.tgz", "another").await?;
    Ok(())
}
