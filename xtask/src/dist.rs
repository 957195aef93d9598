//! `cargo xtask dist`: the release archive, and proof that it works away from this checkout.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use sandbox::{Run, Sandbox};
use tokio::process::Command;

/// Each shell, and where under a prefix such as /usr/local it looks for completions.
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/moorline"),
    ("zsh", "share/zsh/site-functions/_moorline"),
    ("fish", "share/fish/vendor_completions.d/moorline.fish"),
];

/// What is taken from the repository as it is, and where it goes.
const COPIES: [(&str, &str); 5] = [
    ("charts/moorline", "share/moorline/chart"),
    ("examples", "share/doc/moorline/examples"),
    ("docs", "share/doc/moorline/docs"),
    ("README.md", "share/doc/moorline/README.md"),
    ("LICENSE", "share/doc/moorline/LICENSE"),
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The program to pack [default: a fresh release build]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,

    /// Where to put the archive and its checksum [default: target/dist]
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,

    /// Also unpack it elsewhere, and deploy with it to a throwaway cluster
    #[arg(long)]
    check: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let binary = crate::cargo::given_or_release(args.binary.as_deref())?;
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("no workspace")?;
    tokio::runtime::Runtime::new()?.block_on(async {
        let version = Command::new(&binary).arg("--version").run().await?.trim().replace(' ', "-");
        let name = format!("{version}-{}-{}", std::env::consts::ARCH, std::env::consts::OS);
        let stage = tempfile::tempdir()?;
        fill(stage.path(), root, &binary).await?;
        let archive = pack(stage.path(), &name, &args.output.clone().unwrap_or_else(|| root.join("target/dist")))?;
        if args.check {
            check(&archive, &name).await.context("the archive does not work")?;
        }
        println!("{}", archive.display());
        Ok(())
    })
}

async fn fill(stage: &Path, root: &Path, binary: &Path) -> Result<()> {
    copy(binary, &stage.join("bin/moorline"))?;
    for (from, to) in COPIES {
        copy(&root.join(from), &stage.join(to)).with_context(|| format!("copying {from}"))?;
    }
    for (shell, path) in COMPLETIONS {
        create(&stage.join(path))?
            .write_all(Command::new(binary).args(["completion", shell]).run().await?.as_bytes())?;
    }
    let pages = stage.join("share/man/man1");
    fs::create_dir_all(&pages)?;
    Command::new(binary).arg("man").arg(pages).run().await.map(drop)
}

fn create(path: &Path) -> Result<File> {
    fs::create_dir_all(path.parent().context("no folder")?)?;
    Ok(File::create(path)?)
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    if from.is_dir() {
        return children(from)?.iter().try_for_each(|name| copy(&from.join(name), &to.join(name)));
    }
    create(to)?;
    Ok(fs::copy(from, to).map(drop)?)
}

fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().into()));
    let mut names: Vec<_> = names.collect::<Result<_>>()?;
    names.sort();
    Ok(names)
}

/// The same files give the same bytes: entries are sorted, and carry no owner or time.
fn pack(stage: &Path, name: &str, output: &Path) -> Result<PathBuf> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    tar.mode(tar::HeaderMode::Deterministic);
    let mut pending = vec![PathBuf::new()];
    while let Some(path) = pending.pop() {
        tar.append_path_with_name(stage.join(&path), Path::new(name).join(&path))?;
        if stage.join(&path).is_dir() {
            pending.extend(children(&stage.join(&path))?.iter().rev().map(|child| path.join(child)));
        }
    }
    let (bytes, file) = (tar.into_inner()?.finish()?, format!("{name}.tar.gz"));
    create(&output.join(&file))?.write_all(&bytes)?;
    fs::write(output.join(format!("{file}.sha256")), format!("{}  {file}\n", api::store::digest(&bytes)))?;
    Ok(output.join(file))
}

/// Uses nothing but the archive's own files, with an empty home and no other program on the `PATH`.
async fn check(archive: &Path, name: &str) -> Result<()> {
    let (home, sandbox) = (tempfile::tempdir()?, Sandbox::start().await?);
    tar::Archive::new(GzDecoder::new(File::open(archive)?)).unpack(home.path())?;
    let prefix = home.path().join(name);
    let moorline = async |arguments: &[&str]| {
        let mut command = Command::new(prefix.join("bin/moorline"));
        command.env_clear().env("HOME", home.path()).env("PATH", prefix.join("bin"));
        command.env("KUBECONFIG", sandbox.kubeconfig()).current_dir(&prefix).args(arguments).run().await
    };
    eprint!("{}", moorline(&["deploy", "share/doc/moorline/examples/harbour", "--wait"]).await?);
    let chart = moorline(&["template", "hub", "share/moorline/chart", "--set", "image=moorline"]).await?;
    ensure!(chart.contains("kind: Deployment"), "the chart has no Deployment");
    let page = fs::read_to_string(prefix.join("share/man/man1/moorline-deploy.1"))?;
    ensure!(page.contains(r"\-\-wait"), "the man page of deploy lacks its flags");
    Ok(())
}
