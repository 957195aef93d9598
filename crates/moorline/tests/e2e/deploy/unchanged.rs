//! A commit touches only what it changes.

use anyhow::{Result, ensure};
use sandbox::{Fault, Run, eventually};
use serde_json::{Value, json};

use super::{Site, config_map};
use crate::hub::{DEPLOYMENT, LOCAL, World, shows, start_hub};

/// Each field here differs from one render to the next, and most also hold something that git decides.
const GENERATING: &str = r#"
{{- $kept := (lookup "v1" "Secret" .Release.Namespace "app").data | default dict }}
{{- $ca := genCA "ca" 1 }}
apiVersion: v1
kind: Secret
metadata:
  name: app
  annotations:
    rendered: {{ now | unixEpoch | quote }}
data:
  kept: {{ $kept.kept | default (randAlphaNum 8 | b64enc) }}
  url: {{ printf "db://%s:%s" (.Files.Get "user.txt") (randAlphaNum 8) | b64enc }}
  login: {{ htpasswd "admin" .Values.password | b64enc }}
  certificate: {{ (genSignedCertWithKey "app" nil .Values.hosts 1 $ca $ca.Key).Cert | b64enc }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: hook
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
data:
  revision: {{ .Release.Revision | quote }}
  command: {{ .Values.command }}
"#;

impl Site {
    /// Commits and deploys, and gives the revision that the bundle is then at.
    async fn revision_after(&self, files: &[(&str, &str)]) -> Result<Value> {
        self.repo.commit_files(files)?;
        Ok(self.deploy(&["-o", "json"]).await?.success()?.json()?["bundles"][0]["revision"].take())
    }
}

#[tokio::test]
async fn only_a_change_to_the_objects_makes_a_revision_whatever_a_chart_generates() -> Result<()> {
    let site = Site::new().await?;
    site.chart("app", "", GENERATING)?;
    let values = |password, host, command| format!("{{password: {password}, hosts: [{host}], command: {command}}}");
    let first = [("app/values.yaml", &*values("a", "a.test", "a")), ("app/user.txt", "a")];
    assert_eq!(site.revision_after(&first).await?, 1);
    let (secret, hook) = (site.get("Secret", "app").await?, site.uid("ConfigMap", "hook").await?);
    assert_eq!(site.revision_after(&[("app/README.md", "An app.")]).await?, 1);
    assert_eq!((site.get("Secret", "app").await?, site.uid("ConfigMap", "hook").await?), (secret, hook));

    // Each of these shows only inside a generated value, or in a hook.
    let changes = [
        ("app/user.txt", "b".to_owned()),
        ("app/values.yaml", values("b", "a.test", "a")),
        ("app/values.yaml", values("b", "b.test", "a")),
        ("app/values.yaml", values("b", "b.test", "b")),
    ];
    for (revision, (file, text)) in (2..).zip(&changes) {
        assert_eq!(site.revision_after(&[(file, text)]).await?, revision, "{text}");
    }

    let (secret, written) = (site.get("Secret", "app").await?, site.writes().await?);
    let idle = [
        ("app/templates/objects.yaml", format!("# A comment.{GENERATING}")),
        ("app/values.yaml", "{password: b, hosts: [b.test], command: b, unused: 1}".to_owned()),
        ("app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.1}".to_owned()),
        ("app/fleet.yaml", format!("{{defaultNamespace: {}, keepResources: true}}", site.namespace)),
    ];
    for (file, text) in &idle {
        assert_eq!(site.revision_after(&[(file, text)]).await?, 5, "{file}");
    }
    site.on_repo("diff", &[]).run().await?.success()?;
    site.deploy(&[]).await?.success()?;
    assert_eq!(site.writes().await? - written, idle.len(), "each commit is noted in the record, once");

    let customizations = json!([{ "clusterSelector": {}, "forceSyncGeneration": 1 }]);
    let forced = json!({ "defaultNamespace": site.namespace, "targetCustomizations": customizations }).to_string();
    assert_eq!(site.get("Secret", "app").await?, secret);
    assert_eq!(site.revision_after(&[("app/fleet.yaml", &forced)]).await?, 6);
    Ok(())
}

#[tokio::test]
async fn a_change_that_shows_only_in_an_upgrade_is_a_change() -> Result<()> {
    let site = Site::new().await?;
    let template = |text| format!("{{{{ if .Release.IsUpgrade }}}}{}{{{{ end }}}}", config_map("later", text));
    site.chart("app", "", &config_map("always", "1").to_string())?;
    assert_eq!(site.revision_after(&[("app/templates/later.yaml", &template("a"))]).await?, 1);
    assert_eq!(site.revision_after(&[("app/README.md", "An app.")]).await?, 1);
    assert_eq!(site.revision_after(&[("app/templates/later.yaml", &template("b"))]).await?, 2);
    assert_eq!(site.value("later").await?, "b");
    Ok(())
}

#[tokio::test]
async fn options_take_effect_and_status_moves_on_with_no_revision() -> Result<()> {
    let site = Site::new().await?;
    site.bundle("app", "", &[config_map("a", "1")])?;
    let (first, served) = (site.repo.commit("Start")?, site.repo.serve()?);
    let deploy = || site.moorline(&["deploy", "--name", &site.namespace, served.url()]).run();
    deploy().await?.success()?;

    site.fleet_yaml("app", "keepResources: true\nnamespaceLabels: {team: shop}")?;
    site.repo.git(&["mv", "app/objects.yaml", "app/renamed.yaml"])?;
    let second = site.repo.commit("Keep it")?;
    deploy().await?.success()?;
    assert_eq!(site.sandbox.get("Namespace", "", &site.namespace).await?["metadata"]["labels"]["team"], "shop");
    let status = site.moorline(&["status", "-n", &site.namespace, "-o", "json"]).run().await?.json()?;
    assert_eq!((&status["bundles"][0]["commit"], &status["bundles"][0]["revision"]), (&json!(second), &json!(1)));
    let history = site.moorline(&["history", &site.name("app"), "-o", "json"]).run().await?.json()?;
    assert_eq!(history["revisions"][0]["commit"], first);

    site.moorline(&["remove", &site.name("app")]).run().await?.success()?;
    assert_eq!(site.value("a").await?, "1");
    Ok(())
}

#[tokio::test]
async fn another_clusters_overlay_costs_a_cluster_no_write_and_no_hot_fix() -> Result<()> {
    let mut world = World::start().await?;
    let prod = sandbox::Sandbox::shared().await?;
    let (user, namespace) = (prod.user("prod").await?, prod.namespace("unchanged").await?);
    world.enrol(LOCAL, "prod", user.kubeconfig(), json!({})).await?;
    let customize = |cluster, overlay| json!({ "clusterName": cluster, "yaml": { "overlays": [overlay] } });
    let customizations = [customize("local", "dev"), customize("prod", "prod")];
    let options = json!({ "defaultNamespace": namespace, "targetCustomizations": customizations }).to_string();
    let first = world.repo.commit_files(&[
        ("web/fleet.yaml", &options),
        ("web/web.yaml", &crate::hub::config_map("web", "base")),
        ("web/overlays/dev/web_patch.yaml", "data: {value: dev}"),
        ("web/overlays/prod/web_patch.yaml", "data: {value: prod}"),
    ])?;
    world.follow(LOCAL, "apps", json!({ "targets": [{ "clusterSelector": {} }] })).await?;
    world.ready_at(LOCAL, "apps", &first).await?;
    shows(prod, &namespace, "web", "prod").await?;
    prod.update("ConfigMap", &namespace, "web", "kubectl-edit", |it| it["data"]["value"] = json!("hot fix")).await?;
    let written = user.writes().await?;

    let commit = world.repo.commit_files(&[("web/overlays/dev/web_patch.yaml", "data: {value: newer}")])?;
    shows(&world.sandbox, &namespace, "web", "newer").await?;
    let deployment = reaches(&world, &commit).await?;

    // The next leader knows it too.
    drop(std::mem::replace(&mut world.hub, start_hub(world.user.kubeconfig(), &[], "listening").await?));
    let home = deployment["metadata"]["namespace"].as_str().unwrap_or_default();
    let forget = ["patch", DEPLOYMENT, "apps-web", "-n", home, "--subresource=status", "--type=merge", "--patch"];
    world.sandbox.kubectl().args(forget).arg(r#"{"status":{"display":null}}"#).run().await?;
    reaches(&world, &commit).await?;
    assert_eq!(user.writes().await?, written);
    shows(prod, &namespace, "web", "hot fix").await.map(drop)
}

/// Waits until prod's deployment is at the commit with its first revision, and still tells of the hot fix.
async fn reaches(world: &World, commit: &str) -> Result<Value> {
    eventually("prod's status is at the commit", || async {
        let mut all = world.sandbox.list(DEPLOYMENT, "").await?;
        all.retain(|it| it["metadata"]["labels"]["fleet.cattle.io/cluster"] == "prod");
        let prod = all.pop().unwrap_or_default();
        let is_there = prod["metadata"]["labels"]["fleet.cattle.io/commit"] == commit
            && prod["status"]["display"]["state"] == "Modified"
            && prod["status"]["appliedDeploymentID"] == prod["spec"]["deploymentID"];
        ensure!(is_there && prod["status"]["release"].as_str().is_some_and(|it| it.ends_with(":1")), "{prod:#}");
        Ok(prod)
    })
    .await
}

#[tokio::test]
async fn a_file_or_a_version_that_only_an_upgrade_reads_is_a_change() -> Result<()> {
    let later = config_map("later", "{{ .Files.Get `m.sql` }}{{ .Chart.AppVersion }}");
    let edits = [
        ("app/m.sql", "b", "b"),
        ("app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0, appVersion: x}", "ax"),
    ];
    for (file, text, expected) in edits {
        let site = Site::new().await?;
        let template =
            format!("{}\n---\n{{{{ if .Release.IsUpgrade }}}}{later}{{{{ end }}}}", config_map("always", "1"));
        site.chart("app", "", &template)?;
        assert_eq!(site.revision_after(&[("app/m.sql", "a")]).await?, 1);
        assert_eq!(site.revision_after(&[(file, text)]).await?, 2, "{file}");
        assert_eq!(site.value("later").await?, expected);
    }
    Ok(())
}

#[tokio::test]
async fn once_lookup_finds_a_secret_only_the_values_that_matter_then_make_a_revision() -> Result<()> {
    let site = Site::new().await?;
    let template = r#"
{{- $kept := (lookup "v1" "Secret" .Release.Namespace "app").data | default dict }}
apiVersion: v1
kind: Secret
metadata: {name: app}
data:
  kept: {{ if and $kept (not .Values.rotate) }}{{ $kept.kept }}{{ else }}{{ randAlpha 9 | b64enc }}{{ end }}
  other: {{ randAlpha 9 | b64enc }}
"#;
    site.chart("app", "", template)?;
    assert_eq!(site.revision_after(&[("app/values.yaml", "rotate: false")]).await?, 1);
    let secret = site.get("Secret", "app").await?;
    assert_eq!(site.revision_after(&[("app/values.yaml", "{rotate: false, unused: 1}"), ("app/a.png", "")]).await?, 1);
    assert_eq!(site.get("Secret", "app").await?, secret);
    assert_eq!(site.revision_after(&[("app/values.yaml", "rotate: true")]).await?, 2);
    assert_ne!(site.get("Secret", "app").await?["data"]["kept"], secret["data"]["kept"]);
    Ok(())
}

#[tokio::test]
async fn a_lookup_that_fails_in_a_comparison_draws_no_new_password() -> Result<()> {
    let site = Site::new().await?;
    let found = r#"{{ (lookup "v1" "ServiceAccount" .Release.Namespace "default").kind }}"#;
    site.chart("app", "", &config_map("app", &format!("{found}{{{{ randAlpha 9 }}}}").replace('"', "`")).to_string())?;
    assert_eq!(site.revision_after(&[("app/values.yaml", "unused: 1")]).await?, 1);
    let (value, route, mut lookups) = (site.value("app").await?, site.sandbox.proxy().await?, 0);
    let looked_up = format!("/namespaces/{}/serviceaccounts/default", site.namespace);
    route.decide(move |call| {
        lookups += usize::from(call.path.ends_with(&looked_up));
        if lookups > 1 && call.path.ends_with(&looked_up) { Fault::Fail(500) } else { Fault::Pass }
    });
    site.repo.commit_files(&[("app/values.yaml", "unused: 2")])?;
    let failed = site.on_repo("deploy", &[]).env("KUBECONFIG", route.kubeconfig()).run().await?.failure()?;
    ensure!(failed.stderr.contains("the fault proxy answered 500"), "{failed}");
    assert_eq!(site.revision_after(&[]).await?, 1);
    assert_eq!(site.value("app").await?, value);
    Ok(())
}

#[tokio::test]
async fn just_after_an_install_only_an_edit_that_matters_to_an_upgrade_makes_a_revision() -> Result<()> {
    let sub = |text: &str| format!("{{{{ if .Release.IsUpgrade }}}}{}{{{{ end }}}}", config_map("later", text));
    let edits = [
        ("app/templates/objects.yaml", GENERATING.replace("$kept.kept |", "$kept.kept | upper |")),
        ("app/charts/sub/templates/later.yaml", sub("b")),
    ];
    for (file, text) in edits {
        let site = Site::new().await?;
        site.chart("app", "", GENERATING)?;
        let first = [
            ("app/values.yaml", "{password: a, hosts: [a.test], command: a}"),
            ("app/charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}"),
            ("app/charts/sub/templates/later.yaml", &sub("a")),
        ];
        assert_eq!(site.revision_after(&first).await?, 1);
        let idle = [
            ("app/templates/objects.yaml", &*format!("# A comment.{GENERATING}")),
            ("app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.1}"),
            ("app/unread.txt", "a"),
        ];
        assert_eq!(site.revision_after(&idle).await?, 1);
        assert_eq!(site.revision_after(&[(file, &text)]).await?, 2, "{file}");
    }
    Ok(())
}

#[tokio::test]
async fn a_change_to_a_charts_crds_alone_is_a_change_and_a_comment_there_is_none() -> Result<()> {
    let site = Site::new().await?;
    site.chart("app", "", &super::showing("generated", "randAlpha 9"))?;
    let crd = |short_name: &str| {
        let (group, schema) = (format!("{}.test", site.namespace), json!({ "openAPIV3Schema": { "type": "object" } }));
        let spec = json!({
            "group": group,
            "scope": "Namespaced",
            "names": { "kind": "Gadget", "plural": "gadgets", "shortNames": [short_name] },
            "versions": [{ "name": "v1", "served": true, "storage": true, "schema": schema }],
        });
        let metadata = json!({ "name": format!("gadgets.{group}") });
        json!({ "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec })
    };
    for (text, revision) in
        [(crd("a").to_string(), 1), (format!("# A comment.\n{}", crd("a")), 1), (crd("b").to_string(), 2)]
    {
        assert_eq!(site.revision_after(&[("app/crds/gadgets.yaml", &text)]).await?, revision, "{text}");
    }
    Ok(())
}
