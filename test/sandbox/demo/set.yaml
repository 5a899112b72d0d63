apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata:
  name: platform
spec:
  generators:
    - git:
        repoURL: REPO_URL
        revision: main
        directories:
          - path: platform/*
  template:
    metadata:
      name: "{{path.basename}}"
      labels:
        team: platform
    spec:
      project: default
      source:
        repoURL: REPO_URL
        targetRevision: main
        path: "{{path}}"
      destination:
        name: in-cluster
        namespace: "{{path.basename}}"
      syncPolicy:
        automated:
          prune: true
          selfHeal: true
        syncOptions:
          - CreateNamespace=true
