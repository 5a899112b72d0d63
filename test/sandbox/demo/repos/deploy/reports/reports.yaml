apiVersion: apps/v1
kind: Deployment
metadata:
  name: reports
spec:
  replicas: 1
  selector:
    matchLabels:
      app: reports
  template:
    metadata:
      labels:
        app: reports
      annotations:
        sandbox/start-after: 2s
        sandbox/log: "listening on :8080"
    spec:
      containers:
        - name: reports
          image: registry.example.com/reports:0.9.3
          ports:
            - containerPort: 8080
---
apiVersion: v1
kind: Service
metadata:
  name: reports
spec:
  selector:
    app: reports
  ports:
    - port: 80
      targetPort: 8080
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: reports
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: reports
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: view
subjects:
  - kind: ServiceAccount
    name: reports
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: export-schedule
  # The operator that would remove this finalizer was uninstalled.
  finalizers:
    - backup.example.com/final-export
data:
  schedule: 0 3 * * *
