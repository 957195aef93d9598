# What the command line of Fleet v0.16.1 makes of kustomize.txt, without empty options and the objects' set marks.
repo-after-chart:
  metadata: {"labels": {"fleet.cattle.io/commit": "c0ffee", "fleet.cattle.io/repo-name": "repo"}}
  files: ["chart/Chart.yaml", "chart/crds/crd.yaml", "chart/templates/hook.yaml", "chart/templates/text.yaml", "chart/templates/values.yaml", "chart/values.yaml", "extra.yaml", "kustomization.yaml", "listed/kustomization.yaml"]
  spec: {"helm": {"chart": "chart"}, "targetRestrictions": [{"clusterName": "dev"}, {"clusterName": "prod"}], "targets": [{"clusterName": "prod", "kustomize": {"dir": "./listed"}, "name": "target000"}, {"clusterName": "dev"}, {"clusterName": "prod"}]}
  clusters:
    dev:
      options: {"helm": {"chart": "chart"}}
      objects:
        - {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "extra-k"}}
        - {"apiVersion": "v1", "data": {"release": "/1.0.0", "values": "{\"fromChart\":1,\"map\":{\"a\":\"chart\",\"b\":\"chart\"}}"}, "kind": "ConfigMap", "metadata": {"name": "repo-after-chart-app-k"}}
        - {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"annotations": {"helm.sh/hook": "post-install"}, "name": "hook-k"}}
        - {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "first-k"}, "stringData": {"text": "ends a document"}}
        - {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "last-k"}, "stringData": {"text": "ends the file"}}
    prod:
      options: {"helm": {"chart": "chart"}, "kustomize": {"dir": "./listed"}}
      objects:
        - {"apiVersion": "v1", "data": {"release": "/1.0.0", "values": "{\"fromChart\":1,\"map\":{\"a\":\"chart\",\"b\":\"chart\"}}"}, "kind": "ConfigMap", "metadata": {"annotations": {"listed": "yes"}, "name": "repo-after-chart-app"}}
        - {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"annotations": {"helm.sh/hook": "post-install", "listed": "yes"}, "name": "hook"}, "spec": {"template": {"metadata": {"annotations": {"listed": "yes"}}}}}
        - {"apiVersion": "v1", "kind": "Secret", "metadata": {"annotations": {"listed": "yes"}, "name": "first"}, "stringData": {"text": "ends a document"}}
        - {"apiVersion": "v1", "kind": "Secret", "metadata": {"annotations": {"listed": "yes"}, "name": "last"}, "stringData": {"text": "ends the file"}}
repo-alone:
  metadata: {"labels": {"fleet.cattle.io/commit": "c0ffee", "fleet.cattle.io/repo-name": "repo"}}
  files: ["base/a.yaml", "base/kustomization.yml", "base/settings.txt", "base/vars.env", "kustomization.yaml", "overlays/prod/kustomization.yaml", "overlays/prod/labels.yaml", "overlays/prod/patch.yaml", "unlisted.yaml"]
  spec: {"namespace": "forced", "targetRestrictions": [{"clusterName": "dev"}, {"clusterName": "prod"}], "targets": [{"clusterName": "prod", "kustomize": {"dir": "overlays/prod"}, "name": "target000"}, {"clusterName": "dev"}, {"clusterName": "prod"}], "yaml": {"overlays": ["unused"]}}
  clusters:
    dev:
      options: {"namespace": "forced", "yaml": {"overlays": ["unused"]}}
      objects:
        - {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": "forced"}}
        - {"apiVersion": "v1", "data": {"A": "1", "key": "text\n"}, "kind": "ConfigMap", "metadata": {"name": "generated-2g9t62855g", "namespace": "forced"}}
    prod:
      options: {"kustomize": {"dir": "overlays/prod"}, "namespace": "forced", "yaml": {"overlays": ["unused"]}}
      objects:
        - {"apiVersion": "v1", "data": {"patched": "true"}, "kind": "ConfigMap", "metadata": {"labels": {"env": "prod"}, "name": "prod-a", "namespace": "forced"}}
        - {"apiVersion": "v1", "data": {"A": "1", "key": "text\n"}, "kind": "ConfigMap", "metadata": {"labels": {"env": "prod"}, "name": "prod-generated-2g9t62855g", "namespace": "forced"}}
