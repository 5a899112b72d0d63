apiVersion: apps/v1
kind: Deployment
metadata:
  name: metrics
spec:
  replicas: 1
  selector:
    matchLabels:
      app: metrics
  template:
    metadata:
      labels:
        app: metrics
      annotations:
        sandbox/start-after: 2s
        sandbox/log: "listening on :9090"
    spec:
      containers:
        - name: metrics
          image: registry.example.com/metrics:2.14.0
          ports:
            - containerPort: 9090
---
apiVersion: v1
kind: Service
metadata:
  name: metrics
spec:
  selector:
    app: metrics
  ports:
    - port: 9090
      targetPort: 9090
