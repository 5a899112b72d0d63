{{- if gt (int .Values.replicas) 1 }}
{{- if not .Values.database.secretName }}
{{- fail "Replicas share a PostgreSQL. Set database.secretName, or leave replicas at 1." }}
{{- else if .Values.observe }}
{{- fail "Replicas that only observe share no work and no sessions. Leave replicas at 1 while observe is true." }}
{{- end }}
{{- end }}
{{- $name := include "headway.name" . }}
{{- $scheme := empty .Values.tlsSecretName | ternary "HTTP" "HTTPS" }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "headway.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name }}
  # With the default, a pod that never gets ready would also block the update that fixes it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "headway.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "headway.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: headway
        {{- with .Values.plugins }}
        checksum/plugins: {{ toJson . | sha256sum | quote }}
        {{- end }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ $name }}
      # Only the container headway gets the token, and no plugin's sidecar.
      automountServiceAccountToken: false
      # Service links would set variables that begin with HEADWAY_.
      enableServiceLinks: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if .Values.database.secretName }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "headway.selector" . | nindent 14 }}
      {{- end }}
      {{- if .Values.plugins }}
      initContainers:
        - name: copy
          image: {{ include "headway.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [copy, /var/run/argocd/argocd-cmp-server]
          securityContext: {{- include "headway.locked" . | nindent 12 }}
          volumeMounts:
            - {name: var-files, mountPath: /var/run/argocd}
      {{- end }}
      containers:
        - name: headway
          image: {{ include "headway.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: {{ prepend .Values.extraArgs "serve" | toJson }}
          env:
            - name: HEADWAY_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - {name: HEADWAY_LISTEN, value: ":8080"}
            - {name: HEADWAY_DATA_DIR, value: /data}
            {{- if .Values.observe }}
            - {name: HEADWAY_OBSERVE, value: "true"}
            {{- end }}
            {{- with .Values.database.secretName }}
            - name: HEADWAY_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: {{ quote $.Values.database.secretKey }}}
            - {name: HEADWAY_REPLICA_LISTEN, value: ":8090"}
            {{- end }}
            {{- if include "headway.servesMetrics" . }}
            - {name: HEADWAY_METRICS_LISTEN, value: ":8082"}
            {{- end }}
            {{- with include "headway.basePath" . }}
            - {name: HEADWAY_BASE_PATH, value: {{ quote . }}}
            {{- end }}
            {{- with .Values.trustedProxies }}
            - {name: HEADWAY_TRUSTED_PROXIES, value: {{ join "," . | quote }}}
            {{- end }}
            {{- if .Values.tlsSecretName }}
            - {name: HEADWAY_TLS_CERT, value: /tls/tls.crt}
            - {name: HEADWAY_TLS_KEY, value: /tls/tls.key}
            {{- end }}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: http, containerPort: 8080}
            {{- if include "headway.servesMetrics" . }}
            - {name: metrics, containerPort: 8082}
            {{- end }}
            {{- if .Values.database.secretName }}
            - {name: replicas, containerPort: 8090}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- include "headway.locked" . | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: plugins, mountPath: /home/argocd/cmp-server/plugins}
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            {{- if .Values.tlsSecretName }}
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- end }}
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
        {{- range $plugin, $values := .Values.plugins }}
        - name: plugin-{{ $plugin }}
          image: {{ quote $values.image }}
          command: [/var/run/argocd/argocd-cmp-server]
          {{- with pick $values "env" "envFrom" "resources" }}{{ toYaml . | nindent 10 }}{{ end }}
          securityContext: {{- mergeOverwrite (include "headway.locked" $ | fromYaml) ($values.securityContext | default dict) | toYaml | nindent 12 }}
          volumeMounts:
            - {name: var-files, mountPath: /var/run/argocd, readOnly: true}
            - {name: plugins, mountPath: /home/argocd/cmp-server/plugins}
            - {name: plugin-{{ $plugin }}-config, mountPath: /home/argocd/cmp-server/config}
            - {name: plugin-{{ $plugin }}-tmp, mountPath: /tmp}
            {{- with $values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
        {{- end }}
      volumes:
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
              - downwardAPI:
                  items:
                    - {path: namespace, fieldRef: {fieldPath: metadata.namespace}}
        - {name: plugins, emptyDir: {}}
        - {name: var-files, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        {{- if not .Values.persistence.enabled }}
        - {name: data, emptyDir: {}}
        {{- end }}
        {{- with .Values.tlsSecretName }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- range $plugin, $_ := .Values.plugins }}
        - {name: plugin-{{ $plugin }}-config, configMap: {name: {{ $name }}-plugin-{{ $plugin }}}}
        - {name: plugin-{{ $plugin }}-tmp, emptyDir: {}}
        {{- end }}
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
  {{- if .Values.persistence.enabled }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size }}
  {{- end }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "headway.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "headway.selector" . | nindent 6 }}
{{- end }}
