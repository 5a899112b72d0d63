apiVersion: apps/v1
kind: Deployment
metadata:
  name: prices
spec:
  replicas: 1
  selector:
    matchLabels:
      app: prices
  template:
    metadata:
      labels:
        app: prices
      annotations:
        sandbox/start-after: 2s
        sandbox/log: "listening on :8080"
    spec:
      containers:
        - name: prices
          image: registry.example.com/partner-prices:1.9.0
          ports:
            - containerPort: 8080
---
apiVersion: v1
kind: Service
metadata:
  name: prices
spec:
  selector:
    app: prices
  ports:
    - port: 80
      targetPort: 8080
