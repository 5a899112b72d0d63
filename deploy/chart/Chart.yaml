apiVersion: v2
name: headway
description: Keeps Kubernetes clusters equal to git, and reads Argo CD's manifests unchanged
type: application
version: 0.1.0
