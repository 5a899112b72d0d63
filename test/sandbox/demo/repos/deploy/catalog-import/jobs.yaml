apiVersion: batch/v1
kind: Job
metadata:
  name: download
  annotations:
    argocd.argoproj.io/sync-wave: "0"
    argocd.argoproj.io/sync-options: Force=true,Replace=true
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations:
        sandbox/run-for: 1s
        sandbox/log: "fetched 18204 products"
    spec:
      restartPolicy: Never
      containers:
        - name: download
          image: registry.example.com/catalog-import:1.6.0
---
apiVersion: batch/v1
kind: Job
metadata:
  name: load
  annotations:
    argocd.argoproj.io/sync-wave: "1"
    argocd.argoproj.io/sync-options: Force=true,Replace=true
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations:
        sandbox/run-for: 1s
        sandbox/log: "wrote 18204 rows"
    spec:
      restartPolicy: Never
      containers:
        - name: load
          image: registry.example.com/catalog-import:1.6.0
---
apiVersion: batch/v1
kind: Job
metadata:
  name: reindex
  annotations:
    argocd.argoproj.io/sync-wave: "2"
    argocd.argoproj.io/sync-options: Force=true,Replace=true
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations:
        sandbox/run-for: 1s
        sandbox/log: "search index rebuilt"
    spec:
      restartPolicy: Never
      containers:
        - name: reindex
          image: registry.example.com/catalog-import:1.6.0
