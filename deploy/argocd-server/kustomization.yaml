# Headway in the place of Argo CD's server: under its Service's name, and with the label that "argocd --port-forward" looks for.
# Apply it only where that server is gone, as Argo CD's own Service selects every pod with this label.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: argocd

labels:
  - pairs:
      app.kubernetes.io/name: argocd-server
    includeSelectors: true

resources:
  - ../base
  - service.yaml
