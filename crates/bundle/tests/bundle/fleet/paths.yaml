# What the command line of Fleet v0.16.1 makes of paths.txt, without empty options and the objects' set marks.
given.name:
  metadata: {"labels": {"fleet.cattle.io/commit": "c0ffee", "fleet.cattle.io/repo-name": "repo"}}
  files: ["a.yaml"]
  spec: {"targetRestrictions": [{"clusterName": "prod", "name": "one"}], "targets": [{"clusterName": "prod", "name": "one"}]}
  clusters:
    prod:
      options: {}
      objects:
        - {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "named"}}
repo-apps-a-very-long-directory-name-that-goes-00603:
  metadata: {"labels": {"fleet.cattle.io/commit": "c0ffee", "fleet.cattle.io/repo-name": "repo"}}
  files: ["a.yaml"]
  spec: {"targetRestrictions": [{"clusterName": "prod", "name": "one"}], "targets": [{"clusterName": "prod", "name": "one"}]}
  clusters:
    prod:
      options: {}
      objects:
        - {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "long"}}
repo-apps-gr-e-da68df85:
  metadata: {"labels": {"fleet.cattle.io/commit": "c0ffee", "fleet.cattle.io/repo-name": "repo"}}
  files: ["a.yaml"]
  spec: {"targetRestrictions": [{"clusterName": "prod", "name": "one"}], "targets": [{"clusterName": "prod", "name": "one"}]}
  clusters:
    prod:
      options: {}
      objects:
        - {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "umlaut"}}
repo-apps-my-app-e0ee241b:
  metadata: {"labels": {"fleet.cattle.io/commit": "c0ffee", "fleet.cattle.io/repo-name": "repo"}}
  files: ["a.yml"]
  spec: {"targetRestrictions": [{"clusterName": "prod", "name": "one"}], "targets": [{"clusterName": "prod", "name": "one"}]}
  clusters:
    prod:
      options: {}
      objects:
        - {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "upper"}}
repo-apps-web:
  metadata: {"annotations": {"note": "hello"}, "labels": {"fleet.cattle.io/commit": "c0ffee", "fleet.cattle.io/repo-name": "repo", "team": "web"}}
  files: ["a.yaml", "local.yaml", "nested/fleet.yml", "nested/n.yaml", "notes.txt", "sub/kept.yaml"]
  spec: {"targetRestrictions": [{"clusterName": "prod", "name": "one"}], "targets": [{"clusterName": "prod", "name": "one"}]}
  clusters:
    prod:
      options: {}
      objects:
        - {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}
        - {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "kept"}}
        - {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "local"}}
repo-apps-web-inner:
  metadata: {"labels": {"fleet.cattle.io/commit": "c0ffee", "fleet.cattle.io/repo-name": "repo"}}
  files: ["i.yaml"]
  spec: {"targetRestrictions": [{"clusterName": "prod", "name": "one"}], "targets": [{"clusterName": "prod", "name": "one"}]}
  clusters:
    prod:
      options: {}
      objects:
        - {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "inner"}}
repo-apps-web-nested:
  metadata: {"labels": {"fleet.cattle.io/commit": "c0ffee", "fleet.cattle.io/repo-name": "repo"}}
  files: ["fleet.yml", "n.yaml"]
  spec: {"defaultNamespace": "nested", "targetRestrictions": [{"clusterName": "prod", "name": "one"}], "targets": [{"clusterName": "prod", "name": "one"}]}
  clusters:
    prod:
      options: {"defaultNamespace": "nested"}
      objects:
        - {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "nested"}}
repo-loose:
  metadata: {"labels": {"fleet.cattle.io/commit": "c0ffee", "fleet.cattle.io/repo-name": "repo"}}
  files: ["deep/a.yaml", "own/a.yaml", "own/fleet.yaml"]
  spec: {"targetRestrictions": [{"clusterName": "prod", "name": "one"}], "targets": [{"clusterName": "prod", "name": "one"}]}
  clusters:
    prod:
      options: {}
      objects:
        - {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "loose"}}
repo-loose-own:
  metadata: {"labels": {"fleet.cattle.io/commit": "c0ffee", "fleet.cattle.io/repo-name": "repo"}}
  files: ["a.yaml"]
  spec: {"targetRestrictions": [{"clusterName": "prod", "name": "one"}], "targets": [{"clusterName": "prod", "name": "one"}]}
  clusters:
    prod:
      options: {}
      objects:
        - {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "own"}}
repo-only-nested-x:
  metadata: {"labels": {"fleet.cattle.io/commit": "c0ffee", "fleet.cattle.io/repo-name": "repo"}}
  files: ["a.yaml"]
  spec: {"targetRestrictions": [{"clusterName": "prod", "name": "one"}], "targets": [{"clusterName": "prod", "name": "one"}]}
  clusters:
    prod:
      options: {}
      objects:
        - {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "x"}}
repo-v1-2-347ab7fc:
  metadata: {"labels": {"fleet.cattle.io/commit": "c0ffee", "fleet.cattle.io/repo-name": "repo"}}
  files: ["a.yaml"]
  spec: {"targetRestrictions": [{"clusterName": "prod", "name": "one"}], "targets": [{"clusterName": "prod", "name": "one"}]}
  clusters:
    prod:
      options: {}
      objects:
        - {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "dotted"}}
