//! `diff`, `history`, `rollback` and `deploy -i`.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Site, assert_has, claim, config_map, job, one_error, showing, values_secret};
use crate::support::Moorline;

/// Each object of a diff or a deploy, as `action name`.
fn actions(output: &Value) -> Vec<String> {
    let objects = output["bundles"].as_array().into_iter().flatten().flat_map(|it| it["objects"].as_array()).flatten();
    let mut actions: Vec<_> = objects.map(|it| format!("{} {}", it["action"], it["name"]).replace('"', "")).collect();
    actions.sort();
    actions
}

#[tokio::test]
async fn diff_shows_what_deploy_then_does_and_writes_nothing() -> Result<()> {
    let site = Site::new().await?;
    let options = "moorline: {fields: [{kind: ConfigMap, name: theirs, path: /data/key, owner: cluster}]}";
    let theirs = config_map("theirs", "git");
    site.bundle(
        "app",
        options,
        &[
            config_map("changed", "before"),
            config_map("deleted", "1"),
            claim("held"),
            job("replaced"),
            values_secret("secret", "hunter2"),
            theirs.clone(),
        ],
    )?;
    site.bundle("gone", "", &[config_map("gone", "1")])?;
    assert_eq!(site.on_repo("diff", &[]).run().await?.code, Some(1));
    assert_eq!(site.writes().await?, 0);
    site.deploy(&[]).await?.success()?;
    site.sandbox
        .update("ConfigMap", &site.namespace, "theirs", "operator", |it| it["data"]["key"] = json!("live"))
        .await?;
    assert_has(
        &site.on_repo("diff", &[]).run().await?.success()?.stdout,
        &["delegated: left .data.key to operator", "No changes"],
    );

    let mut replaced = job("replaced");
    replaced["spec"]["template"]["spec"]["containers"][0]["image"] = json!("example.com/job:2");
    site.bundle(
        "app",
        options,
        &[
            config_map("changed", "after"),
            config_map("created", "1"),
            replaced,
            values_secret("secret", "swordfish"),
            theirs,
        ],
    )?;
    site.repo.remove("gone")?;
    let writes = site.writes().await?;
    let text = site.on_repo("diff", &[]).env("CLICOLOR_FORCE", "1").run().await?;
    let json = site.on_repo("diff", &["-o", "json"]).run().await?;
    assert_eq!((text.code, json.code, site.writes().await?), (Some(1), Some(1), writes), "{text}");
    assert_has(&text.stdout, &["\x1b[31m-       key: before", "\x1b[32m+       key: after", "is removed"]);
    for secret in ["hunter2", "aHVudGVyMg", "swordfish", "c3dvcmRmaXNo"] {
        assert!(!text.to_string().contains(secret) && !json.to_string().contains(secret), "{secret} shows");
    }
    let expected = [
        "changed changed",
        "changed secret",
        "created created",
        "deleted deleted",
        "deleted gone",
        "held held",
        "replaced replaced",
        "unchanged theirs",
    ];
    assert_eq!(actions(&json.json()?), expected);
    assert_eq!(actions(&site.deploy(&["-o", "json"]).await?.success()?.json()?), expected);
    site.on_repo("diff", &[]).run().await?.success()?;

    site.chart("bad", "", &showing("bad", "fail \"on purpose\""))?;
    let broken = site.on_repo("diff", &[]).run().await?;
    assert!(broken.code == Some(2) && !broken.stdout.contains("No changes"), "{broken}");
    Ok(())
}

#[tokio::test]
async fn rollback_goes_back_until_the_next_deploy() -> Result<()> {
    let site = Site::new().await?;
    let (bundle, mut commits) = (site.name("app"), Vec::new());
    for value in ["1", "2", "3"] {
        site.bundle("app", "helm: {maxHistory: 10}", &[config_map("app", value)])?;
        commits.push(site.repo.commit(value)?);
        site.deploy(&["--revision", "HEAD"]).await?.success()?;
    }
    site.moorline(&["rollback", &bundle, "--wait"]).run().await?.success()?;
    assert_eq!(site.value("app").await?, "2");
    site.moorline(&["rollback", &bundle, "1"]).run().await?.success()?;
    assert_eq!(site.value("app").await?, "1");
    one_error(site.moorline(&["rollback", &bundle, "9"]).run().await?, &["no revision 9"])?;

    let history = site.moorline(&["history", &bundle, "-o", "json"]).run().await?.success()?.json()?;
    let recorded: Vec<_> =
        history["revisions"].as_array().into_iter().flatten().map(|it| it["commit"].clone()).collect();
    assert_eq!(recorded, [0, 1, 2, 1, 0].map(|index| json!(commits[index])));
    assert_has(
        &site.moorline(&["history", &bundle]).run().await?.success()?.stdout,
        &["REVISION", "superseded", &commits[2][..8]],
    );

    site.deploy(&[]).await?.success()?;
    assert_eq!(site.value("app").await?, "3");
    Ok(())
}

#[tokio::test]
async fn a_bundle_deployment_is_deployed_from_a_file() -> Result<()> {
    let site = Site::new().await?;
    let files = [api::BundleResource::new("templates/app.yaml", showing("app", ".Values.colour").as_bytes())];
    let content = api::store::pack_files(&files)?.root.to_content();
    let deployment = json!({
        "apiVersion": "fleet.cattle.io/v1alpha1", "kind": "BundleDeployment", "metadata": {"name": site.namespace},
        "spec": {"options": {"helm": {"values": {"colour": "green"}}}},
    });
    site.repo.write("input.yaml", super::stream(&[json!(content), deployment]))?;
    let printed = async |moorline: Moorline| {
        let outcome =
            moorline.args(["-n", &site.namespace, "-i"]).arg(site.repo.path().join("input.yaml")).run().await?;
        anyhow::Ok(yaml::parse(&outcome.success()?.stdout)?)
    };
    let dry = printed(Moorline::offline().args(["deploy", "--dry-run", "--kube-version", "1.30.0"])).await?;
    assert_eq!(dry[0]["data"]["key"], "green");
    assert_eq!(printed(site.moorline(&["deploy"])).await?[0]["data"], dry[0]["data"]);
    assert_eq!(site.value("app").await?, "green");
    Ok(())
}

#[tokio::test]
async fn flags_that_would_be_ignored_are_refused() -> Result<()> {
    let wrong: [&[&str]; 7] = [
        &["deploy"],
        &["deploy", ".", "--dry-run"],
        &["deploy", ".", "-i", "file"],
        &["deploy", ".", "--timeout", "soon"],
        &["diff", ".", "--kube-version", "1.30.0"],
        &["diff", ".", "--base", "HEAD", "-n", "other"],
        &["remove"],
    ];
    for arguments in wrong {
        let outcome = Moorline::offline().args(arguments).run().await?;
        assert!(outcome.code == Some(2) && outcome.stderr.contains("--help"), "{arguments:?}: {outcome}");
    }
    Ok(())
}
