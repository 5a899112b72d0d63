apiVersion: v1
kind: ConfigMap
metadata:
  name: import
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
data:
  batchSize: "500"
