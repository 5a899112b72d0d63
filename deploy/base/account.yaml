# What Headway needs for itself. The permissions to deploy are apart, in deployer.yaml.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: headway
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: headway
rules:
  - apiGroups: [argoproj.io]
    resources: [applications, applicationsets, appprojects]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [argoproj.io]
    resources: [applicationsets/status, applicationsets/finalizers]
    verbs: [get, list, watch, update, patch]
  # Credentials of repositories and clusters, passwords and tokens.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create]
  # What "argocd cert" and "argocd gpg" change.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [argocd-ssh-known-hosts-cm, argocd-tls-certs-cm, argocd-gpg-keys-cm]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, create]
  # To tell whether Argo CD's controller runs in this namespace.
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: headway
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: headway
subjects:
  - kind: ServiceAccount
    name: headway
---
# To install the three CRDs where they are absent. It cannot change one that exists.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: headway-crds
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: headway-crds
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: headway-crds
subjects:
  - kind: ServiceAccount
    name: headway
