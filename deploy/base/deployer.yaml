# The permissions to deploy into the cluster that Headway runs in. Git may hold any kind, so these are wide.
# To confine them, delete the binding below and bind the role in each namespace: see docs/install.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: headway-deployer
rules:
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list, watch, create, update, patch, delete]
  # Charts bring roles of their own, with verbs that Headway does not hold.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, clusterroles]
    verbs: [bind, escalate]
  # For a project's destinationServiceAccounts.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [impersonate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: headway-deployer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: headway-deployer
subjects:
  - kind: ServiceAccount
    name: headway
