apiVersion: batch/v1
kind: Job
metadata:
  name: test-order
  annotations:
    helm.sh/hook: post-install,post-upgrade
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations:
        sandbox/run-for: 1s
        sandbox/log: "placed and refunded a test order"
    spec:
      restartPolicy: Never
      containers:
        - name: test-order
          image: "{{ .Values.image }}:{{ .Values.tag }}"
