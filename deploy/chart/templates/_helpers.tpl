{{/* The name always has "headway" in it, so no release can take the name of an object of Argo CD's. */}}
{{- define "headway.name" -}}
{{- $name := .Release.Name | replace "." "-" | trunc 36 | trimSuffix "-" -}}
{{- contains "headway" $name | ternary $name (printf "%s-headway" $name) -}}
{{- end }}

{{/* For what is in no namespace. */}}
{{- define "headway.clusterName" -}}
{{ include "headway.name" . }}-{{ .Release.Namespace }}
{{- end }}

{{- define "headway.selector" -}}
app.kubernetes.io/name: headway
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "headway.labels" -}}
{{ include "headway.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "headway.image" -}}
{{- $help := "No image of Headway is published. Build one with `make dist`, push it, and set image.repository and image.tag." -}}
{{- $tag := required $help .Values.image.tag -}}
{{- /* A tag of digits is a float in a values file, and would get an exponent. */ -}}
{{ required $help .Values.image.repository }}:{{ kindIs "string" $tag | ternary $tag (int64 $tag) }}
{{- end }}

{{- define "headway.locked" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
{{- end }}

{{- define "headway.servesMetrics" -}}
{{- if or .Values.metrics.enabled .Values.metrics.serviceMonitor.enabled }}true{{ end -}}
{{- end }}

{{- define "headway.basePath" -}}
{{- if .Values.ingress.enabled }}{{ trimSuffix "/" .Values.ingress.path }}{{ end -}}
{{- end }}
