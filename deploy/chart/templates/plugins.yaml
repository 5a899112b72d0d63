{{- range $plugin, $values := .Values.plugins }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "headway.name" $ }}-plugin-{{ $plugin }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "headway.labels" $ | nindent 4 }}
data:
  plugin.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: ConfigManagementPlugin
    metadata:
      name: {{ quote $plugin }}
    spec: {{- toYaml $values.spec | nindent 6 }}
{{- end }}
