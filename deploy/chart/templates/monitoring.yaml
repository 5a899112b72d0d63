{{- if .Values.metrics.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "headway.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "headway.labels" . | fromYaml) .Values.metrics.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "headway.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.metrics.serviceMonitor.interval }}
      # The label namespace is that of an Application, and must not become that of the pod.
      honorLabels: true
{{- end }}
{{- if .Values.metrics.alertRules.enabled }}
{{- $rules := list }}
{{- range (first (.Files.Get "files/alerts.yaml" | fromYaml).groups).rules }}
{{- if not (and $.Values.observe (eq .alert "HeadwayHasNoWriter")) }}
{{- $rules = append $rules . }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "headway.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "headway.labels" . | fromYaml) .Values.metrics.alertRules.labels | toYaml | nindent 4 }}
spec:
  groups:
    - name: headway
      rules: {{- toYaml $rules | nindent 8 }}
{{- end }}
