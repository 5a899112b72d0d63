{{- if .Values.ingress.enabled }}
{{- $host := required "An Ingress needs ingress.host." .Values.ingress.host }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "headway.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "headway.labels" . | nindent 4 }}
  {{- with .Values.ingress.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tlsSecretName }}
  tls:
    - {hosts: [{{ quote $host }}], secretName: {{ quote . }}}
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: {{ include "headway.basePath" . | default "/" | quote }}
            pathType: Prefix
            backend:
              service:
                name: {{ include "headway.name" . }}
                port:
                  name: {{ empty .Values.tlsSecretName | ternary "http" "https" }}
{{- end }}
