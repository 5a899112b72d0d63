apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

# The namespace is not among the resources: it may be Argo CD's, and removing Headway must leave it.
namespace: argocd

labels:
  - pairs:
      app.kubernetes.io/name: headway
    includeSelectors: true

resources:
  - account.yaml
  - deployer.yaml
  - server.yaml
