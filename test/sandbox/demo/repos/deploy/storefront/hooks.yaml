apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations:
    argocd.argoproj.io/hook: PreSync
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations:
        sandbox/run-for: 2s
        sandbox/log: "applying 0042_add_wishlists.sql"
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: registry.example.com/storefront
---
apiVersion: batch/v1
kind: Job
metadata:
  name: smoke-test
  annotations:
    argocd.argoproj.io/hook: PostSync
    argocd.argoproj.io/hook-delete-policy: HookSucceeded
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations:
        sandbox/run-for: 1s
        sandbox/log: "GET / 200\nGET /cart 200"
    spec:
      restartPolicy: Never
      containers:
        - name: smoke-test
          image: registry.example.com/storefront
