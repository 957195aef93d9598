apiVersion: v2
name: moorline
description: GitOps for one Kubernetes cluster or thousands. Runs a hub, or a cluster's agent
type: application
version: 0.1.0
appVersion: 0.1.0
