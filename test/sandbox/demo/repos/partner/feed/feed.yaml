apiVersion: apps/v1
kind: Deployment
metadata:
  name: feed
spec:
  replicas: 1
  selector:
    matchLabels:
      app: feed
  template:
    metadata:
      labels:
        app: feed
      annotations:
        sandbox/start-after: 2s
        sandbox/log: "listening on :8080"
    spec:
      containers:
        - name: feed
          image: registry.example.com/partner-feed:5.0.2
          ports:
            - containerPort: 8080
---
apiVersion: v1
kind: Service
metadata:
  name: feed
spec:
  selector:
    app: feed
  ports:
    - port: 80
      targetPort: 8080
