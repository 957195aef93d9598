//! References, submodules and the cache.

use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use sandbox::{GitRepo, Server, reply};
use source::{Credentials, Entry, ErrorKind, Reference};

use crate::support::{free_address, kind, listening, repo_with, sources};

fn none() -> Credentials {
    Credentials::default()
}

/// Commits `commit` of the repository at `url` as a submodule.
pub(crate) fn add_submodule(repo: &GitRepo, path: &str, url: &str, commit: &str) -> Result<String> {
    for (key, value) in [("path", path), ("url", url)] {
        repo.git(&["config", "--file=.gitmodules", &format!("submodule.{path}.{key}"), value])?;
    }
    fs::create_dir_all(repo.path().join(path))?;
    repo.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{commit},{path}")])?;
    repo.commit("Add a submodule")
}

#[tokio::test]
async fn every_kind_of_reference_gives_its_commit() -> Result<()> {
    let (repo, first) = repo_with("n", "1")?;
    repo.git(&["tag", "--annotate", "--message=v1", "v1"])?;
    let second = repo.commit_files(&[("n", "2")])?;
    repo.git(&["branch", "v1"])?;
    repo.git(&["branch", "team/master"])?;
    let third = repo.commit_files(&[("n", "3")])?;
    let server = repo.serve()?;

    for (branch, revision, commit, content) in [
        ("", "", &third, "3"),
        ("master", "", &third, "3"),
        ("v1", "", &second, "2"),
        ("master", "v1", &first, "1"),
        ("", "team/master", &second, "2"),
        ("", "refs/heads/v1", &second, "2"),
        ("", &first, &first, "1"),
        ("", &second[..8], &second, "2"),
    ] {
        let (sources, _cache) = sources()?;
        let reference = Reference::new(branch, revision);
        let checkout = sources.fetch_git(server.url(), &reference, &none()).await?;
        assert_eq!((&checkout.commit, &checkout.tree.read("n")?[..]), (commit, content.as_bytes()), "{reference}");
        assert_eq!(&sources.resolve_git(server.url(), &reference, &none()).await?, commit);
    }

    let (sources, _cache) = sources()?;
    for (branch, revision) in [("gone", ""), ("", "v2"), ("", "--help"), ("", "abcdef12"), ("", &"a".repeat(40))] {
        let outcome = sources.fetch_git(server.url(), &Reference::new(branch, revision), &none()).await;
        assert_eq!(kind(outcome), Some(ErrorKind::NotFound), "{branch}{revision}");
    }
    let elsewhere = server.url().replace("repo.git", "certificate.git");
    assert_eq!(kind(sources.resolve_git(&elsewhere, &Reference::Default, &none()).await), Some(ErrorKind::NotFound));
    Ok(())
}

#[tokio::test]
async fn files_arrive_as_committed_and_a_force_push_is_followed() -> Result<()> {
    let (repo, first) = repo_with(".gitattributes", "skipped export-ignore\n*.txt eol=crlf\n")?;
    std::os::unix::fs::symlink("../outside", repo.path().join("link"))?;
    repo.commit_files(&[("skipped", ""), ("größe/a b\t.txt", "a\n")])?;
    let (server, (sources, _cache)) = (repo.serve()?, sources()?);
    let tree = sources.fetch_git(server.url(), &Reference::Default, &none()).await?.tree;
    assert_eq!(tree, source::Tree::from_dir(repo.path())?);
    assert_eq!(tree.entry("link"), Some(&Entry::Link("../outside".into())));

    repo.git(&["reset", "--hard", &first])?;
    let rewritten = repo.commit_files(&[("other", "")])?;
    assert_eq!(sources.fetch_git(server.url(), &Reference::Default, &none()).await?.commit, rewritten);
    assert_eq!(sources.fetch_git(server.url(), &Reference::new("", &first[..7]), &none()).await?.commit, first);
    Ok(())
}

#[tokio::test]
async fn a_cached_commit_needs_no_server_and_a_damaged_cache_heals() -> Result<()> {
    let (repo, commit) = repo_with("a", "1")?;
    let (server, (sources, cache)) = (repo.serve()?, sources()?);
    let (pinned, none) = (Reference::new("", &commit), none());
    let fetch = || sources.fetch_git(server.url(), &pinned, &none);
    futures::future::try_join_all([fetch(), fetch(), fetch()]).await?;

    server.stop();
    fetch().await?;
    assert_eq!(kind(sources.resolve_git(server.url(), &Reference::Default, &none).await), Some(ErrorKind::Unavailable));
    server.resume()?;

    for pattern in ["*.pack", "*.idx", "HEAD", "shallow", "config"] {
        let mut truncate = Command::new("find");
        truncate.arg(cache.path()).args(["-name", pattern, "-exec", "chmod", "u+w", "{}", ";"]);
        assert!(truncate.args(["-exec", "truncate", "--size=9", "{}", ";"]).status()?.success());
        assert_eq!(fetch().await?.tree.read("a")?, "1", "{pattern}");
    }
    Ok(())
}

