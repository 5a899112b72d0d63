{{- $name := include "headway.name" . }}
{{- $clusterName := include "headway.clusterName" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "headway.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
# What Headway needs for itself. deploy/base/account.yaml says what each rule is for.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "headway.labels" . | nindent 4 }}
rules:
{{- if .Values.observe }}
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list, watch]
{{- else }}
  - apiGroups: [argoproj.io]
    resources: [applications, applicationsets, appprojects]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [argoproj.io]
    resources: [applicationsets/status, applicationsets/finalizers]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [argocd-ssh-known-hosts-cm, argocd-tls-certs-cm, argocd-gpg-keys-cm]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, create]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch, delete]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "headway.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
# Git may hold any kind, so the permissions to deploy are wide.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}-deployer
  labels: {{- include "headway.labels" . | nindent 4 }}
rules:
{{- if .Values.observe }}
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list, watch]
{{- else }}
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, clusterroles]
    verbs: [bind, escalate]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [impersonate]
---
# To install the three CRDs where they are absent. They are not in the chart, so an uninstall deletes no Application.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}-crds
  labels: {{- include "headway.labels" . | nindent 4 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [create]
{{- end }}
{{- range $role, $bound := dict "crds" (not .Values.observe) "deployer" .Values.rbac.deployEverywhere }}
{{- if $bound }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}-{{ $role }}
  labels: {{- include "headway.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName }}-{{ $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
