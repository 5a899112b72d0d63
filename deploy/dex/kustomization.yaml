# Dex, for dex.config, once Argo CD's own is gone. It has the same names, so the default of server.dex.server finds it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: argocd

labels:
  - pairs:
      app.kubernetes.io/name: argocd-dex-server
    includeSelectors: true

resources:
  - dex.yaml