#[tokio::test]
async fn servers_without_shallow_fetches_or_fetches_by_id_still_serve() -> Result<()> {
    let (repo, first) = repo_with("n", "1")?;
    let second = repo.commit_files(&[("n", "2")])?;
    repo.git(&["update-server-info"])?;
    let (dumb, backend) = (Server::files(repo.path())?, repo.handler());
    let old = Server::start(move |mut request| {
        request.headers_mut().remove("git-protocol");
        backend(request)
    })?;
    let (sources, _cache) = sources()?;
    for url in [format!("{}/.git", dumb.url()), format!("{}/repo.git", old.url())] {
        assert_eq!(sources.fetch_git(&url, &Reference::new("master", ""), &none()).await?.commit, second);
        assert_eq!(sources.fetch_git(&url, &Reference::new("", &first), &none()).await?.tree.read("n")?, "1");
    }
    Ok(())
}

#[tokio::test]
async fn a_failing_server_is_tried_again() -> Result<()> {
    let (repo, commit) = repo_with("a", "1")?;
    let (backend, calls) = (repo.handler(), AtomicUsize::new(0));
    let server = Server::start(move |request| match calls.fetch_add(1, Ordering::Relaxed) {
        0 => reply(503, ""),
        1 => reply(429, ""),
        _ => backend(request),
    })?;
    let (sources, _cache) = sources()?;
    let url = format!("{}/repo.git", server.url());
    assert_eq!(sources.fetch_git(&url, &Reference::Default, &none()).await?.commit, commit);
    Ok(())
}

#[tokio::test]
async fn the_git_protocol_serves_nested_submodules_at_their_pinned_commits() -> Result<()> {
    let (inner, pinned) = repo_with("file", "pinned")?;
    inner.commit_files(&[("file", "later")])?;
    let (middle, top) = (GitRepo::new()?, GitRepo::new()?);
    let middle_commit = add_submodule(&middle, "inner", "../inner", &pinned)?;
    add_submodule(&top, "vendor/middle", "../middle", &middle_commit)?;

    let ((sources, scratch), address) = (sources()?, free_address()?);
    for (name, repo) in [("inner", &inner), ("middle", &middle), ("top", &top)] {
        std::os::unix::fs::symlink(repo.path(), scratch.path().join(name))?;
    }
    let mut daemon = Command::new("git");
    daemon.args(["daemon", "--export-all"]).arg(format!("--base-path={}", scratch.path().display()));
    daemon.args([format!("--listen={}", address.ip()), format!("--port={}", address.port())]);
    let _daemon = listening(daemon, address, &scratch).await?;

    let checkout = sources.fetch_git(&format!("git://{address}/top"), &Reference::Default, &none()).await?;
    assert_eq!(checkout.tree.read("vendor/middle/inner/file")?, "pinned");
    let missing = sources.fetch_git(&format!("git://{address}/missing"), &Reference::Default, &none()).await;
    assert_eq!(kind(missing), Some(ErrorKind::NotFound));
    Ok(())
}

#[tokio::test]
async fn a_local_repository_is_read_only_when_allowed_and_never_as_a_remote_ones_submodule() -> Result<()> {
    let (local, commit) = repo_with("a", "1")?;
    let (sources, _cache) = sources()?;
    let path = local.path().display().to_string();
    for url in [&path, &format!("file://{path}")] {
        assert_eq!(kind(sources.fetch_git(url, &Reference::Default, &none()).await), Some(ErrorKind::Invalid));
        assert_eq!(sources.clone().allow_local().fetch_git(url, &Reference::Default, &none()).await?.commit, commit);
    }

    let remote = GitRepo::new()?;
    add_submodule(&remote, "taken", &path, &commit)?;
    let outcome = sources.for_local_user().fetch_git(remote.serve()?.url(), &Reference::Default, &none()).await;
    assert_eq!(kind(outcome), Some(ErrorKind::Invalid));
    Ok(())
}

#[tokio::test]
async fn a_checkout_is_read_at_another_revision_from_any_of_its_directories() -> Result<()> {
    let (library, _) = repo_with("file", "shared")?;
    let (repo, _) = repo_with("apps/web/values", "old")?;
    repo.git(&["-c", "protocol.file.allow=always", "submodule", "add", &library.path().to_string_lossy(), "apps/lib"])?;
    let base = repo.commit_files(&[("README", "")])?;
    repo.commit_files(&[("apps/web/values", "new")])?;
    repo.write("apps/web/values", "uncommitted")?;

    let checkout = source::read_checkout(&repo.path().join("apps"), "HEAD~1").await?;
    assert_eq!(checkout.commit, base);
    assert_eq!(checkout.tree, source::Tree::from_files([("web/values", "old"), ("lib/file", "shared")])?);
    assert_eq!(kind(source::read_checkout(repo.path(), "--all").await), Some(ErrorKind::NotFound));
    Ok(())
}
