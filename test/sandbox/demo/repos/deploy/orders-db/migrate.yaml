apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations:
    argocd.argoproj.io/hook: Sync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations:
        sandbox/run-for: 2s
        sandbox/log: "schema is at version 31"
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: registry.example.com/orders-schema:31
