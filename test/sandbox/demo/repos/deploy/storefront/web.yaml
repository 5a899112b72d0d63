apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations:
    argocd.argoproj.io/sync-wave: "1"
spec:
  replicas: 3
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
      annotations:
        sandbox/start-after: 2s
        sandbox/log: "connected to cache:6379\nlistening on :8080"
    spec:
      containers:
        - name: web
          image: registry.example.com/storefront
          ports:
            - containerPort: 8080
          envFrom:
            - configMapRef:
                name: web
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector:
    app: web
  ports:
    - port: 80
      targetPort: 8080
