# What the command line of Fleet v0.16.1 makes of listed.txt, without empty options and the objects' set marks.
repo-app:
  metadata: {"labels": {"fleet.cattle.io/commit": "c0ffee", "fleet.cattle.io/repo-name": "repo"}}
  files: ["a.yaml", "env/Prod.yaml"]
  spec: {"correctDrift": {"enabled": true, "force": true}, "deleteNamespace": true, "forceSyncGeneration": 4, "keepResources": true, "namespace": "forced", "paused": true, "serviceAccount": "from-gitrepo", "targetRestrictions": [{"clusterName": "prod", "name": "one"}], "targets": [{"clusterName": "prod", "name": "target000", "namespace": "forced", "serviceAccount": "custom"}, {"clusterName": "prod", "name": "one", "namespace": "forced"}]}
  clusters:
    prod:
      options: {"correctDrift": {"enabled": true, "force": true}, "deleteNamespace": true, "forceSyncGeneration": 4, "keepResources": true, "namespace": "forced", "serviceAccount": "custom"}
      objects:
        - {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": "forced"}}
repo-app-env-prod-01fd6bd6:
  metadata: {"labels": {"fleet.cattle.io/commit": "c0ffee", "fleet.cattle.io/repo-name": "repo"}}
  files: ["a.yaml"]
  spec: {"correctDrift": {"enabled": true, "force": true}, "defaultNamespace": "prod", "deleteNamespace": true, "forceSyncGeneration": 4, "helm": {"releaseName": "chosen"}, "keepResources": true, "namespace": "forced", "paused": true, "serviceAccount": "from-gitrepo", "targetRestrictions": [{"clusterName": "prod", "name": "one"}], "targets": [{"clusterName": "prod", "name": "one", "namespace": "forced"}]}
  clusters:
    prod:
      options: {"correctDrift": {"enabled": true, "force": true}, "defaultNamespace": "prod", "deleteNamespace": true, "forceSyncGeneration": 4, "helm": {"releaseName": "chosen"}, "keepResources": true, "namespace": "forced", "serviceAccount": "from-gitrepo"}
      objects:
        - {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": "forced"}}
repo-plain:
  metadata: {"labels": {"fleet.cattle.io/commit": "c0ffee", "fleet.cattle.io/repo-name": "repo"}}
  files: ["a.yaml", "below/b.yaml", "below/fleet.yaml"]
  spec: {"correctDrift": {"enabled": true, "force": true}, "deleteNamespace": true, "forceSyncGeneration": 4, "keepResources": true, "namespace": "forced", "paused": true, "serviceAccount": "from-gitrepo", "targetRestrictions": [{"clusterName": "prod", "name": "one"}], "targets": [{"clusterName": "prod", "name": "one", "namespace": "forced"}]}
  clusters:
    prod:
      options: {"correctDrift": {"enabled": true, "force": true}, "deleteNamespace": true, "forceSyncGeneration": 4, "keepResources": true, "namespace": "forced", "serviceAccount": "from-gitrepo"}
      objects:
        - {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "plain", "namespace": "forced"}}
