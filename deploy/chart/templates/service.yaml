apiVersion: v1
kind: Service
metadata:
  name: {{ include "headway.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "headway.labels" . | nindent 4 }}
spec:
  selector: {{- include "headway.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: http}
    - {name: https, port: 443, targetPort: http}
    {{- if include "headway.servesMetrics" . }}
    - {name: metrics, port: 8082, targetPort: metrics}
    {{- end }}
