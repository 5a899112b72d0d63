# Headway beside Argo CD, with --observe and with permissions that could not write anyway.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - ../base

patches:
  - target: {kind: StatefulSet}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: HEADWAY_OBSERVE, value: "true"}
  - target: {kind: ClusterRole, name: headway-deployer}
    patch: |
      - op: replace
        path: /rules
        value: [{apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}]
  - target: {kind: ClusterRole, name: headway-crds}
    patch: |
      - {op: replace, path: /rules, value: []}
  - target: {kind: Role}
    patch: |
      - {op: replace, path: /rules, value: []}
